package engine_test

import (
	"testing"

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
