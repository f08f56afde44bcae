package picture

import (
	"image"
	"image/draw"

	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

// DeepWhite is the value of a white pixel of 16 bits.
const DeepWhite = 1<<16 - 1

// DecodeDeep is Decode that keeps 16 bits: values run from 0 to DeepWhite, whatever the file's own depth.
func DecodeDeep(file []byte, dst Samples[float32]) error {
	info, err := Probe(file, int64(len(file)))
	if err != nil {
		return err
	}
	if !info.Deep {
		shallow := Raster{Pixels: make([]byte, len(dst.Values)), Height: dst.Height, Width: dst.Width, Channels: dst.Channels}
		err := decodeStretched(file, info, shallow)
		for i, v := range shallow.Pixels {
			dst.Values[i] = float32(v) * (DeepWhite / 255)
		}
		return err
	}
	return guarded(info, func() error {
		img, err := decodeOther(file, info)
		if err != nil {
			return err
		}
		src, stored := flattenDeep(img, dst.Channels), dst
		stored.Values = make([]float32, len(dst.Values))
		if info.turned() {
			stored.Height, stored.Width = dst.Width, dst.Height
		}
		Stretch(stored, src, image.Rect(0, 0, src.Width, src.Height))
		const floatSize = 4
		asBytes := Raster{Height: stored.Height, Width: stored.Width, Channels: floatSize * dst.Channels}
		asBytes.Pixels = rawmem.Bytes(stored.Values)
		asBytes.grid().upright(info.orientation).copyTo(rawmem.Bytes(dst.Values))
		return nil
	})
}

// flattenDeep converts any image to 16-bit grey or RGB, over white.
func flattenDeep(img image.Image, channels int) Samples[uint16] {
	bounds := img.Bounds()
	out := Samples[uint16]{make([]uint16, 0, bounds.Dx()*bounds.Dy()*channels), bounds.Dy(), bounds.Dx(), channels}
	row := image.NewRGBA64(image.Rect(0, 0, out.Width, 1))
	for y := range out.Height {
		draw.Draw(row, row.Rect, img, bounds.Min.Add(image.Pt(0, y)), draw.Src)
		for x := range out.Width {
			p := row.RGBA64At(x, 0) // premultiplied by its alpha
			overWhite := func(v uint16) uint16 { return min(v, p.A) + (DeepWhite - p.A) }
			red, green, blue := overWhite(p.R), overWhite(p.G), overWhite(p.B)
			if channels == 1 {
				out.Values = append(out.Values, Luma(red, green, blue))
			} else {
				out.Values = append(out.Values, red, green, blue)
			}
		}
	}
	return out
}
