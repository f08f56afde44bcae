package nn_test

import (
	"math"
	"math/rand/v2"
	"slices"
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

func open(t *testing.T, model gb.Model, config engine.Config) *engine.Run {
	t.Helper()
	config.Dir = t.TempDir()
	run, err := engine.OpenWith(t.Context(), model, config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, run.Close()) })
	return run
}

func TestBatchNormKeepsMovingAveragesForPrediction(t *testing.T) {
	run := open(t, func(g *gb.Graph) gb.Spec {
		x := g.Input("x", gb.Float32, gb.Batch, 1)
		y := nn.BatchNorm{Momentum: 0.75, Epsilon: 0.25}.Apply("norm", x)
		frozen := nn.BatchNorm{Frozen: true}.Apply("frozen", x)
		return gb.Spec{Loss: y.Add(frozen).Mean().Scale(0), Optimizer: opt.SGD{}, Outputs: gb.Named{"y": y}}
	}, engine.Config{})
	_, err := run.Step(t.Context(), data.Batch{"x": data.Of([]float32{2, 4, 6}, 3, 1)}) // mean 4, sample variance 4
	require.NoError(t, err)
	weights, err := run.Weights()
	require.NoError(t, err)
	for name, want := range map[string]float64{
		"norm/moving_mean": 1, "norm/moving_variance": 1.75, "frozen/moving_mean": 0, "frozen/moving_variance": 1,
	} {
		assert.InDelta(t, want, data.Values[float32](weights[name])[0], 1e-6, name)
	}
	out, err := run.Predict(t.Context(), data.Batch{"x": data.Of([]float32{3}, 1, 1)})
	require.NoError(t, err)
	assert.InDelta(t, (3-1)/math.Sqrt(1.75+0.25), data.Values[float32](out["y"])[0], 1e-5)
}

func TestDropoutDropsItsShareInTrainingOnly(t *testing.T) {
	const size = 10000
	model, m := gradcheck.Load(t, gradcheck.Around(func(g *gb.Graph) gb.Named {
		x := g.Input("x", gb.Float32, gb.Batch, size/2)
		return gb.Named{"a": nn.Dropout{Rate: 0.2}.Apply("a", x), "b": nn.Dropout{Rate: 0.2}.Apply("b", x)}
	}), program.Setting{})
	ones := slices.Repeat([]float32{1}, size)
	batch := data.Batch{"x": data.Of(ones, 2, size/2)}
	got, err := m.Fetch(batch, model.Train.Outputs[0].Tensor, model.Train.Outputs[1].Tensor)
	require.NoError(t, err)
	counts := map[float32]int{}
	for _, value := range data.Values[float32](got[0]) {
		counts[value]++
	}
	assert.InDelta(t, 0.2*size, counts[0], 160, "four standard deviations")
	assert.Equal(t, size, counts[0]+counts[1.25])
	assert.NotEqual(t, got[0].Bytes(), got[1].Bytes(), "two layers must not share a mask")

	predicted, err := m.Predict.Predict(batch)
	require.NoError(t, err)
	assert.Equal(t, ones, data.Values[float32](predicted["a"]))
}

func TestASharedLayerIsPenalisedOnce(t *testing.T) {
	run := open(t, func(g *gb.Graph) gb.Spec {
		x := g.Input("x", gb.Float32, gb.Batch, 2)
		for range 3 {
			scope := g.Share("tower")
			x = nn.Dense{Units: 2, Init: nn.Constant(2), Penalty: nn.L2(0.5)}.Apply("dense", x)
			scope.Leave()
		}
		return gb.Spec{Loss: x.Mean(), Optimizer: opt.SGD{}}
	}, engine.Config{})
	step, err := run.Step(t.Context(), data.Batch{"x": data.Zeros(data.Float32, 1, 2)})
	require.NoError(t, err)
	assert.InDelta(t, 0.5*4*2*2, step.Loss, 1e-6)
}

func TestFrozenLayersHaveNothingToTrain(t *testing.T) {
	model, err := gradcheck.Build(t, gradcheck.Around(func(g *gb.Graph) gb.Named {
		x := nn.Embedding{Count: 3, Width: 2, Frozen: true}.Apply("embedding", g.Input("x", gb.Uint8, gb.Batch, 2))
		x = nn.Attention{Heads: 1, Frozen: true}.Apply("attention", x)
		x = nn.LayerNorm{Frozen: true}.Apply("layer_norm", x).Expand(1)
		x = nn.Conv{Filters: 1, Size: 1, Frozen: true}.Apply("conv", x)
		x = nn.DepthwiseConv{Size: 1, Frozen: true}.Apply("depthwise", x)
		x = nn.TransposedConv{Filters: 1, Size: 1, Frozen: true}.Apply("transposed", x)
		return gb.Named{"y": nn.BatchNorm{Frozen: true}.Apply("batch_norm", x)}
	}), program.Setting{})
	require.NoError(t, err)
	assert.Len(t, model.Train.Step.Gradients, 1, "only the helper's own parameter")
}

