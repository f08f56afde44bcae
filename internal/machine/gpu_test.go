package machine

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// These tests run the graphs that a GPU would get on virtual CPU devices.

func compiled(t testing.TB, model gb.Model) *program.Model {
	built, err := model.Compile(program.Setting{})
	require.NoError(t, err)
	return built
}

func started(t testing.TB, model *program.Model, setup Setup) *Machine {
	m, err := New(model, setup)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	require.NoError(t, m.Init())
	return m
}

func stepOn(m *Machine, batch data.Batch) error {
	rows, err := Rows(m.train.Inputs, batch)
	if err == nil {
		_, err = m.Step(StepInput{Shard: data.Shard{Batch: batch, Count: rows, Total: rows}, Step: 1, RateScale: 1})
	}
	return err
}

func floatsOf(t *testing.T, m *Machine) map[string][]float32 {
	weights, err := m.Weights.Get()
	require.NoError(t, err)
	floats := map[string][]float32{}
	for name, value := range weights {
		floats[name] = data.Values[float32](value.Convert(data.Float32))
	}
	return floats
}

func TestOnAGPUOneValuePerChannelHasNoVariance(t *testing.T) {
	model := compiled(t, func(g *gb.Graph) gb.Spec {
		x := nn.Dense{Units: 1, Init: gb.Ones}.Apply("dense", g.Input("x", gb.Float32, gb.Batch, 1))
		return gb.Spec{Loss: nn.BatchNorm{}.Apply("norm", x).Square().Mean(), Optimizer: opt.SGD{}}
	})
	batches := map[float32]data.Batch{0.9: {"x": data.Of([]float32{3}, 1, 1)}, 0.9 + 0.1*2: {"x": data.Of([]float32{1, 3}, 2, 1)}}
	for want, batch := range batches {
		m := started(t, model, Setup{SimulatedGPUs: 1})
		require.NoError(t, stepOn(m, batch))
		assert.InDelta(t, want, floatsOf(t, m)["norm/moving_variance"][0], 1e-6)

		// The CPU's kernel gives 0 anyway, so cuDNN's NaN is fed in its place.
		norm := m.train.Graph.Nodes[slices.IndexFunc(m.train.Graph.Nodes, func(n *ir.Node) bool { return n.Op == "FusedBatchNormV3" })]
		var zero float32
		feeds := append(m.buckets.feeds(m.train, batch, 0, nil), Feed{norm.Out(2).String(), data.Of([]float32{zero / zero})})
		require.NoError(t, m.Init())
		_, err := m.apply(StepInput{}, append(feeds, m.settingFeeds(StepInput{Step: 1, RateScale: 1})...))
		require.NoError(t, err)
		assert.Equal(t, batch["x"].Shape()[0] == 1, floatsOf(t, m)["norm/moving_variance"][0] == 0.9)
	}
}

func TestOnAGPUALabelOrIndexOutOfRangeIsAnError(t *testing.T) {
	model := compiled(t, func(g *gb.Graph) gb.Spec {
		ints := func(name string) gb.Tensor { return g.Input(name, gb.Int32, gb.Batch) }
		x := nn.Embedding{Count: 5, Width: 3}.Apply("items", ints("item"))
		others := x.Gather(ints("other")).SegmentSum(ints("segment"), 4).Sum()
		return gb.Spec{Loss: nn.CrossEntropy(x, ints("label")).Add(others), Optimizer: opt.SGD{}, Outputs: gb.Named{"x": x}}
	})
	with := func(name string, last int32) data.Batch {
		zeros := data.Zeros(data.Int32, 4)
		batch := data.Batch{"item": zeros, "other": zeros, "segment": zeros, "label": zeros}
		batch[name] = data.Of([]int32{0, 0, 0, last})
		return batch
	}
	for _, setup := range []Setup{{SimulatedGPUs: 1}, {SimulatedGPUs: 2, Devices: 2, Deterministic: true}} {
		m := started(t, model, setup)
		before := floatsOf(t, m)
		for message, batch := range map[string]data.Batch{
			"index 5 is out of range: it must be at least 0 and below 5$":      with("item", 5),
			"index -1 is out of range":                                         with("item", -1),
			"index 4 is out of range: it must be at least 0 and below [24]$":   with("other", 4),
			"segment id 4 is out of range: it must be at least 0 and below 4$": with("segment", 4),
			"label 3 is out of range: it must be at least 0 and below 3$":      with("label", 3),
		} {
			assert.Regexp(t, `gpu_test.go:\d+: .*: `+message, stepOn(m, batch))
		}
		_, err := m.Predict.Predict(with("item", 7))
		assert.ErrorContains(t, err, "index 7 is out of range")
		assert.Equal(t, before, floatsOf(t, m))
		for name, last := range map[string]int32{"item": 4, "other": 1, "segment": -1, "label": 2} {
			assert.NoError(t, stepOn(m, with(name, last)))
		}
	}
}

