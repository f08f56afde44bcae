package gpucheck

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// Setups lists every way of running on GPUs that changes a graph: each precision, with XLA or deterministic without, whole or in shares.
func Setups() (setups []machine.Setup) {
	for _, precision := range []string{"float32", "float16", "bfloat16"} {
		for _, deterministic := range []bool{false, true} {
			for _, shares := range []int{1, 2} {
				setups = append(setups, machine.Setup{Precision: precision, Deterministic: deterministic, Devices: shares, Accumulate: shares})
			}
		}
	}
	return setups
}

// CheckKernels asks the registry of a CUDA build, which needs no GPU, about each op of a model that is placed on one.
// It reports those that would run on the host, and adds the kinds of op that it asked about to seen, unless that is nil.
func CheckKernels(model *program.Model, seen map[string]bool, setups ...machine.Setup) error {
	if cuda, err := passes.HasKernel("MatMul", "GPU", dtype.Float32); err != nil || !cuda {
		return errors.Join(err, errors.New(tf.Path()+" is built for CPUs only; `make cuda-check` installs the CUDA build"))
	}
	problems := map[string]string{} // each with the first setup that has it
	for _, setup := range slices.Backward(setups) {
		name := fmt.Sprintf("%s, deterministic: %v, devices: %d", setup.Precision, setup.Deterministic, setup.Devices)
		graphs, onHost, err := machine.PlanForGPUs(model, setup)
		if wrong, ok := errors.AsType[*program.OptionError](err); ok && wrong.Name == "precision" && !hasProduct(model.Train.Graph) {
			continue
		} else if err != nil {
			problems[err.Error()] = name
		}
		for _, op := range onHost {
			problems[op+" cannot run on a GPU"] = name
		}
		for _, p := range graphs {
			for _, n := range p.Graph.Nodes {
				if n.Device == passes.Host {
					continue
				}
				if seen != nil {
					seen[n.Op] = true
				}
				if computesInBulkOnHost(n) {
					problems[fmt.Sprintf("the GPU kernel of %s computes %s, of %v%v, in the host's memory",
						n.Op, n.Name, n.Outputs[0].DType, n.Outputs[0].Shape)] = name
				}
			}
		}
	}
	var all []error
	for _, problem := range slices.Sorted(maps.Keys(problems)) {
		all = append(all, fmt.Errorf("%s (%s)", problem, problems[problem]))
	}
	return errors.Join(all...)
}

func hasProduct(g *ir.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool { return n.Stage == ir.Compute && passes.IsProduct(n.Op) })
}

// computesInBulkOnHost finds a kernel that is a GPU's in name only, as most are for int32, at work on as many values
// as an activation has. For shapes, labels and token ids that is TensorFlow's plan, and costs nothing.
func computesInBulkOnHost(n *ir.Node) bool {
	kernel, _ := passes.KernelFor(n, "GPU") // placement has asked before
	def, _ := ir.OpDef(n.Op)
	onHost := func(arg *pb.OpDef_ArgDef) bool { return slices.Contains(kernel.GetHostMemoryArg(), arg.GetName()) }
	if len(n.Inputs) == 0 || len(n.Outputs) == 0 || !onHost(def.GetOutputArg()[0]) {
		return false
	}
	t := n.Outputs[0]
	const mostAxesOfIndices = 2
	return len(t.Shape) > mostAxesOfIndices && t.Shape[len(t.Shape)-1] != 1 || (t.DType.IsFloat() && len(t.Shape) > 0)
}
