package data

import (
	"image"
	"math"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

const (
	widestAspect = 4.0 / 3
	cropAttempts = 10
)

// randomBox draws a rectangle with at least the given share of a picture's area. If none of those drawn fits,
// it is the largest one in the centre whose aspect is allowed.
func randomBox(height, width int, leastShare float64, stream random.Stream) image.Rectangle {
	rounded := func(length float64) int { return int(math.RoundToEven(length)) }
	for range cropAttempts {
		area := float64(height*width) * stream.Between(leastShare, 1)
		aspect := math.Pow(widestAspect, stream.Between(-1, 1))
		w, h := rounded(math.Sqrt(area*aspect)), rounded(math.Sqrt(area/aspect))
		if 0 < w && w <= width && 0 < h && h <= height {
			return image.Rect(0, 0, w, h).Add(image.Pt(stream.Below(width-w+1), stream.Below(height-h+1)))
		}
	}
	w, h := min(width, rounded(float64(height)*widestAspect)), min(height, rounded(float64(width)*widestAspect))
	return image.Rect(0, 0, w, h).Add(image.Pt((width-w)/2, (height-h)/2))
}

// randomFraming crops a whole picture for a pretrained model.
func randomFraming(p *Preprocessing, leastShare float64, stream random.Stream) picture.Framing {
	return func(height, width int) picture.View {
		box := randomBox(height, width, leastShare, stream)
		return picture.View{Box: box, Resized: image.Pt(p.Size, p.Size), Bicubic: p.Filter == "bicubic", Draft: true}
	}
}

// channelsOf counts those of an image field, which may lack that axis.
func channelsOf(f Field) int {
	if len(f.Shape) == 2 {
		return 1
	}
	return f.Shape[2]
}

// crop stretches a box of src, an example of the image field f, over dst.
func crop(dst, src []byte, f Field, box image.Rectangle) {
	height, width, channels := f.Shape[0], f.Shape[1], channelsOf(f)
	if f.DType == Uint8 && (channels == 1 || channels == 3) {
		raster := func(pixels []byte) picture.Raster {
			return picture.Raster{Pixels: pixels, Height: height, Width: width, Channels: channels}
		}
		picture.Resample(raster(dst), raster(src), picture.View{Box: box, Resized: image.Pt(width, height)})
		return
	}
	floats := func(values []float32) picture.Samples[float32] {
		return picture.Samples[float32]{Values: values, Height: height, Width: width, Channels: channels}
	}
	asFloats(dst, f, func(values []float32) {
		picture.Stretch(floats(values), floats(Values[float32](tensor.View(f, src).Convert(Float32))), box)
	})
}

// asFloats lets change work on an example of any type.
func asFloats(example []byte, f Field, change func([]float32)) {
	if f.DType == Float32 {
		change(rawmem.As[float32](example))
		return
	}
	values := Values[float32](tensor.View(f, example).Convert(Float32))
	change(values)
	for i := 0; i < len(values) && !f.DType.IsFloat(); i++ {
		values[i] = float32(math.Round(float64(values[i])))
	}
	copy(example, Of(values).Convert(f.DType).Bytes())
}
