package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
)

func TestTheHeadLearnsOnAFrozenTrunk(t *testing.T) {
	folder, dir := photos.RedAndBlue(t, 40), t.TempDir()
	require.NoError(t, train(t.Context(), "../../pretrained/testdata/dinov2", folder, dir))
	model, err := engine.Load(dir)
	require.NoError(t, err)
	defer model.Close()
	set, err := data.OpenEval(t.Context(), folder, *model.Info().Schema, data.Options{})
	require.NoError(t, err)
	defer set.Close()
	result, err := model.Evaluate(t.Context(), set.Eval)
	require.NoError(t, err)
	assert.Greater(t, result.Values["accuracy"], 0.9)
}
