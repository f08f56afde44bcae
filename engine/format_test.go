package engine_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/rundir"
)

var newFixture = flag.Bool("new-fixture", false, "write the fixture for the current format version, which must not exist yet")

// storedResults is what the release that wrote a fixture got from it.
type storedResults struct {
	// Eval is the evaluation at the stored checkpoint, and Losses the whole run's loss by step.
	Eval   map[string]float64
	Losses []float32
}

const fixtureStep = 17 // in the third epoch

func fixtureDir(version int) string {
	return filepath.Join("..", "testdata", "runs", fmt.Sprintf("format-%d", version))
}

// A run of every format version opens whole. A fixture is never rewritten: if this fails, the code must change.
func TestStoredRunsOpenAndResume(t *testing.T) {
	if *newFixture {
		writeFixture(t, fixtureDir(rundir.FormatVersion))
	}
	for version := 1; version <= rundir.FormatVersion; version++ {
		var want storedResults
		text, err := os.ReadFile(fixtureDir(version) + ".json")
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &want))
		config := stripesConfig(t.TempDir())
		require.NoError(t, os.CopyFS(config.Dir, os.DirFS(fixtureDir(version))))

		checkStoredModel(t, config, want.Eval)
		assert.Equal(t, want.Losses[:fixtureStep], curvesIn(t, config.Dir)["train:loss"].Values)
		assert.Equal(t, 14, checkpointIn(t, config.Dir, "best").Loop.Step)

		run := openRun(t, stripesModel, config)
		require.Equal(t, fixtureStep, run.Status().Step)
		require.NoError(t, run.Train(t.Context()))
		require.NoError(t, run.Close())
		curves := curvesIn(t, config.Dir)
		losses := curves["train:loss"].Values
		require.Len(t, losses, len(want.Losses))
		assert.Equal(t, want.Losses[:fixtureStep], losses[:fixtureStep])
		assert.Less(t, run.Status().Eval["loss"], want.Eval["loss"], "it goes on learning")
		assert.Equal(t, countTo(6), curves["epochs/eval:epoch/accuracy"].Steps)
	}
}

func writeFixture(t *testing.T, dir string) {
	require.NoDirExists(t, dir)
	config := stripesConfig(dir)
	config.MaxSteps = fixtureStep
	run := openRun(t, stripesModel, config)
	require.NoError(t, run.Train(t.Context()))
	require.NoError(t, run.Close())
	text, err := json.Marshal(storedResults{run.Status().Eval, curvesIn(t, trainedStripes(t))["train:loss"].Values})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+".json", append(text, '\n'), 0o666))
}

// checkStoredModel uses the run without the model's code.
func checkStoredModel(t *testing.T, config engine.Config, want map[string]float64) {
	model, err := engine.Load(config.Dir)
	require.NoError(t, err)
	defer model.Close()
	evaluation, err := model.Evaluate(t.Context(), config.Eval)
	require.NoError(t, err)
	require.NotEmpty(t, want)
	for tag, value := range want { // later releases add scores
		require.Contains(t, evaluation.Values, tag)
		assert.InDelta(t, value, evaluation.Values[tag], 1e-4, tag)
	}
	_, err = model.Export(t.TempDir())
	assert.NoError(t, err)
}
