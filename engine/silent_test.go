package engine_test

import (
	"bytes"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/safetensors"
)

func minimise(loss gb.Tensor) gb.Spec {
	return gb.Spec{Loss: loss, Optimizer: opt.Adam{Rate: opt.Constant(0.1)}, Outputs: gb.Named{"loss": loss}}
}

func TestABatchWithNaNIsRefusedAndTheRunGoesOn(t *testing.T) {
	model := func(g *gb.Graph) gb.Spec {
		x, gap := g.Input("x", gb.Float32, gb.Batch, 2), g.Input("gap", gb.Float32, gb.Batch, 2)
		hidden := nn.Dense{Units: 2, Init: gb.Ones}.Apply("dense", x).Tanh() // so an infinity spoils only the gradient
		return minimise(hidden.Sub(gap.Equal(gap).Where(gap, g.Float(0))).Square().Mean())
	}
	with := func(name string, last float64) data.Batch {
		batch := data.Batch{"x": data.Of([]float32{1, 0, -1, 0}, 2, 2), "gap": data.Zeros(data.Float32, 2, 2)}
		batch[name] = data.Of([]float64{1, 0, -1, last}, 2, 2)
		return batch
	}
	for _, accumulate := range []int{1, 2} {
		clean, disturbed := engine.Config{Dir: t.TempDir(), Accumulate: accumulate}, engine.Config{Dir: t.TempDir(), Accumulate: accumulate}
		want, run := openRun(t, model, clean), openRun(t, model, disturbed)
		for _, bad := range []float64{math.NaN(), math.Inf(-1), 1e300} {
			_, err := run.Step(t.Context(), with("x", bad))
			require.ErrorContains(t, err, fmt.Sprintf(`input "x" holds %v in row 1`, bad))
			require.NotErrorIs(t, err, engine.ErrDiverged)
			masked := with("gap", math.NaN())
			assert.Equal(t, stepOnce(t, want, masked), stepOnce(t, run, masked), "a NaN that the model masks is no fault")
		}
		require.NoError(t, want.Close())
		require.NoError(t, run.Close())
		assert.Equal(t, checkpointIn(t, clean.Dir, "last").Tensors, checkpointIn(t, disturbed.Dir, "last").Tensors)
		assert.Equal(t, curvesIn(t, clean.Dir), curvesIn(t, disturbed.Dir))
	}
}

func TestAnInt64NeverWrapsRoundToAnotherRow(t *testing.T) {
	good, bad := data.Batch{"id": data.Of([]int64{1, 2})}, data.Batch{"id": data.Of([]int64{2, 1<<32 + 1})}
	for dt, message := range map[gb.DType]string{
		gb.Int32: `input "id" holds 4294967297 in row 1 of the batch, but the model takes int32`,
		gb.Int64: "index 4294967297 is out of range",
	} {
		model := func(g *gb.Graph) gb.Spec {
			return minimise(nn.Embedding{Count: 3, Width: 2}.Apply("items", g.Input("id", dt, gb.Batch)).Mean())
		}
		dir := t.TempDir()
		run := openRun(t, model, engine.Config{Dir: dir, Devices: 2})
		_, err := run.Step(t.Context(), bad)
		assert.ErrorContains(t, err, message)
		assert.Equal(t, 1, stepOnce(t, run, good).Step)
		_, err = run.Evaluate(t.Context(), sourceOf(t, bad))
		assert.ErrorContains(t, err, message)
		require.NoError(t, run.Close())
		for _, path := range []string{dir, exportTrained(t, dir)} {
			_, err = loadTrained(t, path, "").Predict(t.Context(), bad)
			assert.ErrorContains(t, err, message)
		}
		err = engine.Train(t.Context(), model, engine.Config{Dir: t.TempDir(), Train: sourceOf(t, bad), Epochs: 1})
		assert.ErrorContains(t, err, "4294967297")
	}
}

// logged collects what the default logger gets.
func logged(t *testing.T) *bytes.Buffer {
	var text bytes.Buffer
	log.SetOutput(&text)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return &text
}

func TestAMisnamedArrayIsToldOfWithoutOnNote(t *testing.T) {
	model := func(g *gb.Graph) gb.Spec {
		return minimise(nn.Dense{Units: 1}.Apply("line", g.Input("x", gb.Float32, gb.Batch, 1)).Mean())
	}
	text := logged(t)
	for _, kernel := range []string{"line/kernel", "line/kernal"} {
		require.Empty(t, text.String())
		path := filepath.Join(t.TempDir(), "first.safetensors")
		require.NoError(t, safetensors.WriteFile(path, data.Batch{
			kernel: data.Zeros(data.Float32, 1, 1), "line/bias": data.Zeros(data.Float32, 1),
		}))
		openRun(t, model, engine.Config{InitFrom: path})
		if kernel != "line/kernel" {
			_, err := engine.OpenWith(t.Context(), model, engine.Config{Dir: t.TempDir(), InitFrom: path, Freeze: []string{"line/kernel"}})
			require.ErrorContains(t, err, "has no weights that fit line/kernel, which would stay random")
		}
	}
	assert.Contains(t, text.String(), "gives no value to line/kernel, and the model has no use for its line/kernal")
}

