package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/setting"
)

const eventFixtures = "../testdata/events"

// runEventsCommand runs a command that only reads event files, and returns its standard error.
func runEventsCommand(ctx context.Context, cmd *cobra.Command, stdout io.Writer, args ...string) (string, error) {
	var stderr strings.Builder
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetOut(stdout)
	cmd.SetErr(&stderr)
	cmd.SetArgs(append([]string{}, args...))
	err := cmd.ExecuteContext(ctx)
	return stderr.String(), err
}

// damagedEventFile holds the PyTorch fixture's loss, and then a record with a wrong checksum.
func damagedEventFile(t *testing.T) string {
	contents, err := os.ReadFile(eventFixtures + "/pytorch/events.out.tfevents.0")
	require.NoError(t, err)
	contents[bytes.Index(contents, []byte("new_style"))] ^= 1
	file := filepath.Join(t.TempDir(), "events.out.tfevents.0")
	require.NoError(t, os.WriteFile(file, contents, 0o666))
	return file
}

func TestScalarsCommandFilters(t *testing.T) {
	var out strings.Builder
	_, err := runEventsCommand(t.Context(), newScalarsCommand(), &out, eventFixtures,
		"--run", "./pytorch/", "--tag", "new*", "--format", "csv")
	require.NoError(t, err)
	assert.Equal(t, "run,tag,step,wall_time,value\npytorch,new_style,0,1000000000,0.5\npytorch,new_style,1,1000000000,0.5\n",
		out.String())

	out.Reset()
	_, err = runEventsCommand(t.Context(), newScalarsCommand(), &out, eventFixtures+"/tf2", "--tag", "los", "--format", "json")
	assert.ErrorContains(t, err, `it has "loss", "types"`)
	assert.Empty(t, out.String())

	for _, args := range [][]string{{}, {"a", "b"}, {eventFixtures, "--format", "xml"}} {
		_, err = runEventsCommand(t.Context(), newScalarsCommand(), &out, args...)
		assert.ErrorAs(t, err, &setting.UsageError{})
	}
}

func TestScalarsCommandEndsItsJSONBeforeReportingDamage(t *testing.T) {
	file := damagedEventFile(t)
	var out strings.Builder
	_, err := runEventsCommand(t.Context(), newScalarsCommand(), &out, file, "--format", "json", "--raw")
	assert.ErrorContains(t, err, file+": offset ")
	var points []any
	require.NoError(t, json.Unmarshal([]byte(out.String()), &points))
	assert.Len(t, points, 7)
}

// interruptingWriter cancels a command as soon as it has printed something.
type interruptingWriter struct {
	strings.Builder
	cancel func()
}

func (w *interruptingWriter) Write(text []byte) (int, error) {
	w.cancel()
	return w.Builder.Write(text)
}

func TestScalarsCommandPrintsWhileFollowing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	out := &interruptingWriter{cancel: cancel}
	stderr, err := runEventsCommand(ctx, newScalarsCommand(), out, eventFixtures+"/tf1",
		"--follow", "--tag", "loss", "--tag", "later", "--format", "json")
	assert.ErrorIs(t, err, context.Canceled)
	assert.Contains(t, stderr, `Waiting: so far, no match for the scalar tag "later"`)
	var points []any
	require.NoError(t, json.Unmarshal([]byte(out.String()), &points))
	assert.Len(t, points, 4)
}
