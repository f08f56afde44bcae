package chart

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/plot/plotter"
)

func curveOf(ys ...float64) *Curve {
	c := &Curve{}
	for x, y := range ys {
		c.Add(float64(x), y)
	}
	return c
}

func TestLongCurvesKeepTheirSpikes(t *testing.T) {
	ys := make([]float64, 100_000)
	ys[12345], ys[54321] = 9, -9
	stretches := curveOf(ys...).stretches()
	require.Len(t, stretches, 1)
	assert.LessOrEqual(t, len(stretches[0]), 2*mostBuckets+1)
	assert.Subset(t, stretches[0], plotter.XYs{{X: 0, Y: 0}, {X: 12345, Y: 9}, {X: 54321, Y: -9}, {X: 99999, Y: 0}})
}

func TestNonFiniteValuesLeaveGaps(t *testing.T) {
	assert.Equal(t, []plotter.XYs{{{X: 0, Y: 5}, {X: 1, Y: 4}}, {{X: 3, Y: 2}}},
		curveOf(5, 4, math.NaN(), 2, math.Inf(1)).stretches())
}

func TestDegenerateCurvesDraw(t *testing.T) {
	var panels []Panel
	for _, ys := range [][]float64{{math.NaN()}, {0}, {7, 7}, {-3e38, 3e38}, {1e-45, 2e-45}, {1e30}} {
		panels = append(panels, Panel{Curves: []*Curve{curveOf(ys...)}}, Panel{Curves: []*Curve{curveOf(ys...)}, LogY: true})
	}
	svg, err := Render(panels, "svg")
	require.NoError(t, err)
	assert.NotRegexp(t, "NaN|Inf", string(svg))
}

func TestSpikesAreLeftOffTheScale(t *testing.T) {
	for name, c := range map[string]struct {
		curves [][]float64
		want   interval
	}{
		"a spike":              {[][]float64{{2, 1.5, 1, 0.8}, {2.2, 275783, 1.4, 1.2}}, interval{0.8, 2.2}},
		"at the start":         {[][]float64{{275783, 2, 1}}, interval{1, 2}},
		"that takes a while":   {[][]float64{{2, 1.8, 9e4, 800, 1.5, 1.4, 1.3, 1.2, 1.1, 1}}, interval{1, 2}},
		"downwards":            {[][]float64{{1, 2, -900, 3, 4}}, interval{1, 4}},
		"a steep descent":      {[][]float64{{2.3, 0.8, 0.3, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1}}, interval{0.1, 2.3}},
		"a quick rise":         {[][]float64{{0.1, 0.98, 0.99, 0.99}}, interval{0.1, 0.99}},
		"one error among none": {[][]float64{{0, 0, 0, 0.1, 0}}, interval{0, 0.1}},
		"a run that is higher": {[][]float64{{1, 1, 1}, {500, 600, 700}}, interval{1, 700}},
	} {
		assert.Equal(t, c.want, withoutSpikes(c.curves), name)
	}
	svg, err := Render([]Panel{{Curves: []*Curve{curveOf(2, 1.5, 275783, 1)}}}, "svg")
	require.NoError(t, err)
	assert.Contains(t, string(svg), ">2.76e+05<")
	assert.Contains(t, string(svg), ">1.6<", "a tick among the other values")
}

func TestSmoothingIsAnUnbiasedMovingAverage(t *testing.T) {
	c := &Curve{Smoothing: 0.6}
	for x, y := range []float64{4, 2, math.NaN(), 8} {
		c.Add(float64(x), y)
	}
	points := slices.Concat(c.smoothed.stretches()...)
	require.Len(t, points, 3)
	for i, want := range []float64{4, 2.75, 5.428571} { // pandas: ewm(alpha=0.4, ignore_na=True).mean()
		assert.InDelta(t, want, points[i].Y, 1e-6)
	}
}

func TestLogAxis(t *testing.T) {
	svg, err := Render([]Panel{{Curves: []*Curve{curveOf(100, 1, 0, 0.001)}, LogY: true}}, "svg")
	require.NoError(t, err)
	for _, tick := range []string{"100", "10", "0.1", "0.01", "0.001"} {
		assert.Contains(t, string(svg), ">"+tick+"<")
	}
}

func TestLegendListsARunOnceWhateverItsLength(t *testing.T) {
	long, short := curveOf(make([]float64, 1000)...), curveOf(1, 2)
	long.Look = Look{Label: "a train", Dashed: true}
	short.Look = long.Look
	svg, err := Render([]Panel{{Curves: []*Curve{long}}, {Curves: []*Curve{short}}}, "svg")
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(svg), "a train"))
}

func TestNameCurves(t *testing.T) {
	looks := func(dirs ...string) (looks []Look) {
		for _, source := range NameCurves(dirs) {
			looks = append(looks, source.Look)
		}
		return looks
	}
	assert.Equal(t, []Look{{"train", 0, true}, {"train", 0, true}, {"eval", 1, false}},
		looks("/r/a/epochs/eval", "/r/a/epochs/train", "/r/a/train"))
	assert.Equal(t, []Look{{"a train", 0, true}, {"a eval", 0, false}, {"ab/c", 1, false}},
		looks("/r/ab/c", "/r/a/eval", "/r/a/train"))
	assert.Equal(t, []Look{{"a", 0, false}, {"eval", 1, false}}, looks("/r/a", "/r/a/eval"))
}
