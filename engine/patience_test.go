package engine_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
)

func TestPatienceStartsAfterTheWarmUp(t *testing.T) {
	model, config := scripted(t, make([]float64, 12)...)
	config.EarlyStop, config.Options = 2, map[string]string{"warmup": "5"}
	require.NoError(t, engine.Train(t.Context(), model, config))
	assert.Equal(t, 7, checkpointIn(t, config.Dir, "last").Loop.Epoch)
}

func TestAFlatAccuracyWithAFallingLossIsNoPlateau(t *testing.T) {
	_, config := scripted(t, make([]float64, 8)...)
	config.Monitor, config.EarlyStop, config.Plateau = "", 2, 1
	run := openRun(t, func(g *gb.Graph) gb.Spec {
		g.Scalar("accuracy", g.Float(0.5))
		return lineModel(g)
	}, config)
	require.NoError(t, run.Train(t.Context()))
	assert.False(t, run.Status().StoppedEarly)
	assert.Equal(t, 8, run.Status().BestEpoch, "the loss decides between equal accuracies")
	assert.Equal(t, slices.Repeat([]float32{0.1}, 8), curvesIn(t, config.Dir)["train:learning_rate"].Values)
}

func TestAPlateauLowersTheRateToAThousandthAtMost(t *testing.T) {
	model, config := scripted(t, make([]float64, 6)...)
	config.Plateau, config.PlateauFactor = 1, 0.05
	require.NoError(t, engine.Train(t.Context(), model, config))
	assert.InEpsilonSlice(t, []float32{0.1, 0.1, 5e-3, 2.5e-4, 1e-4, 1e-4},
		curvesIn(t, config.Dir)["train:learning_rate"].Values, 1e-6)
}

func TestEarlyStoppingBringsTheEndOfAFallingScheduleForward(t *testing.T) {
	model, config := scripted(t, make([]float64, 100)...)
	config.EarlyStop, config.Options = 5, map[string]string{"schedule": "linear"}
	for _, config.MaxSteps = range []int{6, 7, 0} {
		require.NoError(t, engine.Train(t.Context(), model, config))
	}
	assert.True(t, checkpointIn(t, config.Dir, "last").Loop.StoppedEarly)
	sparse := config
	sparse.Dir, sparse.EarlyStop, sparse.EvalEvery = t.TempDir(), 2, 3
	require.NoError(t, engine.Train(t.Context(), model, sparse))
	assert.Equal(t, []int64{3, 6, 9, 12, 14}, curvesIn(t, sparse.Dir)["epochs/eval:epoch/loss"].Steps, "the last epoch is evaluated")
	assert.InDeltaSlice(t, []float32{0.1, 0.099, 0.098, 0.097, 0.096, 0.095, 0.094, 0.093 * 2 / 3, 0.092 / 3},
		curvesIn(t, config.Dir)["train:learning_rate"].Values, 1e-7)
}

func TestNoBatchIsTiny(t *testing.T) {
	var sizes []int
	require.NoError(t, engine.Train(t.Context(), stripesModel, engine.Config{
		Dir: t.TempDir(), Train: stripes(33, 3, 1), BatchSize: 8, Accumulate: 2, Epochs: 1,
		OnStep: func(_ *engine.Run, step engine.StepResult) error {
			sizes = append(sizes, step.Examples)
			return nil
		},
	}))
	assert.Equal(t, []int{11, 11, 11}, sizes)
}
