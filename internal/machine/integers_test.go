package machine_test

import (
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
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/machine"
)

// tiedTokens has a layer that learns, then a frozen one, and an embedding that also gives the logits.
func tiedTokens(t *testing.T) (*program.Model, data.Batch) {
	const tokens, width, rows = 50, 40, 36
	if !kernels.Available() {
		t.Skip("this machine uses " + kernels.Describe())
	}
	model, err := gb.Model(func(g *gb.Graph) gb.Spec {
		ids, table := g.Input("ids", gb.Int32, gb.Batch), g.Param("table", nn.Normal(0.3), tokens, width).Value()
		x := nn.Dense{Units: width, Frozen: true}.Apply("frozen", nn.Dense{Units: 64}.Apply("free", table.Gather(ids)).Gelu())
		logits := g.Op("MatMul", gb.Attrs{"transpose_b": true}, x, table)[0]
		return gb.Spec{
			Loss: nn.CrossEntropy(logits, ids), Outputs: map[string]gb.Tensor{"logits": logits}, Optimizer: opt.SGD{Rate: opt.Constant(1)},
		}
	}).Compile(program.Setting{TotalSteps: 10})
	require.NoError(t, err)
	ids, random := make([]int32, rows), rand.New(rand.NewPCG(1, 2))
	for i := range ids {
		ids[i] = random.Int32N(tokens)
	}
	return model, data.Batch{"ids": data.Of(ids)}
}

func logitsOf(t *testing.T, m *machine.Machine, batch data.Batch) []float32 {
	outputs, err := m.Predict.Predict(batch)
	require.NoError(t, err)
	return data.Values[float32](outputs["logits"])
}

func TestMixedTrainsInIntegersAndPredictsInFloats(t *testing.T) {
	model, batch := tiedTokens(t)
	exact, mixed := started(t, model, machine.Setup{}), started(t, model, machine.Setup{Precision: "mixed"})
	assert.Contains(t, mixed.Description, "int16")
	// The packed copies of the frozen layer must follow a new value.
	doubled := variablesOf(t, exact)["frozen/kernel"]
	for i := range data.Values[float32](doubled) {
		data.Values[float32](doubled)[i] *= 2
	}
	var before, after [][]float32
	for _, m := range []*machine.Machine{exact, mixed} {
		require.NoError(t, m.Weights.Set(map[string]data.Tensor{"frozen/kernel": doubled}))
		before = append(before, logitsOf(t, m, batch))
		rows := batch["ids"].Shape()[0]
		_, err := m.Step(machine.StepInput{Shard: data.Shard{Batch: batch, Count: rows, Total: rows}, Step: 1, RateScale: 1})
		require.NoError(t, err)
		after = append(after, logitsOf(t, m, batch))
	}
	assert.Equal(t, before[0], before[1])
	assert.NotEqual(t, after[0], after[1])
	assert.InDeltaSlice(t, after[0], after[1], 2e-3)
	assert.Equal(t, doubled, variablesOf(t, mixed)["frozen/kernel"])

	assert.NotContains(t, started(t, model, machine.Setup{Precision: "int16", StockKernels: true}).Description, "16")
	_, err := machine.New(model, machine.Setup{Precision: "int8"})
	assert.ErrorContains(t, err, "train in mixed")
}

func TestAModelWithoutAStepKeepsOnlyPackedWeights(t *testing.T) {
	model, batch := tiedTokens(t)
	model.Train = &program.Program{Graph: &ir.Graph{}}
	stock := started(t, model, machine.Setup{StockKernels: true})
	want, table := logitsOf(t, stock, batch), variablesOf(t, stock)["table"]
	for precision, tolerance := range map[string]float64{"float32": 1e-5, "mixed": 2e-3, "int8": 4e-2} {
		m := started(t, model, machine.Setup{Precision: precision})
		assert.InDeltaSlice(t, want, logitsOf(t, m, batch), tolerance, precision)
		if kept, err := m.Weights.Get(); precision == "float32" {
			assert.Equal(t, table, kept["table"])
		} else {
			assert.ErrorContains(t, err, "keeps only rounded weights")
		}
	}
	_, err := machine.New(model, machine.Setup{Precision: "int8", StockKernels: true})
	assert.ErrorContains(t, err, "needs graphtrain's own kernels")
}
