package chart

import (
	"math"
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
	assert.Equal(t, []plotter.XYs{{{X: 0, Y: 5}, {X: 1, Y: 4}}, {{X: 3, Y: 2}}}, curveOf(5, 4, math.NaN(), 2, math.Inf(1)).stretches())
}

func TestDegenerateCurvesDraw(t *testing.T) {
	var panels []Panel
	for _, ys := range [][]float64{{math.NaN()}, {0}, {7, 7}, {-3e38, 3e38}, {1e-45, 2e-45}, {1e30}} {
		panels = append(panels, Panel{Curves: []*Curve{curveOf(ys...)}})
	}
	svg, err := Render(panels, "svg")
	require.NoError(t, err)
	assert.NotRegexp(t, "NaN|Inf", string(svg))
}

func TestNameCurves(t *testing.T) {
	looks := func(dirs ...string) (looks []Look) {
		for _, source := range NameCurves(dirs) {
			looks = append(looks, source.Look)
		}
		return looks
	}
	assert.Equal(t, []Look{{"train", 0, true}, {"train", 0, true}, {"eval", 1, false}}, looks("/r/a/epochs/eval", "/r/a/epochs/train", "/r/a/train"))
	assert.Equal(t, []Look{{"a train", 0, true}, {"a eval", 0, false}, {"ab/c", 1, false}}, looks("/r/ab/c", "/r/a/eval", "/r/a/train"))
	assert.Equal(t, []Look{{"a", 0, false}, {"eval", 1, false}}, looks("/r/a", "/r/a/eval"))
}
