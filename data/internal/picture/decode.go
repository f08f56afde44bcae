package picture

import (
	"bytes"
	"context"
	"image"
	"image/draw"

	"golang.org/x/sync/semaphore"
)

// Raster is an image as rows of interleaved 8-bit channels.
type Raster struct {
	Pixels                  []byte
	Height, Width, Channels int
	// The share of the last row and column that lies outside the picture, after a JPEG was scaled down.
	spareHeight, spareWidth float64
}

// decoding limits the pixels being decoded at once, so that many workers cannot multiply a huge image's memory.
var decoding = semaphore.NewWeighted(MaxPixels)

// Decode fills dst, of 1 or 3 channels, with an image file: upright, on a white background, and stretched to fit.
// Of an animation or a document it takes the first frame or page.
func Decode(file []byte, dst Raster) error {
	info, err := Probe(file, int64(len(file)))
	if err != nil {
		return err
	}
	return decodeStretched(file, info, dst)
}

// DecodeFaxUncorrected is Decode for the runs that learnt from some fax TIFFs as negatives.
func DecodeFaxUncorrected(file []byte, dst Raster) error {
	info, err := Probe(file, int64(len(file)))
	if err != nil {
		return err
	}
	info.invertedFax = false
	return decodeStretched(file, info, dst)
}

func decodeStretched(file []byte, info Info, dst Raster) error {
	return decode(file, info, jpegRatio(info.Height, info.Width, dst.Height, dst.Width), func(src Raster) {
		if info.orientation == 1 {
			Fit(dst, src)
			return
		}
		stored := dst
		stored.Pixels = make([]byte, len(dst.Pixels))
		if info.turned() {
			stored.Height, stored.Width = dst.Width, dst.Height
		}
		Fit(stored, src)
		stored.grid().upright(info.orientation).copyTo(dst.Pixels)
	})
}

// DecodeView is Decode for a dst of 3 channels that takes a view of the picture.
func DecodeView(file []byte, dst Raster, frame Framing) error {
	info, err := Probe(file, int64(len(file)))
	if err != nil {
		return err
	}
	v, ratio := frame(info.Height, info.Width), 1
	if info.format == jpegFormat {
		ratio = v.draftRatio()
		v.Box = image.Rectangle{Min: v.Box.Min.Div(ratio), Max: v.Box.Max.Div(ratio)}
	}
	return decode(file, info, ratio, func(src Raster) { resample(dst, src.grid().upright(info.orientation), v) })
}

// decode passes a file's pixels, as they are stored, to use. Only a JPEG's are made ratio times smaller.
func decode(file []byte, info Info, ratio int, use func(Raster)) error {
	return guarded(info, func() error {
		if info.format == jpegFormat {
			return decodeJPEG(file, info, ratio, use)
		}
		img, err := decodeOther(file, info)
		if err == nil {
			use(flatten(img, info.Colour))
		}
		return err
	})
}

// guarded runs a decoder once there is memory for its pixels, and survives its panic.
func guarded(info Info, work func() error) (err error) {
	pixels := int64(info.Height) * int64(info.Width)
	if err := decoding.Acquire(context.Background(), pixels); err != nil {
		return err
	}
	defer decoding.Release(pixels)
	defer recoverDecoder(&err)
	return work()
}

// decodeOther decodes any format but JPEG, and makes up for what Go's decoders lack.
func decodeOther(file []byte, info Info) (image.Image, error) {
	file, err := classicTIFF(file)
	if err != nil {
		return nil, unreadable(info.format, err)
	}
	if info.cmyk {
		file = cmykAsRGBA(file)
	} else if info.format == webpFormat {
		file = firstWebPFrame(file)
	}
	img, err := info.format.decode(bytes.NewReader(file))
	if err != nil {
		return nil, unreadable(info.format, err)
	}
	if info.invertedFax {
		invert(img)
	}
	if inks, ok := img.(*image.NRGBA); ok && info.cmyk {
		img = &image.CMYK{Pix: inks.Pix, Stride: inks.Stride, Rect: inks.Rect}
	}
	if screen := image.Rect(0, 0, info.Width, info.Height); info.format == gifFormat && img.Bounds() != screen {
		whole := image.NewRGBA(screen)
		draw.Draw(whole, img.Bounds(), img, img.Bounds().Min, draw.Src)
		img = whole
	}
	return img, nil
}

// flatten converts any image to 8-bit grey or RGB, over white.
func flatten(img image.Image, colour bool) Raster {
	bounds := img.Bounds()
	r := Raster{Height: bounds.Dy(), Width: bounds.Dx(), Channels: 1}
	if grey, ok := img.(*image.Gray); ok && grey.Stride == r.Width {
		r.Pixels = grey.Pix[:r.Height*r.Width]
		return r
	}
	if colour {
		r.Channels = 3
	}
	r.Pixels = make([]byte, r.Height*r.Width*r.Channels)
	row := image.NewRGBA(image.Rect(0, 0, r.Width, 1))
	for y := range r.Height {
		switch lossy := img.(type) {
		case *image.YCbCr:
			webpRow(row.Pix, lossy, nil, y)
		case *image.NYCbCrA:
			webpRow(row.Pix, &lossy.YCbCr, lossy.A[y*lossy.AStride:], y)
		default:
			draw.Draw(row, row.Rect, img, bounds.Min.Add(image.Pt(0, y)), draw.Src)
		}
		out := r.Pixels[y*r.Width*r.Channels:]
		for x := range r.Width {
			pixel := row.Pix[4*x : 4*x+4] // premultiplied by its alpha
			for c := range r.Channels {
				out[x*r.Channels+c] = byte(min(int(pixel[c])+255-int(pixel[3]), 255))
			}
		}
	}
	return r
}

// Luma is the grey of a colour, by ITU-R BT.601.
func Luma[T uint8 | uint16](red, green, blue T) T {
	return T((19595*uint32(red) + 38470*uint32(green) + 7471*uint32(blue) + 1<<15) >> 16)
}

func toGrey(src Raster) Raster {
	out := src
	out.Channels, out.Pixels = 1, make([]byte, src.Height*src.Width)
	for i := range out.Pixels {
		p := src.Pixels[3*i : 3*i+3]
		out.Pixels[i] = Luma(p[0], p[1], p[2])
	}
	return out
}
