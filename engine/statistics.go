package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/machine"
)

// Batch norm's moving averages trail weights that are still changing, which can cost half of the accuracy.
// So the statistics are measured afresh, on a fixed sample of the training set, wherever the weights are used or saved.
//
// A forward pass costs about a third of a step, so a tenth of the examples cost under 4% of an epoch.
const (
	measuredShare  = 10
	fewestMeasured = 32
	mostMeasured   = 1024
)

// normStatistics tracks whether batch norm's states belong to the current weights.
type normStatistics struct {
	// sample is nil if there is nothing to measure, or nothing to measure on.
	sample  *data.Loader
	batches int
	stale   bool
	// measured holds values for stale states, once they are known.
	measured map[string]data.Tensor
}

func (s *normStatistics) invalidate() { s.stale, s.measured = s.sample != nil, nil }

// prepareStatistics picks the sample. Every worker measures all of it, so that a checkpoint needs no other worker.
func (r *Run) prepareStatistics() (err error) {
	c := r.config
	if r.machine.Statistics == nil || c.Train == nil || r.beginning.Version == 0 {
		return nil
	}
	if _, err := machine.Rows(r.machine.Statistics.Program.Inputs, zeroExample(c.Train.Schema())); err != nil {
		return nil // a hand-written loop makes inputs of its own
	}
	examples := min(max(c.Train.Len()/measuredShare/r.group.Size(), fewestMeasured), mostMeasured)
	size := max(c.BatchSize/r.group.Size()/max(c.Devices, 1), fewestMeasured)
	r.statistics.batches = max(examples/size, 1)
	r.statistics.sample, err = data.NewLoader(c.Train, data.LoaderConfig{
		BatchSize: examples / r.statistics.batches, Shuffle: true, Seed: c.Seed, Workers: c.Threads,
	})
	return err
}

func (r *Run) measureStatistics() (err error) {
	s := &r.statistics
	if s.measured != nil {
		return nil
	}
	s.measured, err = r.machine.Statistics.Average(func(yield func(data.Shard, error) bool) {
		left := s.batches
		for shard, err := range s.sample.Epoch(context.Background(), 0, 0) {
			if left--; !yield(shard, err) || left == 0 {
				return
			}
		}
	})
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
		example[f.Name] = data.Zeros(f.DType, append([]int{1}, f.Shape...)...)
	}
	return example
}
