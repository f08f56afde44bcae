package picture

// #cgo CFLAGS: -O3
// #include "resample.h"
import "C"

import (
	"image"
	"math"
	"sync"
)

const resampleOne = 1 << C.GT_RESAMPLE_BITS

// taps say how each output along one axis is made. Their windows count from the input first, and reach up to end.
type taps struct {
	windows    []C.gt_window
	weights    []C.int32_t
	first, end int
}

// The conversions in the filters and in newTaps forbid a fused multiply-add, which only some machines have.

func triangle(x float64) float64 { return max(1-x, 0) }

// catmullRom is Keys's cubic with a = -0.5.
func catmullRom(x float64) float64 {
	if x < 1 {
		return float64((float64(1.5*x)-2.5)*x*x) + 1
	}
	if x < 2 {
		return (float64((float64((x-5)*x)+8)*x) - 4) * -0.5
	}
	return 0
}

// newTaps resizes from inputs to outputs, of which count are wanted, starting at offset.
// spare is the share of the last input that lies outside the picture.
func newTaps(from int, spare float64, to, offset, count int, bicubic bool) taps {
	scale := (float64(from) - spare) / float64(to)
	stretch := max(scale, 1)
	kernel, reach := triangle, stretch
	if bicubic {
		kernel, reach = catmullRom, 2*stretch
	}
	t := taps{windows: make([]C.gt_window, count), weights: make([]C.int32_t, 0, count*int(2*reach+2))}
	var shares []float64
	for i := range t.windows {
		centre := float64((float64(offset+i) + 0.5) * scale)
		first := max(int(centre-reach+0.5), 0)
		if t.end = min(int(centre+reach+0.5), from); i == 0 {
			t.first = first
		}
		total := 0.0
		shares = shares[:0]
		for x := first; x < t.end; x++ {
			share := kernel(float64(math.Abs(float64(x)-centre+0.5) * (1 / stretch)))
			shares, total = append(shares, share), total+share
		}
		for _, share := range shares {
			t.weights = append(t.weights, C.int32_t(math.Round(share/total*resampleOne)))
		}
		t.windows[i] = C.gt_window{first: C.int32_t(first - t.first), count: C.int32_t(t.end - first)}
	}
	return t
}

// Resample fills dst with a view of src, to the same pixels as Pillow. src has 1 channel, or 3 if dst has.
func Resample(dst, src Raster, v View) { resample(dst, src.grid(), v) }

// Fit stretches src to dst's size with an antialiased bilinear filter. If their channels differ, one has 1 and the other 3.
func Fit(dst, src Raster) {
	if src.Channels == 3 && dst.Channels == 1 {
		src = toGrey(src)
	}
	// Columns go first, as that pass is much the faster for each pixel, unless it would enlarge a wide strip.
	if src.Height >= dst.Height || src.Width <= dst.Width {
		half := src
		half.Height, half.spareHeight, half.Pixels = dst.Height, 0, make([]byte, dst.Height*src.Width*src.Channels)
		resampleColumns(half, src, newTaps(src.Height, src.spareHeight, dst.Height, 0, dst.Height, false))
		src = half
	}
	Resample(dst, src, View{
		Box: image.Rect(0, 0, src.Width, src.Height), Resized: image.Pt(dst.Width, dst.Height),
		spareHeight: src.spareHeight, spareWidth: src.spareWidth,
	})
}

// memory returns the pixels for C, having checked that there are as many as the shape says.
func (r Raster) memory() *C.uint8_t {
	return (*C.uint8_t)(&r.Pixels[:r.Height*r.Width*r.Channels][0])
}

// halfDone holds pictures between the two passes.
var halfDone = sync.Pool{New: func() any { return new([]byte) }}

func resample(dst Raster, src grid, v View) {
	src = src.cut(v.Box)
	across := newTaps(src.width, v.spareWidth, v.Resized.X, v.Offset.X, dst.Width, v.Bicubic)
	down := newTaps(src.height, v.spareHeight, v.Resized.Y, v.Offset.Y, dst.Height, v.Bicubic)
	// Rows go first, as in Pillow, unless that would enlarge a tall strip.
	const strip = 100
	columnsFirst := src.height > strip*src.width && v.Resized.Y < src.height
	src = src.cut(image.Rect(across.first, down.first, across.end, down.end))

	half := Raster{Height: src.height, Width: dst.Width, Channels: src.channels}
	if columnsFirst {
		half.Height, half.Width = src.width, dst.Height
	}
	buffer := halfDone.Get().(*[]byte)
	defer halfDone.Put(buffer)
	if size := half.Height * half.Width * half.Channels; len(*buffer) < size {
		*buffer = make([]byte, size)
	}
	half.Pixels = *buffer
	out := dst
	out.Channels = src.channels
	if columnsFirst {
		resampleLines(half, src.transposed(), down)
		resampleLines(out, half.grid().transposed(), across)
	} else {
		resampleLines(half, src, across)
		resampleColumns(out, half, down)
	}
	for i := dst.Height*dst.Width - 1; i >= 0 && out.Channels < dst.Channels; i-- {
		grey := dst.Pixels[i]
		*(*[3]byte)(dst.Pixels[3*i:]) = [3]byte{grey, grey, grey}
	}
}

func resampleLines(dst Raster, src grid, t taps) {
	C.gt_resample_lines(dst.memory(), (*C.uint8_t)(&src.pixels[src.origin]), C.ptrdiff_t(src.rowStep), C.ptrdiff_t(src.xStep),
		C.size_t(dst.Height), C.size_t(dst.Width), C.size_t(dst.Channels), &t.windows[0], &t.weights[0])
}

func resampleColumns(dst, src Raster, t taps) {
	C.gt_resample_columns(dst.memory(), src.memory(), C.size_t(dst.Width*dst.Channels), C.size_t(dst.Height), &t.windows[0], &t.weights[0])
}

// Samples is an image as rows of any number of interleaved channels, on any scale.
type Samples[T uint16 | float32] struct {
	Values                  []T
	Height, Width, Channels int
}

// Stretch fills dst with a box of src, which has as many channels, through an antialiased bilinear filter.
func Stretch[T uint16 | float32](dst Samples[float32], src Samples[T], box image.Rectangle) {
	across, down := newTaps(box.Dx(), 0, dst.Width, 0, dst.Width, false), newTaps(box.Dy(), 0, dst.Height, 0, dst.Height, false)
	n := src.Channels
	row := make([]float32, box.Dx()*n)
	downWeights := down.weights
	for y, rows := range down.windows {
		start := ((box.Min.Y+int(rows.first))*src.Width + box.Min.X) * n
		weightedMean(row, src.Values[start:], src.Width*n, downWeights[:rows.count])
		downWeights = downWeights[rows.count:]
		weights := across.weights
		for x, columns := range across.windows {
			weightedMean(dst.Values[(y*dst.Width+x)*n:][:n], row[int(columns.first)*n:], n, weights[:columns.count])
			weights = weights[columns.count:]
		}
	}
}

// weightedMean mixes runs of values that lie step apart. It sums differences from the first, so a flat area stays as it is.
func weightedMean[T uint16 | float32](dst []float32, src []T, step int, weights []C.int32_t) {
	for i := range dst {
		dst[i] = float32(src[i])
	}
	for k := 1; k < len(weights); k++ {
		weight := float32(weights[k]) / resampleOne
		for i, v := range src[k*step:][:len(dst)] {
			dst[i] += float32(weight * (float32(v) - float32(src[i])))
		}
	}
}
