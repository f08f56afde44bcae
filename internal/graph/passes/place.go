package passes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// Host is the device of summaries, text, checks and the step counter.
const Host = "/device:CPU:0"

// Place puts every node that has no device yet on device, or on the Host if it belongs there.
func Place(g *ir.Graph, device string) {
	for _, n := range g.Nodes {
		if belongsOnHost(n) {
			n.Device = Host
		} else if n.Device == "" {
			n.Device = device
		}
	}
}

// MoveToHost puts the nodes that Place gave to a GPU, and that it cannot run, on the Host. It returns their ops, with
// their types. An op on a variable is an error: TensorFlow would quietly give it another variable of that name on the host.
func MoveToHost(g *ir.Graph, deterministic bool) (moved []string, err error) {
	for _, n := range g.Nodes {
		if n.Device == Host {
			continue
		}
		kernel, err := KernelFor(n, "GPU")
		if err != nil {
			return nil, err
		}
		if kernel != nil && (!deterministic || !refusesDeterminism(n)) {
			continue
		}
		if i := slices.IndexFunc(n.Inputs, func(in ir.Value) bool { return in.Node.Op == "VarHandleOp" }); i >= 0 {
			return nil, fmt.Errorf("TensorFlow %s has no GPU kernel for %s, which is applied to the variable %s; "+
				"use another op or optimizer, or the device cpu", tf.Version(), describeOp(n), n.Inputs[i].Node.Attrs["shared_name"].GetS())
		}
		n.Device, moved = Host, append(moved, describeOp(n))
	}
	return moved, nil
}

// describeOp returns an op's name with its types, such as "Cast(DstT=float32, SrcT=uint8)".
func describeOp(n *ir.Node) string {
	var types []string
	for _, name := range slices.Sorted(maps.Keys(n.Attrs)) {
		if dt := n.Attrs[name].GetType(); dt != 0 {
			types = append(types, fmt.Sprintf("%s=%v", name, dtype.DType(dt)))
		}
	}
	return n.Op + "(" + strings.Join(types, ", ") + ")"
}

func belongsOnHost(n *ir.Node) bool {
	isCheck := strings.Contains(n.Name, CheckScope) && !strings.HasSuffix(n.Op, "Shape") // for a shape, the tensor need not travel
	return isCheck || needsHost(n)
}

func needsHost(n *ir.Node) bool {
	isText := func(t ir.Type) bool { return t.DType == dtype.String }
	return n.Stage == ir.Report || isCounter(n) || slices.ContainsFunc(n.Outputs, isText) ||
		slices.ContainsFunc(n.Inputs, func(in ir.Value) bool { return isText(in.Type()) || isCounter(in.Node) })
}

// isCounter reports whether n is the variable that counts steps.
func isCounter(n *ir.Node) bool {
	return n.Op == "VarHandleOp" && dtype.DType(n.Attrs["dtype"].GetType()) == dtype.Int64
}
