package data

import (
	"math"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/data/internal/random"
)

// The changes of colour. Each scales a pixel's distance from something: black, the image's mean grey, or its own grey.
const (
	brightness = iota
	contrast
	saturation
)

// jitter makes the three changes to an example of the image field f, in a random order and by random factors.
func jitter(example []byte, f Field, white float32, share float64, stream random.Stream) {
	order := []int32{brightness, contrast, saturation}
	stream.Shuffle(order)
	for _, change := range order {
		factor := float32(stream.Between(1-share, 1+share))
		if f.DType == Uint8 {
			adjustBytes(example, channelsOf(f), change, factor)
		} else {
			asFloats(example, f, func(values []float32) { adjustFloats(values, channelsOf(f), change, factor, white) })
		}
	}
}

// adjustBytes works in fixed point, which is several times faster than floats.
func adjustBytes(pixels []byte, channels int, change int32, factor float32) {
	const bits = 16
	scale := int(factor * (1 << bits))
	away := func(from int, v byte) byte {
		return byte(min(max(from+((int(v)-from)*scale+1<<(bits-1))>>bits, 0), 255))
	}
	grey := func(p []byte) int { return int(picture.Luma(p[0], p[1], p[2])) }
	if change == saturation {
		for p := pixels; channels == 3 && len(p) >= 3; p = p[3:] {
			from := grey(p)
			p[0], p[1], p[2] = away(from, p[0]), away(from, p[1]), away(from, p[2])
		}
		return
	}
	sum := 0
	if change == contrast && channels == 3 {
		for p := pixels; len(p) >= 3; p = p[3:] {
			sum += 3 * grey(p)
		}
	} else if change == contrast {
		for _, v := range pixels {
			sum += int(v)
		}
	}
	var table [256]byte
	for v := range table {
		table[v] = away((sum+len(pixels)/2)/len(pixels), byte(v))
	}
	for i, v := range pixels {
		pixels[i] = table[v]
	}
}

// adjustFloats keeps values from 0 to white, if that is known. Its conversions forbid a fused multiply-add.
func adjustFloats(values []float32, channels int, change int32, factor, white float32) {
	low, high := float32(0), white
	if white == 0 {
		low, high = -math.MaxFloat32, math.MaxFloat32
	}
	away := func(from float32, part []float32) {
		for i, v := range part {
			part[i] = min(max(from+float32((v-from)*factor), low), high)
		}
	}
	size, grey := 1, func(p []float32) float32 { return p[0] }
	if channels == 3 {
		size, grey = 3, func(p []float32) float32 { return float32(0.299*p[0]) + float32(0.587*p[1]) + float32(0.114*p[2]) }
	}
	switch change {
	case brightness:
		away(0, values)
	case contrast:
		sum := 0.0
		for p := values; len(p) > 0; p = p[size:] {
			sum += float64(grey(p))
		}
		away(float32(sum/float64(len(values)/size)), values)
	case saturation:
		for p := values; channels == 3 && len(p) > 0; p = p[3:] {
			away(grey(p), p[:3])
		}
	}
}
