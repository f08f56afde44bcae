package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/task"
)

// Evaluation is what a trained model scored on a data set.
type Evaluation struct {
	Examples int
	// Values holds each scalar's mean over the examples, and each metric's value, by tag. A classifier also gets
	// "balanced_accuracy" and "macro_f1", and "auc" for two classes. A float "label" with the output "values" gives "r2".
	Values map[string]float64
	// Classes names the indices in Confusion, which counts the examples for each pair {true class, predicted class}
	// that occurs. Both are nil unless the model classifies: it has an output "classes", "probabilities"
	// or "logits" that matches an integer "label", or it records a confusion matrix.
	Classes   []string
	Confusion map[[2]int]int
	// ByClass gives the precision, recall and F1 of each of Classes.
	ByClass task.ByClass
	// Outcomes holds how the model did on each example, in order. It is nil unless the outputs are those of the run's task.
	Outcomes []task.Outcome
}

// Evaluate runs a run's model over every example of source once, in batches of the size that it was trained with.
// On the run's test set, it gives the values that training recorded for the checkpoint. It writes nothing.
func (m *Trained) Evaluate(ctx context.Context, source data.Source) (*Evaluation, error) {
	return m.EvaluateEach(ctx, source, nil)
}

// EvaluateEach is Evaluate, and shows each batch to each, in the source's order, with the model's outputs for it.
// The batch lasts until each returns. An error from each ends the evaluation.
func (m *Trained) EvaluateEach(ctx context.Context, source data.Source,
	each func(batch, outputs data.Batch) error) (*Evaluation, error) {
	if err := m.usableRun(ctx, "evaluate"); err != nil {
		return nil, err
	}
	if !m.evaluates {
		return nil, fmt.Errorf("cannot evaluate %s: it has no head, or was loaded with NoEvaluation or Embedding", m.info.Dir)
	}
	if source == nil || source.Len() == 0 {
		return nil, errors.New("there are no examples to evaluate")
	}
	schema := source.Schema()
	if trained := m.info.Schema; trained != nil {
		if err := checkAlike(*trained, schema); err != nil {
			return nil, err
		}
		schema.Task, schema.Classes = trained.Task, trained.Classes
	}
	loader, err := data.NewLoader(source, data.LoaderConfig{BatchSize: m.batchSize, GroupByLength: each == nil})
	if err != nil {
		return nil, err
	}
	scores := newScorer(m.machine.Eval.Program, &schema)
	e, err := m.machine.Eval.Evaluate(ctx, loader.Epoch(ctx, 1, 0), machine.EvalOptions{Each: func(shard data.Shard, outputs data.Batch) error {
		if err := scores.add(shard, outputs); err != nil || each == nil {
			return err
		}
		return each(shard.Batch, outputs)
	}})
	if err != nil {
		return nil, m.unlessClosed(err)
	}
	scored, err := scores.finish(nil, e.Values)
	if scored.ByClass == nil {
		scored = recordedConfusion(m.machine.Eval.Program.Metrics, e.Sums)
	}
	result := &Evaluation{Examples: e.Examples, Values: e.Values, ByClass: scored.ByClass, Confusion: scored.Confusion, Outcomes: scores.byExample()}
	if scored.ByClass != nil {
		result.Classes = slices.Clone(classNames(schema.Classes, len(scored.ByClass)))
	}
	return result, err
}
