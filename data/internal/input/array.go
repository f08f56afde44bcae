package input

import (
	"fmt"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	// MNISTSide is the height and width that 784 bytes are taken to have.
	MNISTSide = 28
	// checkedArrayBytes is how much of arrays can be checked in seconds.
	checkedArrayBytes = 1 << 30
)

// Array is inputs stored as rows of one size: images or features.
type Array struct {
	*array.Array
	// Planar is set if the rows are known to be channels × height × width.
	Planar bool
}

// HoldsFeatures reports whether the rows are not images.
func (a Array) HoldsFeatures(r *dataset.Request) bool {
	shape, _ := a.imageShape(r)
	return shape == nil
}

// imageShape returns the rows as height, width and channels, or nil if they are not images.
func (a Array) imageShape(r *dataset.Request) (shape []int, planar bool) {
	s, count := a.Shape, a.Elements()
	switch {
	case len(s) == 3 && (a.Planar || s[2] > 4 && s[0] <= 4):
		return []int{s[1], s[2], s[0]}, true
	case len(s) == 3:
		return s, false
	case len(s) == 2:
		return []int{s[0], s[1], 1}, false
	case len(s) != 1:
		return nil, false
	}
	height, width := r.ImageHeight, r.ImageWidth
	if r.Schema != nil && tensor.Input(*r.Schema).Name == tensor.ImageField {
		height, width = tensor.Input(*r.Schema).Shape[0], tensor.Input(*r.Schema).Shape[1]
	}
	switch {
	case height > 0 && (count == height*width || count == 3*height*width):
		return []int{height, width, count / (height * width)}, false
	case count == MNISTSide*MNISTSide && a.Type == array.Uint8:
		return []int{MNISTSide, MNISTSide, 1}, false
	}
	return nil, false
}

// Describe gives an image or features, by the shape of the rows.
func (a Array) Describe(r *dataset.Request, train, _ []*dataset.Part) (schema tensor.Schema, err error) {
	noteTableOptions(r)
	name, count := train[0].Name, a.Elements()
	shape, planar := a.imageShape(r)
	switch {
	case a.Type.IsText():
		return schema, fmt.Errorf("%s holds strings, not images or numbers", name)
	case shape == nil && r.ImageHeight != 0:
		return schema, fmt.Errorf("%s: its rows of %d values are not %d×%d images", name, count, r.ImageHeight, r.ImageWidth)
	case shape == nil:
		return tensor.Schema{Fields: []tensor.Field{{Name: tensor.FeaturesField, DType: dtype.Float32, Shape: []int{count}}}}, nil
	case planar && !a.Planar:
		r.Notef("%s: taking %s as channels × height × width", name, words.Dimensions(a.Shape))
	}
	dt := dtype.Uint8
	if a.Type != array.Uint8 {
		dt = dtype.Float32
		schema.White, _, err = whiteOf(a.Array)
	}
	schema.Fields = []tensor.Field{imageField(r, dt, shape)}
	return schema, err
}

// Fit measures each channel or feature.
func (Array) Fit(r *dataset.Request, schema *tensor.Schema, train *dataset.Examples) error {
	return measure(r, &schema.Fields[0], train, train.Len())
}

// Decoder converts rows to the schema's type, scale and size.
func (a Array) Decoder(r *dataset.Request, p *dataset.Part, schema tensor.Schema) (d dataset.Decoder, err error) {
	d, err = a.rowDecoder(r, p, schema)
	if a.Type != array.Uint8 { // any byte is a valid pixel
		d.NeedsCheck, d.CheckCost = true, float64(a.Blob.Size())/checkedArrayBytes
		if schema.Preprocessing != nil { // small images cost what they are enlarged to
			d.CheckCost += float64(p.Count*tensor.Size(tensor.Input(schema))) / checkedArrayBytes
		}
	}
	return d, err
}

