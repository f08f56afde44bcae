package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
)

// Evaluation is what a trained model scored on a data set.
type Evaluation struct {
	Examples int
	// Values holds each scalar's mean over the examples, and each metric's value, by tag.
	Values map[string]float64
	// Classes names the indices in Confusion, which counts the examples for each pair {true class, predicted class}
	// that occurs. Both are nil unless the model classifies: it has an output "classes", "probabilities"
	// or "logits" that matches an integer "label", or it records a confusion matrix.
	Classes   []string
	Confusion map[[2]int]int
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
	if source == nil || source.Len() == 0 {
		return nil, errors.New("there are no examples to evaluate")
	}
	classes := source.Schema().Classes
	if trained := m.info.Schema; trained != nil {
		if err := checkAlike(*trained, source.Schema()); err != nil {
			return nil, err
		}
		classes = trained.Classes
	}
	loader, err := data.NewLoader(source, data.LoaderConfig{BatchSize: m.batchSize})
	if err != nil {
		return nil, err
	}
	tally := confusionTally{classes: len(classes), counts: map[[2]int]int{}}
	e, err := m.machine.Eval.Evaluate(ctx, loader.Epoch(ctx, 1, 0), machine.EvalOptions{Each: func(batch, outputs data.Batch) error {
		if err := tally.add(batch, outputs); err != nil || each == nil {
			return err
		}
		return each(batch, outputs)
	}})
	if err != nil {
		return nil, m.unlessClosed(err)
	}
	if tally.counts == nil {
		tally = recordedConfusion(m.machine.Eval.Program.Metrics, e.Sums)
	}
	result := &Evaluation{Examples: e.Examples, Values: e.Values, Confusion: tally.counts}
	if tally.counts != nil {
		result.Classes = slices.Clone(classNames(classes, tally.classes))
	}
	return result, nil
}

// confusionTally is sparse, so that it suits any number of classes.
type confusionTally struct {
	classes int
	// counts becomes nil once the model turns out not to predict the classes.
	counts map[[2]int]int
}

func (c *confusionTally) add(batch, outputs data.Batch) error {
	label, labelled := batch["label"]
	if c.counts == nil || c.classes == 0 || !labelled || label.DType().IsFloat() {
		c.counts = nil
		return nil
	}
	truth, predicted := data.Values[int64](label.Convert(data.Int64)), predictedClasses(outputs, c.classes)
	isNoClass := func(class int64) bool { return class < 0 || class >= int64(c.classes) }
	if len(predicted) != len(truth) || slices.ContainsFunc(truth, isNoClass) || slices.ContainsFunc(predicted, isNoClass) {
		c.counts = nil
		return nil
	}
	for i := range truth {
		c.counts[[2]int{int(truth[i]), int(predicted[i])}]++
	}
	return nil
}

// neverPredicted lists the classes that had examples on some worker, and were no worker's answer.
func (c *confusionTally) neverPredicted(group *cluster.Group) (classes []int, err error) {
	if c.classes == 0 {
		return nil, nil
	}
	totals := make([]float64, 2*c.classes)
	truth, predicted := totals[:c.classes], totals[c.classes:]
	for pair, count := range c.counts {
		truth[pair[0]] += float64(count)
		predicted[pair[1]] += float64(count)
	}
	err = group.Sum(totals)
	for class := range c.classes {
		if truth[class] > 0 && predicted[class] == 0 {
			classes = append(classes, class)
		}
	}
	return classes, err
}

func predictedClasses(outputs data.Batch, classes int) (predicted []int64) {
	if t, ok := outputs["classes"]; ok && !t.DType().IsFloat() {
		return data.Values[int64](t.Convert(data.Int64))
	}
	for _, name := range []string{"probabilities", "logits"} {
		if shape := outputs[name].Shape(); len(shape) > 1 && shape[len(shape)-1] == classes {
			for row := range slices.Chunk(data.Values[float32](outputs[name]), classes) {
				predicted = append(predicted, int64(max(0, slices.Index(row, slices.Max(row)))))
			}
			break
		}
	}
	return predicted
}

// recordedConfusion returns the first confusion matrix that the model declares, if any.
func recordedConfusion(metrics []program.Metric, sums [][]float64) confusionTally {
	for i, metric := range metrics {
		if metric.Kind != program.ConfusionMetric || len(metric.Shape) != 2 || metric.Shape[0] != metric.Shape[1] {
			continue
		}
		c := confusionTally{classes: metric.Shape[0], counts: map[[2]int]int{}}
		for cell, sum := range sums[i] {
			if sum >= 0.5 {
				c.counts[[2]int{cell / c.classes, cell % c.classes}] = int(sum + 0.5)
			}
		}
		return c
	}
	return confusionTally{}
}
