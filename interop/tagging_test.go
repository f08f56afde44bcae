//go:build interop

package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/trunkcheck"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

func compareEntities(t *testing.T, texts, models, folders []string) {
	listed, err := json.Marshal(texts)
	require.NoError(t, err)
	var theirs [][][]task.Entity
	require.NoError(t, json.Unmarshal(runPyTorch(t, append([]string{"tagging.py", string(listed)}, folders...)...), &theirs))
	for i, name := range models {
		model, err := job.LoadWith(t.Context(), name, engine.LoadConfig{Precision: "float32"})
		require.NoError(t, err)
		predictions, err := model.Predict(t.Context(), texts)
		require.NoError(t, err)
		require.NoError(t, model.Close())
		require.NotEmpty(t, theirs[i][0], name)
		for row, p := range predictions {
			require.Len(t, p.Entities, len(theirs[i][row]), name)
			for j, want := range theirs[i][row] {
				assert.InDelta(t, want.Probability, p.Entities[j].Probability, trunkcheck.Tolerance, name)
				want.Text, want.Probability = string([]rune(texts[row])[want.Start:want.End]), p.Entities[j].Probability
				assert.Equal(t, want, p.Entities[j], name)
			}
		}
	}
}

func TestAPublishedTaggerFindsWhatItsPipelineFinds(t *testing.T) {
	name := []string{"dslim/bert-base-NER"}
	compareEntities(t, []string{
		"  Zoë Saldaña's flight from São Paulo to the U.S. (via Jean-Luc Picard) was run by Air France-KLM.", "Nothing here.",
	}, name, name)
}

func TestTransformersAndPEFTLoadExportedTaggers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ferries.conll")
	const sentences = "The O\nferry B-BOAT\nleaves I-BOAT\nthe O\nharbour B-PLACE\n\nwalk B-PLACE\nthere O\n\n"
	require.NoError(t, os.WriteFile(file, []byte(strings.Repeat(sentences, 20)), 0o600))
	var models, folders []string
	for _, name := range []string{"bert all", "distilbert head", "roberta lora", "xlm-roberta all", "modernbert lora"} {
		source, tune, _ := strings.Cut(name, " ")
		run, folder := t.TempDir(), t.TempDir()
		_, err := job.Train(t.Context(), job.Spec{
			Data: file, Dir: run, Pretrained: "../pretrained/testdata/text/" + source, Tune: tune,
			Reading: data.Options{EvalSplit: -1}, Training: engine.Config{Epochs: 3, BatchSize: 4, Options: map[string]string{"lr": "0.02"}},
		})
		require.NoError(t, err)
		model, err := job.Load(t.Context(), run)
		require.NoError(t, err)
		require.NoError(t, model.ExportPretrained(folder, tune == "lora"))
		require.NoError(t, model.Close())
		if models, folders = append(models, run), append(folders, folder); tune != "lora" { // an export is a published model too
			models, folders = append(models, folder), append(folders, folder)
		}
	}
	compareEntities(t, []string{"The ferry leaves the other harbour, and we'll walk (there)."}, models, folders)
}
