package data

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

const (
	// Images of one size keep it up to largestKeptSide. Others are scaled to at most defaultSide.
	largestKeptSide = 256
	defaultSide     = 64

	mnistSide = 28
)

// imageShape returns an array's rows as height, width and channels, or nil if they are not images.
func (o *opener) imageShape(p *piece) (shape []int, planar bool) {
	s, count := p.array.Shape, p.array.Elements()
	switch {
	case len(s) == 3 && (p.planar || s[2] > 4 && s[0] <= 4):
		return []int{s[1], s[2], s[0]}, true
	case len(s) == 3:
		return s, false
	case len(s) == 2:
		return []int{s[0], s[1], 1}, false
	case len(s) != 1:
		return nil, false
	}
	height, width := o.ImageHeight, o.ImageWidth
	if o.Like != nil && tensor.Input(*o.Like).Name == tensor.ImageField {
		height, width = tensor.Input(*o.Like).Shape[0], tensor.Input(*o.Like).Shape[1]
	}
	switch {
	case height > 0 && (count == height*width || count == 3*height*width):
		return []int{height, width, count / (height * width)}, false
	case count == mnistSide*mnistSide && p.array.Type == array.Uint8:
		return []int{mnistSide, mnistSide, 1}, false
	}
	return nil, false
}

func (o *opener) holdsFeatures(p *piece) bool {
	if p.array == nil {
		return false
	}
	shape, _ := o.imageShape(p)
	return shape == nil
}

// describeInput chooses the input field for arrays and pictures. The first piece decides what kind it is.
func (o *opener) describeInput(schema *Schema, pieces []*piece) (err error) {
	first := pieces[0]
	if first.array != nil && first.array.Type.IsText() {
		return fmt.Errorf("%s holds strings, not images or numbers", first.name)
	}
	if o.holdsFeatures(first) {
		count := first.array.Elements()
		if o.ImageHeight != 0 {
			return fmt.Errorf("%s: its rows of %d values are not %d×%d images", first.name, count, o.ImageHeight, o.ImageWidth)
		}
		schema.Fields = []Field{{Name: tensor.FeaturesField, DType: Float32, Shape: []int{count}}}
		return nil
	}
	image := Field{Name: tensor.ImageField, DType: Uint8}
	if first.array != nil {
		var planar bool
		if image.Shape, planar = o.imageShape(first); planar && !first.planar {
			o.notef("%s: taking %s as channels × height × width", first.name, dimensions(first.array.Shape))
		}
		if first.array.Type != array.Uint8 {
			image.DType = Float32
			schema.White, err = whiteOf(first.array)
		}
	} else {
		image.Shape = o.surveyPictures(pieces)
	}
	image.Shape = []int{cmp.Or(o.ImageHeight, image.Shape[0]), cmp.Or(o.ImageWidth, image.Shape[1]), cmp.Or(o.Channels, image.Shape[2])}
	schema.Fields = []Field{image}
	return err
}

// surveyPictures chooses a shape from the headers of all the image files.
func (o *opener) surveyPictures(pieces []*piece) []int {
	heights, widths, channels := map[int]int{}, map[int]int{}, 1
	for _, p := range pieces {
		if p.pictures == nil {
			continue
		}
		for size, count := range p.pictures.sizes {
			heights[size[0]] += count
			widths[size[1]] += count
		}
		if p.pictures.colour {
			channels = 3
		}
	}
	height, width := median(heights), median(widths)
	mixed, longer := len(heights) > 1 || len(widths) > 1, max(height, width)
	if o.ImageHeight == 0 && (mixed || longer > largestKeptSide) {
		what := fmt.Sprintf("the images are %d×%d", height, width)
		if mixed {
			what = "the images differ in size"
		}
		if longer > defaultSide {
			height, width = max((height*defaultSide+longer/2)/longer, 1), max((width*defaultSide+longer/2)/longer, 1)
		}
		o.notef("%s, and are resized to %d×%d (--image-size)", what, height, width)
	}
	return []int{height, width, channels}
}

func median(counts map[int]int) int {
	var values []int
	total := 0
	for value, count := range counts {
		values, total = append(values, value), total+count
	}
	slices.Sort(values)
	for _, value := range values {
		if total -= 2 * counts[value]; total <= 0 {
			return value
		}
	}
	return 1
}

