package cli

import (
	"encoding/xml"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/summaries"
)

// plotTexts draws an SVG, and returns the texts in it and the command's notes.
func plotTexts(t *testing.T, args ...string) (texts []string, notes string) {
	file := filepath.Join(t.TempDir(), "new", "curves.SVG")
	notes, err := runEventsCommand(t.Context(), newPlotCommand(), io.Discard, append(args, "--out", file)...)
	require.NoError(t, err)
	contents, err := os.ReadFile(file)
	require.NoError(t, err)
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal(contents, &svg))
	return svg.Texts, notes
}

func TestPlotComparesRuns(t *testing.T) {
	runs := t.TempDir()
	for dir, tag := range map[string]string{
		"a/train": "loss", "a/epochs/train": "epoch/loss", "a/epochs/eval": "epoch/loss", "<b>&\x01/epochs/eval": "epoch/error",
	} {
		w, err := summaries.Create(filepath.Join(runs, dir), 1)
		require.NoError(t, err)
		require.NoError(t, w.Scalar(tag, 1, 0.5))
		require.NoError(t, w.Close())
	}
	texts, _ := plotTexts(t, runs)
	assert.Subset(t, texts, []string{"epoch/loss", "epoch/error", "epoch", "a train", "a eval", `<b>&\x01 eval`})
	assert.NotContains(t, texts, "loss")

	texts, notes := plotTexts(t, filepath.Join(runs, "a"), eventFixtures+"/keras", eventFixtures+"/tf2", "--tag", "loss")
	assert.Subset(t, texts, []string{"loss", "step"})
	assert.Contains(t, notes, `no match for the scalar tag "loss" in `+eventFixtures+"/keras")
	assert.Contains(t, notes, "is NaN at step 2")
}

func TestPlotDrawsThePointsBeforeDamage(t *testing.T) {
	out := filepath.Join(t.TempDir(), "curves.png")
	_, err := runEventsCommand(t.Context(), newPlotCommand(), io.Discard, damagedEventFile(t), "--out", out)
	assert.ErrorContains(t, err, "corrupt")
	file, err := os.Open(out)
	require.NoError(t, err)
	defer file.Close()
	picture, err := png.Decode(file)
	require.NoError(t, err)
	blue := 0
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if r, _, b, _ := picture.At(x, y).RGBA(); b > 2*r {
				blue++
			}
		}
	}
	assert.Greater(t, blue, picture.Bounds().Dx(), "a line crosses the picture")
}

func TestPlotRefusesBadRequests(t *testing.T) {
	out := filepath.Join(t.TempDir(), "curves.png")
	for _, args := range [][]string{{"--out", out}, {eventFixtures}, {eventFixtures, "--out", out + ".jpg"}} {
		_, err := runEventsCommand(t.Context(), newPlotCommand(), io.Discard, args...)
		assert.ErrorAs(t, err, &setting.UsageError{})
	}
	_, err := runEventsCommand(t.Context(), newPlotCommand(), io.Discard, eventFixtures+"/tf1", "--tag", "los", "--out", out)
	assert.ErrorContains(t, err, `it has "loss"`)
	assert.NoFileExists(t, out)
}
