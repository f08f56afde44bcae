package job_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/job"
)

func TestAPretrainedLanguageModelsBatchesMixLongAndShort(t *testing.T) {
	rows := rowsOf(64, func(i int, _ *rand.Rand) map[string]any {
		return map[string]any{"prompt": "say", "completion": []string{"no", strings.Repeat("yes ", 3)}[i%2]}
	})
	var losses []float64 // at a rate of 0, one tells how many of a batch's answers are long
	trainOn(t, job.Spec{Rows: rows, Pretrained: "../pretrained/testdata/text/llama", Reading: data.Options{EvalSplit: -1}, Training: engine.Config{
		Epochs: 1, Options: map[string]string{"lr": "0"},
		OnStep: func(_ *engine.Run, s engine.StepResult) error {
			losses = append(losses, s.Loss)
			return nil
		},
	}})
	least, most := slices.Min(losses), slices.Max(losses)
	between := slices.DeleteFunc(losses, func(loss float64) bool { return math.Min(loss-least, most-loss) < (most-least)/100 })
	assert.Greater(t, len(between), 4, "sorting by length would leave at most one such batch in each quarter of the epoch")
}
