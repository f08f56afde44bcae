package passes

import (
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// reach says how a value of the forward pass depends on the batch's examples.
type reach int

const (
	apart     reach = iota // not at all, or through a sum over them
	sized                  // on their number alone, as a shape or a random draw does
	byExample              // its first axis holds the rows of one example after another
)

// rowFlow is what followRows finds.
type rowFlow struct {
	reach map[*ir.Node]reach
	// separable is true if examples meet only in sums, counts and batch norms.
	separable bool
	// sums add up rows, and counts cast a number of rows to a float.
	sums, counts map[*ir.Node]bool
	// spreads hand a sum's gradient to each row, and give the number of axes.
	spreads map[*ir.Node]int
}

// Ops that keep each row of their inputs to itself, given a result with as many axes.
var elementwiseOps = strings.Fields(`Abs Add AddN AddV2 Atan2 BiasAdd Bitcast BitwiseAnd BitwiseOr BitwiseXor Cast Ceil ClipByValue Cos Div
	DivNoNan Elu Equal Erf Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Identity IsFinite IsNan LeakyRelu LeftShift Less
	LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul MulNoNan Ndtri Neg NotEqual OnesLike Pow RealDiv Reciprocal
	Relu Relu6 RightShift Round Rsqrt SelectV2 Selu Sigmoid Sign Sin Softplus Softsign Sqrt Square SquaredDifference StopGradient
	Sub Tanh Xlogy ZerosLike`)

// Ops that work on each row of their first input, if they take no other rows.
var rowwiseOps = strings.Fields(`AvgPool Conv2D DepthwiseConv2dNative MaxPool OneHot Reshape ResizeBilinear ResizeNearestNeighbor
	DepthToSpace SpaceToDepth`)

var reducingOps = strings.Fields(`Sum Mean Max Min Prod All Any ArgMax ArgMin Cumsum ReverseV2 ExpandDims`)

// followRows traces the batch's axis through a program. It knows a list of ops, and takes any other to mix examples.
func followRows(p *program.Program) rowFlow {
	f := rowFlow{
		reach: map[*ir.Node]reach{}, separable: true,
		sums: map[*ir.Node]bool{}, counts: map[*ir.Node]bool{}, spreads: map[*ir.Node]int{},
	}
	for _, port := range p.Inputs {
		f.reach[p.Graph.Node(ir.NodeName(port.Tensor))] = byExample
	}
	// What only a check reads may see filler, and what only the gradients read may mix its zeros with other rows.
	used := readBy(p.Graph, Keep(p))
	forward, backward := used, map[*ir.Node]bool{}
	if p.Step != nil {
		results := map[string]bool{}
		for _, r := range p.Step.Reduced {
			results[r.Node] = r.Kind != program.Gradient
		}
		forward, backward[p.Graph.Node(p.Step.LossSeed)] = readBy(p.Graph, results), true
	}
	for _, n := range p.Graph.Nodes {
		backward[n] = backward[n] || slices.ContainsFunc(n.Inputs, func(in ir.Value) bool { return backward[in.Node] })
		switch {
		case n.Stage != ir.Compute || !used[n] || len(n.Inputs) == 0:
		case backward[n]:
			if i := slices.Index([]string{"Fill", "BroadcastTo"}, n.Op); i >= 0 && f.isShapeOfRows(n.Inputs[i]) {
				f.spreads[n] = len(n.Inputs[i].Node.Inputs[0].Type().Shape)
			}
		case !f.visit(n, p.Step != nil) && (forward[n] || f.counts[n]):
			f.separable = false
		}
	}
	return f
}

// readBy returns the named nodes, and those whose values they depend on.
func readBy(g *ir.Graph, names map[string]bool) map[*ir.Node]bool {
	read := map[*ir.Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		if read[n] = read[n] || names[n.Name]; read[n] {
			for _, in := range n.Inputs {
				read[in.Node] = true
			}
		}
	}
	return read
}

func (f rowFlow) hasRows(v ir.Value) bool {
	shape := v.Type().Shape
	return f.reach[v.Node] != apart && len(shape) > 0 && shape[0] == -1
}

// hasRowsSecond finds the examples along the second axis, as where each column of a table has a product of its own.
func (f rowFlow) hasRowsSecond(v ir.Value) bool {
	shape := v.Type().Shape
	return f.reach[v.Node] == byExample && slices.Index(shape, -1) == 1 && !slices.Contains(shape[2:], -1)
}

func (f rowFlow) keepsRowsSecond(n *ir.Node) bool {
	x, y := n.Inputs[0], n.Out(0)
	if order := intsOf(n.Inputs[len(n.Inputs)-1]); n.Op == "Transpose" {
		return len(order) > 1 && ((f.hasRows(x) && order[1] == 0) || (f.hasRowsSecond(x) && order[0] == 1))
	}
	if n.Op == "BatchMatMulV2" {
		return f.hasRowsSecond(y) && len(y.Type().Shape) == 3 && !n.Attrs["adj_x"].GetB() && f.reach[n.Inputs[1].Node] == apart
	}
	return f.hasRowsSecond(y) && (n.Op == "ExpandDims" || slices.Contains(elementwiseOps, n.Op)) &&
		!slices.ContainsFunc(n.Inputs, func(in ir.Value) bool { return f.reach[in.Node] != apart && !f.hasRowsSecond(in) })
}

func (f rowFlow) isShapeOfRows(v ir.Value) bool {
	return v.Node.Op == "Shape" && f.hasRows(v.Node.Inputs[0])
}

// visit notes the reach of a node of the forward pass, and reports whether filler can be kept out of it.
func (f rowFlow) visit(n *ir.Node, training bool) bool {
	most := apart
	for _, in := range n.Inputs {
		most = max(most, f.reach[in.Node])
	}
	if f.reach[n] = most; most == apart || len(n.Outputs) == 0 {
		return true
	}
	x := n.Inputs[0]
	switch {
	case n.Op == "Shape" || n.Op == "Size":
		f.reach[n] = sized
		return true
	case n.Op == "GatherV2" && x.Node.Op == "Shape":
		if axis := intsOf(n.Inputs[1]); f.isShapeOfRows(x) && len(axis) > 0 && !slices.Contains(axis, 0) {
			f.reach[n] = apart
		}
		return true
	case f.hasRowsSecond(n.Out(0)) || slices.ContainsFunc(n.Inputs, f.hasRowsSecond):
		return f.keepsRowsSecond(n)
	case n.Op == "Cast" && n.Outputs[0].DType.IsFloat() && !f.hasRows(x):
		f.reach[n], f.counts[n] = apart, true
		return f.countsRows(x)
	case slices.Contains(reducingOps, n.Op) && f.hasRows(x) && !sparesFirstAxis(n, n.Inputs[1]):
		f.reach[n], f.sums[n] = apart, true
		return intsOf(n.Inputs[1]) != nil && (n.Op == "Sum" || (n.Op == "Mean" && x.Type().DType.IsFloat()))
	case n.Op == "UnsortedSegmentSum": // its gradient would reach the filler
		f.reach[n], f.sums[n] = apart, true
		return f.hasRows(x) && f.reach[n.Inputs[2].Node] == apart && (!training || !x.Type().DType.IsFloat())
	case n.Op == "FusedBatchNormV3":
		return isChannelsLast(n) && n.Attrs["exponential_avg_factor"] == nil
	case x.Node.Op == "FusedBatchNormV3" && x.Index > 0 || len(n.Inputs) == 2 && n.Inputs[1].Node.Op == "FusedBatchNormV3" && n.Inputs[1].Index > 0:
		f.reach[n] = apart // the statistics
		return !slices.Contains(n.Outputs[0].Shape, -1)
	case most == sized && !f.hasRows(n.Out(0)):
		return !slices.ContainsFunc(n.Inputs, f.hasRows)
	}
	return f.hasRows(n.Out(0)) && (most == sized || f.keepsRowsApart(n))
}

// countsRows reports whether an integer is in proportion to the number of examples.
func (f rowFlow) countsRows(v ir.Value) bool {
	n := v.Node
	return (n.Op == "Size" && f.hasRows(n.Inputs[0])) || (n.Op == "GatherV2" && f.isShapeOfRows(n.Inputs[0]) && len(v.Type().Shape) == 0)
}

func (f rowFlow) keepsRowsApart(n *ir.Node) bool {
	x, rank := n.Inputs[0], len(n.Outputs[0].Shape)
	// aligned reports whether each of the inputs has its rows along the result's first axis, or is the same for all.
	aligned := func(inputs ...ir.Value) bool {
		return !slices.ContainsFunc(inputs, func(in ir.Value) bool {
			return f.reach[in.Node] != apart && (!f.hasRows(in) || len(in.Type().Shape) != rank)
		})
	}
	alone := f.hasRows(x) && !slices.ContainsFunc(n.Inputs[1:], f.hasRows)
	first := func(input int) []int { values := intsOf(n.Inputs[input]); return values[:min(len(values), 1)] }
	switch n.Op {
	case sparseCrossEntropy, denseCrossEntropy:
		return true
	case "Softmax", "LogSoftmax", "TopKV2":
		return rank > 1
	case "MatMul":
		return alone && !n.Attrs["transpose_a"].GetB()
	case "BatchMatMulV2":
		return rank > 2 && aligned(n.Inputs...)
	case "Transpose":
		return slices.Equal(first(1), []int{0})
	case "Tile":
		return slices.Equal(first(1), []int{1})
	case "Pad":
		return len(intsOf(n.Inputs[1])) > 1 && slices.Equal(intsOf(n.Inputs[1])[:2], []int{0, 0})
	case "Slice":
		return slices.Equal(first(1), []int{0}) && (slices.Equal(first(2), []int{-1}) || f.isShapeOfRows(n.Inputs[2]))
	case "ConcatV2":
		return sparesFirstAxis(n, n.Inputs[len(n.Inputs)-1])
	case "Pack", "Unpack":
		return n.Attrs["axis"].GetI() > 0
	case "Squeeze":
		return len(n.Ints("squeeze_dims")) > 0
	case "BroadcastTo":
		return aligned(x)
	case "GatherV2": // rows of a table, or an example's own rows, or a part of each row
		if !f.hasRows(x) {
			return slices.Equal(first(2), []int{0})
		}
		return n.Attrs["batch_dims"].GetI() > 0 || alone == sparesFirstAxis(n, n.Inputs[2])
	}
	return slices.Contains(elementwiseOps, n.Op) && aligned(n.Inputs...) ||
		alone && (slices.Contains(rowwiseOps, n.Op) || slices.Contains(reducingOps, n.Op))
}

// sparesFirstAxis reports whether axes is a constant that does not name the first axis of n's first input.
func sparesFirstAxis(n *ir.Node, axes ir.Value) bool {
	values, rank := intsOf(axes), len(n.Inputs[0].Type().Shape)
	if n.Op == "ExpandDims" {
		rank++
	}
	return values != nil && !slices.Contains(values, 0) && !slices.Contains(values, -rank)
}

// intsOf returns the values of an Int32 constant, or nil.
func intsOf(v ir.Value) (values []int) {
	narrow, _ := ir.ConstValues[int32](v)
	for _, value := range narrow {
		values = append(values, int(value))
	}
	return values
}
