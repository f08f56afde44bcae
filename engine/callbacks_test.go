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
