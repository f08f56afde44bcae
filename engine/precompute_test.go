package engine_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/pretrained"
)

// countedSource counts the examples that are read.
type countedSource struct {
	data.Source
	reads *atomic.Int64
}

func (countedSource) Fingerprint() string { return "counted" }

func (s countedSource) Read(index int, into data.Batch) error {
	s.reads.Add(1)
	return s.Source.Read(index, into)
}

func trunkAndHead(marked bool, trunkDropout float64) gb.Model {
	return func(g *gb.Graph) gb.Spec {
		x := nn.Conv{Filters: 4, Size: 3}.Apply("trunk", g.Data("image").Scale(1.0/255)).Relu().Flatten()
		if x = (nn.Dropout{Rate: trunkDropout}).Apply("inner", x); marked {
			x = g.Precompute(x)
		}
		logits := nn.Dense{Units: 3}.Apply("logits", nn.Dropout{Rate: 0.2}.Apply("dropout", x))
		return gb.Spec{Loss: nn.CrossEntropy(logits, g.Data("label")), Optimizer: opt.Adam{}, Outputs: gb.Named{"logits": logits}}
	}
}

func TestAFrozenTrunkRunsOnceForEachExampleAndChangesNoResult(t *testing.T) {
	const once, everyEpoch = 20 + 10, 3 * (20 + 10)
	for name, c := range map[string]struct {
		change       func(*engine.Config)
		trunkDropout float64
		reads        int64
	}{
		"frozen":     {func(*engine.Config) {}, 0, once},
		"in parts":   {func(c *engine.Config) { c.Accumulate, c.Devices, c.EMA = 2, 2, 0.9 }, 0, once},
		"not frozen": {func(c *engine.Config) { c.Freeze = nil }, 0, everyEpoch},
		"augmented":  {func(c *engine.Config) { c.Augment.Flip = true }, 0, everyEpoch},
		"random":     {func(*engine.Config) {}, 0.5, everyEpoch},
	} {
		train := func(marked bool) (map[string]curve, int64) {
			var reads atomic.Int64
			config := engine.Config{
				Dir: t.TempDir(), Train: countedSource{stripes(20, 3, 1), &reads}, Eval: countedSource{stripes(10, 3, 2), &reads},
				BatchSize: 6, Epochs: 3, Freeze: []string{"trunk"},
			}
			c.change(&config)
			require.NoError(t, engine.Train(t.Context(), trunkAndHead(marked, c.trunkDropout), config), name)
			return curvesIn(t, config.Dir), reads.Load()
		}
		got, reads := train(true)
		if assert.Equal(t, c.reads, reads, name); reads == once {
			want, _ := train(false)
			assert.InDeltaSlice(t, want["train:loss"].Values, got["train:loss"].Values, 1e-5, name)
			assert.InDeltaSlice(t, want["eval:loss"].Values, got["eval:loss"].Values, 1e-5, name)
		}
	}
}

func TestAHandWrittenLoopFeedsImagesToAPrecomputedTrunk(t *testing.T) {
	losses := func(marked bool) []float64 {
		source := stripes(6, 3, 1)
		run := openRun(t, trunkAndHead(marked, 0), engine.Config{Train: source, Eval: source, Freeze: []string{"trunk"}})
		batch := data.Batch{"image": data.Of(make([]uint8, 36), 1, 6, 6, 1), "label": data.Of([]int32{1})}
		seen := []float64{stepOnce(t, run, batch).Loss}
		for _, bias := range []float32{0, 1} {
			require.NoError(t, run.SetWeights(map[string]data.Tensor{"trunk/bias": data.Of([]float32{bias, bias, bias, bias})}))
			stepOnce(t, run, batch)
			values, err := run.Evaluate(t.Context(), source)
			require.NoError(t, err)
			seen = append(seen, values["loss"])
		}
		return seen
	}
	assert.InDeltaSlice(t, losses(false), losses(true), 1e-5)
}

func TestAForgottenPartOfAPretrainedModelIsRefused(t *testing.T) {
	trunk, err := pretrained.Open(t.Context(), "../pretrained/testdata/dinov2")
	require.NoError(t, err)
	model := trunk.Definition(pretrained.TuneAll, nil).Build
	source := sourceOf(t, data.Batch{"image": data.Zeros(data.Uint8, 2, 30, 30, 3), "label": data.Of([]int32{0, 1})})
	for want, config := range map[string]engine.Config{"set Config.Pretrained": {}, "open them with its Preprocessing": {Pretrained: trunk}} {
		config.Dir, config.Train, config.Epochs = t.TempDir(), source, 1
		assert.ErrorContains(t, engine.Train(t.Context(), model, config), want)
	}

	trunk.Preprocessing = trunk.Preprocessing.WithSize(30)
	var notes string
	openRun(t, model, engine.Config{Pretrained: trunk, Freeze: []string{"trunk"}, Augment: data.Augment{Flip: true},
		Train: source, Epochs: 1, OnNote: func(note string) { notes += note }})
	assert.Contains(t, notes, "since the images are augmented")
}
