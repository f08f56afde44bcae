// Package input has the kinds of input that formats give: arrays, image files and the rows of a table.
// Each chooses its field of the schema, fits that to the training set, and decodes examples into it.
package input

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

// canFit reports whether one number of channels can become another: grey and colour can.
func canFit(from, to int) bool { return from == to || from*to == 3 }

// drawer draws a view of a picture in 8-bit pixels. With no framing it stretches the whole picture to fit.
type drawer func(index int, dst picture.Raster, frame picture.Framing) error

// cachedShrink is how many times more pixels than a pretrained model's input pictures need to be cached. Smaller ones
// are decoded again in a small share of the time that such a model takes.
const cachedShrink = 16

// fromPixels adapts a drawer to the schema's image field. meanPixels is the size of the pictures as stored.
func fromPixels(name string, schema tensor.Schema, meanPixels int, draw drawer) (d dataset.Decoder, err error) {
	f := tensor.Input(schema)
	raster := func(pixels []byte) picture.Raster {
		return picture.Raster{Pixels: pixels, Height: f.Shape[0], Width: f.Shape[1], Channels: f.Shape[2]}
	}
	switch p := schema.Preprocessing; {
	case p != nil:
		centre := picture.Centre(*p)
		d.Decode = func(index int, dst []byte) error { return draw(index, raster(dst), centre) }
		d.DecodeView = func(index int, dst []byte, frame picture.Framing) error { return draw(index, raster(dst), frame) }
		d.Uncached = meanPixels < cachedShrink*p.Size*p.Size
	case f.DType == dtype.Uint8:
		d.Decode = func(index int, dst []byte) error { return draw(index, raster(dst), nil) }
	case schema.White == 0:
		return d, fmt.Errorf("%s: the training images were floats on a scale of their own, "+
			"so these cannot be made to match: give arrays like those", name)
	default:
		d.Decode = func(index int, dst []byte) error {
			values := rawmem.As[float32](dst)
			pixels := make([]byte, len(values))
			err := draw(index, raster(pixels), nil)
			for i, v := range pixels {
				values[i] = float32(v) * schema.White / 255
			}
			return err
		}
	}
	return d, nil
}

// scratch holds buffers for the bytes of one example.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// imageField has the shape that the files suggest, where the options do not say otherwise.
func imageField(r *dataset.Request, dt dtype.DType, shape []int) tensor.Field {
	if r.Preprocessing != nil { // it sets the shape, once the files' own has been checked
		return tensor.Field{Name: tensor.ImageField, DType: dt, Shape: shape}
	}
	shape = []int{cmp.Or(r.ImageHeight, shape[0]), cmp.Or(r.ImageWidth, shape[1]), cmp.Or(r.Channels, shape[2])}
	return tensor.Field{Name: tensor.ImageField, DType: dt, Shape: shape}
}
