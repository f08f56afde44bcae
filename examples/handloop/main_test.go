package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/summaries"
)

func TestTheLoopGetsItsCurvesItsGraphAndAProfile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, loop(t.Context(), dir))

	steps := map[string][]int64{}
	for point, err := range summaries.Scalars(t.Context(), dir, summaries.Query{}) {
		require.NoError(t, err)
		steps[point.Run+" "+point.Tag] = append(steps[point.Run+" "+point.Tag], point.Step)
	}
	for _, tag := range []string{"loss", "mae", "step_seconds"} {
		assert.Equal(t, []int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, steps["train "+tag], tag)
	}
	assert.Equal(t, []int64{10}, steps["eval mae"])
	assert.Equal(t, []int64{1}, steps["epochs/eval epoch/loss"])

	var events, traces []byte
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if filepath.Ext(path) == ".json" {
			traces = append(traces, content...)
		} else if filepath.Base(filepath.Dir(path)) == "train" {
			events = append(events, content...)
		}
		return err
	}))
	assert.Contains(t, string(events), "dense2/MatMul", "the graph")
	assert.Contains(t, string(traces), "ResourceApplyAdam", "the profile")
}
