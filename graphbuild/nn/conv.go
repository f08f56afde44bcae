package nn

import (
	"cmp"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// Conv is a two-dimensional convolution. Its variables are "kernel", of shape [Size, Size, channels, Filters], and "bias".
type Conv struct {
	Filters, Size int
	// Stride and Dilation are 1 if left out. Only one of them can be larger.
	Stride, Dilation int
	Padding          Padding
	NoBias           bool
	// Init is GlorotUniform if left out.
	Init    gb.Initializer
	Penalty Regularizer
	Frozen  bool
}

// Apply maps images to images with Filters channels.
func (l Conv) Apply(name string, x gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	needPositive(g, "Conv.Filters", l.Filters)
	win := window{"Conv", l.Size, cmp.Or(l.Stride, 1), cmp.Or(l.Dilation, 1), l.Padding}
	attrs, w := win.over(x), weights{l.Init, l.Penalty, l.NoBias, l.Frozen}
	kernel := w.kernel(g, "kernel", l.Size, l.Size, x.Dim(3), l.Filters)
	if win.dilation > 1 {
		return w.addBias(dilatedConv(x, kernel, win))
	}
	return w.addBias(op("Conv2D", attrs, x, kernel))
}

// dilatedConv splits each image into interleaved grids and convolves those,
// because TensorFlow's own dilation has no gradient on a CPU without oneDNN.
func dilatedConv(x, kernel gb.Tensor, win window) gb.Tensor {
	g, d := x.Graph(), win.dilation
	if win.stride > 1 {
		g.Failf("Conv cannot have both a Stride and a Dilation above 1")
	}
	margin := map[Padding]int{Same: win.span() - 1, Centered: win.span() / 2 * 2}[win.padding]
	var pads, crops []int
	for _, size := range x.Shape()[1:3] {
		filler := (d - (size+margin)%d) % d
		pads, crops = append(pads, margin/2, margin-margin/2+filler), append(crops, 0, filler)
	}
	grids := op("SpaceToBatchND", nil, x, ints(g, d, d), ints(g, pads...).Reshape(2, 2))
	grids = op("Conv2D", gb.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "VALID"}, grids, kernel)
	y := op("BatchToSpaceND", nil, grids, ints(g, d, d), ints(g, crops...).Reshape(2, 2))
	shrink := win.span() - 1 - margin
	return y.Reshape(x.Dim(0), x.Dim(1)-shrink, x.Dim(2)-shrink, kernel.Dim(3))
}

// DepthwiseConv convolves each channel on its own. Its variables are "kernel",
// of shape [Size, Size, channels, Multiplier], and "bias".
type DepthwiseConv struct {
	Size int
	// Multiplier and Stride are 1 if left out.
	Multiplier, Stride int
	Padding            Padding
	NoBias             bool
	// Init is GlorotUniform if left out.
	Init    gb.Initializer
	Penalty Regularizer
	Frozen  bool
}

// Apply maps images to images with Multiplier times as many channels.
func (l DepthwiseConv) Apply(name string, x gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	multiplier := cmp.Or(l.Multiplier, 1)
	needPositive(g, "DepthwiseConv.Multiplier", multiplier)
	win := window{"DepthwiseConv", l.Size, cmp.Or(l.Stride, 1), 1, l.Padding}
	if win.over(x)["padding"] == "EXPLICIT" {
		// With oneDNN, TensorFlow aborts on this op's explicit padding when a bias follows.
		x, win.padding = x.Pad(1, l.Size/2, l.Size/2).Pad(2, l.Size/2, l.Size/2), Valid
	}
	w := weights{l.Init, l.Penalty, l.NoBias, l.Frozen}
	return w.addBias(op("DepthwiseConv2dNative", win.attrs(), x, w.kernel(g, "kernel", l.Size, l.Size, x.Dim(3), multiplier)))
}

// TransposedConv enlarges images: it is the transpose of a [Conv] with the same window.
// Its variables are "kernel", of shape [Size, Size, Filters, channels], and "bias".
type TransposedConv struct {
	Filters, Size int
	// Stride is 1 if left out.
	Stride  int
	Padding Padding
	NoBias  bool
	// Init is GlorotUniform if left out.
	Init    gb.Initializer
	Penalty Regularizer
	Frozen  bool
}

// Apply maps images to images with Filters channels, Stride times as high and as wide.
// Valid padding adds what the window has beyond the stride, and Centered takes 1 off for an even window.
func (l TransposedConv) Apply(name string, x gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	needPositive(g, "TransposedConv.Filters", l.Filters)
	win := window{"TransposedConv", l.Size, cmp.Or(l.Stride, 1), 1, l.Padding}
	win.check(x)
	extra := 0
	switch l.Padding {
	case Valid:
		extra = max(0, win.size-win.stride)
	case Centered:
		extra = win.size%2 - 1
	}
	rows, columns := x.Dim(1)*win.stride+extra, x.Dim(2)*win.stride+extra
	shape := op("Shape", nil, x).Slice(0, 0, 1).Concat(0, ints(g, rows, columns, l.Filters))
	w := weights{l.Init, l.Penalty, l.NoBias, l.Frozen}
	y := op("Conv2DBackpropInput", win.attrs(), shape, w.kernel(g, "kernel", l.Size, l.Size, l.Filters, x.Dim(3)), x)
	return w.addBias(y.Reshape(x.Dim(0), rows, columns, l.Filters))
}
