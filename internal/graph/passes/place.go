package passes

import (
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Host is the device of summaries, text and the step counter.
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

func belongsOnHost(n *ir.Node) bool {
	isText := func(t ir.Type) bool { return t.DType == dtype.String }
	return n.Stage == ir.Report || isCounter(n) || slices.ContainsFunc(n.Outputs, isText) ||
		slices.ContainsFunc(n.Inputs, func(in ir.Value) bool { return isText(in.Type()) || isCounter(in.Node) })
}

// isCounter reports whether n is a variable other than the float32 ones that hold the model.
func isCounter(n *ir.Node) bool {
	return n.Op == "VarHandleOp" && dtype.DType(n.Attrs["dtype"].GetType()) != dtype.Float32
}

// KeepDrawsFromXLA leaves random ops to TensorFlow's own kernels. XLA makes other
// values from the same counter, which would depend on how the batch is shared out.
func KeepDrawsFromXLA(g *ir.Graph) {
	for _, n := range g.Nodes {
		if strings.HasPrefix(n.Op, "Stateless") {
			n.Set("_XlaCompile", false)
		}
	}
}
