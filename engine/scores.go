package engine

import (
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/cluster"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/task"
)

// scoreTags lists the scores that an evaluation works out from the outputs of p, unless the model records them itself.
func scoreTags(p *program.Program, schema *data.Schema) []string {
	if schema == nil {
		return nil
	}
	return task.Of(schema).Tags(schema, func(name string, width int) bool {
		return slices.ContainsFunc(p.Outputs, func(port program.Port) bool {
			return port.Name == name && len(port.Shape) > 0 && port.Shape[0] == -1 && program.Size(port.Shape[1:]) == width
		})
	})
}

// scorer has the task judge a model's outputs, batch by batch.
type scorer struct {
	schema *data.Schema
	tags   []string
	// outcomes are in the order of the batches, and examples holds the index of each in its source.
	outcomes []task.Outcome
	examples []int
	// unfit is set once the model's outputs turn out not to be the task's.
	unfit bool
}

func newScorer(p *program.Program, schema *data.Schema) *scorer {
	return &scorer{schema: schema, tags: scoreTags(p, schema)}
}

func (s *scorer) add(shard data.Shard, outputs data.Batch) error {
	outcomes := task.Of(s.schema).Judge(s.schema, shard.Batch, outputs)
	s.outcomes, s.examples, s.unfit = append(s.outcomes, outcomes...), append(s.examples, shard.Indices...), s.unfit || outcomes == nil
	return nil
}

// finish adds the scores over all workers to values, but for those that the data leaves undefined.
func (s *scorer) finish(group *cluster.Group, values map[string]float64) (scores task.Scores, err error) {
	if s.unfit {
		s.outcomes = nil
	}
	if group.Size() > 1 {
		s.outcomes, err = gather(group, s.outcomes)
	}
	if err != nil || len(s.outcomes) == 0 {
		return scores, err
	}
	scores = task.Of(s.schema).Score(s.schema, s.outcomes)
	for _, tag := range s.tags {
		if _, recorded := values[tag]; !recorded && !math.IsNaN(scores.Values[tag]) && !math.IsInf(scores.Values[tag], 0) {
			values[tag] = scores.Values[tag]
		}
	}
	return scores, nil
}

// byExample returns the outcomes in the order of their source, or nil unless each example has one.
func (s *scorer) byExample() []task.Outcome {
	if len(s.outcomes) != len(s.examples) {
		return nil
	}
	ordered := make([]task.Outcome, len(s.outcomes))
	for i, example := range s.examples {
		ordered[example] = s.outcomes[i]
	}
	return ordered
}

// gather returns the outcomes of all workers.
func gather(group *cluster.Group, own []task.Outcome) (all []task.Outcome, err error) {
	var flat []float64
	for _, o := range own {
		flat = append(append(flat, float64(len(o))), o...)
	}
	messages, err := group.Gather(rawmem.Bytes(flat))
	for flat = rawmem.As[float64](slices.Concat(messages...)); len(flat) > 0; flat = flat[1+int(flat[0]):] {
		all = append(all, flat[1:1+int(flat[0])])
	}
	return all, err
}

func floats(t data.Tensor) []float64 { return data.Values[float64](t.Convert(data.Float64)) }

// recordedConfusion returns the first confusion matrix that the model declares, if any.
func recordedConfusion(metrics []program.Metric, sums [][]float64) task.Scores {
	for i, metric := range metrics {
		if metric.Kind != program.ConfusionMetric || len(metric.Shape) != 2 || metric.Shape[0] != metric.Shape[1] {
			continue
		}
		classes, confusion := metric.Shape[0], map[[2]int]int{}
		for cell, sum := range sums[i] {
			if sum >= 0.5 {
				confusion[[2]int{cell / classes, cell % classes}] = int(sum + 0.5)
			}
		}
		return task.Scores{Confusion: confusion, ByClass: task.CountByClass(confusion, classes)}
	}
	return task.Scores{}
}
