package nn

import gb "github.com/graphtrain/graphtrain/graphbuild"

// Padding says what a convolution or a pool does at an image's border.
type Padding int

const (
	// Same pads so that the output's size is the input's divided by the stride, rounded up.
	// An odd amount has its extra row at the bottom and its extra column on the right, as in TensorFlow.
	Same Padding = iota
	// Valid does not pad, so the window stays inside the image.
	Valid
	// Centered pads every side by half the window, rounded down, as torchvision's models do.
	// For an odd window it differs from Same only when the stride is above 1.
	Centered
)

// window is a square that slides over images.
type window struct {
	layer                  string
	size, stride, dilation int
	padding                Padding
}

// check refuses a window or an input that cannot work.
func (w window) check(x gb.Tensor) {
	g := x.Graph()
	if x.DType() != gb.Float32 || x.Rank() != 4 || x.Dim(1) < 1 || x.Dim(2) < 1 || x.Dim(3) < 1 {
		g.Failf("%s needs Float32 images of shape [Batch, height, width, channels], but got %v", w.layer, x)
	}
	needPositive(g, w.layer+".Size", w.size)
	needPositive(g, w.layer+".Stride", w.stride)
	needPositive(g, w.layer+".Dilation", w.dilation)
	if w.padding < Same || w.padding > Centered {
		g.Failf("%s.Padding must be Same, Valid or Centered", w.layer)
	}
}

// span is the number of pixels from the window's first to its last.
func (w window) span() int { return (w.size-1)*w.dilation + 1 }

// over checks that the window fits x, and returns the op's attributes.
func (w window) over(x gb.Tensor) gb.Attrs {
	w.check(x)
	if w.padding == Valid && min(x.Dim(1), x.Dim(2)) < w.span() {
		x.Graph().Failf("the %d×%d window of %s does not fit a %d×%d image; use larger images, or Same padding",
			w.span(), w.span(), w.layer, x.Dim(1), x.Dim(2))
	}
	return w.attrs()
}

func (w window) attrs() gb.Attrs {
	attrs := gb.Attrs{"strides": []int{1, w.stride, w.stride, 1}, "padding": "SAME"}
	switch p := w.span() / 2; {
	case w.padding == Valid, w.padding == Centered && p == 0:
		attrs["padding"] = "VALID"
	case w.padding == Centered && (w.stride > 1 || w.span()%2 == 0):
		attrs["padding"], attrs["explicit_paddings"] = "EXPLICIT", []int{0, 0, p, p, p, p, 0, 0}
	}
	return attrs
}
