package task

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

func TestSeveralLabelsAreScoredByTheirCounts(t *testing.T) {
	s := &tensor.Schema{Classes: []string{"a", "b", "c"}}
	truth := tensor.Of([]float32{1, 0, 0, 1, 1, 0, 0, 0, 0, 1, 0, 1}, 4, 3)
	outcomes := MultiLabel.Judge(s, tensor.Batch{"label": truth}, tensor.Batch{"labels": tensor.Of([]int32{1, 0, 0, 0, 1, 0, 0, 1, 0, 1, 0, 0}, 4, 3)})
	scores := MultiLabel.Score(s, outcomes)
	assert.Equal(t, ByClass{{3, 2, 2}, {1, 2, 1}, {1, 0, 0}}, scores.ByClass)
	assert.InDelta(t, 6.0/9, scores.Values["micro_f1"], 1e-12)
	assert.InDelta(t, (4.0/5+2.0/3+0)/3, scores.Values["macro_f1"], 1e-12)
	assert.Zero(t, outcomes[0].Badness())
	assert.Equal(t, Record{{"true", []string{"a", "b"}}, {"predicted", []string{"b"}}}, MultiLabel.Mistake(s, outcomes[1], JSON))
	_, answer := MultiLabel.Baseline(s, truth)
	assert.Equal(t, "[a]", answer)
}
