package job_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/job"
)

func TestListsInMemoryAreLearnedAsSeveralLabels(t *testing.T) {
	type note struct {
		Text string
		Tags []string
	}
	kinds := []note{{"sun", []string{"hot"}}, {"rain", []string{"wet"}}, {"sun rain", []string{"hot", "wet"}}, {"nothing", nil}}
	var rows []note
	for i := range 120 {
		rows = append(rows, note{fmt.Sprint(kinds[i%4].Text, " today ", i), kinds[i%4].Tags})
	}
	model := trainAndLoad(t, job.Spec{Rows: rows, Reading: data.Options{Folds: 1}})
	for _, kind := range kinds {
		predictions, err := model.Predict(t.Context(), kind.Text+" today 7")
		require.NoError(t, err)
		text, err := json.Marshal(predictions[0])
		require.NoError(t, err)
		var written struct{ Labels []string }
		require.NoError(t, json.Unmarshal(text, &written))
		assert.NotNil(t, written.Labels, "no labels are an empty list")
		assert.ElementsMatch(t, kind.Tags, written.Labels, kind.Text)
	}
}

func TestSeveralLabelsAreNotAdvisedToBalance(t *testing.T) {
	var rows []map[string]any
	for i := range 200 {
		rows = append(rows, map[string]any{"x": i % 2, "common": min(i%9, 1), "rare": 1 - min(i%49, 1)})
	}
	result := trainOn(t, job.Spec{Rows: rows, Label: "common,rare", Model: "mlp", Reading: data.Options{Folds: 2}, Training: engine.Config{Epochs: 10}})
	warnings := strings.Join(result.Warnings, "\n")
	assert.Contains(t, warnings, "never predicts 1 class: rare")
	assert.NotContains(t, warnings, "--balance")
}