// rowDecoder reads a row as the schema's input.
func (a Array) rowDecoder(r *dataset.Request, p *dataset.Part, schema tensor.Schema) (dataset.Decoder, error) {
	f := tensor.Input(schema)
	shape, planar := a.imageShape(r)
	mismatch := fmt.Errorf("%s holds examples of shape %v, but the training data has %v",
		p.Name, words.Shape(a.Shape), words.Shape(f.Shape))
	if a.Type.IsText() {
		return dataset.Decoder{}, fmt.Errorf("%s holds strings, not images or numbers", p.Name)
	}
	if f.Name != tensor.ImageField {
		if a.Elements()*f.DType.Size() != tensor.Size(f) {
			return dataset.Decoder{}, mismatch
		}
		return dataset.Decoder{Decode: floatReader(a.Array)}, nil
	}
	if shape == nil || !canFit(shape[2], f.Shape[2]) {
		return dataset.Decoder{}, mismatch
	}
	white, mean, err := whiteOf(a.Array)
	if err != nil {
		return dataset.Decoder{}, err
	}
	sameShape, isBytes := slices.Equal(shape, f.Shape), a.Type == array.Uint8
	read := a.Row
	if !isBytes {
		read = floatReader(a.Array)
	}
	if planar && shape[2] > 1 {
		read = interleaved(read, shape[2], a.Elements())
	}
	if sameShape && isBytes == (f.DType == dtype.Uint8) && schema.Preprocessing == nil {
		if !isBytes && white*schema.White != 0 && white != schema.White {
			// A dark image looks like one on the smaller scale, so the training set's mean decides.
			factor := schema.White / white
			offBy := func(mean float32) float64 { return math.Abs(math.Log(float64(mean / f.Mean[0]))) }
			if len(f.Mean) == 0 || offBy(mean*factor) < offBy(mean) {
				r.Notef("%s: scaled pixels from 0–%v to 0–%v", p.Name, white, schema.White)
				read = scaledBy(read, factor)
			}
		}
		return dataset.Decoder{Decode: read, OnlyCopies: isBytes && a.Blob.InMemory()}, nil
	}
	if white == 0 {
		return dataset.Decoder{}, fmt.Errorf("%s: its pixels run neither from 0 to 1 nor to 255, so they cannot become %v %s images",
			p.Name, f.DType, words.Dimensions(f.Shape))
	}
	if white == 1 && f.DType == dtype.Uint8 {
		r.Notef("%s: scaled pixels from 0–1 to 0–255", p.Name)
	}
	if !isBytes {
		read = quantised(read, white)
	}
	return fromPixels(p.Name, schema, shape[0]*shape[1], func(index int, dst picture.Raster, frame picture.Framing) error {
		src := picture.Raster{Pixels: make([]byte, a.Elements()), Height: shape[0], Width: shape[1], Channels: shape[2]}
		if err := read(index, src.Pixels); err != nil {
			return err
		}
		if frame != nil {
			picture.Resample(dst, src, frame(src.Height, src.Width))
		} else {
			picture.Fit(dst, src)
		}
		return nil
	})
}

// scaledBy multiplies rows of float32.
func scaledBy(read func(int, []byte) error, factor float32) func(int, []byte) error {
	return func(index int, dst []byte) error {
		err := read(index, dst)
		values := rawmem.As[float32](dst)
		for i := range values {
			values[i] *= factor
		}
		return err
	}
}

// quantised turns rows of float32, from 0 to white, into bytes.
func quantised(read func(int, []byte) error, white float32) func(int, []byte) error {
	return func(index int, dst []byte) error {
		values := make([]float32, len(dst))
		if err := read(index, rawmem.Bytes(values)); err != nil {
			return err
		}
		for i, v := range values {
			if v < 0 || v > white {
				return fmt.Errorf("pixel %v is out of the range 0 to %v", v, white)
			}
			dst[i] = byte(math.Round(float64(v * (255 / white))))
		}
		return nil
	}
}

// whiteOf tells from a sample whether pixels run to 1 or to 255. white is 0 for any other scale.
// mean is that of the sample, for floats on one of those scales.
func whiteOf(a *array.Array) (white, mean float32, err error) {
	if a.Type == array.Uint8 {
		return 255, 0, nil
	}
	white = 1
	row, samples, sum := make([]byte, a.RowSize()), min(a.Count, fewestSampled), 0.0
	for i := range samples {
		if err := a.Row(i*a.Count/samples, row); err != nil {
			return 0, 0, fmt.Errorf("%s: %w", a.Name, err)
		}
		for raw := range slices.Chunk(row, a.Type.Size) {
			value := a.Type.Number(raw)
			switch sum += value; {
			case math.IsInf(value, 0): // reported when the row is read
			case value < 0 || value > 255:
				return 0, 0, nil
			case value > 1:
				white = 255
			}
		}
	}
	return white, float32(sum / float64(samples*a.Elements())), nil
}

// floatReader reads rows as finite float32.
func floatReader(a *array.Array) func(int, []byte) error {
	return func(index int, dst []byte) error {
		values, row := rawmem.As[float32](dst), dst
		if a.Type != array.Float32 {
			row = make([]byte, a.RowSize())
		}
		if err := a.Row(index, row); err != nil {
			return err
		}
		for i := 0; a.Type != array.Float32 && i < len(values); i++ {
			values[i] = float32(a.Type.Number(row[i*a.Type.Size:]))
		}
		if i := tensor.FirstNonFinite(values); i >= 0 {
			return fmt.Errorf("value %d is %v, which is not a finite float32", i, a.Type.Number(row[i*a.Type.Size:]))
		}
		return nil
	}
}

// interleaved turns rows of count values from one plane for each channel into pixels.
func interleaved(read func(int, []byte) error, channels, count int) func(int, []byte) error {
	return func(index int, dst []byte) error {
		planes := scratch.Get().(*[]byte)
		defer scratch.Put(planes)
		if cap(*planes) < len(dst) {
			*planes = rawmem.Alloc(len(dst))
		}
		src := (*planes)[:len(dst)]
		err := read(index, src)
		if len(dst) == count {
			interleave(dst, src, channels)
		} else {
			interleave(rawmem.As[float32](dst), rawmem.As[float32](src), channels)
		}
		return err
	}
}

func interleave[T any](dst, src []T, channels int) {
	size := len(src) / channels
	for c := range channels {
		for i, v := range src[c*size : (c+1)*size] {
			dst[i*channels+c] = v
		}
	}
}
