package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
)

func TestAPanicInACallbackSavesTheRunAndFreesItsDirectory(t *testing.T) {
	config := stripesConfig(t.TempDir())
	config.OnStep = func(_ *engine.Run, step engine.StepResult) error {
		if step.Step == 3 {
			panic("mine")
		}
		return nil
	}
	require.PanicsWithValue(t, "mine", func() { _ = engine.Train(t.Context(), stripesModel, config) })
	assert.Equal(t, countTo(3), curvesIn(t, config.Dir)["train:loss"].Steps)
	assert.Equal(t, 3, openRun(t, stripesModel, config).Status().Step)
}

func TestACallbackCannotMoveTheLoopThatCallsIt(t *testing.T) {
	config := stripesConfig(t.TempDir())
	config.Epochs = 1
	config.OnStep = func(run *engine.Run, _ engine.StepResult) error {
		_, err := run.EndEpoch(t.Context())
		assert.ErrorContains(t, err, "a callback cannot call EndEpoch")
		_, err = run.Step(t.Context(), nil)
		assert.ErrorContains(t, err, "a callback cannot call Step")
		assert.ErrorContains(t, run.Train(t.Context()), "a callback cannot call Train")
		return nil
	}
	run := openRun(t, stripesModel, config)
	require.NoError(t, run.Train(t.Context()))
	assert.Equal(t, []int{7, 1}, []int{run.Status().Step, run.Status().Epoch})
}

func TestAHandWrittenLoopGetsOnStepAndItsCheckpoints(t *testing.T) {
	var seen []int64
	run := openRun(t, lineModel, engine.Config{CheckpointSteps: 2, OnStep: func(_ *engine.Run, step engine.StepResult) error {
		seen = append(seen, int64(step.Step))
		return nil
	}})
	timed := openRun(t, lineModel, engine.Config{CheckpointInterval: time.Nanosecond})
	for range 3 {
		stepOnce(t, run, lineBatch(1))
		stepOnce(t, timed, lineBatch(1))
	}
	assert.Equal(t, countTo(3), seen)
	assert.Equal(t, "ckpt-2", checkpointIn(t, run.Status().Dir, "last").Name)
	assert.Equal(t, "ckpt-3", checkpointIn(t, timed.Status().Dir, "last").Name)
}

func TestEvaluatingOtherDataLeavesTheTestCurveAndTheBestEpochAlone(t *testing.T) {
	config := stripesConfig(t.TempDir())
	lookalike := stripes(config.Eval.Len(), 3, 9)
	config.OnStep = func(run *engine.Run, step engine.StepResult) error {
		source := lookalike
		if step.Step == 14 {
			source = config.Eval // ends an epoch, so it stands in for that epoch's evaluation
		}
		results, err := run.Evaluate(t.Context(), source)
		assert.Positive(t, results["loss"])
		return err
	}
	config.OnEpoch = func(run *engine.Run, _ engine.EpochResult) error {
		_, err := run.Evaluate(t.Context(), config.Eval)
		return err
	}
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))
	requireSameRun(t, trainedStripes(t), config.Dir)
}

func TestOnlyAStepsFirstEvaluationIsRecorded(t *testing.T) {
	run := openRun(t, lineModel, engine.Config{})
	stepOnce(t, run, lineBatch(5)) // w is 1
	for _, y := range []float32{3, 4} {
		results, err := run.Evaluate(t.Context(), sourceOf(t, lineBatch(y)))
		require.NoError(t, err)
		assert.InDelta(t, (y-1)*(y-1), results["loss"], 1e-6)
	}
	epoch, err := run.EndEpoch(t.Context())
	require.NoError(t, err)
	assert.InDelta(t, 4, epoch.Eval["loss"], 1e-6)
	assert.Equal(t, curve{countTo(1), []float32{4}}, curvesIn(t, run.Status().Dir)["eval:loss"])
}

func TestTrainingAndTestValuesAreNeverComparedWithEachOther(t *testing.T) {
	for name, c := range map[string]struct {
		before, after bool
		best          int
	}{
		"evaluated from the second epoch on": {before: true, best: 2},
		"evaluated after each epoch's end":   {after: true, best: 3},
	} {
		run := openRun(t, lineModel, engine.Config{})
		evaluateIf := func(due bool) {
			if due { // this loss is far above the training loss, and rises as that falls
				_, err := run.Evaluate(t.Context(), sourceOf(t, lineBatch(-9)))
				require.NoError(t, err)
			}
		}
		for epoch := 1; epoch <= 3; epoch++ {
			stepOnce(t, run, lineBatch(1))
			evaluateIf(c.before && epoch > 1)
			_, err := run.EndEpoch(t.Context())
			require.NoError(t, err)
			evaluateIf(c.after)
		}
		assert.Equal(t, c.best, run.Status().BestEpoch, name)
	}
}
