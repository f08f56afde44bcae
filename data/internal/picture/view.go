package picture

import (
	"image"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

// View says how part of an upright picture fills a raster: Box is cut out and resized, and the raster takes
// what lies at Offset in the result.
type View struct {
	Box             image.Rectangle
	Resized, Offset image.Point
	// Bicubic picks that filter over the bilinear one.
	Bicubic bool
	// Draft lets a JPEG be scaled down as it is decoded, which is quicker but no longer gives Pillow's pixels.
	Draft bool

	spareHeight, spareWidth float64 // as in Raster
}

// Framing picks the view of a picture of the given size.
type Framing func(height, width int) View

// Centre is the framing that a pretrained model is evaluated with.
func Centre(p tensor.Preprocessing) Framing {
	offset := func(length int) int {
		spare := length - p.Size
		if p.RoundToEven && spare%4 == 3 {
			spare++
		}
		return spare / 2
	}
	return func(height, width int) View {
		resized := image.Pt(p.Resize, p.Resize)
		if shorter := min(height, width); !p.Squash {
			resized = image.Pt(p.Resize*width/shorter, p.Resize*height/shorter)
		}
		return View{
			Box: image.Rect(0, 0, width, height), Resized: resized,
			Offset: image.Pt(offset(resized.X), offset(resized.Y)), Bicubic: p.Filter == "bicubic",
		}
	}
}

// draftRatio is how many times smaller a JPEG may be decoded. The filter is left at least a factor of two, which
// hides the difference.
func (v View) draftRatio() int {
	if !v.Draft {
		return 1
	}
	return jpegRatio(v.Box.Dy(), v.Box.Dx(), 2*v.Resized.Y, 2*v.Resized.X)
}

// grid is pixels in any layout, so that a picture is turned and cut without a copy.
type grid struct {
	pixels                  []byte
	origin, rowStep, xStep  int // in bytes
	height, width, channels int
}

func (r Raster) grid() grid {
	return grid{r.Pixels[:r.Height*r.Width*r.Channels], 0, r.Width * r.Channels, r.Channels, r.Height, r.Width, r.Channels}
}

func (g grid) transposed() grid {
	g.rowStep, g.xStep, g.height, g.width = g.xStep, g.rowStep, g.width, g.height
	return g
}

// upright undoes an EXIF orientation.
func (g grid) upright(orientation int) grid {
	if orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8 {
		g.origin, g.xStep = g.origin+(g.width-1)*g.xStep, -g.xStep
	}
	if orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7 {
		g.origin, g.rowStep = g.origin+(g.height-1)*g.rowStep, -g.rowStep
	}
	if orientation >= 5 {
		return g.transposed()
	}
	return g
}

// cut keeps what lies in box.
func (g grid) cut(box image.Rectangle) grid {
	box = box.Intersect(image.Rect(0, 0, g.width, g.height))
	g.origin, g.height, g.width = g.origin+box.Min.Y*g.rowStep+box.Min.X*g.xStep, box.Dy(), box.Dx()
	return g
}

// copyTo writes the rows one after another.
func (g grid) copyTo(dst []byte) {
	for y := range g.height {
		for x := range g.width {
			copy(dst[(y*g.width+x)*g.channels:][:g.channels], g.pixels[g.origin+y*g.rowStep+x*g.xStep:])
		}
	}
}