// whiteOf tells from a sample whether pixels run to 1 or to 255. It returns 0 for any other scale.
func whiteOf(a *array.Array) (float32, error) {
	if a.Type == array.Uint8 {
		return 255, nil
	}
	white, row, samples := float32(1), make([]byte, a.RowSize()), min(a.Count, fewestSampled)
	for i := range samples {
		if err := a.Row(i*a.Count/samples, row); err != nil {
			return 0, fmt.Errorf("%s: %w", a.Name, err)
		}
		for raw := range slices.Chunk(row, a.Type.Size) {
			switch value := a.Type.Number(raw); {
			case math.IsInf(value, 0): // reported when the row is read
			case value < 0 || value > 255:
				return 0, nil
			case value > 1:
				white = 255
			}
		}
	}
	return white, nil
}

// arrayDecoder returns what reads a row as the schema's input, and whether that only copies memory.
func (o *opener) arrayDecoder(p *piece, schema Schema) (decode func(int, []byte) error, copies bool, err error) {
	a, f := p.array, tensor.Input(schema)
	shape, planar := o.imageShape(p)
	mismatch := fmt.Errorf("%s holds examples of shape %v, but the training data has %v", p.name, a.Shape, f.Shape)
	if a.Type.IsText() {
		return nil, false, fmt.Errorf("%s holds strings, not images or numbers", p.name)
	}
	if f.Name != tensor.ImageField {
		if a.Elements()*f.DType.Size() != tensor.Size(f) {
			return nil, false, mismatch
		}
		return floatReader(a), false, nil
	}
	if shape == nil || !canFit(shape[2], f.Shape[2]) {
		return nil, false, mismatch
	}
	white, err := whiteOf(a)
	if err != nil {
		return nil, false, err
	}
	sameShape, isBytes := slices.Equal(shape, f.Shape), a.Type == array.Uint8
	read := a.Row
	if !isBytes {
		read = floatReader(a)
	}
	if planar && shape[2] > 1 {
		read = interleaved(read, shape[2], a.Elements())
	}
	if sameShape && isBytes == (f.DType == Uint8) {
		if !isBytes && white*schema.White != 0 && white != schema.White {
			o.notef("%s: its pixels seem to run to %v, but the training data's run to %v; they are used as they are", p.name, white, schema.White)
		}
		return read, isBytes && a.Blob.InMemory(), nil
	}
	if white == 0 {
		return nil, false, fmt.Errorf("%s: its pixels run neither from 0 to 1 nor to 255, so they cannot become %v %s images", p.name, f.DType, dimensions(f.Shape))
	}
	if white == 1 && f.DType == Uint8 {
		o.notef("%s: scaled pixels from 0–1 to 0–255", p.name)
	}
	decode, err = fromPixels(p.name, schema, func(index int, dst picture.Raster) error {
		src := picture.Raster{Pixels: make([]byte, a.Elements()), Height: shape[0], Width: shape[1], Channels: shape[2]}
		if isBytes {
			err := read(index, src.Pixels)
			picture.Fit(dst, src)
			return err
		}
		values := make([]float32, a.Elements())
		if err := read(index, rawmem.Bytes(values)); err != nil {
			return err
		}
		for i, v := range values {
			if v < 0 || v > white {
				return fmt.Errorf("pixel %v is out of the range 0 to %v", v, white)
			}
			src.Pixels[i] = byte(math.Round(float64(v * (255 / white))))
		}
		picture.Fit(dst, src)
		return nil
	})
	return decode, false, err
}

func canFit(from, to int) bool { return from == to || from*to == 3 }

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

// fromPixels adapts what draws 8-bit pixels to the schema's image field.
func fromPixels(name string, schema Schema, draw func(int, picture.Raster) error) (func(int, []byte) error, error) {
	f := tensor.Input(schema)
	raster := func(pixels []byte) picture.Raster {
		return picture.Raster{Pixels: pixels, Height: f.Shape[0], Width: f.Shape[1], Channels: f.Shape[2]}
	}
	if f.DType == Uint8 {
		return func(index int, dst []byte) error { return draw(index, raster(dst)) }, nil
	}
	if schema.White == 0 {
		return nil, fmt.Errorf("%s: the training images were floats on a scale of their own, so these cannot be made to match: give arrays like those", name)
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
