package picture

// #cgo CFLAGS: -O3
// #include "resize.h"
import "C"

import "math"

// Fit stretches src to dst's size with an antialiased bilinear filter. If their channels differ, one has 1 and the other 3.
func Fit(dst, src Raster) {
	if src.Channels == 3 && dst.Channels == 1 {
		src = toGrey(src)
	}
	// Columns go first, as that pass is much the faster for each pixel, unless it would enlarge a wide strip.
	if src.Height < dst.Height && src.Width > dst.Width {
		src = resizeRows(src, dst.Width)
	}
	if src.Height != dst.Height || src.spareHeight != 0 {
		src = resizeColumns(src, dst.Height)
	}
	if src.Width != dst.Width || src.spareWidth != 0 {
		src = resizeRows(src, dst.Width)
	}
	if src.Channels == dst.Channels {
		copy(dst.Pixels, src.Pixels)
		return
	}
	for i, v := range src.Pixels {
		*(*[3]byte)(dst.Pixels[3*i:]) = [3]byte{v, v, v}
	}
}

// Luma is the grey of a colour, by ITU-R BT.601.
func Luma[T uint8 | uint16](red, green, blue T) T {
	return T((19595*uint32(red) + 38470*uint32(green) + 7471*uint32(blue) + 1<<15) >> 16)
}

func toGrey(src Raster) Raster {
	out := src
	out.Channels, out.Pixels = 1, make([]byte, src.Height*src.Width)
	for i := range out.Pixels {
		p := src.Pixels[3*i : 3*i+3]
		out.Pixels[i] = Luma(p[0], p[1], p[2])
	}
	return out
}

// filter returns which of from inputs make each of to outputs, and their weights.
func filter(from int, spare float64, to int) (*C.gt_window, *C.uint16_t) {
	scale := (float64(from) - spare) / float64(to)
	reach := max(scale, 1)
	windows := make([]C.gt_window, to)
	weights := make([]C.uint16_t, 0, to*int(2*reach+2))
	for i := range windows {
		centre := float64((float64(i) + 0.5) * scale) // the conversion forbids a fused multiply-add
		first, end := max(int(centre-reach+0.5), 0), min(int(centre+reach+0.5), from)
		triangle := func(x int) float64 { return max(1-math.Abs(float64(x)+0.5-centre)/reach, 0) }
		total := 0.0
		for x := first; x < end; x++ {
			total += triangle(x)
		}
		// Rounding the running sum makes the weights add up to exactly 1, so no pixel overflows.
		sum, given := 0.0, C.uint16_t(0)
		for x := first; x < end; x++ {
			sum += triangle(x)
			upTo := C.uint16_t(math.Round(sum / total * (1 << C.GT_WEIGHT_BITS)))
			weights, given = append(weights, upTo-given), upTo
		}
		windows[i] = C.gt_window{first: C.int32_t(first), count: C.int32_t(end - first)}
	}
	return &windows[0], &weights[0]
}

// memory returns the pixels for C, having checked that there are as many as the shape says.
func (r Raster) memory() *C.uint8_t {
	return (*C.uint8_t)(&r.Pixels[:r.Height*r.Width*r.Channels][0])
}

func resizeColumns(src Raster, height int) Raster {
	out, stride := src, src.Width*src.Channels
	out.Height, out.Pixels = height, make([]byte, height*stride)
	windows, weights := filter(src.Height, src.spareHeight, height)
	C.gt_resize_columns(out.memory(), src.memory(), C.size_t(stride), C.size_t(height), windows, weights)
	return out
}

func resizeRows(src Raster, width int) Raster {
	out := src
	out.Width, out.spareWidth, out.Pixels = width, 0, make([]byte, src.Height*width*src.Channels)
	windows, weights := filter(src.Width, src.spareWidth, width)
	C.gt_resize_rows(out.memory(), src.memory(), C.size_t(src.Height), C.size_t(src.Width),
		C.size_t(width), C.size_t(src.Channels), windows, weights)
	return out
}
