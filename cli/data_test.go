package cli

import (
	"bytes"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/setting"
)

func runDataCommand(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	cmd := newDataCommand()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestDataReportsAndDrawsAContactSheet(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sheet.png")
	out, err := runDataCommand(t, "--contact-sheet", path, "--image-size", "14x28")
	require.NoError(t, err)
	assert.Contains(t, out, "6,000 training and 1,000 test examples, 14×28×1 images, 10 classes")
	assert.Regexp(t, `9 +Ankle boot +602 +95\n`, out)
	assert.Contains(t, out, "checked all 7000 examples")

	file, err := os.ReadFile(path)
	require.NoError(t, err)
	sheet, err := png.Decode(bytes.NewReader(file))
	require.NoError(t, err)
	shades := map[uint32]bool{}
	for i := range 100 * 50 { // within the first image
		red, _, _, _ := sheet.At(10+i%100, 10+i/100).RGBA()
		shades[red] = true
	}
	assert.Greater(t, len(shades), 20)
}

func TestDataKeepsClassNamesFromActingOnTheTerminal(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.csv")
	require.NoError(t, os.WriteFile(path, []byte("x,c\x1b[1m,kind\n1,a,\x1b[2J\n2,b,\x1b[2J\n3,a,b\n"), 0o644))
	out, err := runDataCommand(t, path, "--label", "kind")
	require.NoError(t, err)
	assert.Contains(t, out, `"\x1b[2J"`)
	assert.NotContains(t, out, "\x1b")
}

func TestDataRefusesWrongUsage(t *testing.T) {
	for _, args := range [][]string{{"a", "b"}, {"--eval-split", "1"}, {"--task", "guess"}, {"--channels", "2"},
		{"--contact-sheet", "data.csv"}} {
		_, err := runDataCommand(t, args...)
		assert.ErrorAs(t, err, new(setting.UsageError), "%v", args)
	}
}
