package chart

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
)

// A value is off the scale if it lies this many times further out than the other values spread.
// A curve's opening descent is given more room than a later spike.
const spikeReach, openingReach = 4, 10

// interval is empty while low is above high.
type interval struct{ low, high float64 }

var emptyInterval = interval{math.Inf(1), math.Inf(-1)}

func (i interval) with(y float64) interval { return interval{min(i.low, y), max(i.high, y)} }

// reaches takes a nearly flat curve to spread by a share of its height, so that its small dips are no spikes.
func (i interval) reaches(y, reach float64) bool {
	spread := max(i.high-i.low, 0.15*max(math.Abs(i.low), math.Abs(i.high)))
	return spread == 0 || y >= i.low-reach*spread && y <= i.high+reach*spread
}

// withoutSpikes returns the interval that holds the values of all curves, but for a few that would flatten the rest.
func withoutSpikes(curves [][]float64) interval {
	suspects := func(ys []float64) int { return max(min(3, (len(ys)+1)/4), len(ys)/100) }
	usual := emptyInterval
	for _, ys := range curves {
		if sorted, n := slices.Sorted(slices.Values(ys)), suspects(ys); len(ys) > 0 {
			usual = usual.with(sorted[n]).with(sorted[len(ys)-1-n])
		}
	}
	for _, ys := range curves {
		for _, y := range slices.Backward(ys[:suspects(ys)]) {
			if usual.reaches(y, openingReach) {
				usual = usual.with(y)
			}
		}
	}
	shown := usual
	for _, y := range slices.Concat(curves...) {
		if usual.reaches(y, spikeReach) {
			shown = shown.with(y)
		}
	}
	return shown
}

// yRange returns what the vertical axis shows, with a margin. On a log axis these are powers of ten.
func (panel Panel) yRange() interval {
	var curves [][]float64
	shown := emptyInterval
	for _, curve := range panel.Curves {
		var ys []float64
		for _, point := range slices.Concat(curve.stretches()...) {
			if ys = append(ys, point.Y); point.Y > 0 {
				shown = shown.with(math.Log10(point.Y))
			}
		}
		curves = append(curves, ys)
	}
	if !panel.LogY {
		shown = withoutSpikes(curves)
	}
	if shown == emptyInterval {
		shown = shown.with(0)
	}
	room := 0.06 * cmp.Or(shown.high-shown.low, math.Abs(shown.high), 10)
	return interval{shown.low - room, shown.high + room}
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

// logTicks labels an axis of logarithms with the values that they stand for.
type logTicks struct{}

func (logTicks) Ticks(low, high float64) (ticks []plot.Tick) {
	if high-low < 1 {
		for _, tick := range (roundTicks{}).Ticks(math.Pow(10, low), math.Pow(10, high)) {
			ticks = append(ticks, plot.Tick{Value: math.Log10(tick.Value), Label: tick.Label})
		}
		return ticks
	}
	factors := []float64{1}
	if high-low < 3 {
		factors = []float64{1, 2, 5}
	}
	decades := math.Ceil((high - low) / 8)
	for exponent := decades * math.Floor(low/decades); exponent <= high; exponent += decades {
		for _, factor := range factors {
			if at := exponent + math.Log10(factor); at >= low && at <= high {
				ticks = append(ticks, plot.Tick{Value: at, Label: strconv.FormatFloat(factor*math.Pow(10, exponent), 'g', 6, 64)})
			}
		}
	}
	return ticks
}
