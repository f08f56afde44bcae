package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/summaries"
)

// firstFew shortens a data set.
type firstFew struct{ data.Source }

func (firstFew) Len() int { return 24 }

func TestErrorAndAccuracyAreCurvesOverEpochs(t *testing.T) {
	set, err := data.Open(t.Context(), "", data.Options{})
	require.NoError(t, err)
	defer set.Close()
	dir := t.TempDir()
	require.NoError(t, train(t.Context(), dir, &data.Set{Train: firstFew{set.Train}, Eval: firstFew{set.Eval}}))

	epochs, values := map[string][]int64{}, map[string][]float32{}
	for point, err := range summaries.Scalars(t.Context(), dir, summaries.Query{Runs: []string{"epochs/*"}}) {
		require.NoError(t, err)
		key := point.Run + " " + point.Tag
		epochs[key], values[key] = append(epochs[key], point.Step), append(values[key], point.Value)
	}
	require.Equal(t, []int64{1, 2, 3, 4, 5}, epochs["epochs/train epoch/loss"])
	require.Equal(t, []int64{2, 4, 5}, epochs["epochs/eval epoch/error"])
	for i, wrong := range values["epochs/eval epoch/error"] {
		assert.InDelta(t, 1, wrong+values["epochs/eval epoch/accuracy"][i], 1e-6)
	}
	assert.Less(t, values["epochs/train epoch/loss"][4], values["epochs/train epoch/loss"][0])
}
