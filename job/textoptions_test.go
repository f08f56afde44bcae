package job_test

import (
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
