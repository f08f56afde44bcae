package cli

import (
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/models"
)

func listedMistakes(t *testing.T, args ...string) []map[string]any {
	stdout, _, err := useModel(t, newEvalCommand(), append(args, "--json")...)
	require.NoError(t, err)
	var report struct{ Mistakes []map[string]any }
	require.NoError(t, json.Unmarshal([]byte(stdout), &report), stdout)
	return report.Mistakes
}

func TestMistakesNameTheMislabelledRows(t *testing.T) {
	trainOnTable(t, models.MLP().Build, lowOrHigh)
	table := "x,y\n" + strings.Repeat("0,=low()\n", 9) + "70,=low()\n" + strings.Repeat("99,\"high, really\"\n", 9) + "99,=low()\n"
	require.NoError(t, os.WriteFile("other.csv", []byte(table), 0o666))
	got := listedMistakes(t, "run", "--data", "other.csv", "--mistakes", "5")
	require.Len(t, got, 2)
	assert.Equal(t, []any{"other.csv:21", "other.csv:11"}, []any{got[0]["input"], got[1]["input"]})
	assert.Equal(t, []any{"=low()", "high, really"}, []any{got[0]["true_class"], got[0]["predicted_class"]})

	stdout, _, err := useModel(t, newPredictCommand(), "run", "other.csv", "--format", "json")
	require.NoError(t, err)
	var predicted []struct{ Probabilities map[string]float64 }
	require.NoError(t, json.Unmarshal([]byte(stdout), &predicted))
	assert.InDelta(t, predicted[9].Probabilities["=low()"], got[1]["true_probability"], 1e-5)
	assert.InDelta(t, predicted[9].Probabilities["high, really"], got[1]["predicted_probability"], 1e-5)

	stdout, _, err = useModel(t, newEvalCommand(), "run", "--data", "other.csv", "--mistakes", "1")
	require.NoError(t, err)
	assert.Regexp(t, `mistakes \(1 of 2\).*\ninput .*\nother.csv:21  =low\(\)  high, really +[01]\.\d{4} +0\.\d{4}\n$`, stdout)
	_, _, err = useModel(t, newEvalCommand(), "run", "--contact-sheet", "sheet.png")
	assert.ErrorContains(t, err, "needs images")
}

func TestMistakesOfARegressionAreItsLargestMisses(t *testing.T) {
	trainOnTable(t, models.MLP().Build, fallingPrice)
	require.NoError(t, os.WriteFile("other.csv", []byte("x,y\n1,-102\n2,5000\n3,-106\n4,-9000\n"), 0o666))
	got := listedMistakes(t, "run", "--data", "other.csv", "--mistakes", "2")
	require.Len(t, got, 2)
	assert.Equal(t, []any{"other.csv:5", -9000.0, "other.csv:3"}, []any{got[0]["input"], got[0]["true"], got[1]["input"]})
	assert.InDelta(t, got[0]["predicted"].(float64)+9000, got[0]["miss"], 0.01)
}

func writePlainImage(t *testing.T, path string, fill color.RGBA) {
	img := image.NewRGBA(image.Rect(0, 0, 4, 4))
	draw.Draw(img, img.Rect, image.NewUniform(fill), image.Point{}, draw.Src)
	var file strings.Builder
	require.NoError(t, png.Encode(&file, img))
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(file.String()), 0o666))
}

func TestAContactSheetShowsTheMistakenImages(t *testing.T) {
	t.Chdir(t.TempDir())
	for i := range uint8(12) {
		writePlainImage(t, fmt.Sprintf("photos/red/%d.png", i), color.RGBA{200 + i, i, i, 255})
		writePlainImage(t, fmt.Sprintf("photos/blue/%d.png", i), color.RGBA{i, i, 200 + i, 255})
	}
	set, err := data.Open(t.Context(), "photos", data.Options{EvalSplit: -1})
	require.NoError(t, err)
	defer set.Close()
	require.NoError(t, engine.Train(t.Context(), models.MLP().Build,
		engine.Config{Dir: "run", Train: set.Train, Epochs: 3, BatchSize: 4}))
	args := []string{"run", "--data", "photos", "--contact-sheet", "sheet.png"}
	assert.Equal(t, []map[string]any{}, listedMistakes(t, args...))
	assert.NoFileExists(t, "sheet.png")

	misfiled := color.RGBA{222, 3, 4, 255}
	writePlainImage(t, "photos/blue/00.png", misfiled)
	got := listedMistakes(t, args...)
	require.Len(t, got, 1)
	assert.Equal(t, "photos/blue/00.png", got[0]["input"])
	file, err := os.Open("sheet.png")
	require.NoError(t, err)
	defer file.Close()
	sheet, err := png.Decode(file)
	require.NoError(t, err)
	assert.Equal(t, misfiled, color.RGBAModel.Convert(sheet.At(50, 50)))

	for want, flags := range map[string][]string{
		"ends in .png":     {"--contact-sheet", "sheet.jpg"},
		"at most 256":      {"--contact-sheet", "sheet.png", "--mistakes", "257"},
		"make that folder": {"--contact-sheet", "absent/sheet.png"},
	} {
		_, _, err := useModel(t, newEvalCommand(), append(flags, "run")...)
		assert.ErrorContains(t, err, want)
	}
}
