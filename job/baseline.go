package job

import (
	"bytes"
	"cmp"
	"context"
	"math"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/task"
)

// Baseline is the score of the best answer that ignores the input, which is learned from the training set.
type Baseline struct {
	// Tag names the task's headline score.
	Tag    string
	Value  float64
	Answer string

	examples int
	// effective is the number of equally weighted labels that would make a score as certain. It is 0 for a score that is an error.
	effective float64
}

// measureBaseline returns nil unless the scores have one that a constant answer can be compared with.
func (j *Job) measureBaseline(ctx context.Context, scored data.Source, scores map[string]float64) (*Baseline, error) {
	schema := j.Config.Train.Schema()
	t := task.Of(&schema)
	b := &Baseline{Tag: t.Headline(j.Config.Balance), examples: scored.Len()}
	if _, ok := scores[b.Tag]; !ok {
		b.Tag = t.Headline(false)
	}
	label, labelled := schema.Field(tensor.LabelField)
	if _, ok := scores[b.Tag]; !ok || !labelled || tensor.IsRagged(label) {
		return nil, nil
	}
	learned, err := data.Labels(ctx, j.Config.Train)
	labels, other := data.Labels(ctx, scored)
	if err = cmp.Or(err, other); err != nil {
		return nil, err
	}
	var outputs data.Batch
	outputs, b.Answer = t.Baseline(&schema, learned)
	for name, one := range outputs {
		all := data.Field{DType: one.DType(), Shape: append([]int{scored.Len()}, one.Shape()[1:]...)}
		outputs[name] = tensor.View(all, bytes.Repeat(one.Bytes(), scored.Len()))
	}
	outcomes := t.Judge(&schema, data.Batch{tensor.LabelField: labels}, outputs)
	if outcomes == nil {
		return nil, nil
	}
	constant := t.Score(&schema, outcomes)
	b.Value, b.effective = constant.Values[b.Tag], float64(constant.ByClass.Total().Support)
	if b.Tag != t.Headline(false) {
		present, rarity := 0.0, 0.0
		for _, class := range constant.ByClass {
			if class.Support > 0 {
				present, rarity = present+1, rarity+1/float64(class.Support)
			}
		}
		b.effective = present * present / rarity
	}
	return b, nil
}

// errorOf turns a score into one that is 0 for a perfect model.
func (b *Baseline) errorOf(score float64) float64 {
	if b.effective > 0 {
		return 1 - score
	}
	return score
}

// beatenBy asks for more than luck would give: about one guesser in twenty gains 1.64 standard errors.
func (b *Baseline) beatenBy(score float64) bool {
	margin := 0.03 * b.Value
	if b.effective > 0 {
		margin = 1.64 * math.Sqrt(b.Value*(1-b.Value)/b.effective)
	}
	return b.errorOf(score) == 0 || b.errorOf(score) < b.errorOf(b.Value)-margin
}

// overfits reports whether the test set loses a good part of what training has gained on the baseline.
func (b *Baseline) overfits(training, test float64) bool {
	training, test = b.errorOf(training), b.errorOf(test)
	noise := 0.0
	if b.effective > 0 {
		noise = math.Sqrt(test * (1 - test) / b.effective)
	}
	return test > 1.5*training && test-noise-training > 0.3*b.errorOf(b.Value)
}
