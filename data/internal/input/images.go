package input

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	// Images of one size keep it up to largestKeptSide. Others are scaled to at most defaultSide.
	largestKeptSide = 256
	defaultSide     = 64
	// checkedImageBytes is how much of image files can be checked in seconds.
	checkedImageBytes = 64 << 20
	// mostDecoded is the most image files that statistics are taken from.
	mostDecoded = 1024
)

// Images are encoded image files, with what their headers say.
type Images struct {
	// Load reads a file into a buffer from resize.
	Load func(index int, resize func(size int) []byte) error

	sizes  map[[2]int]int // counts by height and width
	colour bool
	count  int
	deep   []int // the indices of those with 16 bits
	bytes  int64
	// extents sums up each one's height, width and bytes, which only copies are likely to share.
	extents []uint64
}

// Add counts the header of a file of size bytes.
func (im *Images) Add(height, width int, colour, deep bool, size int64) {
	if im.sizes == nil {
		im.sizes = map[[2]int]int{}
	}
	if size > 0 { // else it is a row whose photo is left out
		im.sizes[[2]int{height, width}]++
	}
	im.colour, im.bytes = im.colour || colour, im.bytes+size
	if deep {
		im.deep = append(im.deep, im.count)
	}
	im.extents = append(im.extents, uint64(size)^uint64(height)<<48^uint64(width)<<32)
	im.count++
}

// Describe chooses a shape from the headers of all the image files.
func (*Images) Describe(r *dataset.Request, train, test []*dataset.Part) (tensor.Schema, error) {
	noteTableOptions(r)
	parts := slices.Concat(train, test)
	schema := tensor.Schema{Fields: []tensor.Field{imageField(r, dtype.Uint8, commonShape(r, parts))}}
	if r.Preprocessing != nil {
		if err := checkEightBitsSuffice(train); err != nil {
			return schema, err
		}
	}
	if keepsDepth(r, parts) {
		schema.Fields[0].DType, schema.White = dtype.Float32, picture.DeepWhite
	}
	return schema, nil
}

// keepsDepth decides whether pixels keep 16 bits. A few such files among photos do not quadruple the memory of all.
func keepsDepth(r *dataset.Request, parts []*dataset.Part) bool {
	deep, all := 0, 0
	for _, p := range parts {
		if im, ok := p.Inputs.(*Images); ok {
			deep += len(im.deep)
		}
		all += p.Count
	}
	switch which := fmt.Sprintf("%s of %s", words.Thousands(deep), words.Count(all, "image")); {
	case deep == 0:
	case r.Preprocessing != nil:
		r.Notef("a pretrained model takes 8 bits, so the 16-bit values in %s are divided by 256", which)
	case 2*deep < all:
		r.Notef("most images have 8 bits, so the 16-bit values in %s are divided by 256", which)
	default:
		r.Notef("16 bits are kept, as in %s: pixels run from 0 to %d", which, picture.DeepWhite)
		return true
	}
	return false
}

// checkEightBitsSuffice refuses 16-bit images that use little of their range, as a scanner's 12 bits do.
func checkEightBitsSuffice(parts []*dataset.Part) error {
	const sampled, side, fewestLevels = 16, 64, 32
	pixels := picture.Samples[float32]{Values: make([]float32, side*side), Height: side, Width: side, Channels: 1}
	for _, p := range parts {
		im, ok := p.Inputs.(*Images)
		if !ok || 2*len(im.deep) < p.Count {
			continue
		}
		low, high := float32(picture.DeepWhite), float32(0)
		for some := range slices.Chunk(im.deep, len(im.deep)/sampled+1) {
			if im.use(some[0], func(file []byte) error { return picture.DecodeDeep(file, pixels) }) == nil { // damage is reported later
				low, high = min(low, slices.Min(pixels.Values)), max(high, slices.Max(pixels.Values))
			}
		}
		if low <= high && high-low < fewestLevels<<8 {
			return fmt.Errorf("%s: the 16-bit images run only from about %.0f to %.0f, so little would be left in the 8 bits that a "+
				"pretrained model takes; stretch them to 0–%d, or train without --pretrained, which keeps all 16 bits",
				p.Name, low, high, picture.DeepWhite)
		}
	}
	return nil
}

