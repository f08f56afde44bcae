package passes

import (
	"fmt"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// CheckScope starts the names of the nodes that check indices.
const CheckScope = ".check/"

const sparseCrossEntropy, denseCrossEntropy = "SparseSoftmaxCrossEntropyWithLogits", "SoftmaxCrossEntropyWithLogits"

// indexInput says which input of an op holds indices or labels.
var indexInput = map[string]int{
	"GatherV2": 1, "GatherNd": 1, "ResourceGather": 1, "UnsortedSegmentSum": 1, sparseCrossEntropy: 1, "OneHot": 0,
}

// reshapingOps keep every element of their first input, and selectingOps some.
var (
	reshapingOps = []string{"Identity", "StopGradient", "Reshape", "ExpandDims", "Squeeze", "Transpose"}
	selectingOps = []string{"Slice", "StridedSlice", "Unpack", "Pad", "GatherV2", "ReverseV2", "Unique"}
)

// CheckNarrowing makes it an error to cast an Int64 to an Int32 index that cannot hold it. It would wrap round to another row.
func CheckNarrowing(p *program.Program) error {
	checked := map[*ir.Node]bool{}
	for _, n := range slices.Clone(p.Graph.Nodes) {
		input, isIndexed := indexInput[n.Op]
		if !isIndexed {
			continue
		}
		cast := origin(n.Inputs[input], slices.Concat(reshapingOps, selectingOps)).Node
		if cast.Op != "Cast" || cast.Inputs[0].Type().DType != dtype.Int64 || cast.Outputs[0].DType != dtype.Int32 || checked[cast] {
			continue
		}
		checked[cast] = true
		b := checkerOf(p.Graph, cast)
		b.require(cast, "index", cast.Inputs[0], b.long(math.MinInt32), b.long(math.MaxInt32+1))
		if b.err != nil {
			return b.err
		}
	}
	if len(checked) > 0 {
		p.Graph.Sort()
	}
	return nil
}

// checkIndices makes a label or an index out of range an error, as it is in the CPU's kernels. A GPU's give NaN or zeros.
func checkIndices(g *ir.Graph) error {
	type check struct {
		indices ir.Value
		limit   string
	}
	done := map[check]*ir.Node{}
	for _, n := range slices.Clone(g.Nodes) {
		input, isIndexed := indexInput[n.Op]
		if !isIndexed || n.Op == "OneHot" { // which gives zeros on any device
			continue
		}
		// At its origin an index is still on the host, so the check does not wait for the GPU.
		indices := n.Inputs[input]
		if n.Op != "GatherNd" {
			indices = origin(indices, reshapingOps)
		}
		if cannotBeOutOfRange(n, indices) {
			continue
		}
		b := checkerOf(g, n)
		limit, key := b.indexLimit(n)
		switch earlier := done[check{indices, key}]; {
		case areBelow(indices, limit):
		case earlier != nil:
			n.Control = append(n.Control, earlier)
		case n.Op == "UnsortedSegmentSum": // a negative id drops its row on any device
			b.require(n, "segment id", b.op("Maximum", b.cast(indices, dtype.Int64), b.long(0)), b.long(0), limit)
		case n.Op == sparseCrossEntropy:
			done[check{indices, key}] = b.require(n, "label", indices, b.long(0), limit)
		default:
			done[check{indices, key}] = b.require(n, "index", indices, b.long(0), limit)
		}
		if b.err != nil {
			return b.err
		}
	}
	return nil
}

// cannotBeOutOfRange passes over the lookups of an axis's size, of the culprit in another check, and of what Unique numbered.
func cannotBeOutOfRange(n *ir.Node, indices ir.Value) bool {
	op := indices.Node.Op
	return (op == "Const" && n.Inputs[0].Node.Op == "Shape") || op == "Where" || (op == "Unique" && indices.Index == 1)
}

// areBelow reports whether indices are constants that are in range.
func areBelow(indices, limit ir.Value) bool {
	values := intsOf(indices)
	most, known := ir.ConstValues[int64](limit)
	return known && values != nil && slices.Min(values) >= 0 && int64(slices.Max(values)) < most[0]
}

// origin follows v back through the first inputs of the given ops.
func origin(v ir.Value, through []string) ir.Value {
	for slices.Contains(through, v.Node.Op) && (v.Node.Op != "Unique" || v.Index == 0) {
		v = v.Node.Inputs[0]
	}
	return v
}

func checkerOf(g *ir.Graph, n *ir.Node) *builder {
	return &builder{graph: g, scope: CheckScope + n.Name + "/", stage: n.Stage}
}

// indexLimit returns what the indices of n must stay below, and a text that is the same for limits known to be the same.
func (b *builder) indexLimit(n *ir.Node) (limit ir.Value, key string) {
	table, axis := n.Inputs[0], b.int(0)
	shape := table.Type().Shape
	shapeOf := func(op string) ir.Value { return b.node(op, op, ir.Attrs{"out_type": dtype.Int64}, table).Out(0) }
	switch n.Op {
	case "UnsortedSegmentSum":
		if count, known := ir.ConstValues[int32](n.Inputs[2]); known {
			return b.long(int64(count[0])), fmt.Sprint(count[0])
		}
		return b.cast(n.Inputs[2], dtype.Int64), n.Inputs[2].String()
	case "GatherNd":
		depth := b.op("GatherV2", b.op("Shape", n.Inputs[1]), b.op("Sub", b.op("Rank", n.Inputs[1]), b.int(1)), axis)
		return b.op("Slice", shapeOf("Shape"), b.ints(0), b.op("Reshape", depth, b.ints(1))), n.Name
	case "ResourceGather":
		shape = nil
		for _, d := range table.Node.Attrs["shape"].GetShape().GetDim() {
			shape = append(shape, int(d.GetSize()))
		}
		if len(shape) == 0 {
			return b.op("GatherV2", shapeOf("VariableShape"), axis, axis), n.Name
		}
	case sparseCrossEntropy:
		axis = b.int(1)
	default:
		axis = n.Inputs[2]
	}
	if at, known := ir.ConstValues[int32](axis); known && len(shape) > 0 {
		if size := shape[(int(at[0])+len(shape))%len(shape)]; size >= 0 {
			return b.long(int64(size)), fmt.Sprint(size)
		}
	}
	sizes := shapeOf("Shape")
	axis = b.op("FloorMod", b.cast(axis, dtype.Int64), b.cast(b.op("Size", sizes), dtype.Int64))
	return b.op("GatherV2", sizes, axis, b.int(0)), n.Name
}

// require makes n fail, with the first value that is wrong, unless low <= values < high. It returns the node that checks.
func (b *builder) require(n *ir.Node, noun string, values, low, high ir.Value) *ir.Node {
	values = b.cast(values, dtype.Int64)
	flat := func(v ir.Value) ir.Value { return b.op("Reshape", v, b.ints(-1)) }
	wrong := flat(b.op("LogicalOr", b.op("Less", values, low), b.op("GreaterEqual", values, high)))
	text := func(s string) ir.Value { return b.constant(ir.Const("text", []string{s})) }
	culprits := b.op("GatherV2", flat(values), flat(b.op("Where", wrong)), b.int(0))
	assert := b.node("range", "Assert", ir.Attrs{"summarize": 1}, b.op("LogicalNot", b.op("Any", wrong, b.int(0))),
		text(noun), culprits, text("is out of range: it must be at least"), low, text("and below"), high)
	assert.Source = n.Source
	n.Control = append(n.Control, assert)
	return assert
}

func (b *builder) long(value int64) ir.Value { return b.constant(ir.Const("Const", []int64{value})) }
