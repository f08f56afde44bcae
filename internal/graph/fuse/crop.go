package fuse

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// ints returns the values of a constant that is not fed, if it has that many.
func (r *rewriter) ints(v ir.Value, count int) ([]int, bool) {
	values, ok := ir.ConstValues[int32](v)
	result := make([]int, len(values))
	for i, value := range values {
		result[i] = int(value)
	}
	return result, ok && len(values) == count && !r.keep[v.Node.Name]
}

// isImages reports whether v is a batch of images of a known size, with enough channels to fill a vector.
func isImages(v ir.Value) bool {
	return len(dims(v)) == 4 && slices.Min(dims(v)[1:]) > 0 && channels(v) >= lanes
}

// crop replaces the ops that cut, pad and subsample images, which TensorFlow does one element at a time.
func (r *rewriter) crop(n *ir.Node) {
	if len(n.Outputs) != 1 || !is(n, n.Op) || !isImages(n.Out(0)) {
		return
	}
	op, strides := "GraphtrainCrop", []int{1, 1}
	var x ir.Value
	var begin []int
	var ok bool
	switch n.Op {
	case "Pad":
		x = n.Inputs[0]
		if amounts, known := r.ints(n.Inputs[1], 8); known {
			begin, ok = []int{-amounts[2], -amounts[4], -amounts[6]}, amounts[0] == 0 && amounts[1] == 0
		}
	case "Slice":
		x = n.Inputs[0]
		size, known := r.ints(n.Inputs[2], 4)
		if begin, ok = r.ints(n.Inputs[1], 4); ok {
			begin, ok = begin[1:], known && begin[0] == 0 && size[0] == -1
		}
	case "StridedSlice":
		x = n.Inputs[0]
		begin, strides, ok = r.stridedWindow(n, x)
	case "StridedSliceGrad":
		op, x = "GraphtrainCropGrad", n.Inputs[4]
		begin, strides, ok = r.stridedWindow(n, n.Out(0))
	}
	if ok && isImages(x) {
		r.become(n, op, ir.Attrs{"begin": begin, "strides": strides, "size": dims(n.Out(0))[1:]}, x)
	}
}

// stridedWindow reads a StridedSlice, or its gradient, that takes every image of whole and steps forwards.
func (r *rewriter) stridedWindow(n *ir.Node, whole ir.Value) (begin, strides []int, ok bool) {
	mask := func(name string) int64 { return n.Attrs[name+"_mask"].GetI() }
	begin, hasBegin := r.ints(n.Inputs[1], 4)
	steps, hasSteps := r.ints(n.Inputs[3], 4)
	if !hasBegin || !hasSteps || !isImages(whole) || mask("ellipsis")|mask("new_axis")|mask("shrink_axis") != 0 {
		return nil, nil, false
	}
	for axis := range begin {
		if mask("begin")>>axis&1 == 1 {
			begin[axis] = 0
		}
	}
	strides, ok = spatial(steps)
	return begin[1:], strides, ok && slices.Min(steps) > 0 && slices.Min(begin) >= 0 && begin[0] == 0 && mask("end")&1 == 1
}
