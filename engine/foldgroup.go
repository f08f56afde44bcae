package engine

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/graphtrain/graphtrain/internal/rundir"
)

// foldGroup is some folds that train at once, each in a goroutine of its own.
type foldGroup struct {
	training errgroup.Group
	cancel   context.CancelFunc
	results  []rundir.FoldResult
	// scores has a channel for each fold, with room for all its epochs. soFar holds what was taken from them.
	scores []chan map[string]rundir.Number
	soFar  rundir.Validation
}

// startFolds starts the folds from first to before end. The first of them calls onStep.
func (r *Run) startFolds(ctx context.Context, first, end int, onStep func(*Run, StepResult) error) (*foldGroup, error) {
	ctx, cancel := context.WithCancel(ctx)
	g := &foldGroup{cancel: cancel, results: make([]rundir.FoldResult, end-first)}
	var folds []*Run
	for _, fold := range r.config.Folds[first:end] { // a model's code need not be safe for concurrent use
		f, err := r.openFold(ctx, fold)
		if err != nil {
			for _, f := range folds {
				_ = f.machine.Close() // err is the cause
			}
			cancel()
			return nil, err
		}
		folds = append(folds, f)
		g.scores = append(g.scores, make(chan map[string]rundir.Number, r.config.Epochs))
		g.soFar.Folds = append(g.soFar.Folds, rundir.FoldResult{Examples: fold.Test})
	}
	folds[0].config.OnStep = onStep
	for i, f := range folds {
		g.training.Go(func() (err error) {
			defer f.machine.Close()
			defer close(g.scores[i])
			if g.results[i], err = r.trainFold(ctx, f, first+i, g.scores[i]); err != nil {
				return fmt.Errorf("fold %d: %w", first+i+1, err)
			}
			return nil
		})
	}
	return g, nil
}

// finishFolds waits for a group, and stores its results.
func (r *Run) finishFolds(g *foldGroup) error {
	defer g.cancel()
	if err := g.training.Wait(); err != nil {
		return err
	}
	r.validation.Folds = append(r.validation.Folds, g.results...)
	return r.cannotWrite(r.dir.WriteValidation(r.validation))
}

// reached waits until all folds have scored an epoch. It is false if one has failed.
func (g *foldGroup) reached(epoch int) bool {
	for i, scores := range g.scores {
		for fold := &g.soFar.Folds[i]; len(fold.Epochs) < epoch; {
			values, ok := <-scores
			if !ok {
				return false
			}
			fold.Epochs = append(fold.Epochs, values)
		}
	}
	return true
}

// startFoldsBeside has the folds train while the run does, if all can at once, and all have the same way to go.
func (r *Run) startFoldsBeside(ctx context.Context) (err error) {
	c := r.config
	if c.Folds != nil && c.MaxSteps == 0 && r.loop.Epoch == 0 && len(c.Folds) <= r.foldsAtOnce() && r.foldsAtOnce() > 1 &&
		len(r.storedValidation(0).Folds) == 0 {
		r.foldsBeside, err = r.startFolds(ctx, 0, len(c.Folds), nil)
	}
	return err
}

// abandonFoldsBeside stops the folds of a run that stops early.
func (r *Run) abandonFoldsBeside() {
	if g := r.foldsBeside; g != nil {
		r.foldsBeside = nil
		g.cancel()
		_ = g.training.Wait() // the run has its own reason to stop
	}
}

// foldScores returns the folds' mean scores for an epoch. After the last, r.validation is complete.
func (r *Run) foldScores(ctx context.Context, epoch int) (map[string]float64, error) {
	if g := r.foldsBeside; g != nil && epoch < r.config.Epochs && g.reached(epoch) {
		return g.soFar.Mean(epoch), nil
	}
	if err := r.validate(ctx, 0); err != nil {
		return nil, err
	}
	return r.validation.Mean(epoch), nil
}
