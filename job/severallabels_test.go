package job_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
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
