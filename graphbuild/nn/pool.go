package nn

import (
	"cmp"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// MaxPool keeps the largest value of each window. Padding never wins.
type MaxPool struct {
	Size int
	// Stride is Size if left out.
	Stride  int
	Padding Padding
}

// Apply maps images to smaller ones.
func (l MaxPool) Apply(name string, x gb.Tensor) gb.Tensor {
	return pool(name, x, window{"MaxPool", l.Size, cmp.Or(l.Stride, l.Size), 1, l.Padding})
}

// AvgPool averages each window. Padding does not count towards the average.
type AvgPool struct {
	Size int
	// Stride is Size if left out.
	Stride int
	// Padding is Same or Valid.
	Padding Padding
}

// Apply maps images to smaller ones.
func (l AvgPool) Apply(name string, x gb.Tensor) gb.Tensor {
	if l.Padding == Centered {
		x.Graph().Failf("AvgPool.Padding must be Same or Valid")
	}
	return pool(name, x, window{"AvgPool", l.Size, cmp.Or(l.Stride, l.Size), 1, l.Padding})
}

func pool(name string, x gb.Tensor, w window) gb.Tensor {
	defer x.Graph().Enter(name).Leave()
	attrs := w.over(x)
	attrs["ksize"] = []int{1, w.size, w.size, 1}
	return op(w.layer, attrs, x)
}

// GlobalAvgPool averages each channel over a whole image or sequence.
type GlobalAvgPool struct{}

// Apply maps [Batch, ..., channels] to [Batch, channels].
func (GlobalAvgPool) Apply(name string, x gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	if x.Rank() < 3 {
		g.Failf("GlobalAvgPool needs images or sequences, but got %v", x)
	}
	var axes []int
	for axis := 1; axis < x.Rank()-1; axis++ {
		axes = append(axes, axis)
	}
	return x.Mean(axes...)
}
