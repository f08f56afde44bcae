package engine

import (
	"context"

	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/task"
)

// HeldOut is how a run's model did on examples that it had not learned from: its test set, or those of its folds.
type HeldOut struct {
	// Outcomes is nil unless the model's outputs are those of its task. Examples holds the index of each in its source,
	// and is nil with several workers.
	Outcomes []task.Outcome
	Examples []int
	// Losses holds the loss of each batch.
	Losses []float64
}

// HeldOut returns the details of the scores in [Status.Eval]. It is nil without a test set, and with folds until the run has finished.
// Every worker of a job must call it.
func (r *Run) HeldOut(ctx context.Context) (*HeldOut, error) {
	switch e := r.lastEvaluation; {
	case r.config.Folds != nil && r.loop.Epoch == r.config.Epochs:
		if err := r.validate(ctx, 0); err != nil {
			return nil, err
		}
		return heldOutIn(r.validation), nil
	case r.config.Eval == nil:
		return nil, nil
	case e == nil:
		if _, err := r.evaluate(ctx, r.config.Eval, ownTestSet); err != nil {
			return nil, err
		}
	}
	held := &HeldOut{Outcomes: r.lastEvaluation.outcomes, Losses: r.lastEvaluation.BatchLosses}
	for i := 0; r.group.Size() == 1 && i < len(held.Outcomes); i++ {
		held.Examples = append(held.Examples, i)
	}
	return held, nil
}

func heldOutIn(v *rundir.Validation) *HeldOut {
	held := &HeldOut{}
	for _, fold := range v.Folds {
		held.Examples, held.Losses = append(held.Examples, fold.Examples...), append(held.Losses, fold.Losses...)
		for _, o := range fold.Outcomes {
			held.Outcomes = append(held.Outcomes, task.Outcome(o))
		}
	}
	return held
}

// Calibrate has [Load] divide the logarithms of the output "probabilities" by a temperature, for the weights as they are now.
func (r *Run) Calibrate(temperature float64) error {
	if err := r.usable(); err != nil || r.dir == nil {
		return err
	}
	stored := *r.dir.Manifest
	if stored.Calibration = (rundir.Calibration{Step: r.loop.Step, Temperature: temperature}); stored.Calibration == r.dir.Manifest.Calibration {
		return nil
	}
	return r.cannotWrite(r.dir.WriteManifest(&stored))
}
