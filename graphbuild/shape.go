package graphbuild

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// Reshape gives the elements a new shape. One dimension may be [Batch], which takes what is left.
// If several are, each keeps the size that t has on that axis, as a batch and a ragged length do.
func (t Tensor) Reshape(shape ...int) Tensor {
	if asked := &t.Graph().unknownSizes; asked.unused > 0 && calledByModel() {
		asked.unused = max(0, asked.unused-varyingAxes(shape))
	}
	if varyingAxes(shape) > 1 {
		return t.reshapeKeeping(shape)
	}
	return t.apply("Reshape", nil, t.Graph().ints(shape...))
}

// Flatten joins all axes but the first.
func (t Tensor) Flatten() Tensor {
	shape := t.Shape()
	if len(shape) == 0 || !isStatic(shape[1:]) {
		t.g.Failf("Flatten needs fixed sizes after the first axis, but got %v", t)
	}
	if len(shape) == 2 {
		return t
	}
	return t.Reshape(shape[0], program.Size(shape[1:]))
}

// Expand inserts an axis of size 1, which becomes the given axis of the result.
func (t Tensor) Expand(axis int) Tensor { return t.apply("ExpandDims", nil, t.Graph().int(axis)) }

// Transpose reorders the axes: axis i of the result is axis order[i] of t.
func (t Tensor) Transpose(order ...int) Tensor {
	resolved := make([]int, len(order))
	for i, axis := range order {
		resolved[i] = t.axis(axis)
	}
	if sorted := slices.Compact(slices.Sorted(slices.Values(resolved))); len(sorted) != t.Rank() || len(order) != t.Rank() {
		t.g.Failf("Transpose of %v needs each axis once, but got %v", t, order)
	}
	return t.apply("Transpose", nil, t.g.ints(resolved...))
}

// Slice keeps the positions from start up to, but not including, end along an axis of fixed size.
func (t Tensor) Slice(axis, start, end int) Tensor {
	axis = t.axis(axis)
	if start < 0 || start >= end || end > t.Dim(axis) {
		t.g.Failf("axis %d of %v has no range %d to %d", axis, t, start, end)
	}
	begin, size := make([]int, t.Rank()), slices.Repeat([]int{-1}, t.Rank())
	begin[axis], size[axis] = start, end-start
	return t.apply("Slice", nil, t.g.ints(begin...), t.g.ints(size...))
}

// Pad adds zeros before and after t along an axis.
func (t Tensor) Pad(axis, before, after int) Tensor {
	amounts := make([]int32, 2*t.Rank())
	amounts[2*t.axis(axis)], amounts[2*t.axis(axis)+1] = t.g.toInt32(before), t.g.toInt32(after)
	return t.apply("Pad", nil, Const(t.g, amounts, t.Rank(), 2))
}

// Concat appends others to t along an axis.
func (t Tensor) Concat(axis int, others ...Tensor) Tensor {
	if len(others) == 0 {
		return t
	}
	return t.apply("ConcatV2", nil, append(slices.Clone(others), t.Graph().int(t.axis(axis)))...)
}

// Gather returns the rows of t at the given indices. The result's shape is that of indices, then that of a row.
func (t Tensor) Gather(indices Tensor) Tensor {
	return t.apply("GatherV2", nil, indices, t.Graph().int(0))
}

// OneHot turns indices into Float32 vectors of length depth, along a new last axis.
func (t Tensor) OneHot(depth int) Tensor {
	g := t.Graph()
	if depth < 1 {
		g.Failf("OneHot needs a positive depth, but got %d", depth)
	}
	return t.apply("OneHot", nil, g.int(depth), g.Float(1), g.Float(0))
}

// SegmentSum adds each row of t to the row of the result that its entry in ids names. The result has count rows.
func (t Tensor) SegmentSum(ids Tensor, count int) Tensor {
	return t.apply("UnsortedSegmentSum", nil, ids, t.Graph().int(count))
}
