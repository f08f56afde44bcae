package job

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"gonum.org/v1/gonum/stat"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// Result is how a run ended, and what it is worth.
type Result struct {
	engine.Status
	// Scores are those of the last epoch: on the test set, over the folds, or else in training.
	// They are nil if the run has not moved on.
	Scores map[string]float64
	// Headline is the tag of the score by which the task is judged. ScoredOn says in words on which examples.
	Headline, ScoredOn string
	// Interval is the least and the most that the headline score is likely to be on new examples, with a chance of 95%.
	// It is nil if no example was held out.
	Interval []float64
	// Baseline is nil for a task or a model that has none.
	Baseline *Baseline
	// Warnings say what is wrong with the data or poor about the result, and what to try.
	Warnings []string
	// Notes are all that Training.OnNote was told: what was found, guessed and chosen.
	Notes []string
}

// Baseline is the score of the best answer that ignores the input, which is learned from the training examples.
// For a language model it is the score before tuning, and has no Answer.
type Baseline struct {
	Tag    string
	Value  float64
	Answer string
}

// verdict is a result with the evidence for it.
type verdict struct {
	*Result
	config   engine.Config
	baseline map[string]float64
	spreads  spreads
}

// judge fills in the scores and what they are worth. held is nil if no example was held out.
func (j *Job) judge(ctx context.Context, r *Result, held *engine.HeldOut) error {
	if r.Scores, r.ScoredOn = r.Eval, j.describeHeldOut(); r.Eval == nil {
		r.Scores, r.ScoredOn, held = r.Train, "the training examples", nil
	}
	schema := j.Config.Train.Schema()
	if schema.Forecast != nil {
		j.judgeForecast(r, held)
		return nil
	}
	t := task.Of(&schema)
	for _, tag := range []string{"loss", t.Headline(false), t.Headline(j.Config.Balance)} {
		if _, ok := r.Scores[tag]; ok {
			r.Headline = tag
		}
	}
	if r.Headline == "" {
		return nil
	}
	v := verdict{Result: r, config: j.Config}
	constant, answer, err := j.baselineOutcomes(ctx, r.Eval != nil)
	if constant != nil && r.Headline != "loss" {
		v.baseline = t.Score(&schema, constant).Values
		if _, ranks := r.Scores["auc"]; ranks {
			v.baseline["auc"] = 0.5
		}
		r.Baseline = &Baseline{r.Headline, v.baseline[r.Headline], answer}
	} else if r.Untuned != nil && r.Eval != nil {
		v.baseline, r.Baseline = r.Untuned, &Baseline{Tag: r.Headline, Value: r.Untuned[r.Headline]}
	}
	switch {
	case held == nil:
	case held.Outcomes != nil && r.Headline != "loss":
		v.spreads = measureSpreads(len(held.Outcomes), j.groupsOf(held.Examples), func(draw []int) (_, baseline map[string]float64) {
			if len(constant) == len(held.Outcomes) {
				baseline = t.Score(&schema, pick(constant, draw)).Values
				baseline["auc"] = 0.5
			}
			return t.Score(&schema, pick(held.Outcomes, draw)).Values, baseline
		})
	case r.Headline == "loss" && len(held.Losses) > 1:
		v.spreads = measureSpreads(len(held.Losses), nil, func(draw []int) (_, _ map[string]float64) {
			return map[string]float64{"loss": stat.Mean(pick(held.Losses, draw), nil)}, nil
		})
	case !words.LowerIsBetter(r.Headline):
		v.spreads.independent = max(len(held.Examples), sizeOf(j.Config.Eval))
	}
	if v.spreads.independent > 0 {
		r.Interval = v.spreads.interval(r.Headline, r.Scores[r.Headline], schema.HeldOutBy != "")
	}
	if r.Interval != nil && j.Config.Folds != nil {
		allowForMoreExamples(r.Headline, r.Interval)
	}
	r.Warnings = v.warnings()
	return err
}

func pick[T any](all []T, draw []int) []T {
	picked := make([]T, len(draw))
	for i, index := range draw {
		picked[i] = all[index]
	}
	return picked
}

func sizeOf(source data.Source) int {
	if source == nil {
		return 0
	}
	return source.Len()
}

func (j *Job) groupsOf(examples []int) []int {
	if j.set == nil || j.set.Groups == nil || examples == nil || j.Config.Eval != j.set.Eval { // a program may have replaced the set
		return nil
	}
	return pick(j.set.Groups, examples)
}

func (j *Job) describeHeldOut() string {
	tested := 0
	for _, fold := range j.Config.Folds {
		tested += len(fold.Test)
	}
	switch folds := len(j.Config.Folds); {
	case folds == 0:
		return words.Count(sizeOf(j.Config.Eval), "test example")
	case j.Config.Train.Schema().HeldOutBy != "":
		return "the latest " + words.Count(tested, "row")
	case folds == 1:
		return words.Count(tested, "held-out example")
	default:
		return fmt.Sprintf("%s in %d folds", words.Count(tested, "example"), folds)
	}
}

// baselineOutcomes judges the constant answer on the examples that gave the scores, in the order of engine.HeldOut.
func (j *Job) baselineOutcomes(ctx context.Context, heldOut bool) (outcomes []task.Outcome, answer string, err error) {
	c, schema := j.Config, j.Config.Train.Schema()
	if label, ok := schema.Field(tensor.LabelField); !ok || tensor.IsRagged(label) {
		return nil, "", nil
	}
	pairs := [][2]data.Source{{c.Train, c.Train}}
	if heldOut && c.Eval != nil {
		pairs[0][1] = c.Eval
	} else if heldOut {
		pairs = nil
		for _, fold := range c.Folds {
			pairs = append(pairs, [2]data.Source{data.Subset(c.Train, fold.Train), data.Subset(c.Train, fold.Test)})
		}
	}
	for _, pair := range pairs {
		learned, err := data.Labels(ctx, pair[0])
		labels, other := data.Labels(ctx, pair[1])
		if err = cmp.Or(err, other); err != nil {
			return nil, "", fmt.Errorf("measuring the baseline: %w", err)
		}
		var outputs data.Batch
		outputs, answer = task.Of(&schema).Baseline(&schema, learned)
		for name, one := range outputs {
			all := data.Field{DType: one.DType(), Shape: append([]int{pair[1].Len()}, one.Shape()[1:]...)}
			outputs[name] = tensor.View(all, bytes.Repeat(one.Bytes(), pair[1].Len()))
		}
		outcomes = append(outcomes, task.Of(&schema).Judge(&schema, data.Batch{tensor.LabelField: labels}, outputs)...)
	}
	return outcomes, answer, nil
}
