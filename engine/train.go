package engine

import (
	"context"
	"errors"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/task"
)

// ErrStop is what a callback returns to end training with a checkpoint and without an error. The run can be resumed.
// In a job of several workers, all must return it at the same point.
var ErrStop = errors.New("stop training")

var errNoTrainingSet = errors.New("training needs a Config with a Train set and at least one epoch in Epochs")

// Train trains a model, or resumes its run, as config says. It returns nil at once for a finished run.
//
// When ctx ends, Train finishes the step, writes a checkpoint and returns ctx's error. Training again
// with the same configuration gives the weights and curves of an uninterrupted run, bit for bit.
func Train(ctx context.Context, model gb.Model, config Config) (err error) {
	if config.Train == nil || config.Epochs == 0 {
		return errNoTrainingSet
	}
	run, err := OpenWith(ctx, model, config)
	if err != nil {
		return err
	}
	defer func() { // also when a callback panics
		if closing := run.Close(); closing != nil {
			err = errors.Join(err, closing)
		}
	}()
	return run.Train(ctx)
}

// Train runs the loop of the function [Train] on a run that is already open.
func (r *Run) Train(ctx context.Context) error {
	if r.config.Train == nil || r.config.Epochs == 0 {
		return errNoTrainingSet
	}
	if err := r.mayAdvance("Train"); err != nil {
		return err
	}
	err := r.recordUntuned(ctx)
	if err == nil {
		err = r.trainEpochs(ctx)
	}
	if errors.Is(err, ErrStop) {
		err = nil
	}
	if r.unsaved && r.broken == nil {
		// A stop that could not be saved is a failure, so it must not pass for the context's error.
		if saving := r.Checkpoint(); saving != nil {
			return saving
		}
	}
	return err
}

func (r *Run) trainEpochs(ctx context.Context) error {
	if r.finished() {
		return nil
	}
	source, err := r.precomputed(ctx, r.frozenTrain, r.config.Train, true)
	if err != nil {
		return err
	}
	loader, err := r.trainLoader(source)
	if err != nil {
		return err
	}
	if err := r.startFoldsBeside(ctx); err != nil {
		return err
	}
	defer r.abandonFoldsBeside()
	firstStep := r.loop.Step
	for !r.finished() {
		if err := r.trainBatches(ctx, loader); err != nil {
			return err
		}
		if r.loop.Batch < loader.Len() { // MaxSteps was reached
			if r.loop.Step == firstStep {
				return nil
			}
			return r.evaluateWhereStopped(ctx)
		}
		if _, err := r.EndEpoch(ctx); err != nil {
			return err
		}
	}
	return nil
}

// trainBatches trains on what is left of the current epoch.
func (r *Run) trainBatches(ctx context.Context, loader *data.Loader) error {
	c := r.config
	atMaxSteps := func() bool { return c.MaxSteps > 0 && r.loop.Step >= c.MaxSteps }
	if r.loop.Batch >= loader.Len() || atMaxSteps() {
		return nil
	}
	// The loader outlives ctx: workers must all reach the step at which they agree to stop.
	for shard, err := range r.machine.Ahead(loader.Epoch(context.WithoutCancel(ctx), r.loop.Epoch+1, r.loop.Batch)) {
		if err == nil {
			err = r.stoppedAlone(ctx)
		}
		if err != nil {
			return err
		}
		result, stop, err := r.step(ctx, shard, nil)
		if err == nil {
			err = callBack(r, c.OnStep, result)
		}
		switch {
		case err != nil:
			return err
		case stop:
			return machine.Stopped(ctx)
		case atMaxSteps() || r.loop.Batch == loader.Len():
			return nil
		}
		if err := r.checkpointIfDue(); err != nil {
			return err
		}
	}
	return nil
}

// evaluateWhereStopped gives a run that MaxSteps cut short a result. It is not recorded: TensorBoard's Rust
// loader could not be made to forget it, and a resumed run must have the curves of an uninterrupted one.
func (r *Run) evaluateWhereStopped(ctx context.Context) error {
	if r.config.Folds != nil && r.loop.Eval == nil {
		err := r.validate(ctx, r.loop.Step)
		if err == nil {
			r.stoppedEval = &evaluation{Evaluation: &machine.Evaluation{Values: r.validation.Mean(1)}}
		}
		return err
	}
	if r.config.Eval == nil || r.loop.EvalStep == r.loop.Step {
		return nil
	}
	e, err := r.evaluate(ctx, r.config.Eval, ownTestSet)
	if err == nil {
		r.stoppedEval = e
	}
	return err
}

func (r *Run) trainLoader(source data.Source) (*data.Loader, error) {
	c := r.config
	// A pretrained language model skips most of the padding's work, and its few, small batches teach it more when they are mixed.
	mixed := c.Pretrained != nil && task.Of(new(source.Schema())) == task.Language
	return data.NewLoader(source, data.LoaderConfig{
		BatchSize: c.BatchSize * c.Accumulate, Shuffle: true, Seed: c.Seed, Augment: c.Augment, Even: true,
		Shard: r.group.Rank(), Shards: r.group.Size(), Workers: c.Threads, GroupByLength: !mixed,
	})
}

func (r *Run) evalLoader(source data.Source) (*data.Loader, error) {
	return data.NewLoader(source, data.LoaderConfig{
		BatchSize: r.config.BatchSize, Shard: r.group.Rank(), Shards: r.group.Size(), Workers: r.config.Threads, GroupByLength: true,
	})
}

// checkLoaders finds what is wrong with the data's schemas now, and not after the first epoch.
func (r *Run) checkLoaders() error {
	if r.config.Train != nil {
		if _, err := r.trainLoader(r.config.Train); err != nil {
			return err
		}
	}
	if r.config.Eval == nil {
		return nil
	}
	if _, err := r.evalLoader(r.config.Eval); err != nil {
		return err
	}
	if _, err := machine.Rows(r.model.Eval.Inputs, zeroExample(r.config.Eval.Schema())); err != nil {
		return errors.New("the test set does not suit the model: " + err.Error())
	}
	return nil
}
