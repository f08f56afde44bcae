package data

import (
	"encoding/binary"

	"github.com/graphtrain/graphtrain/data/internal/random"
)

// Augment says how to vary the "image" field at random. Data without images is left alone.
//
// Any other field of the image's height and width, such as a mask, is flipped, shifted and cropped with it, and keeps
// its own values: a crop takes its nearest pixels, and a shift fills it with zeros. Coordinates, such as boxes, are not
// recognised, so move them and their image in your Source instead.
type Augment struct {
	// Flip mirrors half of the images left to right, unless the schema has NoFlip.
	Flip bool `json:"flip"`
	// Shift moves an image by up to this many pixels along each axis, and fills the gap with zeros,
	// or in 16-bit images with the mean.
	Shift int `json:"shift"`
	// Crop cuts out a rectangle with from this share of the area up to all of it, and an aspect of 3/4 to 4/3, and
	// resizes it to fit. With a Preprocessing it is cut from the whole picture, not from the centre. 0 is off.
	Crop float64 `json:"crop,omitempty"`
	// Jitter changes brightness, contrast and saturation, in a random order, each by up to this share. 0 is off.
	Jitter float64 `json:"jitter,omitempty"`
}

// apply writes a variation of src, an image of the given height and width, over the background in dst.
func (a Augment) apply(dst, src []byte, height, width int, stream random.Stream) {
	flip := stream.Below(2) == 1 && a.Flip
	dx := stream.Below(2*a.Shift+1) - a.Shift
	dy := stream.Below(2*a.Shift+1) - a.Shift

	pixel := len(src) / (height * width)
	left, right := max(dx, 0), min(width+dx, width)
	if left >= right {
		return
	}
	from := left - dx
	if flip {
		from = width - (right - dx)
	}
	for y := max(dy, 0); y < min(height+dy, height); y++ {
		out := dst[(y*width+left)*pixel : (y*width+right)*pixel]
		in := src[((y-dy)*width+from)*pixel:][:len(out)]
		if flip {
			mirror(out, in, pixel)
		} else {
			copy(out, in)
		}
	}
}

// mirror copies a row of pixels, each of the given size in bytes, in reverse order.
func mirror(dst, src []byte, pixel int) {
	n := len(src)
	switch pixel {
	case 1:
		i := 0
		for ; i+8 <= n; i += 8 {
			binary.BigEndian.PutUint64(dst[i:], binary.LittleEndian.Uint64(src[n-i-8:]))
		}
		for ; i < n; i++ {
			dst[i] = src[n-1-i]
		}
	case 3:
		for i := 0; i < n; i += 3 {
			*(*[3]byte)(dst[i:]) = [3]byte(src[n-i-3:])
		}
	default:
		for i := 0; i < n; i += pixel {
			copy(dst[i:i+pixel], src[n-i-pixel:])
		}
	}
}

// fillWithMean makes the background for 16-bit images. Those often span a narrow range, far from which black
// would drown all else.
func fillWithMean(values, mean []float32) {
	for i := 0; i < len(values) && len(mean) > 0; i++ {
		values[i] = mean[i%len(mean)]
	}
}
