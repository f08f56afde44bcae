package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
)

func TestTheProjectorGetsTheFirst5000TestExamples(t *testing.T) {
	numbers := make([]float32, 7000)
	for i := range numbers {
		numbers[i] = float32(i)
	}
	config := engine.Config{
		Dir: t.TempDir(), Epochs: 1, BatchSize: 3000,
		Train: sourceOf(t, lineBatch(1)), Eval: sourceOf(t, data.Batch{"x": data.Of(numbers), "y": data.Of(numbers)}),
	}
	require.NoError(t, engine.Train(t.Context(), func(g *gb.Graph) gb.Spec {
		spec := lineModel(g)
		g.Embedding("x", g.Data("x").Expand(1), gb.Tensor{})
		return spec
	}, config))
	text, err := os.ReadFile(filepath.Join(config.Dir, "eval", "projector_0_vectors.tsv"))
	require.NoError(t, err)
	points := strings.Fields(string(text))
	require.Equal(t, 5000, len(points))
	assert.Equal(t, []string{"0", "4999"}, []string{points[0], points[4999]})
}
