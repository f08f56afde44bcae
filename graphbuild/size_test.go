package graphbuild_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/testkit/gradcheck"
)

func TestLikelyMistakesFailTheBuildUnlessIntended(t *testing.T) {
	const factor, padding = "which give -1 for a size", `"words" is ragged, but the model uses no mask`
	words := func(x gb.Tensor) gb.Tensor { return x.Graph().Data("words").Mul(x.Mean()) }
	for name, c := range map[string]struct {
		loss    func(x gb.Tensor) gb.Tensor
		problem string
	}{
		"Scale": {func(x gb.Tensor) gb.Tensor { return x.Sum().Scale(1 / float64(x.Dim(0))) }, factor},
		"Shape": {func(x gb.Tensor) gb.Tensor { return x.Div(x.Graph().Float(float64(x.Shape()[0]))).Sum() }, factor},
		"before the sum": {func(x gb.Tensor) gb.Tensor {
			count := x.Dim(0) * x.Dim(1)
			return x.Scale(1 / float64(count)).Sum()
		}, factor},
		"also reshaped": {func(x gb.Tensor) gb.Tensor {
			rows := x.Dim(0)
			return x.Reshape(rows, 1, 3).Sum().AddScalar(1).Scale(0.5 / float64(rows))
		}, factor},
		"only reshaped": {func(x gb.Tensor) gb.Tensor {
			x = x.Reshape(x.Dim(0), 1, 3)
			return x.Sum(2).Scale(-0.5).Mean()
		}, ""},
		"Size":                {func(x gb.Tensor) gb.Tensor { return x.Sum().Div(x.Size(0).Cast(gb.Float32)).Scale(-1) }, ""},
		"negative on purpose": {func(x gb.Tensor) gb.Tensor { return x.Reshape(x.Dim(0), 3).Scale(-1).Intended().Mean() }, ""},
		"column less vector": {func(x gb.Tensor) gb.Tensor {
			return x.Slice(1, 0, 1).Sub(x.Sum(1)).Mean()
		}, "Sub of float32[?] and float32[?,1] lines the examples of one up with axis 1 of the other, and gives float32[?,?]"},
		"another line is intended": {func(x gb.Tensor) gb.Tensor {
			x = x.Slice(1, 0, 1).Sub(x.Sum(1))
			return x.Mean().Intended()
		}, "call Intended"},
		"same rank":          {func(x gb.Tensor) gb.Tensor { return x.Slice(1, 0, 1).Sub(x.Sum(1).Expand(1)).Mean() }, ""},
		"every pair":         {func(x gb.Tensor) gb.Tensor { return x.Slice(1, 0, 1).Sub(x.Sum(1)).Intended().Mean() }, ""},
		"padding on purpose": {func(x gb.Tensor) gb.Tensor { return x.Graph().Data("words").Intended().Mul(x.Mean()).Mean() }, ""},
		"no mask":            {func(x gb.Tensor) gb.Tensor { return words(x).Mean() }, padding},
		"mask":               {func(x gb.Tensor) gb.Tensor { return words(x).MaskedMean(x.Graph().Mask("words")) }, ""},
	} {
		_, err := gradcheck.Build(t, func(g *gb.Graph) gb.Spec {
			return gb.Spec{Loss: c.loss(g.Data("x").Mul(g.Param("w", gb.Ones).Value())), Optimizer: opt.SGD{}}
		}, program.Setting{Fields: []program.Field{
			{Name: "x", DType: gb.Float32, Shape: []int{3}}, {Name: "words", DType: gb.Float32, Shape: []int{data.Varying}},
		}})
		if c.problem == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, c.problem, name)
			require.ErrorContains(t, err, "size_test.go:", name)
		}
	}
}

func TestComparisonsOfExamplesAreFound(t *testing.T) {
	for name, c := range map[string]struct {
		scores func(x gb.Tensor) gb.Tensor
		found  bool
	}{
		"products":  {func(x gb.Tensor) gb.Tensor { return x.MatMul(x.Transpose(1, 0)) }, true},
		"distances": {func(x gb.Tensor) gb.Tensor { return x.Expand(0).Sub(x.Expand(1)).Square() }, true},
		"intended":  {func(x gb.Tensor) gb.Tensor { return x.MatMul(x.Transpose(1, 0)).Intended() }, false},
		"features":  {func(x gb.Tensor) gb.Tensor { return x.Expand(2).Sub(x.Expand(1)).Square() }, false},
	} {
		model, err := gradcheck.Build(t, func(g *gb.Graph) gb.Spec {
			x := g.Input("x", gb.Float32, gb.Batch, 3).Mul(g.Param("w", gb.Ones).Value())
			return gb.Spec{Loss: c.scores(x).Mean(), Optimizer: opt.SGD{}}
		}, program.Setting{})
		require.NoError(t, err, name)
		assert.Equal(t, c.found, model.Train.Step.ComparesExamples != "", name)
	}
}

func TestRaggedDrawsHaveTheirDistributionAndNoNeighboursAlike(t *testing.T) {
	const rows, length, width = 30, 40, 50
	model, m := gradcheck.Load(t, gradcheck.Around(func(g *gb.Graph) gb.Named {
		x := g.Input("x", gb.Float32, gb.Batch, gb.Batch, width)
		return gb.Named{"uniform": g.Uniform(x).AddScalar(-0.5).Scale(math.Sqrt(12)), "normal": g.Normal(x.Reshape(gb.Batch, width))}
	}), program.Setting{})
	var draws [][]float32
	for _, output := range model.Train.Outputs {
		got, err := m.Fetch(data.Batch{"x": data.Zeros(data.Float32, rows, length, width)}, output.Tensor)
		require.NoError(t, err)
		draws = append(draws, data.Values[float32](got[0]))
	}
	moment := func(f func(i int) float32) (mean float64) {
		for i := range rows * length * width {
			mean += float64(f(i)) / (rows * length * width)
		}
		return mean
	}
	for kind, v := range draws {
		assert.InDelta(t, 0, moment(func(i int) float32 { return v[i] }), 0.02)
		assert.InDelta(t, 1, moment(func(i int) float32 { return v[i] * v[i] }), 0.02)
		assert.InEpsilon(t, []float64{3, 1.8}[kind], moment(func(i int) float32 { return v[i] * v[i] * v[i] * v[i] }), 0.05)
		for _, step := range []int{1, width, length * width} {
			assert.InDelta(t, 0, moment(func(i int) float32 { return v[i] * v[(i+step)%len(v)] }), 0.02)
		}
	}
	assert.InDelta(t, 0, moment(func(i int) float32 { return draws[0][i] * draws[1][i] }), 0.02)
}
