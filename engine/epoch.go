package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/task"
)

// EpochResult is what one epoch measured.
type EpochResult struct {
	// Epoch counts from 1, and Step is its last step.
	Epoch, Step int
	// Train holds each scalar's mean over the epoch's examples, and each metric's value for them.
	Train map[string]float64
	// Eval is nil if the epoch was not evaluated.
	Eval map[string]float64
	// Best is true if no earlier epoch was as good, by Config.Monitor.
	Best bool
}

// EndEpoch closes the current epoch: it evaluates Config.Eval if that is due, adds a point to the curves
// by epoch, applies early stopping and reduce-on-plateau, and writes a checkpoint. If
// [Run.Evaluate] has recorded an evaluation since the last step, that one is the epoch's.
func (r *Run) EndEpoch(ctx context.Context) (EpochResult, error) {
	if err := r.mayAdvance("EndEpoch"); err != nil {
		return EpochResult{}, err
	}
	if r.loop.Batch == 0 {
		return EpochResult{}, errors.New("an epoch cannot end before it has had a step")
	}
	c, loop := r.config, &r.loop
	result := EpochResult{Epoch: loop.Epoch + 1, Step: loop.Step, Train: r.epochValues()}
	if err := r.settleStatistics(); err != nil {
		return EpochResult{}, err
	}
	due := result.Epoch%c.EvalEvery == 0 || result.Epoch == c.Epochs || loop.CooledDown()
	if due && c.Eval != nil && loop.EvalStep != loop.Step {
		if _, err := r.recordEvaluation(ctx, c.Eval); err != nil {
			return EpochResult{}, err
		}
	}
	if due && c.Folds != nil && result.Epoch <= c.Epochs {
		if err := r.recordValidation(ctx, result.Epoch); err != nil {
			return EpochResult{}, err
		}
	}
	if loop.EvalStep == loop.Step {
		result.Eval = convert[float64](loop.Eval)
	}
	if err := r.begin(); err != nil {
		return EpochResult{}, err
	}
	if err := r.cannotWrite(r.recorder.epoch(result)); err != nil {
		return EpochResult{}, err
	}
	if err := r.recordSample(ctx, result.Epoch); err != nil {
		return EpochResult{}, err
	}
	loop.Epoch, loop.Train = result.Epoch, convert[rundir.Number](result.Train)
	loop.StartEpoch()
	r.unsaved = true
	if result.Best = r.judge(result); r.finished() {
		r.recorder.project()
	}

	err := callBack(r, c.OnEpoch, result)
	if saving := r.Checkpoint(); saving != nil {
		err = saving
	}
	return result, err
}

func (r *Run) epochValues() map[string]float64 {
	values := convert[float64](r.loop.Sums)
	for tag := range values {
		values[tag] /= float64(r.loop.Examples)
	}
	maps.Copy(values, convert[float64](r.loop.Metrics))
	return machine.WithError(values)
}

// Evaluate runs the model over every example of source once. It returns each scalar's mean over the examples,
// and each metric's value, by tag. It changes no variable.
//
// The results become the current step's point in the test curves, unless the step has one already, or source is
// other data than Config.Eval. To keep those results too, pass them to [Run.Log].
func (r *Run) Evaluate(ctx context.Context, source data.Source) (map[string]float64, error) {
	if r.loop.EvalStep != r.loop.Step && r.isTestSet(source) {
		return r.recordEvaluation(ctx, source)
	}
	e, err := r.evaluate(ctx, source, otherData)
	if err != nil {
		return nil, err
	}
	return e.Values, nil
}

// isTestSet goes by contents, since sources need not be comparable. A run without a test set takes any.
func (r *Run) isTestSet(source data.Source) bool {
	if r.config.Eval == nil {
		return r.config.Folds == nil
	}
	if source == nil || source.Len() != r.config.Eval.Len() {
		return false
	}
	fingerprint, err := data.Fingerprint(source)
	return err == nil && fingerprint == r.manifest.Data.EvalFingerprint
}

func (r *Run) recordEvaluation(ctx context.Context, source data.Source) (map[string]float64, error) {
	e, err := r.evaluate(ctx, source, forTheCurves)
	if err != nil {
		return nil, err
	}
	return e.Values, r.record(e, cmp.Or(r.config.Schema, new(source.Schema())).Classes)
}

// record makes an evaluation the current step's point in the test curves.
func (r *Run) record(e *evaluation, classes []string) error {
	if err := r.begin(); err != nil {
		return err
	}
	if err := r.cannotWrite(r.recorder.evaluation(r.loop.Step, r.model.Eval, e.Evaluation, classes, r.notef)); err != nil {
		return err
	}
	r.loop.EvalStep, r.loop.Eval, r.loop.NeverPredicted = r.loop.Step, convert[rundir.Number](e.Values), e.neverPredicted
	r.unsaved = true
	return nil
}

type evaluation struct {
	*machine.Evaluation
	neverPredicted []int
	outcomes       []task.Outcome
}

// An evaluation's purpose says whether its source is the run's test set, and whether it is recorded.
type purpose int

const (
	otherData purpose = iota
	ownTestSet
	forTheCurves
)

func (r *Run) evaluate(ctx context.Context, source data.Source, p purpose) (*evaluation, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	if source == nil || source.Len() == 0 {
		return nil, errors.New("there are no examples to evaluate")
	}
	if trained := r.config.Schema; trained != nil {
		if err := checkAlike(*trained, source.Schema()); err != nil {
			return nil, err
		}
	}
	source, err := r.precomputed(ctx, r.frozenEval, source, p != otherData && r.config.Eval != nil)
	if err != nil {
		return nil, err
	}
	loader, err := r.evalLoader(source)
	if err != nil {
		return nil, err
	}
	scores := newScorer(r.model.Eval, r.config.Schema)
	options := machine.EvalOptions{Group: r.group, Details: p == forTheCurves && r.dir != nil}
	if scores.tags != nil {
		options.Each = scores.add
	}
	e, err := withStatistics(r, func() (*machine.Evaluation, error) {
		return r.machine.Eval.Evaluate(ctx, loader.Epoch(context.WithoutCancel(ctx), 1, 0), options)
	})
	if err != nil {
		return nil, err
	}
	scored, err := scores.finish(r.group, e.Values)
	result := &evaluation{e, scored.ByClass.NeverPredicted(), scores.outcomes}
	if r.group.Size() == 1 {
		result.outcomes = scores.byExample()
	}
	if p != otherData {
		r.lastEvaluation = result
	}
	return result, err
}
