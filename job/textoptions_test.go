package job_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/job"
)

func optionsOfRun(t *testing.T, dir string) map[string]string {
	run, err := rundir.Open(dir)
	require.NoError(t, err)
	return run.Manifest.Hyperparameters
}

func TestMadeUpTokensGetTheModelThatRealTextsDo(t *testing.T) {
	result := trainOn(t, job.Spec{Rows: job.MadeUp{Examples: 8, Classes: 2}, Model: "text", Training: engine.Config{Epochs: 1}})
	assert.Equal(t, "sgd", optionsOfRun(t, result.Dir)["optimizer"])
}

func TestTheRateForATextLeavesTheColumnsAlone(t *testing.T) {
	rows := rowsOf(16, func(i int, random *rand.Rand) map[string]any {
		return map[string]any{"text": madeUpWord(random), "x": random.Float64(), "label": fmt.Sprint("side ", i%2)}
	})
	result := trainOn(t, job.Spec{Rows: rows, Reading: unscored, Training: engine.Config{Epochs: 1, Options: map[string]string{"lr": "2"}}})
	options := optionsOfRun(t, result.Dir)
	assert.Equal(t, []string{"2", "0.001"}, []string{options["lr"], options["columns-lr"]})
}

func TestATextModelStartsFromOneWithAClassLess(t *testing.T) {
	var known []string
	rows := rowsOf(70, func(i int, random *rand.Rand) map[string]any {
		known = append(known, madeUpWord(random))
		return map[string]any{"text": known[i], "label": fmt.Sprint("class ", i)}
	})
	first := trainOn(t, job.Spec{Rows: rows[1:], Reading: unscored, Training: engine.Config{Epochs: 1}})
	still := engine.Config{InitFrom: first.Dir, Epochs: 1, Options: map[string]string{"lr": "0"}}
	model := trainAndLoad(t, job.Spec{Rows: rows, Reading: unscored, Training: still})
	assert.Equal(t, []string{"class 5", "class 69"}, classesOf(t, model, known[5], known[69]))
}
