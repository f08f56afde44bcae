package data

import (
	"fmt"
	"image"

	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// masksOf returns the fields that cover the image at the given index, and so must move with it.
func masksOf(fields []Field, imageField int, a Augment) (masks []int, err error) {
	height, width := fields[imageField].Shape[0], fields[imageField].Shape[1]
	for i, f := range fields {
		if i == imageField || len(f.Shape) < 2 || tensor.IsRagged(f) || f.Shape[0]*width != f.Shape[1]*height {
			continue
		}
		if f.Shape[0] != height && (a.Shift > 0 || a.Crop > 0) {
			return nil, fmt.Errorf("%q of shape %v looks like a mask at another scale than the %d×%d image, so it cannot be "+
				"shifted or cropped with it; give it the image's size, or leave out the shift and the crop",
				f.Name, words.Shape(f.Shape), height, width)
		}
		masks = append(masks, i)
	}
	return masks, nil
}

// moveMask repeats on a mask what its image had: the crop to box, unless that is empty, and the flip and shift that stream draws.
func (a Augment) moveMask(mask, scratch []byte, f Field, box image.Rectangle, stream random.Stream) {
	height, width := f.Shape[0], f.Shape[1]
	if box.Empty() {
		copy(scratch, mask)
	} else {
		cropNearest(scratch, mask, height, width, box)
	}
	clear(mask)
	a.apply(mask, scratch[:len(mask)], height, width, stream)
}

// cropNearest stretches a box of src over dst without mixing pixels, since a mean of two classes is not a class.
func cropNearest(dst, src []byte, height, width int, box image.Rectangle) {
	pixel := len(src) / (height * width)
	for y := range height {
		row := src[(box.Min.Y+(2*y+1)*box.Dy()/(2*height))*width*pixel:]
		for x := range width {
			copy(dst[(y*width+x)*pixel:][:pixel], row[(box.Min.X+(2*x+1)*box.Dx()/(2*width))*pixel:])
		}
	}
}
