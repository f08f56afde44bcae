package chart

import (
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Panel is one pair of axes.
type Panel struct {
	Title, XLabel string
	LogY          bool
	Curves        []*Curve
}

const mostMarkedPoints = 30

func newPlot(title, xLabel string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = shorten(title), sans(12), 6
	p.X.Label.Text, p.X.Label.TextStyle.Font = xLabel, sans(10)
	p.X.Tick.Label.Font, p.Y.Tick.Label.Font = sans(9), sans(9)
	p.X.Tick.Marker, p.Y.Tick.Marker = roundTicks{}, roundTicks{}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	return p
}

func (panel Panel) plot(pen pen) *plot.Plot {
	p := newPlot(panel.Title, panel.XLabel)
	p.X.Tick.Marker = roundTicks{leastSpacing: 1}
	if panel.LogY {
		p.Y.Tick.Marker = logTicks{}
	}
	shown := panel.yRange()
	p.Y.Min, p.Y.Max = shown.low, shown.high
	for _, curve := range panel.Curves {
		for _, point := range slices.Concat(curve.stretches()...) {
			p.X.Min, p.X.Max = min(p.X.Min, point.X), max(p.X.Max, point.X)
		}
	}
	p.Add(curvePlotter{panel, pen})
	return p
}

// curvePlotter draws a panel's curves within its axes.
type curvePlotter struct {
	Panel
	pen
}

// height returns the place of a value on the vertical axis. On a log axis, 0 and less lie far below.
func (c curvePlotter) height(y float64) float64 {
	if c.LogY {
		return math.Log10(max(y, 1e-300))
	}
	return y
}

func (c curvePlotter) Plot(canvas draw.Canvas, p *plot.Plot) {
	toX, toY := p.Transforms(&canvas)
	span := p.Y.Max - p.Y.Min
	place := func(point plotter.XY) vg.Point { // near enough for clipping to be exact, however large the value
		return vg.Point{X: toX(point.X), Y: toY(min(max(c.height(point.Y), p.Y.Min-1e3*span), p.Y.Max+1e3*span))}
	}
	stroke := func(curve *Curve, style draw.LineStyle, dotted bool) {
		for _, stretch := range curve.stretches() {
			line := make([]vg.Point, len(stretch))
			for i, point := range stretch {
				if line[i] = place(point); (dotted || len(stretch) == 1) && canvas.ContainsY(line[i].Y) {
					canvas.DrawGlyphNoClip(draw.GlyphStyle{Color: style.Color, Radius: 2, Shape: draw.CircleGlyph{}}, line[i])
				}
			}
			canvas.StrokeLines(style, canvas.ClipLinesY(line)...)
		}
	}
	// Long curves go underneath, so that a noisy training curve does not bury its evaluation curve.
	curves := slices.SortedStableFunc(slices.Values(c.Curves), func(a, b *Curve) int { return len(b.buckets) - len(a.buckets) })
	// An average of evaluations, which are far apart, would lag far behind that of the steps between them.
	isSmoothed := func(curve *Curve) bool {
		return curve.smoothed != nil && !slices.ContainsFunc(curves, func(other *Curve) bool {
			return other.Dashed && !curve.Dashed && curve.spacing() > 2*other.spacing()
		})
	}
	for _, curve := range curves {
		if !isSmoothed(curve) {
			stroke(curve, c.line(curve.Look), len(curve.buckets) <= mostMarkedPoints)
		} else {
			stroke(curve, draw.LineStyle{Color: curve.colour(55), Width: 0.9}, false)
		}
	}
	var labelled []vg.Point
	for _, curve := range curves {
		if isSmoothed(curve) {
			stroke(curve.smoothed, c.line(curve.Look), false)
		}
		if best := curve.best; best != nil {
			at := place(*best)
			at.Y = min(max(at.Y, canvas.Min.Y), canvas.Max.Y)
			drawRing(canvas, curve.colour(255), at)
		}
		for _, point := range curve.extremes() {
			if at := place(point); !canvas.ContainsY(at.Y) {
				labelled = markOffScale(canvas, curve.colour(255), at, point.Y, labelled)
			}
		}
	}
}

// markOffScale draws an arrowhead at the edge, and the value beside it, clear of the labels so far.
func markOffScale(canvas draw.Canvas, colour color.Color, at vg.Point, value float64, labels []vg.Point) []vg.Point {
	const size, labelWidth, labelHeight = 3.5, 50, 10
	edge, inward := canvas.Max.Y, vg.Length(-1)
	if at.Y < canvas.Min.Y {
		edge, inward = canvas.Min.Y, 1
	}
	base := edge + 2*size*inward
	canvas.FillPolygon(colour, []vg.Point{{X: at.X, Y: edge}, {X: at.X - size, Y: base}, {X: at.X + size, Y: base}})
	style := text.Style{Color: colour, Font: sans(9), YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
	label := vg.Point{X: at.X + 2*size, Y: edge + size*inward}
	if at.X > canvas.Max.X-labelWidth {
		label.X, style.XAlign = at.X-2*size, text.XRight
	}
	for slices.ContainsFunc(labels, func(l vg.Point) bool { return l.Y == label.Y && max(l.X-label.X, label.X-l.X) < labelWidth }) {
		label.Y += labelHeight * inward
	}
	canvas.FillText(style, label, strconv.FormatFloat(value, 'g', 3, 64))
	return append(labels, label)
}

func drawRing(canvas draw.Canvas, colour color.Color, at vg.Point) {
	const radius = 5
	var ring vg.Path
	ring.Move(vg.Point{X: at.X + radius, Y: at.Y})
	ring.Arc(at, radius, 0, 2*math.Pi)
	ring.Close()
	canvas.SetLineStyle(draw.LineStyle{Color: colour, Width: 1.4})
	canvas.Stroke(ring)
}