// Decoder decodes and resizes.
func (im *Images) Decoder(_ *dataset.Request, p *dataset.Part, schema tensor.Schema) (dataset.Decoder, error) {
	f := tensor.Input(schema)
	if f.Name != tensor.ImageField || !canFit(3, tensor.LastAxis(f)) {
		return dataset.Decoder{}, fmt.Errorf("%s: these are image files, but the training data has %q of shape %v",
			p.Name, f.Name, words.Shape(f.Shape))
	}
	pixels := 0
	for size, count := range im.sizes {
		pixels += size[0] * size[1] * count
	}
	// Damage that the decoder passes over is sought on a file's first reading, so later epochs cost no more.
	checked := make([]atomic.Bool, p.Count)
	use := func(index int, decode func(file []byte) error) error {
		return im.use(index, func(file []byte) error {
			if !checked[index].Load() {
				if err := picture.Check(file); err != nil {
					return err
				}
				checked[index].Store(true)
			}
			return decode(file)
		})
	}
	d, err := fromPixels(p.Name, schema, pixels/max(p.Count, 1), func(index int, dst picture.Raster, frame picture.Framing) error {
		return use(index, func(file []byte) error {
			if frame != nil {
				return picture.DecodeView(file, dst, frame)
			}
			if schema.Version < tensor.ExactImages {
				return picture.DecodeFaxUncorrected(file, dst)
			}
			return picture.Decode(file, dst)
		})
	})
	if f.DType == dtype.Float32 && schema.White == picture.DeepWhite {
		d.Decode = func(index int, dst []byte) error {
			samples := picture.Samples[float32]{Height: f.Shape[0], Width: f.Shape[1], Channels: f.Shape[2]}
			samples.Values = rawmem.As[float32](dst)
			return use(index, func(file []byte) error { return picture.DecodeDeep(file, samples) })
		}
	}
	if d.Uncached { // the pixels would be thrown away, so one will do
		d.Verify = func(index int) error {
			return use(index, func(file []byte) error {
				return picture.Decode(file, picture.Raster{Pixels: make([]byte, 3), Height: 1, Width: 1, Channels: 3})
			})
		}
	}
	d.NeedsCheck, d.CheckCost = true, float64(im.bytes)/checkedImageBytes
	return d, err
}

// DecodeFile checks an image file that is in memory, and fills dst with it as the schema's input.
func DecodeFile(name string, file []byte, schema tensor.Schema, dst []byte) error {
	im := &Images{Load: func(_ int, resize func(int) []byte) error {
		copy(resize(len(file)), file)
		return nil
	}}
	d, err := im.Decoder(nil, &dataset.Part{Name: name, Count: 1}, schema)
	if err != nil {
		return err
	}
	if err := d.Decode(0, dst); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Fit measures each channel.
func (*Images) Fit(r *dataset.Request, schema *tensor.Schema, train *dataset.Examples) error {
	return measure(r, &schema.Fields[0], train, mostDecoded)
}

// use passes on an image's file, which lasts until the call returns.
func (im *Images) use(index int, with func(file []byte) error) error {
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	err := im.Load(index, func(size int) []byte {
		if cap(*buffer) < size {
			*buffer = rawmem.Alloc(size + size/4)
		}
		*buffer = (*buffer)[:size]
		return *buffer
	})
	if err != nil {
		return err
	}
	return with(*buffer)
}

// commonShape returns the median size of the image files, scaled down if it is large.
func commonShape(r *dataset.Request, parts []*dataset.Part) []int {
	heights, widths, channels := map[int]int{}, map[int]int{}, 1
	for _, p := range parts {
		im, ok := p.Inputs.(*Images)
		if !ok {
			continue
		}
		for size, count := range im.sizes {
			heights[size[0]] += count
			widths[size[1]] += count
		}
		if im.colour {
			channels = 3
		}
	}
	height, width := median(heights), median(widths)
	mixed, longer := len(heights) > 1 || len(widths) > 1, max(height, width)
	if r.ImageHeight == 0 && r.Preprocessing == nil && (mixed || longer > largestKeptSide) {
		what := fmt.Sprintf("the images are %d×%d", height, width)
		if mixed {
			what = "the images differ in size"
		}
		if longer > defaultSide {
			height, width = max((height*defaultSide+longer/2)/longer, 1), max((width*defaultSide+longer/2)/longer, 1)
		}
		r.Notef("%s, and are resized to %d×%d (--image-size)", what, height, width)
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
