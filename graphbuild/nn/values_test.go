package nn_test

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/testkit/gradcheck"
)

// wave makes the values that interop/reference_values.py gives a tensor of this name.
func wave(name string, shape ...int) data.Tensor {
	phase := 0.0
	for _, c := range []byte(name) {
		phase += float64(c)
	}
	values := make([]float32, program.Size(shape))
	for i := range values {
		values[i] = float32(math.Sin(0.9*float64(i) + phase))
	}
	return data.Of(values, shape...)
}

func everyLayerAndLoss(g *gb.Graph) gb.Spec {
	image, memory := g.Input("image", gb.Float32, gb.Batch, 4, 5, 2), g.Input("memory", gb.Float32, gb.Batch, 4, 2)
	sequence, other := g.Input("sequence", gb.Float32, gb.Batch, 3, 4), g.Input("other", gb.Float32, gb.Batch, 3, 4)
	logits, labels := sequence.Scale(3), other.ArgMax(-1)
	outputs := gb.Named{
		"cross_entropy":        nn.CrossEntropy(logits, labels),
		"smoothed_weighted":    nn.CrossEntropyLoss{Smoothing: 0.2, ClassWeights: []float64{1, 3, 0.5, 2}}.Apply(logits, labels),
		"soft_cross_entropy":   nn.SoftCrossEntropy(logits, other.Softmax()),
		"binary_cross_entropy": nn.BinaryCrossEntropy(logits, other.Abs()),
		"squared_error":        nn.MeanSquaredError(logits, other),
		"absolute_error":       nn.MeanAbsoluteError(logits, other),
		"huber":                nn.Huber(logits, other, 1.5),
		"l1":                   nn.L1(0.3)(other),
		"l2":                   nn.L2(0.3)(other),
	}
	loss := g.Float(0)
	add := func(name string, l layer, x gb.Tensor) {
		outputs[name] = l.Apply(name, x)
		loss = loss.Add(outputs[name].Sum())
	}
	add("dense", nn.Dense{Units: 3}, sequence)
	add("conv", nn.Conv{Filters: 2, Size: 3, Stride: 2}, image)
	add("conv_centered", nn.Conv{Filters: 2, Size: 3, Stride: 2, Padding: nn.Centered}, image)
	add("conv_dilated", nn.Conv{Filters: 2, Size: 2, Dilation: 2, Padding: nn.Valid}, image)
	add("conv_dilated_same", nn.Conv{Filters: 1, Size: 2, Dilation: 3}, image)
	add("depthwise", nn.DepthwiseConv{Size: 3, Stride: 2, Multiplier: 2, Padding: nn.Centered}, image)
	add("transposed", nn.TransposedConv{Filters: 1, Size: 3, Stride: 2}, image)
	add("transposed_valid", nn.TransposedConv{Filters: 1, Size: 3, Stride: 2, Padding: nn.Valid}, image)
	add("transposed_centered", nn.TransposedConv{Filters: 1, Size: 3, Stride: 2, Padding: nn.Centered}, image)
	add("max_pool", nn.MaxPool{Size: 2}, image)
	add("max_pool_centered", nn.MaxPool{Size: 3, Stride: 2, Padding: nn.Centered}, image)
	add("avg_pool", nn.AvgPool{Size: 3, Stride: 2}, image)
	add("global_pool", nn.GlobalAvgPool{}, image)
	add("batch_norm", nn.BatchNorm{}, image)
	add("batch_norm_sequence", nn.BatchNorm{Epsilon: 0.1}, sequence)
	add("batch_norm_frozen", nn.BatchNorm{Epsilon: 0.1, Frozen: true}, image)
	add("layer_norm", nn.LayerNorm{}, sequence)
	add("embedding", nn.Embedding{Count: 4, Width: 2}, sequence.ArgMax(-1))
	add("attention", nn.Attention{Heads: 2, Causal: true}, sequence)
	add("attention_memory", nn.Attention{
		Heads: 2, Memory: memory, Mask: memory.Slice(2, 0, 1).Sum(2).Greater(g.Float(-0.5)),
	}, sequence)
	return gb.Spec{Loss: loss, Optimizer: opt.SGD{}, Outputs: outputs}
}

func TestLayersAndLossesMatchKeras(t *testing.T) {
	var want map[string][]float64
	text, err := os.ReadFile("testdata/keras.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &want))

	model, m := gradcheck.Load(t, everyLayerAndLoss, program.Setting{})
	weights, batch := data.Batch{}, data.Batch{}
	for _, v := range model.Variables {
		if _, name, _ := strings.Cut(v.Name, "/"); v.Kind == program.Param {
			weights[v.Name] = wave(name, v.Shape...)
		}
	}
	require.NoError(t, m.Weights.Set(weights))
	for _, in := range model.Train.Inputs {
		batch[in.Name] = wave(in.Name, append([]int{2}, in.Shape[1:]...)...)
	}
	require.Len(t, model.Train.Outputs, len(want))
	for _, out := range model.Train.Outputs {
		got, err := m.Fetch(batch, out.Tensor)
		require.NoError(t, err)
		assert.InDeltaSlice(t, want[out.Name], data.Values[float32](got[0]), 3e-5, out.Name)
		if len(out.Shape) > 0 {
			assert.Equal(t, append([]int{gb.Batch}, got[0].Shape()[1:]...), out.Shape, "%s must know its shape before it runs",
				out.Name)
		}
	}
}

func TestEveryLayerTrainsAlikeOnStockAndDefaultKernels(t *testing.T) {
	batch := data.Batch{"image": wave("image", 2, 4, 5, 2), "memory": wave("memory", 2, 4, 2),
		"sequence": wave("sequence", 2, 3, 4), "other": wave("other", 2, 3, 4)}
	trained := func(stock bool) data.Batch {
		run := open(t, everyLayerAndLoss, engine.Config{StockKernels: stock})
		_, err := run.Step(t.Context(), batch)
		require.NoError(t, err)
		weights, err := run.Weights()
		require.NoError(t, err)
		return weights
	}
	want := trained(true)
	for name, got := range trained(false) {
		assert.InDeltaSlice(t, data.Values[float32](want[name]), data.Values[float32](got), 1e-5, name)
	}
}
