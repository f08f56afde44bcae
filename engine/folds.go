package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/machine/tuning"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/task"
)

// validate trains a model of its own on each fold, unless the run has their results already.
// A fold follows from the data and the settings alone, so one that was cut short is simply done again.
// stoppedAt, unless it is 0, is a step of the run: the folds then go only as far.
func (r *Run) validate(ctx context.Context, stoppedAt int) error {
	if beside := r.foldsBeside; beside != nil {
		r.foldsBeside = nil
		return r.finishFolds(beside)
	}
	for v := r.storedValidation(stoppedAt); len(v.Folds) < len(r.config.Folds); {
		first, end := len(v.Folds), min(len(v.Folds)+r.foldsAtOnce(), len(r.config.Folds))
		group, err := r.startFolds(ctx, first, end, r.noteFolds(first, end))
		if err == nil {
			err = r.finishFolds(group)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// storedValidation sets r.validation to the folds that need not be trained again.
func (r *Run) storedValidation(stoppedAt int) *rundir.Validation {
	if r.validation == nil {
		var err error
		if r.validation, err = r.dir.ReadValidation(); err != nil {
			r.notef("warning: the folds are trained again: %v", err)
		}
	}
	if v := r.validation; v == nil || v.Length != r.manifest.Length || v.StoppedAt != stoppedAt {
		r.validation = &rundir.Validation{Length: r.manifest.Length, StoppedAt: stoppedAt}
	}
	return r.validation
}

// foldsAtOnce is more than 1 for a small model, whose step keeps one core busy at most.
// A table with sparse updates takes memory, but adds no work to a step.
func (r *Run) foldsAtOnce() int {
	const mostTogether, smallModel, smallWithTables = 8, 5_000_000, 25_000_000
	dense, tables := r.model.Parameters(), passes.Tables(r.model.Train)
	for _, v := range r.model.Variables {
		if v.Kind == program.Param && tables[v.Name] {
			dense -= program.Size(v.Shape)
		}
	}
	_, images := r.config.Schema.Field(tensor.ImageField)
	if images || dense >= smallModel || r.model.Parameters() >= smallWithTables || tuning.Threads(r.config.Threads) == 1 {
		return 1
	}
	return mostTogether
}

// noteFolds returns an OnStep that tells now and then why the run is waiting.
func (r *Run) noteFolds(first, end int) func(*Run, StepResult) error {
	const noteEvery = 15 * time.Second
	noted, which := time.Now(), fmt.Sprint("fold ", end)
	if end-first > 1 {
		which = fmt.Sprintf("folds %d to %d", first+1, end)
	}
	return func(_ *Run, s StepResult) error {
		if time.Since(noted) >= noteEvery {
			noted = time.Now()
			r.notef("scoring on held-out examples first: %s of %d, epoch %d of %d", which, len(r.config.Folds), s.Epoch, r.config.Epochs)
		}
		return nil
	}
}

// trainFold sends each epoch's scores as soon as it has them.
func (r *Run) trainFold(ctx context.Context, f *Run, number int, scores chan<- map[string]rundir.Number) (result rundir.FoldResult, err error) {
	f.config.OnEpoch = func(_ *Run, e EpochResult) error {
		result.Epochs = append(result.Epochs, convert[rundir.Number](e.Eval))
		scores <- result.Epochs[len(result.Epochs)-1]
		return nil
	}
	f.config.MaxSteps = (r.validation.StoppedAt*f.config.TotalSteps + r.config.TotalSteps - 1) / r.config.TotalSteps
	if err := f.trainEpochs(ctx); err != nil {
		return result, err
	}
	if f.lastEvaluation == nil { // it stopped with an epoch that was not evaluated
		if _, err := f.evaluate(ctx, f.config.Eval, ownTestSet); err != nil {
			return result, err
		}
	}
	if r.config.Schema.Columns != nil { // a table's columns are ranked by models that have not seen the rows
		var names []string
		for _, b := range f.model.Eval.Variables {
			if !r.manifest.IsApart(b.Key) && b.DType == data.Float32 {
				names = append(names, b.Key)
			}
		}
		weights, err := f.machine.Weights.Get(slices.Compact(slices.Sorted(slices.Values(names)))...)
		if err = cmp.Or(err, r.dir.WriteFoldWeights(number+1, weights)); err != nil {
			return result, err
		}
	}
	last := f.lastEvaluation
	if f.config.MaxSteps > 0 {
		result.Epochs = []map[string]rundir.Number{convert[rundir.Number](last.Values)}
	}
	result.Examples, result.Losses = r.config.Folds[number].Test, last.BatchLosses
	for _, sums := range last.Sums {
		result.Sums = append(result.Sums, sums)
	}
	for _, o := range last.outcomes {
		result.Outcomes = append(result.Outcomes, rundir.Numbers(o))
	}
	return result, nil
}

// openFold returns a run without a directory. It shares the frozen layers' results, so that they are computed once for all folds.
func (r *Run) openFold(ctx context.Context, fold data.Fold) (_ *Run, err error) {
	c := r.config
	c.Train, c.Eval, c.Folds = data.Subset(c.Train, fold.Train), data.Subset(c.Train, fold.Test), nil
	c.OnStep = nil
	c.TotalSteps, c.MaxSteps, c.ProfileStep, c.OnNote = c.Epochs*c.stepsPerEpoch(), 0, 0, func(string) {}
	f := &Run{config: c, definition: r.definition, loop: rundir.NewLoop(), start: r.start}
	defer func() {
		if err != nil && f.machine != nil {
			_ = f.machine.Close() // err is the cause
		}
	}()
	if err := f.build(ctx); err != nil {
		return nil, err
	}
	if r.frozenTrain != nil && f.frozenTrain != nil {
		features, err := r.precomputed(ctx, r.frozenTrain, r.config.Train, true)
		if err != nil {
			return nil, err
		}
		f.frozenTrain.kept = data.Subset(features, fold.Train)
		if !slices.ContainsFunc(f.frozenEval.inputs, func(p program.Port) bool { _, ok := features.Schema().Field(p.Name); return !ok }) {
			f.frozenEval.kept = data.Subset(features, fold.Test)
		}
	}
	var frozen []string
	for _, v := range r.model.Variables {
		if r.manifest.IsApart(v.Name) {
			frozen = append(frozen, v.Name)
		}
	}
	weights := map[string]data.Tensor{}
	if frozen != nil { // so that a pretrained model is not read again
		weights, err = r.machine.Weights.Get(frozen...)
	}
	if err == nil {
		weights, err = f.firstWeights(ctx, weights)
	}
	if err == nil {
		err = f.machine.Weights.Take(weights)
	}
	return f, err
}

// recordValidation makes the folds' scores for an epoch the run's own.
// The last epoch's are worked out from all held-out examples together, which matters to a rare class.
func (r *Run) recordValidation(ctx context.Context, epoch int) error {
	values, err := r.foldScores(ctx, epoch)
	if err != nil {
		return err
	}
	e := &machine.Evaluation{Values: values}
	var pooled task.Scores
	if epoch == r.config.Epochs {
		e.Sums = r.validation.Sums()
		if outcomes := heldOutIn(r.validation).Outcomes; outcomes != nil {
			pooled = task.Of(r.config.Schema).Score(r.config.Schema, outcomes)
		}
	}
	for _, tag := range scoreTags(r.model.Eval, r.config.Schema) {
		// These two compare examples with each other, which only those of one model may be.
		if value, ok := pooled.Values[tag]; ok && tag != "auc" && tag != "r2" && !r.model.Tags[tag] {
			e.Values[tag] = value
		}
	}
	return r.record(&evaluation{Evaluation: e, neverPredicted: pooled.ByClass.NeverPredicted()}, r.config.Schema.Classes)
}

// checkFolds refuses what cannot go with cross-validation.
func (r *Run) checkFolds() error {
	refuse := func(reason string) error { return program.BadOption("folds", len(r.config.Folds), reason) }
	switch c := r.config; {
	case c.Folds == nil:
	case c.Train == nil || c.Eval != nil || c.Epochs == 0:
		return refuse("it needs a training set and a number of epochs, and takes the place of a test set")
	case c.EarlyStop > 0 || c.Plateau > 0:
		return refuse("--early-stop and --plateau would be steered by the examples that give the score; leave them out")
	case r.group.Size() > 1:
		return refuse("several workers cannot share folds; train with one")
	}
	return nil
}
