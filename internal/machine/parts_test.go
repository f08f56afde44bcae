package machine_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/testkit/gpucheck"
)

// sharable has all that a split batch must get right: a random draw, a state, a fed value, a mean and a sum.
func sharable(g *gb.Graph) gb.Spec {
	x, labels := g.Input("image", gb.Float32, gb.Batch, 4, 4, 1), g.Input("label", gb.Int32, gb.Batch)
	h := nn.Conv{Filters: 8, Size: 3}.Apply("conv", x).Relu()
	h = nn.Dropout{Rate: 0.25}.Apply("dropout", nn.MaxPool{Size: 2}.Apply("pool", h).Flatten())
	center := g.State("center", gb.Zeros, h.Dim(1))
	center.Update(center.Value().Scale(0.5).Add(h.Mean(0).Scale(0.5)))
	logits := nn.Dense{Units: 3, Penalty: nn.L2(0.01)}.Apply("logits", h.Sub(center.Value()))
	g.Scalar("activity", h.Mean().Mul(g.PerStep("ramp", func(step int) float64 { return float64(step) })))
	g.Metric("labels", labels.Cast(gb.Float32).AddScalar(1).Sum(), func(sum gb.Tensor) gb.Tensor { return sum })
	g.Histogram("hidden", h)
	return gb.Spec{
		Loss: nn.CrossEntropy(logits, labels), Optimizer: opt.SGD{Rate: opt.Constant(0.1), Momentum: 0.9},
		Outputs: gb.Named{"logits": logits},
	}
}

func buildSharable(t *testing.T, model gb.Model) *program.Model {
	built, err := model.Compile(program.Setting{TotalSteps: 100, ClipNorm: 2, EMA: 0.9})
	require.NoError(t, err)
	return built
}

func sharableBatches(sizes ...int) []data.Batch {
	random := rand.New(rand.NewPCG(3, 4))
	var batches []data.Batch
	for _, rows := range sizes {
		pixels, labels := make([]float32, rows*16), make([]int32, rows)
		for i := range pixels {
			pixels[i], labels[i/16] = float32(random.NormFloat64()), random.Int32N(3)
		}
		batches = append(batches, data.Batch{"image": data.Of(pixels, rows, 4, 4, 1), "label": data.Of(labels)})
	}
	return batches
}

func trial(t *testing.T, model *program.Model, setup machine.Setup, batches []data.Batch) *gpucheck.Trial {
	setup.Device = "cpu"
	result, err := gpucheck.Train(model, setup, batches)
	require.NoError(t, err)
	return result
}

func started(t *testing.T, model *program.Model, setup machine.Setup) *machine.Machine {
	setup.Device = "cpu"
	m, err := machine.New(model, setup)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	require.NoError(t, m.Init())
	return m
}

func wholeStep(step int, batch data.Batch) machine.StepInput {
	rows := batch["image"].Shape()[0]
	return machine.StepInput{Shard: data.Shard{Batch: batch, Count: rows, Total: rows}, Step: step, RateScale: 1}
}

func variablesOf(t *testing.T, m *machine.Machine) map[string]data.Tensor {
	values, err := m.Weights.Get()
	require.NoError(t, err)
	return values
}

func TestSharesOfABatchTrainAsTheWholeDoes(t *testing.T) {
	model := buildSharable(t, sharable)
	recorded, err := ir.Marshal(model.Train.Graph.Def(""))
	require.NoError(t, err)
	batches := sharableBatches(12, 11, 2, 1, 7) // even, uneven and empty shares
	whole := trial(t, model, machine.Setup{StockKernels: true}, batches)
	for _, setup := range []machine.Setup{
		{}, {Accumulate: 3}, {Accumulate: 4, StockKernels: true}, {Devices: 2}, {Devices: 3, StockKernels: true},
		{Devices: 2, Accumulate: 3},
	} {
		t.Run(fmt.Sprintf("devices=%d,accumulate=%d", setup.Devices, setup.Accumulate), func(t *testing.T) {
			got := trial(t, model, setup, batches)
			assert.NoError(t, got.CheckAgreement(whole, 1e-5, "loss", "activity", "labels", "gradient_norm"))
			assert.Len(t, got.After, len(model.Variables), "scratch variables are not saved")
			assert.Equal(t, whole.After[program.StepVariable], got.After[program.StepVariable])
			assert.Len(t, got.Ops, max(1, setup.Devices))
		})
	}
	after, err := ir.Marshal(model.Train.Graph.Def(""))
	require.NoError(t, err)
	assert.Equal(t, recorded, after, "the model is left unchanged")
}

func TestPartsAreNoLargerThanTheirShare(t *testing.T) {
	model := buildSharable(t, func(g *gb.Graph) gb.Spec {
		spec := sharable(g)
		rows := g.Input("weight", gb.Float32, gb.Batch).Sum()
		g.Metric("squares", rows.Square(), func(sum gb.Tensor) gb.Tensor { return sum })
		return spec
	})
	batches := sharableBatches(7)
	batches[0]["weight"] = data.Of([]float32{1, 1, 1, 1, 1, 1, 1})
	assert.Equal(t, float64(3*3+2*2+2*2), trial(t, model, machine.Setup{Accumulate: 3}, batches).Scalars[0]["squares"])
}

func TestAFillerExampleLeaksNoNaN(t *testing.T) {
	// The filler repeats the first example. Its random draw is the first's too, so only a value
	// that is infinite for that example tells a mask from a product with zero.
	model := buildSharable(t, func(g *gb.Graph) gb.Spec {
		spec := sharable(g)
		g.Scalar("infinite", spec.Loss.Div(g.Float(0)))
		return spec
	})
	assert.Equal(t, math.Inf(1), trial(t, model, machine.Setup{Devices: 3}, sharableBatches(1)).Scalars[0]["infinite"])
}

func TestAFailedPartLeavesNothingBehind(t *testing.T) {
	model := buildSharable(t, func(g *gb.Graph) gb.Spec {
		spec := sharable(g)
		g.Scalar("looked_up", gb.Const(g, []float32{1, 2}, 2).Gather(g.Input("index", gb.Int32, gb.Batch)).Mean())
		return spec
	})
	good, bad := sharableBatches(3)[0], sharableBatches(3)[0]
	good["index"], bad["index"] = data.Of([]int32{0, 1, 0}), data.Of([]int32{0, 1, 99})
	data.Values[float32](bad["image"])[0] = float32(math.NaN())

	clean, troubled := started(t, model, machine.Setup{Accumulate: 3}), started(t, model, machine.Setup{Accumulate: 3})
	_, err := troubled.Step(wholeStep(1, bad))
	require.ErrorContains(t, err, "99")
	for _, m := range []*machine.Machine{clean, troubled} {
		_, err = m.Step(wholeStep(1, good))
		require.NoError(t, err)
	}
	assert.Equal(t, variablesOf(t, clean), variablesOf(t, troubled))
}
