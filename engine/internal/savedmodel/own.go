package savedmodel

import (
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/checkpoint"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Own is an unchanged export of graphtrain's, read back as the predict graph that it came from, so that it can run as a run does.
type Own struct {
	About About
	// Program has no Graph. Graph has the nodes of the signature serving_default, in order.
	Program *program.Program
	Graph   *pb.GraphDef
	dir     string
	// kernels are the variables that the graph held as constants.
	kernels map[string]tensor.Tensor
}

// ReadOwn returns nil for a SavedModel that something else wrote or has edited, which [Load] takes.
func ReadOwn(dir string) (*Own, error) {
	about, err := readAbout(dir)
	if err != nil || about.Checksum == 0 {
		return nil, Unloadable(dir, err)
	}
	var saved pb.SavedModel
	serialized, err := os.ReadFile(filepath.Join(dir, modelFile))
	if err == nil {
		err = proto.Unmarshal(serialized, &saved)
	}
	if err == nil && len(saved.GetMetaGraphs()) != 1 {
		err = errors.New("it does not have one graph")
	}
	if err != nil {
		return nil, Unloadable(dir, err)
	}
	meta := saved.GetMetaGraphs()[0]
	signature := meta.GetSignatureDef()[defaultSignature]
	p := &program.Program{Inputs: portsOf(signature.GetInputs()), Outputs: portsOf(signature.GetOutputs()), Seed: seedOf(meta.GetSignatureDef())}
	needed := upstream(meta.GetGraphDef(), slices.Collect(maps.Keys(p.Keep()))...)
	nodes := slices.DeleteFunc(meta.GetGraphDef().GetNode(), func(n *pb.NodeDef) bool { return !needed[n.GetName()] })
	nodes, kernels := thawKernels(nodes)
	p.Variables, p.Caches = bindingsOf(nodes), cachesOf(nodes)
	return &Own{About: about, Program: p, Graph: &pb.GraphDef{Node: nodes}, dir: dir, kernels: kernels}, nil
}

// ViewWeights shows use the variables in parts, as checkpoint.View does.
func (o *Own) ViewWeights(use func(map[string]tensor.Tensor) error) error {
	inFiles := slices.DeleteFunc(slices.Clone(o.Program.Variables), func(v program.Binding) bool {
		_, inGraph := o.kernels[v.Key]
		return inGraph
	})
	if err := use(o.kernels); err != nil || len(inFiles) == 0 {
		return err
	}
	return checkpoint.View(filepath.Join(o.dir, variablesPrefix), inFiles, use)
}

func portsOf(infos map[string]*pb.TensorInfo) (ports []program.Port) {
	for _, name := range slices.Sorted(maps.Keys(infos)) {
		ports = append(ports, portOf(name, infos[name]))
	}
	return ports
}

func bindingsOf(nodes []*pb.NodeDef) (variables []program.Binding) {
	for _, n := range nodes {
		if attrs := n.GetAttr(); n.GetOp() == "VarHandleOp" {
			variables = append(variables, program.Binding{
				Key: string(attrs["shared_name"].GetS()), Node: n.GetName(),
				DType: dtype.DType(attrs["dtype"].GetType()), Shape: dimensionsOf(attrs["shape"].GetShape()),
			})
		}
	}
	return variables
}

// cachesOf finds the pairs of nodes that graphbuild's Tensor.Cached made.
func cachesOf(nodes []*pb.NodeDef) (caches []program.Cache) {
	isPast := map[string]bool{}
	for _, n := range nodes {
		isPast[n.GetName()] = n.GetOp() == "PlaceholderWithDefault" && strings.HasPrefix(path.Base(n.GetName()), "cache")
		if n.GetOp() == "ConcatV2" && len(n.GetInput()) > 0 && isPast[n.GetInput()[0]] {
			caches = append(caches, program.Cache{Past: n.GetInput()[0] + ":0", Joined: n.GetName() + ":0"})
		}
	}
	return caches
}

// upstream returns the nodes that the tensors depend on, with their own.
func upstream(graph *pb.GraphDef, tensors ...string) map[string]bool {
	inputsOf := map[string][]string{}
	for _, n := range graph.GetNode() {
		inputsOf[n.GetName()] = n.GetInput()
	}
	reached := map[string]bool{}
	for pending := slices.Clone(tensors); len(pending) > 0; pending = pending[1:] {
		if node := ir.NodeName(strings.TrimPrefix(pending[0], "^")); !reached[node] {
			reached[node], pending = true, append(pending, inputsOf[node]...)
		}
	}
	return reached
}