func TestDeterministicRewritesComputeTheSameStep(t *testing.T) {
	model := compiled(t, func(g *gb.Graph) gb.Spec {
		x := nn.Dense{Units: 3}.Apply("dense", g.Input("x", gb.Float32, gb.Batch, 2, 1, 2))
		gamma, beta := g.Param("gamma", nn.Normal(1), 3).Value(), g.Param("beta", gb.Zeros, 3).Value()
		x = g.Op("FusedBatchNormV3", gb.Attrs{"is_training": false, "epsilon": 0.3}, x, gamma, beta,
			gb.Const(g, []float32{1, -2, 0.5}), gb.Const(g, []float32{4, 0.5, 1}))[0].Flatten()
		logits := g.Op("AddN", nil, x, x.Tanh(), x.Square(), gb.Const(g, []float32{0, 0, 0, 0, 0, -1e30}).Add(x))[0]
		loss := nn.CrossEntropy(logits, g.Input("label", gb.Int32, gb.Batch))
		loss = loss.Add(g.Op("SoftmaxCrossEntropyWithLogits", nil, x, x.Neg().Softmax().StopGradient())[0].Mean())
		return gb.Spec{Loss: loss, Optimizer: opt.SGD{Rate: opt.Constant(1)}, Outputs: gb.Named{"loss": loss}}
	})
	batch := data.Batch{"x": data.Of([]float32{1, 2, -1, 0.5, 0, -2, 0.3, 1}, 2, 2, 1, 2), "label": data.Of([]int32{4, 1})}
	plain, rewritten := started(t, model, Setup{StockKernels: true}), started(t, model, Setup{SimulatedGPUs: 1, Deterministic: true})
	refused := func(m *Machine) (ops []string) {
		for _, n := range m.train.Graph.Nodes {
			if strings.Contains(n.Op, "CrossEntropy") || n.Op == "FusedBatchNormGradV3" || (n.Op == "AddN" && len(n.Inputs) > 2) {
				ops = append(ops, n.Op)
			}
		}
		return distinct(ops)
	}
	assert.Len(t, refused(plain), 4)
	assert.Empty(t, refused(rewritten))
	assert.Contains(t, rewritten.Description, "deterministic")

	var losses []float32
	for _, m := range []*Machine{plain, rewritten} {
		outputs, err := m.Predict.Predict(batch)
		require.NoError(t, err)
		losses = append(losses, data.Values[float32](outputs["loss"])...)
		require.NoError(t, stepOn(m, batch))
	}
	assert.InEpsilon(t, losses[0], losses[1], 1e-6)
	for name, want := range floatsOf(t, plain) {
		assert.InDeltaSlice(t, want, floatsOf(t, rewritten)[name], 1e-5, name)
	}

	_, err := newPlan(Setup{SimulatedGPUs: 1, Deterministic: true, XLA: true})
	assert.ErrorContains(t, err, "XLA has no deterministic form")
}
