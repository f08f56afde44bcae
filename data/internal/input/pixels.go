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

// fromPixels adapts what draws 8-bit pixels to the schema's image field.
func fromPixels(name string, schema tensor.Schema, draw func(int, picture.Raster) error) (func(int, []byte) error, error) {
	f := tensor.Input(schema)
	raster := func(pixels []byte) picture.Raster {
		return picture.Raster{Pixels: pixels, Height: f.Shape[0], Width: f.Shape[1], Channels: f.Shape[2]}
	}
	if f.DType == dtype.Uint8 {
		return func(index int, dst []byte) error { return draw(index, raster(dst)) }, nil
	}
	if schema.White == 0 {
		return nil, fmt.Errorf("%s: the training images were floats on a scale of their own, "+
			"so these cannot be made to match: give arrays like those", name)
	}
	return func(index int, dst []byte) error {
		values := rawmem.As[float32](dst)
		pixels := make([]byte, len(values))
		err := draw(index, raster(pixels))
		for i, v := range pixels {
			values[i] = float32(v) * schema.White / 255
		}
		return err
	}, nil
}

// scratch holds buffers for the bytes of one example.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// imageField has the shape that the files suggest, where the options do not say otherwise.
func imageField(r *dataset.Request, dt dtype.DType, shape []int) tensor.Field {
	shape = []int{cmp.Or(r.ImageHeight, shape[0]), cmp.Or(r.ImageWidth, shape[1]), cmp.Or(r.Channels, shape[2])}
	return tensor.Field{Name: tensor.ImageField, DType: dt, Shape: shape}
}
