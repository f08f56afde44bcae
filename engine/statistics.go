package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// Batch norm's moving averages trail weights that are still changing, which can cost half of the accuracy.
// So the statistics are measured afresh, on a fixed sample of the training set, wherever the weights are used or saved.

// normStatistics tracks whether batch norm's states belong to the current weights.
type normStatistics struct {
	// measurable is false if there is nothing to measure, or nothing to measure on.
	measurable, stale bool
	sample            *data.Loader
	// measured holds values for stale states, once they are known.
	measured map[string]data.Tensor
}

func (s *normStatistics) invalidate() { s.stale, s.measured = s.measurable, nil }

func (r *Run) canMeasureStatistics() bool {
	if r.machine.Statistics == nil || r.config.Train == nil {
		return false
	}
	example := zeroExample(r.config.Train.Schema())
	if r.frozenEval != nil {
		for _, port := range r.frozenEval.program.Outputs {
			example[port.Name] = data.Zeros(port.DType, append([]int{1}, port.Shape[1:]...)...)
		}
	}
	_, err := machine.Rows(r.machine.Statistics.Program.Inputs, example)
	return err == nil // else a hand-written loop makes inputs of its own
}

// statisticsSample is measured whole by every worker, so that a checkpoint needs no other worker.
func (r *Run) statisticsSample() (*data.Loader, error) {
	// A forward pass costs about a third of a step, so a tenth of the examples cost under 4% of an epoch.
	const share, fewest, most = 10, 32, 1024
	c, workers := r.config, r.group.Size()
	examples := min(max(c.Train.Len()/share/workers, fewest), most, c.Train.Len())
	batches := max(examples/max(c.BatchSize/workers/max(c.Devices, 1), fewest), 1)
	sample, err := typicalSample(c.Train, batches, examples/batches, c.Seed)
	if err == nil && r.frozenEval != nil {
		part := &frozenPart{name: "sampled", forward: r.frozenEval.forward, inputs: r.machine.Statistics.Program.Inputs, alone: true}
		sample, err = r.precomputed(context.Background(), part, sample, false)
	}
	if err != nil {
		return nil, err
	}
	return data.NewLoader(sample, data.LoaderConfig{BatchSize: examples / batches, Workers: c.Threads})
}

func (r *Run) measureStatistics() (err error) {
	s := &r.statistics
	if s.sample == nil {
		s.sample, err = r.statisticsSample()
	}
	if s.measured == nil && err == nil {
		s.measured, err = r.machine.Statistics.Average(s.sample.Epoch(context.Background(), 1, 0))
	}
	if err != nil {
		return fmt.Errorf("measuring batch norm's statistics: %w", err)
	}
	return nil
}

// settleStatistics replaces the states for good. Training does not read them, so when that happens changes no later step.
func (r *Run) settleStatistics() error {
	if !r.statistics.stale {
		return nil
	}
	if err := r.measureStatistics(); err != nil {
		return err
	}
	r.statistics.stale = false
	return r.machine.Weights.Set(r.statistics.measured)
}

// withStatistics replaces the states only while use runs, since evaluation and prediction change no variable.
func withStatistics[T any](r *Run, use func() (T, error)) (result T, err error) {
	if !r.statistics.stale {
		return use()
	}
	if err := r.measureStatistics(); err != nil {
		return result, err
	}
	before, err := r.machine.Weights.Get(slices.Collect(maps.Keys(r.statistics.measured))...)
	if err == nil {
		err = r.machine.Weights.Set(r.statistics.measured)
	}
	if err != nil {
		return result, err
	}
	result, err = use()
	if restoring := r.machine.Weights.Set(before); restoring != nil {
		err = errors.Join(err, restoring)
	}
	return result, err
}

func zeroExample(schema data.Schema) data.Batch {
	example := data.Batch{}
	for _, f := range schema.Fields {
		if tensor.IsRagged(f) {
			example[f.Name] = tensor.Join(f, [][]byte{nil})
		} else {
			example[f.Name] = data.Zeros(f.DType, append([]int{1}, f.Shape...)...)
		}
	}
	return example
}
