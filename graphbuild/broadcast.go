package graphbuild

import (
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

var broadcastingOps = []string{
	"Add", "AddV2", "Sub", "Mul", "RealDiv", "Div", "DivNoNan", "FloorDiv", "FloorMod", "Pow", "Maximum", "Minimum", "Atan2",
	"SquaredDifference", "Xlogy", "Xdivy", "MulNoNan", "Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual",
	"LogicalAnd", "LogicalOr", "SelectV2",
}

// checkBroadcast notices two operands that both start with the examples, but whose axes NumPy's rule lines up otherwise.
func (g *Graph) checkBroadcast(n *ir.Node) {
	if n.Source == "" || !slices.Contains(broadcastingOps, n.Op) {
		return
	}
	for _, short := range n.Inputs {
		for _, long := range n.Inputs {
			a, b := short.Type().Shape, long.Type().Shape
			if len(a) == 0 || len(a) >= len(b) || a[0] != Batch || b[0] != Batch || b[len(b)-len(a)] == Batch || isMadeFromRange(short) {
				continue
			}
			g.suspect(n, fmt.Sprintf("%s of %v and %v lines the examples of one up with axis %d of the other, and gives %v; "+
				"give both the same rank with Reshape or Expand",
				n.Op, Tensor{g, short}, Tensor{g, long}, len(b)-len(a), Tensor{g, n.Out(0)}))
			return
		}
	}
}

// isMadeFromRange reports whether v is made from a range of positions, such as the steps of a sequence, and not from examples.
func isMadeFromRange(v ir.Value) bool {
	for len(v.Node.Inputs) > 0 && v.Node.Op != "Range" {
		v = v.Node.Inputs[0]
	}
	return v.Node.Op == "Range"
}

// comparisonOfExamples returns the line, if any, that combines every example with every other, as in-batch negatives do.
func (g *Graph) comparisonOfExamples() string {
	holdsExamples := map[*ir.Node]bool{} // their values, and not only their number or length
	for _, in := range g.inputs {
		holdsExamples[in.fed.v.Node] = true
	}
	for _, n := range g.record.Nodes {
		if slices.Contains([]string{"Shape", "Size", "Range", "ZerosLike", "OnesLike"}, n.Op) {
			continue
		}
		axesOfExamples, mostVarying := 0, 0
		for _, in := range n.Inputs {
			varying := varyingAxes(in.Type().Shape)
			if mostVarying = max(mostVarying, varying); holdsExamples[in.Node] {
				holdsExamples[n], axesOfExamples = true, axesOfExamples+varying
			}
		}
		combines := slices.Contains([]string{"MatMul", "BatchMatMulV2", "Einsum"}, n.Op) || slices.Contains(broadcastingOps, n.Op)
		// Two operands bring one axis of examples each, and the result has both.
		if combines && axesOfExamples > 1 && mostVarying == 1 && varyingAxes(n.Outputs[0].Shape) > 1 && n.Source != "" && !g.intended[n.Source] {
			return n.Source
		}
	}
	return ""
}
