package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tf"
)

func TestLengthsFallIntoAFewBuckets(t *testing.T) {
	for longest, want := range map[int][]int{40: {40}, 100: {64, 100}, 512: {64, 128, 256, 512}, 1000: {64, 128, 256, 512, 1000}} {
		var got []int
		for length := 1; length <= longest; length++ {
			bucket := buckets{longest: map[string]int{"x": longest}}.length("x", length)
			require.GreaterOrEqual(t, bucket, length)
			if len(got) == 0 || got[len(got)-1] != bucket {
				got = append(got, bucket)
			}
		}
		assert.Equal(t, want, got)
	}
}

// The padded graphs run op by op here, which spares compiling them.
func TestPaddingChangesNoResult(t *testing.T) {
	first := func(x gb.Tensor) gb.Tensor {
		return x.Graph().Op("Slice", nil, x, gb.Const(x.Graph(), []int32{1, 0}, 2), gb.Const(x.Graph(), []int32{-1, -1}, 2))[0]
	}
	for name, c := range map[string]struct {
		filled bool
		loss   func(x gb.Tensor) gb.Tensor
	}{
		"centred":       {true, func(x gb.Tensor) gb.Tensor { return x.Sub(x.Mean(0)).Tanh().Square().Mean() }},
		"counted":       {true, func(x gb.Tensor) gb.Tensor { return x.Sum().Div(x.Size(0).Cast(gb.Float32)) }},
		"pure noise":    {true, func(x gb.Tensor) gb.Tensor { return x.Graph().Normal(x).Mean().Mul(x.Mean()) }},
		"batch norm":    {true, func(x gb.Tensor) gb.Tensor { return nn.BatchNorm{}.Apply("norm", x).Sigmoid().Mean() }},
		"by column":     {true, func(x gb.Tensor) gb.Tensor { return x.Transpose(1, 0).Tanh().Transpose(1, 0).Mean() }},
		"left turned":   {false, func(x gb.Tensor) gb.Tensor { return x.Transpose(1, 0).Mean() }},
		"one less":      {false, func(x gb.Tensor) gb.Tensor { return x.Sum().Div(x.Size(0).AddScalar(-1).Cast(gb.Float32)) }},
		"all but first": {false, func(x gb.Tensor) gb.Tensor { return first(x).Mean() }},
		"stacked":       {false, func(x gb.Tensor) gb.Tensor { return x.Concat(0, x.Square()).Mean() }},
		"pairs":         {false, func(x gb.Tensor) gb.Tensor { return x.MatMul(x.Transpose(1, 0)).Intended().Mean() }},
	} {
		t.Run(name, func(t *testing.T) {
			model, err := gb.Model(func(g *gb.Graph) gb.Spec {
				steps := nn.Embedding{Count: 5, Width: 3}.Apply("items", g.Data("ids"))
				x := steps.Mul(g.Mask("ids").Cast(gb.Float32).Expand(2)).Sum(1)
				return gb.Spec{Loss: c.loss(x), Optimizer: opt.Adam{}, Outputs: gb.Named{"steps": steps, "x": x}}
			}).Compile(program.Setting{Fields: []program.Field{{Name: "ids", DType: data.Int32, Shape: []int{data.Varying}}}})
			require.NoError(t, err)
			longest := func() (map[string]int, error) { return map[string]int{"ids": 9}, nil }
			plain, padded := started(t, model, Setup{}), started(t, model, Setup{XLA: true, BatchSize: 5, Longest: longest})
			padded.compiler, padded.Eval.compiler = nil, nil
			assert.Equal(t, c.filled, padded.buckets.rows == 5)

			batch := data.Batch{"ids": data.Ragged([][]int32{{1, 2}, {4}, {3, 0, 2}})}
			require.NoError(t, stepOn(plain, batch))
			require.NoError(t, stepOn(padded, batch))
			got := floatsOf(t, padded)
			for key, want := range floatsOf(t, plain) {
				assert.InDeltaSlice(t, want, got[key], 1e-5, key)
			}
			want, err := plain.Eval.Predict(batch)
			require.NoError(t, err)
			outputs, err := padded.Eval.Predict(batch)
			require.NoError(t, err)
			for key, output := range outputs {
				require.Equal(t, want[key].Shape(), output.Shape())
				assert.InDeltaSlice(t, data.Values[float32](want[key]), data.Values[float32](output), 1e-5)
			}
		})
	}
}

func TestFrozenWeightsAreCastOnceAndAgainWhenSet(t *testing.T) {
	model := compiled(t, func(g *gb.Graph) gb.Spec {
		x := nn.Dense{Units: 1, NoBias: true, Init: gb.Ones, Frozen: true}.Apply("frozen", g.Input("x", gb.Float32, gb.Batch, 1))
		return gb.Spec{Loss: x.Sum().Mul(g.Param("w", gb.Zeros).Value()), Optimizer: opt.SGD{Rate: opt.Constant(1)}}
	})
	m, batch := started(t, model, Setup{SimulatedGPUs: 1, Precision: "bfloat16"}), data.Batch{"x": data.Of([]float32{2}, 1, 1)}
	for _, n := range m.train.Graph.Nodes {
		assert.False(t, n.Op == "Cast" && n.Inputs[0].Node.Op == "ReadVariableOp", n.Name)
	}
	require.NoError(t, stepOn(m, batch))
	require.NoError(t, m.Weights.Set(map[string]data.Tensor{"frozen/kernel": data.Of([]float32{3}, 1, 1)}))
	require.NoError(t, stepOn(m, batch))
	assert.Equal(t, []float32{-2 - 6}, floatsOf(t, m)["w"])

	assert.True(t, suitsBFloat16([]tf.Card{{Capability: 8}, {Capability: 9}}, model.Train, cpu))
	assert.False(t, suitsBFloat16([]tf.Card{{Capability: 8}, {Capability: 7.5}}, model.Train, cpu))
	assert.False(t, suitsBFloat16(nil, model.Train, cpu))
}

func TestAnOverflowUnderXLASkipsTheUpdate(t *testing.T) {
	model := compiled(t, func(g *gb.Graph) gb.Spec {
		return gb.Spec{Loss: nn.Dense{Units: 1, NoBias: true, Init: gb.Ones}.Apply("dense", g.Input("x", gb.Float32, gb.Batch, 1)).Sum(),
			Optimizer: opt.SGD{Rate: opt.Constant(1)}}
	})
	m := started(t, model, Setup{XLA: true, Precision: "float16"})
	for _, want := range [][2]float32{{1, 1 << 14}, {-2, 1 << 14}} { // 3 times 2¹⁵ is no float16
		require.NoError(t, stepOn(m, data.Batch{"x": data.Of([]float32{3}, 1, 1)}))
		got := floatsOf(t, m)
		assert.Equal(t, want, [2]float32{got["dense/kernel"][0], got["loss_scale"][0]})
	}
}