func TestInitialisersHaveTheirPublishedVariance(t *testing.T) {
	const in, out = 3 * 3 * 40, 3 * 3 * 120
	for name, c := range map[string]struct {
		init     gb.Initializer
		variance float64
		bounded  bool
	}{
		"GlorotUniform": {nn.GlorotUniform, 2.0 / (in + out), true}, "GlorotNormal": {nn.GlorotNormal, 2.0 / (in + out), false},
		"HeUniform": {nn.HeUniform, 2.0 / in, true}, "HeNormal": {nn.HeNormal, 2.0 / in, false},
		"FanInUniform": {nn.FanInUniform, 1.0 / (3 * in), true},
		"Uniform":      {nn.Uniform(3), 3, true}, "Normal": {nn.Normal(3), 9, false},
	} {
		values := make([]float32, 3*3*40*120)
		c.init(values, []int{3, 3, 40, 120}, rand.New(rand.NewPCG(1, 1)))
		var mean, variance float64
		for _, v := range values {
			mean, variance = mean+float64(v)/float64(len(values)), variance+float64(v*v)/float64(len(values))
		}
		assert.InDelta(t, 0, mean/math.Sqrt(c.variance), 0.02, name)
		assert.InEpsilon(t, c.variance, variance, 0.03, name)
		assert.Equal(t, c.bounded, float64(slices.Max(values)) <= math.Sqrt(3*c.variance)*1.0001, name)
	}
}

func TestMistakesNameTheCauseAndTheCallersLine(t *testing.T) {
	type inputs struct{ image, rows, sequence, labels gb.Tensor }
	for want, mistake := range map[string]func(in inputs){
		"Dense.Units must be at least 1": func(in inputs) { nn.Dense{}.Apply("l", in.rows) },
		"Dense needs a Float32 tensor":   func(in inputs) { nn.Dense{Units: 1}.Apply("l", in.labels) },
		"Conv.Size must be at least 1":   func(in inputs) { nn.Conv{Filters: 1}.Apply("l", in.image) },
		"Conv.Stride must be at least 1": func(in inputs) {
			nn.Conv{Filters: 1, Size: 1, Stride: -1}.Apply("l", in.image)
		},
		"Conv needs Float32 images": func(in inputs) { nn.Conv{Filters: 1, Size: 1}.Apply("l", in.rows) },
		"5×5 window of Conv does not fit a 4×4": func(in inputs) {
			nn.Conv{Filters: 1, Size: 3, Dilation: 2, Padding: nn.Valid}.Apply("l", in.image)
		},
		"MaxPool.Padding must be": func(in inputs) { nn.MaxPool{Size: 2, Padding: 7}.Apply("l", in.image) },
		"AvgPool.Padding must be Same or Valid": func(in inputs) {
			nn.AvgPool{Size: 2, Padding: nn.Centered}.Apply("l", in.image)
		},
		"GlobalAvgPool needs images or sequences": func(in inputs) { nn.GlobalAvgPool{}.Apply("l", in.rows) },
		"BatchNorm.Momentum must be between":      func(in inputs) { nn.BatchNorm{Momentum: 1}.Apply("l", in.rows) },
		"LayerNorm.Epsilon must be positive":      func(in inputs) { nn.LayerNorm{Epsilon: -1}.Apply("l", in.rows) },
		"Dropout.Rate must be":                    func(in inputs) { nn.Dropout{Rate: math.NaN()}.Apply("l", in.rows) },
		"Embedding needs integer indices":         func(in inputs) { nn.Embedding{Count: 2, Width: 2}.Apply("l", in.rows) },
		"4 does not divide 6":                     func(in inputs) { nn.Attention{Heads: 4}.Apply("l", in.sequence) },
		"Attention.Mask must be Bool": func(in inputs) {
			nn.Attention{Heads: 2, Mask: in.rows}.Apply("l", in.sequence)
		},
		"one class index for each row": func(in inputs) { nn.CrossEntropy(in.rows, in.labels.OneHot(3)) },
		"over one class is always 0":   func(in inputs) { nn.CrossEntropy(in.rows.Slice(1, 0, 1), in.labels) },
		"for each of 3 classes": func(in inputs) {
			nn.CrossEntropyLoss{ClassWeights: []float64{1}}.Apply(in.rows, in.labels)
		},
		"Smoothing must be":               func(in inputs) { nn.CrossEntropyLoss{Smoothing: 1}.Apply(in.rows, in.labels) },
		"got float32[?,1] and float32[?]": func(in inputs) { nn.MeanSquaredError(in.rows.Slice(1, 0, 1), in.rows.Sum(1)) },
		"Huber needs a positive delta":    func(in inputs) { nn.Huber(in.rows, in.rows, 0) },
		"needs Float32 probabilities":     func(in inputs) { nn.RecordAUC("auc", in.labels, in.labels) },
	} {
		_, err := gradcheck.Build(t, func(g *gb.Graph) gb.Spec {
			mistake(inputs{
				g.Input("image", gb.Float32, gb.Batch, 4, 4, 1), g.Input("rows", gb.Float32, gb.Batch, 3),
				g.Input("sequence", gb.Float32, gb.Batch, 3, 6), g.Input("label", gb.Int32, gb.Batch),
			})
			return gb.Spec{}
		}, program.Setting{})
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "behavior_test.go:", want)
	}
}
