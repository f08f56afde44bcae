package events

import (
	"image"
	"image/color"
	"image/draw"
	"math"
	"strconv"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

const (
	fontSize      = 13
	lineHeight    = 16
	gap           = 8
	mostGridSide  = 1000 // pixels, unless every count is written out
	longestLabel  = 24
	leastCellSide = 36 // of a cell that holds its count
)

// heatMap draws a confusion matrix. Colour is the share of the true class, so that small classes show too.
type heatMap struct {
	confusion
	face    font.Face
	picture *image.RGBA
	grid    image.Rectangle
}

func drawHeatMap(matrix confusion) (*image.RGBA, error) {
	typeface, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return nil, err
	}
	face, err := opentype.NewFace(typeface, &opentype.FaceOptions{Size: fontSize, DPI: 72, Hinting: font.HintingFull})
	if err != nil {
		return nil, err
	}
	h := heatMap{confusion: matrix, face: face}
	side := h.gridSide()
	left := h.width("true")
	for _, class := range h.labelled(side, lineHeight) {
		left = max(left, h.width(h.label(class)))
	}
	h.grid = image.Rect(0, 0, side, side).Add(image.Pt(left+2*gap, 2*lineHeight+gap))
	h.picture = image.NewRGBA(image.Rectangle{Max: h.grid.Max.Add(image.Pt(2*gap, gap))})
	draw.Draw(h.picture, h.picture.Bounds(), image.White, image.Point{}, draw.Src)
	h.drawCells()
	h.drawAxes()
	if len(h.classes) <= mostClassesInFull {
		h.drawCounts()
	}
	return h.picture, nil
}

func (h heatMap) gridSide() int {
	n := len(h.classes)
	if n > mostClassesInFull {
		return min(max(mostGridSide/n, 1)*n, mostGridSide)
	}
	cell := max(leastCellSide, 200/n)
	for _, count := range h.counts {
		cell = max(cell, min(h.width(formatCount(count))+gap, 3*leastCellSide))
	}
	return cell * n
}

// cell is at least one pixel, which neighbours share when there are more classes than pixels.
func (h heatMap) cell(row, column int) image.Rectangle {
	n, side := len(h.classes), h.grid.Dx()
	x, y, size := column*side/n, row*side/n, max(side/n, 1)
	return image.Rect(x, y, x+size, y+size).Add(h.grid.Min)
}

func (h heatMap) drawCells() {
	draw.Draw(h.picture, h.grid, image.NewUniform(shade(0)), image.Point{}, draw.Src)
	for actual := range h.classes {
		for predicted := range h.classes {
			if h.count(actual, predicted) == 0 {
				continue
			}
			cell, colour := h.cell(actual, predicted), shade(h.share(actual, predicted))
			if colour.R < h.picture.RGBAAt(cell.Min.X, cell.Min.Y).R { // a shared pixel keeps its darkest cell
				draw.Draw(h.picture, cell, image.NewUniform(colour), image.Point{}, draw.Src)
			}
		}
	}
}

func (h heatMap) drawAxes() {
	const alignRight, alignCentre = 1, 0.5
	top := h.grid.Min.Y - lineHeight/2 - 2
	h.write("predicted", image.Pt(centre(h.grid).X, top-lineHeight), alignCentre, image.Black)
	h.write("true", image.Pt(h.grid.Min.X-gap, top-gap/2), alignRight, image.Black)
	for _, class := range h.labelled(h.grid.Dy(), lineHeight) {
		h.write(h.label(class), image.Pt(h.grid.Min.X-gap, centre(h.cell(class, 0)).Y), alignRight, image.Black)
	}
	for _, class := range h.labelled(h.grid.Dx(), h.width(strconv.Itoa(len(h.classes)))+gap) {
		h.write(strconv.Itoa(class), image.Pt(centre(h.cell(0, class)).X, top), alignCentre, image.Black)
	}
}

func (h heatMap) drawCounts() {
	for actual := range h.classes {
		for predicted := range h.classes {
			ink := image.Black
			if h.share(actual, predicted) > 0.35 {
				ink = image.White
			}
			if count := h.count(actual, predicted); count > 0 {
				h.write(formatCount(count), centre(h.cell(actual, predicted)), 0.5, ink)
			}
		}
	}
}

// labelled returns as many evenly spaced classes as fit along side pixels, if each needs room.
func (h heatMap) labelled(side, room int) []int {
	n := len(h.classes)
	stride := (room*n + side - 1) / side
	if stride > 2 {
		stride = (stride + 4) / 5 * 5
	}
	var classes []int
	for class := 0; class < n; class += stride {
		classes = append(classes, class)
	}
	return classes
}

// label ends in the class's index, which is all that the columns have room for.
func (h heatMap) label(class int) string {
	index, name := strconv.Itoa(class), []rune(oneLine(h.classes[class]))
	if len(name) > longestLabel {
		name = append(name[:longestLabel-1], '…')
	}
	if string(name) == index {
		return index
	}
	return string(name) + "  " + index
}

func (h heatMap) width(text string) int { return font.MeasureString(h.face, text).Ceil() }

// write puts text at a point, centred vertically and with the fraction align of its width to the left.
func (h heatMap) write(text string, at image.Point, align float64, ink image.Image) {
	dot := fixed.P(at.X-int(align*float64(h.width(text))), at.Y+fontSize/3)
	(&font.Drawer{Dst: h.picture, Src: ink, Face: h.face, Dot: dot}).DrawString(text)
}

func centre(r image.Rectangle) image.Point { return r.Min.Add(r.Max).Div(2) }

// shade runs from nearly white to dark blue. The square root makes rare mistakes visible.
func shade(share float64) color.RGBA {
	mix := func(light, dark float64) uint8 { return uint8(light + (dark-light)*math.Sqrt(share)) }
	return color.RGBA{R: mix(244, 8), G: mix(248, 60), B: mix(253, 130), A: 255}
}
