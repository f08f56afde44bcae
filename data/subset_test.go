package data_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
)

func TestRepeatGoesRoundASource(t *testing.T) {
	ours, err := data.FromTensors(data.Batch{"x": data.Of([]int32{5, 6, 7})})
	require.NoError(t, err)
	type theirs struct{ data.Source }
	for _, source := range []data.Source{ours, theirs{ours}} {
		for _, want := range [][]int32{{5, 6}, {5, 6, 7, 5, 6, 7, 5}} {
			loader, err := data.NewLoader(data.Repeat(source, len(want)), data.LoaderConfig{BatchSize: 4})
			require.NoError(t, err)
			var got []int32
			for shard, err := range loader.Epoch(t.Context(), 1, 0) {
				require.NoError(t, err)
				got = append(got, data.Values[int32](shard.Batch["x"])...)
			}
			assert.Equal(t, want, got)
		}
		assert.Error(t, data.Repeat(source, 2).Read(2, data.Batch{"x": data.Scalar[int32](0)}))
	}
}
