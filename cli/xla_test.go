package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/models"
)

func TestARunOnTextsOfManyLengthsCompilesThreePrograms(t *testing.T) {
	var rows strings.Builder
	for i := range 48 {
		fmt.Fprintf(&rows, "{\"prompt\": \"%d:\", \"completion\": %q}\n", i%10, strings.Repeat("a", 1+i))
	}
	file := filepath.Join(t.TempDir(), "texts.jsonl")
	require.NoError(t, os.WriteFile(file, []byte(rows.String()), 0o600))
	status, stdout, stderr := executeApp(t, models.All(), "--data", file, "--model", "gpt", "--layers", "1", "--width", "8",
		"--heads", "2", "--epochs", "2", "--xla", "--logdir", t.TempDir())
	require.Zero(t, status, stderr)
	assert.Equal(t, []string{"compiling the training step", "compiling evaluation", "compiling generation"},
		regexp.MustCompile(`compiling (the training step|\w+)|op by op`).FindAllString(stdout+stderr, -1))
}
