package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/summaries"
)

func TestEveryLossIsPrintedAndNothingElse(t *testing.T) {
	const steps = 2000 // more than TensorBoard keeps
	dir := t.TempDir()
	writer, err := summaries.Create(filepath.Join(dir, "train"), 1)
	require.NoError(t, err)
	for step := int64(1); step <= steps; step++ {
		require.NoError(t, writer.Scalar("xent_loss", step, 1/float32(step)))
		require.NoError(t, writer.Scalar("accuracy", step, 0.5))
	}
	require.NoError(t, writer.Close())

	var out strings.Builder
	require.NoError(t, printLosses(t.Context(), dir, &out))
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	require.Len(t, lines, steps)
	assert.Equal(t, `"train" "xent_loss" 2000 0.0005`, lines[steps-1])
}
