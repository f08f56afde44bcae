package fuse_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
)

func inIntegers(t require.TestingT) *kerneltest.Graph {
	g := kerneltest.New(t)
	g.Integers = true
	return g
}

// rounds requires that a result has more than float32's error, and so came from integers.
func (o outcome) rounds(result int) {
	require.Greater(o.t, relativeError(o.stock[result], o.fused[result]), 5e-6, "result %d", result)
}

func TestMatMulInIntegers(t *testing.T) {
	size := rapid.OneOf(rapid.IntRange(32, 100), rapid.IntRange(250, 600))
	checkSome(t, 2, func(t *rapid.T) {
		g := inIntegers(t)
		rows, depth, columns := rapid.OneOf(rapid.IntRange(1, 20), size).Draw(t, "rows"), size.Draw(t, "depth"), size.Draw(t, "columns")
		ta, tb := rapid.Bool().Draw(t, "transpose a"), rapid.Bool().Draw(t, "transpose b")
		y := g.Op("MatMul", ir.Attrs{"transpose_a": ta, "transpose_b": tb}, matrix(g, rows, depth, ta), matrix(g, depth, columns, tb))
		y, _ = activate(g, rapid.SampledFrom(activations).Draw(t, "activation"), g.Op("BiasAdd", nil, y, g.Input(columns)))
		compare(g, y).rounds(0)
	})
	for _, c := range [][3]int{{19, 9001, 37}, {301, 2500, 530}} { // in parts, and in slabs
		g := inIntegers(t)
		compare(g, g.Op("MatMul", ir.Attrs{"transpose_a": true}, g.Input(c[1], c[0]), g.Input(c[1], c[2]))).rounds(0)
	}
}

func TestConvInIntegers(t *testing.T) {
	check := func(t require.TestingT, s sliding, filters int) outcome {
		g := inIntegers(t)
		y, dx, dw := convWithGradients(g, s, g.Input(s.in()...), g.Input(s.filter(filters)...), g.Input(s.out(filters)...))
		return compare(g, y, dx, dw)
	}
	checkSome(t, 3, func(t *rapid.T) {
		s := drawSliding(t, drawPair(t, 3, "window"), drawPair(t, 2, "stride"), rapid.IntRange(1, 70))
		check(t, s, rapid.IntRange(8, 90).Draw(t, "filters"))
	})
	for _, s := range []sliding{square(9, 11, 40, 1, 1), square(3, 20, 100, 3, 2), square(9, 21, 13, 3, 2)} {
		o := check(t, s, 90)
		for result := range 3 {
			o.rounds(result)
		}
	}
}

func TestCrossEntropyInIntegers(t *testing.T) {
	const batch, length, width, classes = 3, 111, 45, 4099
	ids := make([]int32, batch*length)
	for i := range ids {
		ids[i] = int32(i * 37 % classes)
	}
	o := compareLayers(t, batch, false, func(l layers) gb.Tensor {
		l.test.Integers = true
		logits := nn.Dense{Units: classes}.Apply("logits", l.tensor("x", length, width).Scale(0.2))
		return nn.CrossEntropy(logits, l.fed("labels", data.Of(ids, batch, length)))
	})
	o.has("DenseCrossEntropy")
	for result := range 3 {
		o.rounds(result)
	}
}

func productInIntegers(t *testing.T, a, b []float32, depth int) []float32 {
	g := inIntegers(t)
	y := g.Op("MatMul", nil, g.Feed(data.Of(a, len(a)/depth, depth)), g.Feed(data.Of(b, depth, len(b)/depth)))
	return kerneltest.Floats(runBoth(g, nil, y).fused[0])
}

func TestNoSumOfIntegersOverflows(t *testing.T) {
	for _, depth := range []int{32, 33, 255, 256, 512} {
		for _, c := range [][2]float32{{1, 1}, {-3, 7}, {-1e30, -1e5}, {1e-20, 1e20}, {3e38, 1e-30}} {
			got := productInIntegers(t, slices.Repeat(c[:1], depth), slices.Repeat(c[1:], 32*depth), depth)
			assert.InEpsilon(t, float64(depth)*float64(c[0])*float64(c[1]), got[31], 1e-5, "%v at a depth of %d", c, depth)
		}
	}
}

func TestARowInIntegersOwesNothingToTheOthers(t *testing.T) {
	const rows, depth, columns = 301, 300, 40
	random := kerneltest.New(t)
	a, b := random.Normal(rows, depth), random.Normal(depth, columns)
	a[depth+7], a[2*depth+299], a[3*depth] = float32(math.NaN()), float32(math.Inf(-1)), 1e20
	clear(a[4*depth : 5*depth])
	all := productInIntegers(t, a, b, depth)
	for _, few := range []int{1, 5, 20} {
		assert.Equal(t, productInIntegers(t, a[(rows-few)*depth:], b, depth), all[(rows-few)*columns:])
	}
	for i, value := range all {
		require.Equal(t, i/columns == 1 || i/columns == 2, isNaN(value), "row %d", i/columns)
	}
	assert.Equal(t, make([]float32, columns), all[4*columns:5*columns])

	b[9*columns+5] = float32(math.NaN())
	for i, value := range productInIntegers(t, a[4*depth:], b, depth) {
		require.Equal(t, i%columns == 5, isNaN(value), "column %d", i%columns)
	}
}
