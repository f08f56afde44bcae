package graphbuild

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Tensor is a value in a graph. Its methods add an op and return the result; none changes its receiver.
// Operands must have the same element type, and their shapes broadcast as in NumPy.
// A negative axis counts from the end.
type Tensor struct {
	g *Graph
	v ir.Value
}

// Const returns a constant. Without a shape, one value makes a scalar and any other number a vector.
// Constants are stored in the graph, so keep data out of them.
func Const[T float32 | float64 | int32 | int64 | bool](g *Graph, values []T, shape ...int) Tensor {
	if len(shape) == 0 && len(values) != 1 {
		shape = []int{len(values)}
	}
	if !isStatic(shape) || program.Size(shape) != len(values) {
		g.Failf("%d values do not fill a constant of shape %s", len(values), formatShape(shape))
	}
	return g.constant(ir.Const("Const", values, shape...))
}

// Float returns a Float32 scalar constant.
func (g *Graph) Float(value float64) Tensor { return Const(g, []float32{float32(value)}) }

func (g *Graph) constant(n *ir.Node) Tensor {
	n.Name = g.path(n.Name)
	if err := g.checkNewNode(g.record.Add(n)); err != nil {
		g.Failf("constant: %s", withoutNodeDump(err))
	}
	return Tensor{g, n.Out(0)}
}

func (g *Graph) int(value int) Tensor { return Const(g, []int32{g.toInt32(value)}) }

// toInt32 refuses a size that would wrap round to another.
func (g *Graph) toInt32(value int) int32 {
	if int(int32(value)) != value {
		g.Failf("%d is too large for a size or an index, which have 32 bits", value)
	}
	return int32(value)
}

func (g *Graph) ints(values ...int) Tensor {
	converted := make([]int32, len(values))
	for i, v := range values {
		converted[i] = g.toInt32(v)
	}
	return Const(g, converted, len(values))
}

// scalarLike returns a scalar constant of t's element type.
func (t Tensor) scalarLike(value float64) Tensor {
	g := t.Graph()
	if !t.DType().IsFloat() && value != float64(int64(value)) {
		g.Failf("%v cannot be combined with the fraction %v; Cast it to Float32 first", t, value)
	}
	switch t.DType() {
	case Float32:
		return g.Float(value)
	case Int32:
		return g.int(int(value))
	default:
		return Const(g, []float64{value}).Cast(t.DType())
	}
}

// Graph returns the graph that t belongs to.
func (t Tensor) Graph() *Graph {
	if t.g == nil {
		failAt(callSite(), "a Tensor is used that was never given a value")
	}
	return t.g
}

// IsZero reports whether t is the zero Tensor, which stands for "none".
func (t Tensor) IsZero() bool { return t.g == nil }

// DType returns the element type.
func (t Tensor) DType() DType {
	t.Graph()
	return t.v.Type().DType
}

// Shape returns the dimensions, with [Batch] for one that is known only at run time.
func (t Tensor) Shape() []int {
	if g := t.Graph(); t.v.Type().UnknownRank {
		g.Failf("the rank of %s's output is not known before it runs; Reshape it first", t.v.Node.Op)
	}
	if !t.hasStaticShape() && calledByModel() {
		t.g.unknownSizes.site = callSite()
	}
	return slices.Clone(t.v.Type().Shape)
}

// Rank returns the number of dimensions.
func (t Tensor) Rank() int { return len(t.Shape()) }

// Dim returns the size of one dimension, or [Batch] if that is known only at run time. To compute with one, use Size.
func (t Tensor) Dim(axis int) int {
	size := t.Shape()[t.axis(axis)]
	if size == Batch && calledByModel() {
		t.g.unknownSizes = unknownSizes{callSite(), t.g.unknownSizes.unused + 1}
	}
	return size
}

// String returns the type and shape, such as "float32[?,28,28,1]".
func (t Tensor) String() string {
	switch {
	case t.IsZero():
		return "no tensor"
	case t.v.Type().UnknownRank:
		return t.DType().String() + "[...]"
	}
	return t.DType().String() + formatShape(t.v.Type().Shape)
}

func (t Tensor) axis(axis int) int {
	rank := t.Rank()
	if axis < -rank || axis >= rank {
		t.g.Failf("%v has no axis %d", t, axis)
	}
	return (axis + rank) % rank
}

func (t Tensor) hasStaticShape() bool {
	return !t.v.Type().UnknownRank && isStatic(t.v.Type().Shape)
}

// shapeTensor returns the shape as an Int32 vector, a constant where that is possible.
func (t Tensor) shapeTensor() Tensor {
	if t.hasStaticShape() {
		return t.g.ints(t.Shape()...)
	}
	return t.apply("Shape", nil)
}

func (t Tensor) apply(op string, attrs Attrs, others ...Tensor) Tensor {
	return t.Graph().op(op, attrs, append([]Tensor{t}, others...)...)
}

func isStatic(shape []int) bool {
	return !slices.ContainsFunc(shape, func(d int) bool { return d < 0 })
}

func formatShape(shape []int) string { return words.Shape(shape) }
