package machine_test

import (
	"maps"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
)

func TestReducedPrecisionFollowsFloat32(t *testing.T) {
	model, batches := buildSharable(t, sharable), sharableBatches(12, 11, 12, 7)
	exact := trial(t, model, machine.Setup{}, batches)
	for _, c := range []struct {
		setup     machine.Setup
		tolerance float64
	}{
		{machine.Setup{Precision: "mixed", StockKernels: true}, 0.1},
		{machine.Setup{Precision: "float16"}, 0.02},
		{machine.Setup{Precision: "float16", Devices: 2, Accumulate: 2}, 0.02},
	} {
		got := trial(t, model, c.setup, batches)
		assert.NoError(t, got.CheckAgreement(exact, c.tolerance, "loss", "gradient_norm"), "%+v", c.setup)
		assert.Error(t, got.CheckAgreement(exact, 1e-5, "loss"), "%+v must really round", c.setup)
		assert.Equal(t, data.Float32, got.After["conv/kernel"].DType())
	}
}

func TestLossScalingSavesSmallGradients(t *testing.T) {
	model := buildSharable(t, func(g *gb.Graph) gb.Spec {
		spec := sharable(g)
		// Unscaled, every gradient is below the smallest float16, 6e-8.
		spec.Loss, spec.Optimizer = spec.Loss.Scale(1e-7), opt.SGD{Rate: opt.Constant(1)}
		return spec
	})
	batches := sharableBatches(12)
	want := data.Values[float32](trial(t, model, machine.Setup{}, batches).After["conv/bias"])
	got := data.Values[float32](trial(t, model, machine.Setup{Precision: "float16"}, batches).After["conv/bias"])
	assert.InEpsilonSlice(t, want, got, 0.1)
}

func TestAnOverflowSkipsTheStepAndHalvesTheScale(t *testing.T) {
	model, batch := buildSharable(t, sharable), sharableBatches(12)[0]
	for _, setup := range []machine.Setup{{}, {Devices: 2, Accumulate: 2}} {
		setup.Precision = "float16"
		m := started(t, model, setup)
		require.Len(t, m.Variables, len(model.Variables)+2)
		step := func(scale, good float32, batch data.Batch) (before, after map[string]data.Tensor) {
			require.NoError(t,
				m.Weights.Set(map[string]data.Tensor{passes.LossScale: data.Scalar(scale), passes.GoodSteps: data.Scalar(good)}))
			before = variablesOf(t, m)
			in := wholeStep(1, batch)
			in.Details = true
			out, err := m.Step(in)
			require.NoError(t, err)
			assert.Contains(t, string(out.Summary), passes.LossScale)
			return before, variablesOf(t, m)
		}
		scaling := func(values map[string]data.Tensor) []float32 {
			return []float32{data.Values[float32](values[passes.LossScale])[0], data.Values[float32](values[passes.GoodSteps])[0]}
		}

		before, after := step(1<<24, 7, batch)
		assert.Equal(t, []float32{1 << 23, 0}, scaling(after))
		assert.Equal(t, []int64{1}, data.Values[int64](after[program.StepVariable]))
		for _, key := range []string{passes.LossScale, passes.GoodSteps, program.StepVariable} {
			before[key] = after[key]
		}
		assert.Equal(t, before, after, "weights, states, slots and averages stay")

		before, after = step(8, 7, batch)
		assert.Equal(t, []float32{8, 8}, scaling(after))
		assert.NotEqual(t, before["conv/kernel"], after["conv/kernel"])
		_, after = step(8, 1999, batch)
		assert.Equal(t, []float32{16, 0}, scaling(after))

		huge := maps.Clone(batch)
		huge["image"] = data.Zeros(data.Float32, 12, 4, 4, 1)
		data.Values[float32](huge["image"])[5] = 1e9
		_, after = step(1, 0, huge)
		assert.True(t, math.IsNaN(float64(data.Values[float32](after["logits/kernel"])[0])), "a divergence is not skipped for ever")
	}
}

func TestPrecisionIsRefusedWhereItWouldDoNothing(t *testing.T) {
	model := buildSharable(t, func(g *gb.Graph) gb.Spec {
		return gb.Spec{Loss: g.Param("w", gb.Ones).Value().Square(), Optimizer: opt.SGD{Rate: opt.Constant(0.1)}}
	})
	_, err := machine.New(model, machine.Setup{Precision: "bfloat16"})
	var wrong *program.OptionError
	require.ErrorAs(t, err, &wrong)
	assert.Contains(t, wrong.Reason, "no matrix product or convolution")

	model = buildSharable(t, func(g *gb.Graph) gb.Spec {
		g.Scalar(passes.LossScale, g.Float(1))
		return sharable(g)
	})
	_, err = machine.New(model, machine.Setup{Precision: "float16"})
	assert.ErrorContains(t, err, `needs the name "loss_scale"`)
}
