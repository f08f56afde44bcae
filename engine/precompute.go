package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// maxFeatureBytes limits the memory that precomputed features take. Past it, they are computed on each use.
const maxFeatureBytes = 4 << 30

// frozenPart is what a graph computes from an example with frozen weights alone: see graphbuild's Precompute.
type frozenPart struct {
	name    string
	program *program.Program
	forward *machine.Forward
	// inputs are those of the rest of the graph, and kept holds them for the run's own data set.
	inputs []program.Port
	kept   data.Source
	// alone is true if no other worker computes it at the same time.
	alone bool
}

// splitFrozenParts returns the model that the machine runs. Both of the run's parts are nil if that is the whole model.
func (r *Run) splitFrozenParts() *program.Model {
	c, model := r.config, *r.model
	if c.Train == nil || len(model.Train.Precomputed) == 0 {
		return r.model
	}
	train, trainRest := passes.Precompute(model.Train, model.Variables)
	eval, evalRest := passes.Precompute(model.Eval, model.Variables)
	if train == nil || eval == nil {
		return r.model
	}
	if c.Augment != (data.Augment{}) {
		r.notef("the frozen layers run in every epoch, since the images are augmented; without that they run once, " +
			"which is far quicker")
		return r.model
	}
	if slices.ContainsFunc(slices.Concat(trainRest.Inputs, evalRest.Inputs), func(p program.Port) bool {
		return slices.Contains(p.Shape[1:], data.Varying) || strings.HasSuffix(p.Name, tensor.LengthsSuffix)
	}) {
		r.notef("the frozen layers run in every epoch, since the others take a ragged field too")
		return r.model
	}
	size := 0
	for _, port := range trainRest.Inputs {
		size += c.Train.Len() * program.Size(port.Shape[1:]) * port.DType.Size()
	}
	if size > maxFeatureBytes {
		r.notef("the frozen layers run in every epoch, since their results would take more than %d GiB", maxFeatureBytes>>30)
		return r.model
	}
	r.frozenTrain = &frozenPart{name: "training", program: train, inputs: trainRest.Inputs}
	r.frozenEval = &frozenPart{name: "test", program: eval, inputs: evalRest.Inputs}
	model.Train, model.Eval = trainRest, evalRest
	return &model
}

func (r *Run) loadFrozenParts() (err error) {
	if r.frozenTrain == nil {
		return nil
	}
	if r.frozenTrain.forward, err = r.machine.LoadForTraining(r.frozenTrain.program, ".frozen_training/"); err == nil {
		r.frozenEval.forward, err = r.machine.Load(r.frozenEval.program, ".frozen_test/")
	}
	return err
}

// applyTo returns the batch with the part's results added. A nil part adds nothing.
func (p *frozenPart) applyTo(batch data.Batch) (data.Batch, error) {
	if p == nil {
		return batch, nil
	}
	features, err := p.forward.Predict(batch)
	if err == nil {
		maps.Copy(features, batch)
	}
	return features, err
}

// precomputed returns source as the rest of the graph takes it. Of the run's own data set, it is computed once.
func (r *Run) precomputed(ctx context.Context, part *frozenPart, source data.Source, own bool) (_ data.Source, err error) {
	switch {
	case part == nil:
		return source, nil
	case own && part.kept != nil:
		return part.kept, nil
	}
	bindings := make([]program.Binding, len(part.inputs))
	for i, port := range part.inputs {
		bindings[i] = program.Binding{Key: port.Name, DType: port.DType, Shape: append([]int{source.Len()}, port.Shape[1:]...)}
	}
	// Only a pretrained trunk is sure to stay as it is. Workers must all compute, to agree on when to stop.
	stored := own && r.dir != nil && r.manifest.FrozenApart && r.group.Size() == 1
	var all data.Batch
	if stored && r.loop.Step > 0 {
		all = r.dir.ReadFeatures(part.name, bindings)
	}
	if all == nil {
		if all, err = r.computeFeatures(ctx, part, source, bindings); err != nil {
			return nil, err
		}
		if stored {
			if err := r.dir.WriteFeatures(part.name, all); err != nil {
				r.notef("warning: resuming will run the frozen layers again: %v", err)
			}
		}
	}
	if source, err = data.FromTensors(all); own {
		part.kept = source
	}
	return source, err
}

// computeFeatures goes through the examples in a fixed order, so that the results do not depend on when it runs.
func (r *Run) computeFeatures(ctx context.Context, part *frozenPart, source data.Source,
	bindings []program.Binding) (data.Batch, error) {
	const batchSize, noteEvery = 16, 15 * time.Second
	size := min(batchSize, r.config.BatchSize)
	if r.machine.Compiles() { // a smaller batch would be filled up
		size = r.config.BatchSize
	}
	loader, err := data.NewLoader(source, data.LoaderConfig{BatchSize: size, Workers: r.config.Threads, GroupByLength: true})
	if err != nil {
		return nil, err
	}
	all := data.Batch{}
	for _, b := range bindings {
		all[b.Key] = data.Zeros(b.DType, b.Shape...)
	}
	group := r.group
	if part.alone {
		group = nil
	}
	done, began := 0, time.Now()
	noted := began
	for shard, err := range loader.Epoch(context.WithoutCancel(ctx), 1, 0) {
		if err != nil {
			return nil, err
		}
		if stop, err := group.Any(ctx.Err() != nil); err != nil {
			return nil, err
		} else if stop {
			return nil, machine.Stopped(ctx)
		}
		batch, err := part.applyTo(shard.Batch)
		if err == nil {
			_, err = machine.Rows(part.inputs, batch)
		}
		if err != nil {
			return nil, err
		}
		for name, whole := range all {
			rows := batch[name].Convert(whole.DType())
			for row, index := range shard.Indices {
				copy(tensor.Row(whole, index), tensor.Row(rows, row))
			}
		}
		if done += shard.Count; time.Since(noted) >= noteEvery {
			noted = time.Now()
			left := time.Since(began) / time.Duration(done) * time.Duration(source.Len()-done)
			r.notef("running the frozen layers once: %s of %s %s examples, %v left",
				words.Thousands(done), words.Thousands(source.Len()), part.name, left.Round(time.Second))
		}
	}
	return all, nil
}
