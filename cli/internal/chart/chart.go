// Package chart draws panels of training curves as PNG or SVG.
package chart

import (
	"bytes"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Sizes, in points.
const (
	panelWidth  = 340
	panelHeight = 250
	margin      = 14
	legendRow   = 15
	swatchWidth = 26
)

const longestText = 48

// Paul Tol's "vibrant" colours, which stay distinct for colour-blind readers, and four of his "muted" ones.
var palette = []uint32{0x0077bb, 0xee7733, 0x009988, 0xcc3311, 0x33bbee, 0xee3377, 0x332288, 0x999933, 0x882255, 0x117733}

// Render draws panels in a grid above one legend, in the format "png" or "svg".
func Render(panels []Panel, format string) ([]byte, error) {
	var plots []*plot.Plot
	for _, panel := range panels {
		plots = append(plots, panel.plot(newPen(panels)))
	}
	return render(plots, panels, format)
}

// render lays plots out in a grid, above the legend of the panels' curves.
func render(plots []*plot.Plot, panels []Panel, format string) ([]byte, error) {
	columns := min(len(plots), 3)
	if len(plots) == 4 {
		columns = 2
	}
	rows := (len(plots) + columns - 1) / columns
	width, height := vg.Length(columns*panelWidth), vg.Length(rows*panelHeight)
	if len(plots) == 1 {
		width, height = 1.5*width, 1.3*height
	}
	key := newLegend(panels, width)
	height += key.height()

	var canvas vg.CanvasWriterTo
	if format == "svg" {
		canvas = vgsvg.New(width, height)
	} else {
		canvas = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(144))}
	}
	page := draw.New(canvas)
	page.SetColor(color.White) // an SVG is transparent otherwise, and unreadable on a dark page
	page.Fill(page.Path())
	tiles := draw.Tiles{
		Rows: rows, Cols: columns,
		PadX: margin, PadY: margin, PadTop: margin, PadLeft: margin, PadRight: margin, PadBottom: key.height(),
	}
	for i, p := range plots {
		p.Draw(tiles.At(page, i%columns, i/columns))
	}
	key.draw(page, newPen(panels))
	var out bytes.Buffer
	_, err := canvas.WriteTo(&out)
	return out.Bytes(), err
}

// pen styles lines alike in all panels, so that one legend serves them.
type pen struct {
	// thin replaces the dashes of training curves, if one of them is so dense that they would only add to the noise.
	thin bool
}

func newPen(panels []Panel) (p pen) {
	for _, panel := range panels {
		for _, curve := range panel.Curves {
			p.thin = p.thin || curve.Dashed && curve.smoothed == nil && len(curve.buckets) > panelWidth
		}
	}
	return p
}

func (p pen) line(look Look) draw.LineStyle {
	switch {
	case look.Dashed && p.thin:
		return draw.LineStyle{Color: look.colour(180), Width: 0.9}
	case look.Dashed:
		return draw.LineStyle{Color: look.colour(255), Width: 1.4, Dashes: []vg.Length{4, 2.5}}
	}
	return draw.LineStyle{Color: look.colour(255), Width: 1.4}
}

func (look Look) colour(opacity uint8) color.Color {
	rgb := palette[look.Colour%len(palette)]
	return color.NRGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: opacity}
}

// bestEntry explains the ring.
var bestEntry = Look{Label: "best epoch", Colour: -1}

// legend has an entry for each distinct look, in columns across the bottom of the page.
type legend struct {
	entries     []Look
	style       text.Style
	columns     int
	columnWidth vg.Length
}

func newLegend(panels []Panel, width vg.Length) legend {
	l := legend{style: text.Style{Color: color.Black, Font: sans(10), YAlign: text.YCenter, Handler: plot.DefaultTextHandler}}
	hasBest := false
	for _, panel := range panels {
		for _, curve := range panel.Curves {
			if hasBest = hasBest || curve.best != nil; !slices.Contains(l.entries, curve.Look) {
				l.entries = append(l.entries, curve.Look)
			}
		}
	}
	if hasBest {
		l.entries = append(l.entries, bestEntry)
	}
	for _, entry := range l.entries {
		l.columnWidth = max(l.columnWidth, swatchWidth+l.style.Width(shorten(entry.Label))+2*margin)
	}
	l.columns = max(1, min(len(l.entries), int((width-margin)/max(l.columnWidth, 1))))
	if l.columns > 2 && l.columns < len(l.entries) {
		l.columns -= l.columns % 2 // keeps a run's training and evaluation entries in one row
	}
	return l
}

func (l legend) height() vg.Length {
	return vg.Length((len(l.entries)+l.columns-1)/l.columns*legendRow + margin)
}

func (l legend) draw(page draw.Canvas, pen pen) {
	left := page.Center().X - vg.Length(l.columns)*l.columnWidth/2 + margin
	for i, entry := range l.entries {
		x, y := left+vg.Length(i%l.columns)*l.columnWidth, l.height()-vg.Length(margin+i/l.columns*legendRow)
		if entry == bestEntry {
			drawRing(page, color.Gray{Y: 80}, vg.Point{X: x + swatchWidth/2, Y: y})
		} else {
			page.StrokeLine2(pen.line(entry), x, y, x+swatchWidth-5, y)
		}
		page.FillText(l.style, vg.Point{X: x + swatchWidth, Y: y}, shorten(entry.Label))
	}
}

func sans(size font.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// shorten drops the middle of a long name, since names tend to differ at their ends.
func shorten(name string) string {
	if runes := []rune(name); len(runes) > longestText {
		return string(runes[:longestText/2]) + "…" + string(runes[len(runes)-longestText/2+1:])
	}
	return name
}
