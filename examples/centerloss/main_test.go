package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/summaries"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_EXAMPLE") != "" {
		main()
		return
	}
	m.Run()
}

func TestEveryDeclaredScalarIsRecordedOnEveryStep(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "faces")
	program := exec.Command(os.Args[0], "--logdir", dir, "--max-steps", "20", "--batch-size", "16", "--pull", "0.25")
	program.Env = append(os.Environ(), "RUN_AS_EXAMPLE=1")
	output, err := program.CombinedOutput()
	require.NoError(t, err, "%s", output)

	curves := map[string][]float32{}
	for point, err := range summaries.Scalars(t.Context(), dir, summaries.Query{Runs: []string{"train"}}) {
		require.NoError(t, err)
		curves[point.Tag] = append(curves[point.Tag], point.Value)
	}
	for _, tag := range []string{"loss", "xent_loss", "center_loss", "accuracy", "learning_rate"} {
		require.Len(t, curves[tag], 20, tag)
	}
	for i, loss := range curves["loss"] {
		assert.InDelta(t, curves["xent_loss"][i]+0.25*curves["center_loss"][i], loss, 1e-5)
	}
	assert.Less(t, curves["xent_loss"][19], curves["xent_loss"][0])
}
