package job_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/job"
)

func trainAndLoad(t *testing.T, spec job.Spec) *job.Model {
	spec.Dir = t.TempDir()
	result, err := job.Train(t.Context(), spec)
	require.NoError(t, err)
	model, err := job.Load(t.Context(), result.Dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model
}

func classesOf(t *testing.T, model *job.Model, inputs ...any) (classes []string) {
	predictions, err := model.Predict(t.Context(), inputs...)
	require.NoError(t, err)
	for _, p := range predictions {
		classes = append(classes, p.Class)
	}
	return classes
}

func TestTextsInMemoryAreLearnedAndClassified(t *testing.T) {
	var rows job.Texts
	for i := range 80 {
		rows.Texts = append(rows.Texts, fmt.Sprint([]string{"good ", "bad "}[i%2], i))
		rows.Labels = append(rows.Labels, []string{"praise", "complaint"}[i%2])
	}
	model := trainAndLoad(t, job.Spec{Rows: rows})
	assert.Equal(t, []string{"complaint", "praise", "complaint"}, classesOf(t, model, "bad", []string{"good", "bad 7"}))
}

func TestMapsInMemoryGiveARegressionThatResumes(t *testing.T) {
	var rows []map[string]any
	for i := range 200 {
		rows = append(rows, map[string]any{"area": i % 97, "price": 3.5*float64(i%97) + float64(i%5*6), "floor": i % 5})
	}
	spec := job.Spec{Rows: rows, Label: "price", Dir: t.TempDir(), Training: engine.Config{Epochs: 12, MaxSteps: 5}}
	_, err := job.Train(t.Context(), spec)
	require.NoError(t, err)
	spec.Training = engine.Config{}
	result, err := job.Train(t.Context(), spec)
	require.NoError(t, err)
	assert.Equal(t, 12, result.Epoch, "the length is the stored one")
	assert.Less(t, result.Scores["rmse"], result.Baseline.Value/3)

	model, err := job.Load(t.Context(), result.Dir)
	require.NoError(t, err)
	defer model.Close()
	predictions, err := model.Predict(t.Context(), struct{ Area, Floor int }{40, 1})
	require.NoError(t, err)
	assert.InDelta(t, 140, predictions[0].Values[0], 35)
	_, err = model.Predict(t.Context(), 40)
	assert.ErrorContains(t, err, "takes a struct or a map with area, floor")
}

func TestImagesArePathsOrContents(t *testing.T) {
	folder := photos.RedAndBlue(t, 24)
	model := trainAndLoad(t, job.Spec{Data: folder, Model: "mlp", Training: engine.Config{Epochs: 3}})
	red, err := filepath.Glob(filepath.Join(folder, "red", "*"))
	require.NoError(t, err)
	blue, err := filepath.Glob(filepath.Join(folder, "blue", "*"))
	require.NoError(t, err)
	contents, err := os.ReadFile(blue[0])
	require.NoError(t, err)
	assert.Equal(t, []string{"red", "blue"}, classesOf(t, model, red[0], contents))
}

func TestAWrongSpecIsRefused(t *testing.T) {
	for want, spec := range map[string]job.Spec{
		"either Data or Rows":       {Data: "a.csv", Rows: []int{1}},
		"row 1 is a int":            {Rows: []int{1}},
		"with at least one":         {Rows: []map[string]any{}},
		"there are 1 texts, but 0":  {Rows: job.Texts{Texts: []string{"a"}}},
		"it must be resnet, cnn":    {Model: "transformer"},
		"--tune needs --pretrained": {Tune: "all"},
		`no column "price" for the`: {Rows: []struct{ A, B int }{{1, 2}}, Label: "price"},
	} {
		_, err := job.Open(t.Context(), spec)
		assert.ErrorContains(t, err, want)
	}
}
