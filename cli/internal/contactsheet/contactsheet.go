// Package contactsheet draws small captioned images in a grid.
package contactsheet

import (
	"bytes"
	"image"
	"image/draw"
	"image/png"
	"os"
	"slices"
	"strings"
	"unicode"

	xdraw "golang.org/x/image/draw"
	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"

	"github.com/graphtrain/graphtrain/data"
)

const (
	columns       = 8
	cellSide      = 112
	gap           = 8
	captionHeight = 18
	noteHeight    = 15
	// notedWidth leaves room for notes under a small image.
	notedWidth = 152
)

// Cell is one image and the words under it.
type Cell struct {
	Image   image.Image
	Caption string
	// Notes are further lines. Every cell of a sheet has as many.
	Notes []string
}

// Write draws the cells in a PNG file.
func Write(path string, cells []Cell) error {
	sheet, err := Draw(cells)
	if err != nil {
		return err
	}
	var file bytes.Buffer
	if err := png.Encode(&file, sheet); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o644)
}

// Draw lays out the cells, which are all of one size, eight to a row.
func Draw(cells []Cell) (*image.RGBA, error) {
	parsed, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return nil, err
	}
	face, err := opentype.NewFace(parsed, &opentype.FaceOptions{Size: 12, DPI: 72, Hinting: font.HintingFull})
	if err != nil {
		return nil, err
	}
	// Small images grow by a whole factor, so that their pixels can be counted.
	size, scaler := cells[0].Image.Bounds().Size(), xdraw.NearestNeighbor
	if longer := max(size.X, size.Y); longer <= cellSide {
		size = size.Mul((cellSide + longer/2) / longer)
	} else {
		size, scaler = size.Mul(2*cellSide).Div(max(longer, 2*cellSide)), xdraw.BiLinear
	}
	pitch := image.Pt(max(size.X, cellSide)+gap, size.Y+captionHeight+gap)
	if notes := len(cells[0].Notes); notes > 0 {
		pitch = image.Pt(max(pitch.X, notedWidth+gap), pitch.Y+notes*noteHeight)
	}
	rows := (len(cells) + columns - 1) / columns
	sheet := image.NewRGBA(image.Rect(0, 0, min(len(cells), columns)*pitch.X+gap, rows*pitch.Y+gap))
	draw.Draw(sheet, sheet.Rect, image.White, image.Point{}, draw.Src)
	for i, cell := range cells {
		corner := image.Pt(gap+i%columns*pitch.X, gap+i/columns*pitch.Y)
		scaler.Scale(sheet, image.Rectangle{Min: corner, Max: corner.Add(size)}, cell.Image, cell.Image.Bounds(), draw.Src, nil)
		for line, text := range append([]string{cell.Caption}, cell.Notes...) {
			baseline := corner.Y + size.Y + captionHeight - 4 + line*noteHeight
			pen := font.Drawer{Dst: sheet, Src: image.Black, Face: face, Dot: fixed.P(corner.X, baseline)}
			pen.DrawString(shorten(face, text, pitch.X-gap))
		}
	}
	return sheet, face.Close()
}

func shorten(face font.Face, caption string, width int) string {
	letters := []rune(strings.Join(strings.FieldsFunc(caption, unicode.IsControl), " "))
	letters = letters[:min(len(letters), width)]
	text := string(letters)
	for len(letters) > 0 && font.MeasureString(face, text).Ceil() > width {
		letters = letters[:len(letters)-1]
		text = string(letters) + "…"
	}
	return text
}

// Cells has one for each image of a batch. Floats are drawn on one scale, from the least to the greatest.
func Cells(images data.Tensor) []Cell {
	height, width, channels := images.Shape()[1], images.Shape()[2], images.Shape()[3]
	values := data.Values[float32](images.Convert(data.Float32))
	black, white := float32(0), float32(255)
	if images.DType() == data.Float32 {
		black, white = slices.Min(values), slices.Max(values)
	}
	var cells []Cell
	for row := range images.Shape()[0] {
		img := image.NewRGBA(image.Rect(0, 0, width, height))
		for i := range height * width {
			pixel := values[(row*height*width+i)*channels:]
			for c := range 3 {
				img.Pix[4*i+c] = uint8(255 * (pixel[min(c, channels-1)] - black) / max(white-black, 1e-30))
			}
			img.Pix[4*i+3] = 255
		}
		cells = append(cells, Cell{Image: img})
	}
	return cells
}
