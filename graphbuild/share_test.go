package graphbuild_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
)

func TestASharedStateGetsTheMeanOfItsUpdates(t *testing.T) {
	run, err := engine.Open(soundModelWith(func(g *gb.Graph, _ gb.Tensor, _ *gb.Spec) {
		for _, next := range []float64{1, 2, 9} {
			scope := g.Share("tower")
			g.State("state", gb.Zeros).Update(g.Float(next))
			scope.Leave()
		}
	}), t.TempDir())
	require.NoError(t, err)
	defer run.Close()
	_, err = run.Step(t.Context(), data.Batch{"x": data.Zeros(data.Float32, 1, 3)})
	require.NoError(t, err)
	weights, err := run.Weights("tower/state")
	require.NoError(t, err)
	assert.InDelta(t, 4, data.Values[float32](weights["tower/state"])[0], 1e-6)
}