func TestCrossEntropyTakesTheOtherExamplesAsNegatives(t *testing.T) {
	model := func(g *gb.Graph) gb.Spec {
		x := g.Input("x", gb.Float32, gb.Batch, 2).Mul(g.Param("scale", gb.Ones).Value())
		logits, own := x.MatMul(x.Transpose(1, 0)), g.Input("own", gb.Int32, gb.Batch)
		g.Scalar("accuracy", nn.Accuracy(logits, own))
		g.Scalar("top5", nn.TopKAccuracy(logits, own, 5))
		return minimise(nn.CrossEntropy(logits, own))
	}
	_, err := engine.OpenWith(t.Context(), model, engine.Config{Dir: t.TempDir(), Accumulate: 2})
	require.Error(t, err)
	assert.Regexp(t, `silent_test.go:\d+: this compares examples with each other`, err.Error())
	run := openRun(t, model, engine.Config{})
	step := stepOnce(t, run, data.Batch{"x": data.Of([]float32{1, 0, 0, 1}, 2, 2), "own": data.Of([]int32{0, 1})})
	assert.InDelta(t, math.Log(1+math.Exp(-1)), step.Loss, 1e-6)
	assert.Equal(t, []float64{1, 1}, []float64{step.Scalars["accuracy"], step.Scalars["top5"]})
}

func TestFloatLabelsAreNamedAsTheCause(t *testing.T) {
	floats := sourceOf(t, data.Batch{"x": data.Zeros(data.Float32, 2, 3), "label": data.Of([]float32{0, 1})})
	for message, units := range map[string]func(*gb.Graph) int{
		`needs classes, but "label" holds floats`:                     (*gb.Graph).Classes,
		"integer indices of classes, but the labels are float32[?,1]": func(*gb.Graph) int { return 2 },
	} {
		err := engine.Train(t.Context(), func(g *gb.Graph) gb.Spec {
			return minimise(nn.CrossEntropy(nn.Dense{Units: units(g)}.Apply("logits", g.Data("x")), g.Data("label")))
		}, engine.Config{Dir: t.TempDir(), Train: floats, Epochs: 1})
		assert.ErrorContains(t, err, message)
	}
}

func TestRequireRefusesABatchWithItsLineAndValue(t *testing.T) {
	run := openRun(t, func(g *gb.Graph) gb.Spec {
		x := g.Input("x", gb.Float32, gb.Batch)
		x = x.Mul(g.Param("w", gb.Ones).Value()).Require(x.Greater(g.Float(0)), "x must be positive,")
		return minimise(x.Log().Mean())
	}, engine.Config{Accumulate: 2})
	_, err := run.Step(t.Context(), data.Batch{"x": data.Of([]float32{1, 2, -3, -4})})
	require.Error(t, err)
	assert.Regexp(t, `silent_test.go:\d+: require: x must be positive, but got -3$`, err.Error())
	assert.Equal(t, []float32{1}, weightOf(t, run, "w"))
	assert.Equal(t, 1, stepOnce(t, run, data.Batch{"x": data.Of([]float32{1})}).Step)
}

func TestUnusualGraphsTrainAlikeOnOurKernelsAndOnStockOnes(t *testing.T) {
	sequences := func(g *gb.Graph) gb.Tensor {
		return nn.Dense{Units: 8}.Apply("in", g.Input("x", gb.Float32, gb.Batch, 3).Expand(2)).Reshape(gb.Batch, 3, 2, 4)
	}
	for name, model := range map[string]gb.Model{
		"many classes, in turns": func(g *gb.Graph) gb.Spec {
			x := sequences(g)
			loss := nn.CrossEntropy(nn.Dense{Units: 40}.Apply("logits", x.Flatten()), g.Range(x.Size(0)))
			return gb.Spec{Objectives: []gb.Objective{
				{Name: "a", Params: []string{"logits"}, Loss: loss, Optimizer: opt.SGD{}, Turn: func(step int) bool { return step%2 == 1 }},
				{Name: "b", Params: []string{"in"}, Loss: x.Square().Mean(), Optimizer: opt.SGD{}},
			}}
		},
		"one mask for all": func(g *gb.Graph) gb.Spec {
			x, mask := sequences(g), gb.Const(g, []bool{true, false, true}, 1, 3)
			return minimise(nn.DotProductAttention{Mask: mask}.Apply("core", x, x, x).Square().Mean())
		},
		"one query for all": func(g *gb.Graph) gb.Spec {
			x, query := sequences(g), g.Param("query", nn.Normal(1), 1, 1, 2, 4).Value()
			return minimise(nn.DotProductAttention{Dropout: 0.2}.Apply("core", query, x, x).Square().Mean())
		},
		"masked targets that are NaN": func(g *gb.Graph) gb.Spec {
			x := g.Input("x", gb.Float32, gb.Batch, 3)
			y, targets := nn.Dense{Units: 3}.Apply("in", x), x.Sqrt()
			w := nn.Weighted{Mask: targets.Equal(targets)}
			return minimise(w.MeanSquaredError(y, targets).Add(w.Huber(y, targets, 1)).Add(w.BinaryCrossEntropy(y, targets)))
		},
	} {
		ours, stock := openRun(t, model, engine.Config{}), openRun(t, model, engine.Config{StockKernels: true})
		batch := data.Batch{"x": data.Of([]float32{1, -2, 0.5, 0.3, 0, -1}, 2, 3)}
		for range 3 {
			assert.InDelta(t, stepOnce(t, stock, batch).Loss, stepOnce(t, ours, batch).Loss, 1e-4, name)
		}
	}
}
