package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/models"
)

// The expected values are those that the release printed itself: see testdata/runs/README.md.
func TestReleasedRunsAndExportsOpenWhole(t *testing.T) {
	for _, f := range []struct{ name, data, unseen string }{
		{"tabular-1", "data.csv", "new.csv"},
		{"text-1", "data.csv", "new.csv"},
		{"head-1", "data", "new"},
		{"lora-1", "data.csv", "new.csv"},
		{"gpt-1", "data.txt", ""},
		{"lora-chat-1", "data.csv", ""},
	} {
		t.Run(f.name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("..", "testdata", "runs", f.name))))
			t.Chdir(dir)

			type point struct {
				Run, Tag string
				Step     int
				Value    float64
			}
			curves := func() []point {
				return parsedAs[[]point](t, printedBy(t, "scalars", "run", "--run", "epochs/*", "--format", "json"))
			}
			stored := parsedAs[[]point](t, textOf(t, "curves.json"))
			require.NotEmpty(t, stored)
			assert.ElementsMatch(t, stored, curves())

			printedBy(t, "export", "run", "--out", "again")
			for _, model := range []string{"run", "export", "again"} {
				if f.unseen == "" {
					assert.Equal(t, textOf(t, "generated.txt"),
						printedBy(t, "generate", model, "--prompt", "my card", "--temperature", "0", "--tokens", "12"), model)
				} else {
					assertSameAnswers(t, textOf(t, "predictions.json"), printedBy(t, "predict", model, f.unseen, "--format", "json"), model)
				}
			}

			unfinished := filepath.Join("run", "frozen", "weights.index.tempstate42") // as a kill leaves it
			require.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(unfinished), 0o777), os.WriteFile(unfinished, nil, 0o666)))
			printedBy(t, "--logdir", "run", "--data", f.data)
			assert.NoFileExists(t, unfinished)
			after := curves()
			assert.Contains(t, after, stored[0], "a run that started again would have other points")
			lastEpoch := func(p point) bool { return p.Step == 4 }
			assert.False(t, slices.ContainsFunc(stored, lastEpoch))
			assert.True(t, slices.ContainsFunc(after, lastEpoch))
		})
	}
}

func assertSameAnswers(t *testing.T, want, got, model string) {
	type answer struct {
		Class         string
		Probabilities map[string]float64
	}
	wanted, given := parsedAs[[]answer](t, want), parsedAs[[]answer](t, got)
	require.NotEmpty(t, wanted)
	require.Len(t, given, len(wanted), model)
	for i := range wanted {
		assert.Equal(t, wanted[i].Class, given[i].Class, "%s, example %d", model, i)
		assert.InDeltaMapValues(t, wanted[i].Probabilities, given[i].Probabilities, 1e-4, "%s, example %d", model, i)
	}
}

func printedBy(t *testing.T, args ...string) string {
	t.Helper()
	status, stdout, stderr := executeApp(t, models.All(), args...)
	require.Zero(t, status, "%v: %s", args, stderr)
	return stdout
}

func textOf(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func parsedAs[T any](t *testing.T, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}
