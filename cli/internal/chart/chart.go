// Package chart draws panels of training curves as PNG or SVG.
package chart

import (
	"bytes"
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Panel is one pair of axes.
type Panel struct {
	Title, XLabel string
	Curves        []*Curve
}

// Sizes, in points.
const (
	panelWidth  = 340
	panelHeight = 250
	margin      = 14
	legendRow   = 15
	swatchWidth = 26
)

const (
	mostMarkedPoints = 30
	longestText      = 48
)

// Paul Tol's "vibrant" colours, which stay distinct for colour-blind readers, and four of his "muted" ones.
var palette = []uint32{0x0077bb, 0xee7733, 0x009988, 0xcc3311, 0x33bbee, 0xee3377, 0x332288, 0x999933, 0x882255, 0x117733}

// Render draws panels in a grid above one legend, in the format "png" or "svg".
func Render(panels []Panel, format string) ([]byte, error) {
	columns := min(len(panels), 3)
	if len(panels) == 4 {
		columns = 2
	}
	rows := (len(panels) + columns - 1) / columns
	width, height := vg.Length(columns*panelWidth), vg.Length(rows*panelHeight)
	if len(panels) == 1 {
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
	tiles := draw.Tiles{Rows: rows, Cols: columns, PadX: margin, PadY: margin, PadTop: margin, PadLeft: margin, PadRight: margin, PadBottom: key.height()}
	for i, panel := range panels {
		p, err := panel.plot()
		if err != nil {
			return nil, fmt.Errorf("draw %q: %w", panel.Title, err)
		}
		p.Draw(tiles.At(page, i%columns, i/columns))
	}
	key.draw(page)
	var out bytes.Buffer
	_, err := canvas.WriteTo(&out)
	return out.Bytes(), err
}

func (panel Panel) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = shorten(panel.Title), sans(12), 6
	p.X.Label.Text, p.X.Label.TextStyle.Font = panel.XLabel, sans(10)
	p.X.Tick.Label.Font, p.Y.Tick.Label.Font = sans(9), sans(9)
	p.X.Tick.Marker, p.Y.Tick.Marker = roundTicks{leastSpacing: 1}, roundTicks{}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	// Long curves go underneath and faint, so that a noisy training curve does not bury its evaluation curve.
	for _, curve := range slices.SortedStableFunc(slices.Values(panel.Curves), func(a, b *Curve) int { return len(b.buckets) - len(a.buckets) }) {
		for _, stretch := range curve.stretches() {
			line, marks, err := plotter.NewLinePoints(stretch)
			if err != nil {
				return nil, err
			}
			line.LineStyle = curve.lineStyle()
			marks.GlyphStyle = draw.GlyphStyle{Color: line.Color, Radius: 2, Shape: draw.CircleGlyph{}}
			p.Add(line)
			if len(curve.buckets) <= mostMarkedPoints || len(stretch) == 1 {
				p.Add(marks)
			}
		}
	}
	if room := 0.04 * cmp.Or(p.Y.Max-p.Y.Min, math.Abs(p.Y.Max)); p.Y.Min <= p.Y.Max {
		p.Y.Min, p.Y.Max = p.Y.Min-room, p.Y.Max+room
	}
	return p, nil
}

func (c *Curve) lineStyle() draw.LineStyle {
	rgb := palette[c.Colour%len(palette)]
	colour := color.NRGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 255}
	style := draw.LineStyle{Width: 1.4}
	if c.Dashed && len(c.buckets) > panelWidth { // dashes would only add to the noise
		style.Width, colour.A = 0.9, 180
	} else if c.Dashed {
		style.Dashes = []vg.Length{4, 2.5}
	}
	style.Color = colour
	return style
}

// roundTicks puts about six ticks at multiples of 1, 2 or 5 times a power of ten.
type roundTicks struct{ leastSpacing float64 }

func (t roundTicks) Ticks(low, high float64) (ticks []plot.Tick) {
	rough := max((high-low)/7, t.leastSpacing)
	power := math.Pow(10, math.Floor(math.Log10(rough)))
	spacing := 10 * power
	for _, factor := range []float64{5, 2, 1} {
		if factor*power >= rough {
			spacing = factor * power
		}
	}
	decimals := max(0, -int(math.Floor(math.Log10(spacing)+1e-9)))
	for i := range 8 {
		value := (math.Ceil(low/spacing) + float64(i)) * spacing
		if !(value <= high) {
			break
		}
		label := strconv.FormatFloat(value, 'f', decimals, 64)
		if len(label) > 8 {
			label = strconv.FormatFloat(value, 'g', 8, 64)
		}
		ticks = append(ticks, plot.Tick{Value: value, Label: label})
	}
	return ticks
}

// legend has an entry for each distinct label and look, in columns across the bottom of the page.
type legend struct {
	entries     []*Curve
	style       text.Style
	columns     int
	columnWidth vg.Length
}

func newLegend(panels []Panel, width vg.Length) legend {
	l := legend{style: text.Style{Color: color.Black, Font: sans(10), YAlign: text.YCenter, Handler: plot.DefaultTextHandler}}
	for _, panel := range panels {
		for _, curve := range panel.Curves {
			if !slices.ContainsFunc(l.entries, func(e *Curve) bool {
				return e.Label == curve.Label && e.lineStyle().Width == curve.lineStyle().Width
			}) {
				l.entries = append(l.entries, curve)
				l.columnWidth = max(l.columnWidth, swatchWidth+l.style.Width(shorten(curve.Label))+2*margin)
			}
		}
	}
	l.columns = max(1, min(len(l.entries), int((width-margin)/l.columnWidth)))
	if l.columns > 2 && l.columns < len(l.entries) {
		l.columns -= l.columns % 2 // keeps a run's training and evaluation entries in one row
	}
	return l
}

func (l legend) height() vg.Length {
	return vg.Length((len(l.entries)+l.columns-1)/l.columns*legendRow + margin)
}

func (l legend) draw(page draw.Canvas) {
	left := page.Center().X - vg.Length(l.columns)*l.columnWidth/2 + margin
	for i, curve := range l.entries {
		x, y := left+vg.Length(i%l.columns)*l.columnWidth, l.height()-vg.Length(margin+i/l.columns*legendRow)
		page.StrokeLine2(curve.lineStyle(), x, y, x+swatchWidth-5, y)
		page.FillText(l.style, vg.Point{X: x + swatchWidth, Y: y}, shorten(curve.Label))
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
