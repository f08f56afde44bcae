package graphbuild_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/testkit/gradcheck"
)

// matrix is the operand of every case, with the shape [2, 3].
var matrix = []float32{-2, 0.5, 1, 3, -0.25, 4}

type forwardCase struct {
	f     func(x gb.Tensor) gb.Tensor
	shape []int
	want  []float64
}

func eachElement(f func(gb.Tensor) gb.Tensor, want func(float64) float64) forwardCase {
	c := forwardCase{f: f, shape: []int{2, 3}}
	for _, x := range matrix {
		c.want = append(c.want, want(float64(x)))
	}
	return c
}

func forwardCases() map[string]forwardCase {
	type T = gb.Tensor
	one := func(x T) T { return x.Graph().Float(1) }
	row := func(x T) T { return gb.Const(x.Graph(), []float32{1, 2, 4}) }
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	logSoftmax := func(x float64) float64 {
		if x == -2 || x == 0.5 || x == 1 {
			return x - math.Log(math.Exp(-2)+math.Exp(0.5)+math.E)
		}
		return x - math.Log(math.Exp(3)+math.Exp(-0.25)+math.Exp(4))
	}
	same := []int{2, 3}
	return map[string]forwardCase{
		"Neg":      eachElement(T.Neg, func(x float64) float64 { return -x }),
		"Abs":      eachElement(T.Abs, math.Abs),
		"Square":   eachElement(T.Square, func(x float64) float64 { return x * x }),
		"Exp":      eachElement(T.Exp, math.Exp),
		"Tanh":     eachElement(T.Tanh, math.Tanh),
		"Sigmoid":  eachElement(T.Sigmoid, sigmoid),
		"Silu":     eachElement(T.Silu, func(x float64) float64 { return x * sigmoid(x) }),
		"Softplus": eachElement(T.Softplus, func(x float64) float64 { return math.Log1p(math.Exp(x)) }),
		"Relu":     eachElement(T.Relu, func(x float64) float64 { return max(x, 0) }),
		"Elu":      eachElement(T.Elu, func(x float64) float64 { return max(x, 0) + math.Expm1(min(x, 0)) }),
		"GeluTanh": eachElement(T.GeluTanh, func(x float64) float64 {
			return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
		}),
		"Gelu":       eachElement(T.Gelu, func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }),
		"LogSoftmax": eachElement(T.LogSoftmax, logSoftmax),
		"Softmax":    eachElement(T.Softmax, func(x float64) float64 { return math.Exp(logSoftmax(x)) }),
		"Sqrt":       eachElement(func(x T) T { return x.Abs().Sqrt() }, func(x float64) float64 { return math.Sqrt(math.Abs(x)) }),
		"Rsqrt": eachElement(func(x T) T { return x.Abs().Rsqrt() },
			func(x float64) float64 { return 1 / math.Sqrt(math.Abs(x)) }),
		"Cached": eachElement(func(x T) T { return x.ReshapeTo(x.Graph().Int(1), x.Size(0), x.Size(1)).Cached().Reshape(x.Shape()...) },
			func(x float64) float64 { return x }),
		"Require":   eachElement(func(x T) T { return x.Require(x.Equal(x), "NaN") }, func(x float64) float64 { return x }),
		"Log":       eachElement(func(x T) T { return x.Abs().Log() }, func(x float64) float64 { return math.Log(math.Abs(x)) }),
		"LeakyRelu": eachElement(func(x T) T { return x.LeakyRelu(0.1) }, func(x float64) float64 { return max(x, x/10) }),
		"AddScalar": eachElement(func(x T) T { return x.AddScalar(2) }, func(x float64) float64 { return x + 2 }),
		"Scale":     eachElement(func(x T) T { return x.Scale(3) }, func(x float64) float64 { return x * 3 }),
		"Pow":       eachElement(func(x T) T { return x.Pow(3) }, func(x float64) float64 { return x * x * x }),
		"Clip":      eachElement(func(x T) T { return x.Clip(-1, 2) }, func(x float64) float64 { return min(max(x, -1), 2) }),
		"Cast":      eachElement(func(x T) T { return x.Cast(gb.Int32) }, math.Trunc),

		"Intended":     eachElement(T.Intended, func(x float64) float64 { return x }),
		"StopGradient": eachElement(T.StopGradient, func(x float64) float64 { return x }),
		"WithGradient": eachElement(func(x T) T {
			return x.WithGradient(nil, func(T) []T { return nil })
		}, func(x float64) float64 { return x }),

		"Add":     {func(x T) T { return x.Add(row(x)) }, same, []float64{-1, 2.5, 5, 4, 1.75, 8}},
		"Sub":     {func(x T) T { return x.Sub(row(x)) }, same, []float64{-3, -1.5, -3, 2, -2.25, 0}},
		"Mul":     {func(x T) T { return x.Mul(row(x)) }, same, []float64{-2, 1, 4, 3, -0.5, 16}},
		"Div":     {func(x T) T { return x.Div(row(x)) }, same, []float64{-2, 0.25, 0.25, 3, -0.125, 1}},
		"Maximum": {func(x T) T { return x.Maximum(row(x)) }, same, []float64{1, 2, 4, 3, 2, 4}},
		"Minimum": {func(x T) T { return x.Minimum(row(x)) }, same, []float64{-2, 0.5, 1, 1, -0.25, 4}},
		"Equal":   {func(x T) T { return x.Equal(one(x)) }, same, []float64{0, 0, 1, 0, 0, 0}},
		"Greater": {func(x T) T { return x.Greater(one(x)) }, same, []float64{0, 0, 0, 1, 0, 1}},
		"Less":    {func(x T) T { return x.Less(one(x)) }, same, []float64{1, 1, 0, 0, 1, 0}},
		"Where":   {func(x T) T { return x.Less(one(x)).Where(row(x), x) }, same, []float64{1, 2, 1, 3, 2, 4}},

		"Sum":    {func(x T) T { return x.Sum(0) }, []int{3}, []float64{1, 0.25, 5}},
		"Mean":   {func(x T) T { return x.Mean() }, nil, []float64{6.25 / 6}},
		"Max":    {func(x T) T { return x.Max(-1) }, []int{2}, []float64{1, 4}},
		"Min":    {func(x T) T { return x.Min(-1) }, []int{2}, []float64{-2, -0.25}},
		"ArgMax": {func(x T) T { return x.ArgMax(0) }, []int{3}, []float64{1, 0, 1}},
		"MatMul": {func(x T) T { return x.MatMul(row(x).Expand(1)) }, []int{2, 1}, []float64{3, 18.5}},

		"Size":       {func(x T) T { return x.Size(0).Scale(10).Add(x.Size(-1)).Cast(gb.Float32) }, nil, []float64{23}},
		"ReshapeTo":  {func(x T) T { return x.ReshapeTo(x.Size(1), x.Size(0)) }, []int{3, 2}, []float64{-2, 0.5, 1, 3, -0.25, 4}},
		"MaskedMean": {func(x T) T { return x.MaskedMean(x.Greater(x.Graph().Float(0))) }, nil, []float64{8.5 / 4}},
		"Reshape":    {func(x T) T { return x.Reshape(gb.Batch, 2) }, []int{3, 2}, []float64{-2, 0.5, 1, 3, -0.25, 4}},
		"Expand":     {func(x T) T { return x.Expand(-1) }, []int{2, 3, 1}, []float64{-2, 0.5, 1, 3, -0.25, 4}},
		"Flatten":    {func(x T) T { return x.Reshape(1, 2, 3).Flatten() }, []int{1, 6}, []float64{-2, 0.5, 1, 3, -0.25, 4}},
		"Transpose":  {func(x T) T { return x.Transpose(1, 0) }, []int{3, 2}, []float64{-2, 3, 0.5, -0.25, 1, 4}},
		"Slice":      {func(x T) T { return x.Slice(1, 1, 3) }, []int{2, 2}, []float64{0.5, 1, -0.25, 4}},
		"Pad":        {func(x T) T { return x.Pad(-1, 1, 0) }, []int{2, 4}, []float64{0, -2, 0.5, 1, 0, 3, -0.25, 4}},
		"Concat": {
			func(x T) T { return x.Concat(0, row(x).Expand(0)) }, []int{3, 3}, []float64{-2, 0.5, 1, 3, -0.25, 4, 1, 2, 4},
		},
		"Gather":     {func(x T) T { return x.Gather(indices(x, 1, 1)) }, same, []float64{3, -0.25, 4, 3, -0.25, 4}},
		"OneHot":     {func(x T) T { return indices(x, 2, 0).OneHot(3) }, same, []float64{0, 0, 1, 1, 0, 0}},
		"SegmentSum": {func(x T) T { return x.SegmentSum(indices(x, 1, 1), 2) }, same, []float64{0, 0, 0, 1, 0.25, 5}},
	}
}

func TestTensorMethodsComputeWhatTheySay(t *testing.T) {
	cases := forwardCases()
	_, m := gradcheck.Load(t, gradcheck.Around(func(g *gb.Graph) gb.Named {
		x, outputs := g.Input("x", gb.Float32, gb.Batch, 3), gb.Named{}
		for name, c := range cases {
			outputs[name] = c.f(x)
		}
		return outputs
	}), program.Setting{})
	outputs, err := m.Predict.Predict(data.Batch{"x": data.Of(matrix, 2, 3)})
	require.NoError(t, err)
	for name, c := range cases {
		assert.Equal(t, append([]int{}, c.shape...), append([]int{}, outputs[name].Shape()...), name)
		assert.InDeltaSlice(t, c.want, data.Values[float64](outputs[name].Convert(data.Float64)), 1e-5, name)
	}
	for _, name := range gradcheck.Returning(t, ".", "Tensor") {
		if method, ok := strings.CutPrefix(name, "Tensor."); ok {
			assert.NotNil(t, cases[method].f, "%s has no check of its values", name)
		}
	}
}
