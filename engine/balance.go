package engine

import (
	"context"
	"fmt"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/task"
)

// classWeights gives each class of the training set the same total weight, and its examples a mean weight of 1.
func (c Config) classWeights(ctx context.Context) ([]float64, error) {
	if !c.Balance {
		return nil, nil
	}
	if c.Train == nil || len(c.Schema.Classes) == 0 {
		return nil, program.BadOption("balance", true, "it needs a training set with classes")
	}
	if task.Of(c.Schema) == task.MultiLabel {
		return nil, program.BadOption("balance", true, "with several labels, each has its own threshold, which already makes up for being rare; "+
			"--monitor macro_f1 picks the best epoch with all labels counting alike")
	}
	if task.Of(c.Schema) == task.Tagging {
		return nil, program.BadOption("balance", true, "most words are in no entity, so with all tags counting alike, a tagger would find "+
			"entities everywhere; leave it out, and add texts with the rare types")
	}
	labels, err := data.Labels(ctx, c.Train)
	if err != nil {
		return nil, fmt.Errorf("counting the classes to balance: %w", err)
	}
	if labels.DType().IsFloat() {
		return nil, program.BadOption("balance", true, "it needs labels that are class indices, not floats")
	}
	weights, present, all := make([]float64, len(c.Schema.Classes)), 0.0, floats(labels)
	for _, class := range all {
		if weights[int(class)]++; weights[int(class)] == 1 {
			present++
		}
	}
	for class, count := range weights {
		weights[class] = float64(len(all)) / present / max(count, 1)
	}
	return weights, nil
}
