package picture

import "math"

// Weights are fixed-point, so that every machine gets the same pixels.
const (
	weightBits = 22
	half       = 1 << (weightBits - 1)
)

// Fit stretches src to dst's size with an antialiased bilinear filter. If their channels differ, one has 1 and the other 3.
func Fit(dst, src Raster) {
	if src.Channels == 3 && dst.Channels == 1 {
		src = toGrey(src)
	}
	if src.Width != dst.Width || src.spareWidth != 0 {
		src = resizeRows(src, dst.Width)
	}
	if src.Height != dst.Height || src.spareHeight != 0 {
		src = resizeColumns(src, dst.Height)
	}
	if src.Channels == dst.Channels {
		copy(dst.Pixels, src.Pixels)
		return
	}
	for i, v := range src.Pixels {
		*(*[3]byte)(dst.Pixels[3*i:]) = [3]byte{v, v, v}
	}
}

// toGrey takes the luma of ITU-R BT.601.
func toGrey(src Raster) Raster {
	out := src
	out.Channels, out.Pixels = 1, make([]byte, src.Height*src.Width)
	for i := range out.Pixels {
		p := src.Pixels[3*i : 3*i+3]
		out.Pixels[i] = byte((19595*uint32(p[0]) + 38470*uint32(p[1]) + 7471*uint32(p[2]) + 1<<15) >> 16)
	}
	return out
}

// window holds the weights of the source pixels, from first on, that make one output pixel.
type window struct {
	first   int
	weights []uint32
}

func windows(from int, spare float64, to int) []window {
	scale := (float64(from) - spare) / float64(to)
	reach := max(scale, 1)
	all := make([]window, to)
	weights := make([]uint32, 0, to*int(2*reach+2))
	for i := range all {
		centre := float64((float64(i) + 0.5) * scale) // the conversion forbids a fused multiply-add
		first, end := max(int(centre-reach+0.5), 0), min(int(centre+reach+0.5), from)
		triangle := func(x int) float64 { return max(1-math.Abs(float64(x)+0.5-centre)/reach, 0) }
		total := 0.0
		for x := first; x < end; x++ {
			total += triangle(x)
		}
		// Rounding the running sum makes the weights add up to exactly 1, so no pixel overflows.
		sum, given := 0.0, uint32(0)
		for x := first; x < end; x++ {
			sum += triangle(x)
			upTo := uint32(math.Round(sum / total * (1 << weightBits)))
			weights, given = append(weights, upTo-given), upTo
		}
		all[i] = window{first, weights[len(weights)-(end-first):]}
	}
	return all
}

func resizeRows(src Raster, width int) Raster {
	out, n := src, src.Channels
	out.Width, out.Pixels = width, make([]byte, src.Height*width*n)
	all := windows(src.Width, src.spareWidth, width)
	for y := range src.Height {
		in, row := src.Pixels[y*src.Width*n:][:src.Width*n], out.Pixels[y*width*n:][:width*n]
		if n == 3 {
			resizeRGBRow(row, in, all)
			continue
		}
		for x, w := range all {
			for c := range n {
				sum := uint32(half)
				for k, weight := range w.weights {
					sum += weight * uint32(in[(w.first+k)*n+c])
				}
				row[x*n+c] = byte(sum >> weightBits)
			}
		}
	}
	return out
}

func resizeRGBRow(row, in []byte, all []window) {
	for x := range all {
		// Red and green share one 64-bit multiplication.
		redGreen, blue := uint64(half<<32|half), uint32(half)
		at := 3 * all[x].first
		for _, weight := range all[x].weights {
			p := in[at : at+3 : at+3]
			redGreen += uint64(weight) * (uint64(p[0]) | uint64(p[1])<<32)
			blue += weight * uint32(p[2])
			at += 3
		}
		p := row[3*x : 3*x+3 : 3*x+3]
		p[0], p[1], p[2] = byte(redGreen>>weightBits), byte(redGreen>>(32+weightBits)), byte(blue>>weightBits)
	}
}

func resizeColumns(src Raster, height int) Raster {
	out, stride := src, src.Width*src.Channels
	out.Height, out.Pixels = height, make([]byte, height*stride)
	sums := make([]uint32, stride)
	for y, w := range windows(src.Height, src.spareHeight, height) {
		clear(sums)
		for k, weight := range w.weights {
			for i, v := range src.Pixels[(w.first+k)*stride:][:len(sums)] {
				sums[i] += weight * uint32(v)
			}
		}
		row := out.Pixels[y*stride:][:len(sums)]
		for i, sum := range sums {
			row[i] = byte((sum + half) >> weightBits)
		}
	}
	return out
}
