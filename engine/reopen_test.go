package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
)

type renamedClasses struct {
	data.Source
	names []string
}

func (r renamedClasses) Schema() data.Schema {
	schema := r.Source.Schema()
	schema.Classes = r.names
	return schema
}

func TestNamesThatAreNotUTF8StillResumeAndEvaluate(t *testing.T) {
	source := renamedClasses{stripes(9, 3, 1), []string{"caf\xe9\xe9", "b", "c"}}
	config := engine.Config{Dir: t.TempDir(), Name: "mod\xe8le", Train: source, Epochs: 1}
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))
	config.Epochs = 2
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))

	model, err := engine.Load(config.Dir)
	require.NoError(t, err)
	defer model.Close()
	evaluation, err := model.Evaluate(t.Context(), source)
	require.NoError(t, err)
	assert.Equal(t, 9, evaluation.Examples)
}
