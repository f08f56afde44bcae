package chart

import (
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

	"github.com/graphtrain/graphtrain/task"
)

const mostPointsDrawn, mostClassesDrawn, mostBars = 3000, 30, 30

// Evaluation draws a confusion matrix, unless it is nil, and the charts.
func Evaluation(classes []string, confusion map[[2]int]int, charts []task.Chart, format string) ([]byte, error) {
	var plots []*plot.Plot
	if confusion != nil {
		plots = append(plots, confusionPlot(classes, confusion))
	}
	for _, c := range charts {
		p := newPlot(c.Title, c.XLabel)
		p.Y.Label.Text, p.Y.Label.TextStyle.Font = c.YLabel, sans(10)
		var points plotter.XYs
		for i := 0; i < len(c.X); i += 1 + len(c.X)/mostPointsDrawn {
			if plotter.CheckFloats(c.X[i], c.Y[i]) == nil {
				points = append(points, plotter.XY{X: c.X[i], Y: c.Y[i]})
			}
		}
		if c.Forecast != nil {
			plots = append(plots, withForecast(p, c, points))
			continue
		}
		low, high := 0.0, 1.0
		if left, right, bottom, top := plotter.XYRange(points); !c.Joined && points != nil {
			low, high = min(left, bottom), max(right, top)
		}
		p.Add(&plotter.Line{XYs: plotter.XYs{{X: low, Y: low}, {X: high, Y: high}}, LineStyle: draw.LineStyle{Color: color.Gray{Y: 150}, Width: 1}})
		if c.Joined {
			p.Add(&plotter.Line{XYs: points, LineStyle: pen{}.line(Look{})})
		}
		if !c.Joined || len(points) <= mostMarkedPoints {
			p.Add(&plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Color: Look{}.colour(130), Radius: 2, Shape: draw.CircleGlyph{}}})
		}
		plots = append(plots, p)
	}
	return render(plots, nil, format)
}

// withForecast draws a band, the actual values in grey, and the forecast over them.
func withForecast(p *plot.Plot, c task.Chart, actual plotter.XYs) *plot.Plot {
	var middle, band plotter.XYs
	for i, step := range c.Forecast {
		x := c.X[len(c.X)-len(c.Forecast)+i]
		middle, band = append(middle, plotter.XY{X: x, Y: step[1]}), slices.Insert(band, i, plotter.XY{X: x, Y: step[0]}, plotter.XY{X: x, Y: step[2]})
	}
	if len(middle) == 1 { // one step has no width of its own
		x, step := middle[0].X, c.Forecast[0]
		middle = plotter.XYs{{X: x - 0.2, Y: step[1]}, {X: x + 0.2, Y: step[1]}}
		band = plotter.XYs{{X: x - 0.2, Y: step[0]}, {X: x + 0.2, Y: step[0]}, {X: x + 0.2, Y: step[2]}, {X: x - 0.2, Y: step[2]}}
	}
	p.Add(&plotter.Polygon{XYs: []plotter.XYs{band}, Color: Look{}.colour(60)},
		&plotter.Line{XYs: actual, LineStyle: draw.LineStyle{Color: color.Gray{Y: 70}, Width: 1}},
		&plotter.Line{XYs: middle, LineStyle: pen{}.line(Look{})})
	return p
}

// Bars draws the first values, from the top down.
func Bars(title, unit string, names []string, values []float64, format string) ([]byte, error) {
	count := min(len(names), mostBars)
	p := newPlot(title, unit)
	upwards, labels := make(plotter.Values, count), make([]string, count)
	for i := range count {
		upwards[count-1-i], labels[count-1-i] = values[i], shorten(names[i])
	}
	bars, err := plotter.NewBarChart(upwards, vg.Length(min(200/count, 24)))
	if err != nil {
		return nil, err
	}
	bars.Horizontal, bars.Color, bars.LineStyle.Width = true, Look{}.colour(255), 0
	p.Add(bars)
	p.NominalY(labels...)
	return render([]*plot.Plot{p}, nil, format)
}

// confusionPlot shades each cell by its share of the true class. Of many classes it shows those that are mistaken most.
func confusionPlot(classes []string, confusion map[[2]int]int) *plot.Plot {
	m, title := matrix{confusion: confusion, counts: task.CountByClass(confusion, len(classes))}, "confusion matrix"
	for class := range classes {
		m.shown = append(m.shown, class)
	}
	if len(classes) > mostClassesDrawn {
		wrong := func(class int) int { return m.counts[class].Support - m.counts[class].Right }
		slices.SortStableFunc(m.shown, func(a, b int) int { return wrong(b) - wrong(a) })
		m.shown, title = m.shown[:mostClassesDrawn], fmt.Sprintf("the %d most mistaken classes", mostClassesDrawn)
	}
	p := newPlot(title, "predicted")
	p.Y.Label.Text, p.Y.Label.TextStyle.Font = "true", sans(10)
	var names []string
	for _, class := range m.shown {
		names = append(names, fmt.Sprintf("%.18s", classes[class]))
	}
	p.NominalX(names...)
	slices.Reverse(names)
	p.NominalY(names...)
	size := min(font.Length(150/len(names)), 9)
	p.X.Tick.Label.Font, p.Y.Tick.Label.Font = sans(size), sans(size)
	p.X.Tick.Label.Rotation, p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = math.Pi/4, text.XRight, text.YCenter
	p.X.Min, p.Y.Min, p.X.Max, p.Y.Max = -0.5, -0.5, float64(len(names))-0.5, float64(len(names))-0.5
	p.Add(m)
	return p
}

type matrix struct {
	confusion map[[2]int]int
	counts    task.ByClass
	shown     []int
}

func (m matrix) Plot(canvas draw.Canvas, p *plot.Plot) {
	const mostNumbered = 12
	toX, toY := p.Transforms(&canvas)
	for row, truth := range m.shown {
		for column, predicted := range m.shown {
			count, x, y := m.confusion[[2]int{truth, predicted}], float64(column), float64(len(m.shown)-1-row)
			share := float64(count) / float64(max(m.counts[truth].Support, 1))
			cell := vg.Rectangle{Min: vg.Point{X: toX(x - 0.5), Y: toY(y - 0.5)}, Max: vg.Point{X: toX(x + 0.5), Y: toY(y + 0.5)}}
			for _, shade := range []color.Color{color.White, Look{}.colour(uint8(200 * math.Sqrt(share)))} {
				canvas.SetColor(shade)
				canvas.Fill(cell.Path())
			}
			if len(m.shown) <= mostNumbered {
				style := text.Style{Color: color.Black, Font: p.Y.Tick.Label.Font, XAlign: text.XCenter, YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
				canvas.FillText(style, vg.Point{X: toX(x), Y: toY(y)}, strconv.Itoa(count))
			}
		}
	}
}
