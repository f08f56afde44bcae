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
	"github.com/graphtrain/graphtrain/internal/rundir"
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

func TestARefusalShowsWhereLongListsDiffer(t *testing.T) {
	long := strings.Repeat("a", 300)
	named := func(last string) data.Source { return renamedClasses{stripes(9, 3, 1), []string{long, "b", last}} }
	config := engine.Config{Dir: t.TempDir(), Train: named("cat"), Epochs: 1}
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))

	config.Eval = named("dog")
	assert.ErrorContains(t, engine.Train(t.Context(), stripesModel, config),
		`class 2 is "dog" in the test set, but "cat" in the training set`)
	config.Train, config.Eval = named("\x1bdog"), nil
	assert.ErrorContains(t, engine.Train(t.Context(), stripesModel, config), `b, cat in the run, "...aaaaaaaaaaaaaaa, b, \x1bdog" now`)
}

func TestARunThatCannotGoOnAsAskedSaysSo(t *testing.T) {
	var notes []string
	config := stripesConfig(t.TempDir())
	config.MaxSteps, config.Plateau, config.OnNote = 10, 0, func(note string) { notes = append(notes, note) }
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))
	require.Empty(t, notes)

	config.Epochs = 1
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))
	require.Len(t, notes, 1)
	assert.Contains(t, notes[0], "at step 10, past the end of epoch 1")

	require.NoError(t, os.RemoveAll(filepath.Join(config.Dir, "checkpoints")))
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))
	require.Len(t, notes, 2)
	assert.Contains(t, notes[1], "no checkpoint, so it starts again from step 1")
}

func TestARunThatLostItsManifestIsNotCalledSomeoneElses(t *testing.T) {
	config := stripesConfig(t.TempDir())
	config.MaxSteps = 1
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))
	require.NoError(t, os.Remove(filepath.Join(config.Dir, "run.json")))
	before := filesIn(t, config.Dir)

	const want = "is a run that has lost its run.json"
	assert.ErrorContains(t, engine.Train(t.Context(), stripesModel, config), want)
	_, err := engine.Load(config.Dir)
	assert.ErrorContains(t, err, want)
	assert.Equal(t, before, filesIn(t, config.Dir))
}

func TestAFinishedRunLearnsWhereItsDataHasMoved(t *testing.T) {
	config := stripesConfig(t.TempDir())
	config.Epochs, config.Origin = 1, &engine.Origin{Source: "/old"}
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))
	config.Origin = &engine.Origin{Source: "/new"}
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))

	dir, err := rundir.Open(config.Dir)
	require.NoError(t, err)
	assert.Equal(t, "/new", dir.Manifest.Data.Origin.Source)
}
