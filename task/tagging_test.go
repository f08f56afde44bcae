package task

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// testdata/seqeval_reference.py wrote the cases.
func TestEntitiesAndTheirScoresAreThoseOfSeqeval(t *testing.T) {
	var cases struct {
		Tags             [][]string
		Spans            [][]rawlabel.Span
		Truth, Predicted [][]int32
		Report           map[string]map[string]float64
	}
	file, err := os.ReadFile("testdata/seqeval.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(file, &cases))
	require.NotEmpty(t, cases.Tags)
	for i, tags := range cases.Tags {
		assert.Equal(t, cases.Spans[i], append([]rawlabel.Span{}, rawlabel.SpansOf(tags)...), tags)
	}

	schema := &tensor.Schema{Classes: []string{"A", "B"}}
	var truth [][]int32
	var predicted []int32
	for i, row := range cases.Truth { // with a token that begins no word, and whose tag must not count
		truth, predicted = append(truth, slices.Insert(row, 1, -1)), append(predicted, slices.Insert(cases.Predicted[i], 1, 1)...)
	}
	batch := tensor.Batch{tensor.LabelField: tensor.Ragged(truth), tensor.TokensField: tensor.Ragged(truth)}
	scores := Tagging.Score(schema, Tagging.Judge(schema, batch, tensor.Batch{"tags": tensor.Of(predicted, len(truth), len(truth[0]))}))
	assert.InDelta(t, cases.Report["micro avg"]["f1-score"], scores.Values["entity_f1"], 1e-12)
	for class, c := range scores.ByClass {
		got := map[string]float64{"precision": c.Precision(), "recall": c.Recall(), "f1-score": c.F1(), "support": float64(c.Support)}
		assert.InDeltaMapValues(t, cases.Report[schema.Classes[class]], got, 1e-12)
	}
}
