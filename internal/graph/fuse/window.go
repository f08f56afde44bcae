package fuse

import (
	"reflect"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// spatial returns the middle of a list of four, whose batch and channel entries must be 1.
func spatial(list []int) ([]int, bool) {
	if len(list) != 4 || list[0] != 1 || list[3] != 1 {
		return nil, false
	}
	return list[1:3], true
}

// slidingAttrs translates the strides and padding of a convolution or a pool.
func slidingAttrs(n *ir.Node) (ir.Attrs, bool) {
	strides, ok := spatial(n.Ints("strides"))
	kind, padding := string(n.Attrs["padding"].GetS()), []int{0, 0, 0, 0}
	if kind == "EXPLICIT" {
		all := n.Ints("explicit_paddings")
		if len(all) != 8 || all[0]|all[1]|all[6]|all[7] != 0 {
			return nil, false
		}
		padding = all[2:6]
	}
	return ir.Attrs{"strides": strides, "same": kind == "SAME", "padding": padding}, ok
}

// convAttrs returns the attributes of a convolution that we serve. That is never a dilated or grouped one.
func convAttrs(n *ir.Node, x, filter ir.Value) (ir.Attrs, bool) {
	attrs, ok := slidingAttrs(n)
	dilated := slices.ContainsFunc(n.Ints("dilations"), func(d int) bool { return d != 1 })
	if !ok || dilated || len(dims(x)) != 4 || len(dims(filter)) != 4 || channels(x) < 1 || channels(x) != dims(filter)[2] {
		return nil, false
	}
	return attrs, !stockIsFaster(dims(filter), attrs["strides"].([]int))
}

// stockIsFaster picks out the convolutions on which BenchmarkConv shows a loss.
func stockIsFaster(filter, strides []int) bool {
	rows, columns, in, out := filter[0], filter[1], filter[2], filter[3]
	if rows*columns == 1 {
		return out < lanes
	}
	// Copying each pixel into this many patches costs more than TensorFlow's change of layout.
	const mostCopies = 9
	winograd := rows == columns && (rows == 3 || rows == 5) && strides[0]*strides[1] == 1
	return !winograd && in >= lanes && rows*columns > mostCopies*strides[0]*strides[1]
}

func (r *rewriter) conv(n *ir.Node) {
	if !is(n, "Conv2D") {
		return
	}
	if attrs, ok := convAttrs(n, n.Inputs[0], n.Inputs[1]); ok {
		r.withEpilogue(n, "GraphtrainConv", attrs)
	}
}

// convGradients joins the two gradients of a convolution where it can, since they share much of their work.
func (r *rewriter) convGradients(n *ir.Node) {
	var attrs ir.Attrs
	var ok bool
	var op string
	switch {
	case is(n, "Conv2DBackpropInput") && slices.Equal(dims(n.Inputs[0]), []int{4}):
		attrs, ok = convAttrs(n, n.Out(0), n.Inputs[1])
		op = "GraphtrainConvInputGrad"
	case is(n, "Conv2DBackpropFilter"):
		attrs, ok = convAttrs(n, n.Inputs[0], n.Out(0))
		op = "GraphtrainConvFilterGrad"
	}
	if !ok {
		return
	}
	for _, other := range r.readers[n.Inputs[2]] {
		if r.joinGradients(n, other, attrs) || r.joinGradients(other, n, attrs) {
			return
		}
	}
	r.become(n, op, attrs, n.Inputs...)
}

func (r *rewriter) joinGradients(ofInput, ofFilter *ir.Node, attrs ir.Attrs) bool {
	if !is(ofInput, "Conv2DBackpropInput") || !is(ofFilter, "Conv2DBackpropFilter") {
		return false
	}
	x, filter, dy := ofFilter.Inputs[0], ofInput.Inputs[1], ofInput.Inputs[2]
	for _, n := range []*ir.Node{ofInput, ofFilter} {
		if own, ok := convAttrs(n, x, filter); !ok || !reflect.DeepEqual(own, attrs) {
			return false
		}
	}
	if ofFilter.Inputs[2] != dy || !sameShape(x, ofInput.Out(0)) || !sameShape(filter, ofFilter.Out(0)) ||
		ofInput.Device != ofFilter.Device || !r.removable(ofFilter) || waitsFor(ofInput, ofFilter) || waitsFor(ofFilter, ofInput) {
		return false
	}
	ofInput.Outputs = []ir.Type{ofInput.Outputs[0], ofFilter.Outputs[0]}
	r.become(ofInput, "GraphtrainConvGrad", attrs, x, filter, dy)
	r.redirect(ofFilter.Out(0), ofInput.Out(1))
	r.absorb(ofInput, ofFilter)
	return true
}

func poolAttrs(n *ir.Node) (ir.Attrs, bool) {
	window, ok := spatial(n.Ints("ksize"))
	attrs, slides := slidingAttrs(n)
	if !ok || !slides {
		return nil, false
	}
	for i, amount := range attrs["padding"].([]int) {
		ok = ok && amount < window[i/2]
	}
	attrs["window"] = window
	return attrs, ok
}
