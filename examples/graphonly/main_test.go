package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/summaries"
)

func TestTheEventFileHasTheGraphAndNoStep(t *testing.T) {
	dir := t.TempDir()
	var table strings.Builder
	require.NoError(t, export(dir, &table))
	assert.Contains(t, table.String(), "stage4  [-1 7 7 512]     8393728\npool    [-1 512]               0\nlogits  [-1 2]              1026\n")

	files, err := filepath.Glob(filepath.Join(dir, "*tfevents*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	events, err := os.ReadFile(files[0])
	require.NoError(t, err)
	for _, text := range []string{"stage4/block2/b/conv/Conv2D", "_output_shapes"} {
		assert.True(t, strings.Contains(string(events), text), text)
	}
	for point, err := range summaries.Scalars(t.Context(), dir, summaries.Query{}) {
		require.NoError(t, err)
		t.Errorf("a step was recorded: %v", point)
	}
}
