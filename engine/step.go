package engine

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/rundir"
)

// ErrDiverged is wrapped by the error that stops a run whose loss or weights are no longer finite.
var ErrDiverged = errors.New("training diverged")

// StepResult is what one training step measured, before its update.
type StepResult struct {
	// Step and Epoch count from 1.
	Step, Epoch int
	// Examples is the size of the step's batch, over all workers.
	Examples int
	Loss     float64
	// Scalars holds every scalar and metric by tag, "loss" included, as written to the event file.
	Scalars map[string]float64
	// Profile is nil unless the step was traced.
	Profile *Profile
}

// Step trains on one batch, and records all that the model declares. Then it calls Config.OnStep, and writes a
// checkpoint if one is due. Every worker of a job passes the whole batch.
//
// If ctx has ended, Step returns its error. Several workers first finish this step together, so that all stop at the same one.
// A batch that is refused changes nothing, and the run can go on. So it is with a NaN that would reach the loss or a weight.
func (r *Run) Step(ctx context.Context, batch data.Batch) (StepResult, error) {
	if err := r.mayAdvance("Step"); err != nil {
		return StepResult{}, err
	}
	if err := r.stoppedAlone(ctx); err != nil {
		return StepResult{}, err
	}
	rows, err := machine.Rows(r.model.Train.Inputs, batch)
	if err == nil {
		batch, err = machine.Pad(r.model.Train.Inputs, batch)
	}
	var flaw error
	if err == nil {
		flaw = machine.NotFinite(r.model.Train.Inputs, batch)
		batch, err = r.frozenTrain.applyTo(batch)
	}
	if err != nil {
		return StepResult{}, fmt.Errorf("step %d: %w", r.loop.Step+1, err)
	}
	result, stop, err := r.step(ctx, r.shardOf(batch, rows), flaw)
	if err == nil {
		err = callBack(r, r.config.OnStep, result)
	}
	if err == nil {
		err = r.checkpointIfDue()
	}
	if err == nil && stop && r.group.Size() > 1 {
		err = machine.Stopped(ctx)
	}
	return result, err
}

// stoppedAlone returns ctx's error if there are no other workers to agree with.
func (r *Run) stoppedAlone(ctx context.Context) error {
	if r.group.Size() > 1 {
		return nil
	}
	return ctx.Err()
}

// step is the one way in which a run advances. stop reports that a worker's context had ended.
// flaw is as for tryStep, and must be nil on all workers or on none.
func (r *Run) step(ctx context.Context, shard data.Shard, flaw error) (result StepResult, stop bool, err error) {
	if err := r.begin(); err != nil {
		return result, false, err
	}
	step := r.loop.Step + 1
	out, err := r.tryStep(machine.StepInput{
		Shard: shard, Step: step, RateScale: r.rateScale(), Sums: r.metricSums(),
		Details: r.detailsDue(), Trace: r.profileNext || step == r.config.ProfileStep, Stop: ctx.Err() != nil,
	}, flaw)
	if err != nil {
		err = fmt.Errorf("step %d: %w", step, err)
		if _, refused := errors.AsType[refusal](err); !refused && !r.stepWroteNothing() {
			r.broken = err
		}
		return result, false, err
	}
	result = StepResult{Step: step, Epoch: r.loop.Epoch + 1, Examples: shard.Total}
	if result.Scalars, err = scalarsIn(out.Summary); err != nil {
		r.broken = err
		return result, false, err
	}
	result.Loss = result.Scalars["loss"]
	if err := r.cannotWrite(r.recorder.step(step, out.Summary, out.Details)); err != nil {
		return result, false, err
	}
	if !isFinite(result.Loss) {
		return result, false, r.diverged(step, fmt.Sprintf("the loss is %v", result.Loss))
	}
	r.countStep(result, out.Statistics)
	if out.Trace != nil {
		r.profileNext = false
		result.Profile, err = r.writeProfile(step, out.Trace)
	}
	return result, out.Stop, err
}

// detailsDue picks the first step and each epoch's last. A loop whose epochs have no known length gets each epoch's first.
func (r *Run) detailsDue() bool {
	if steps := r.config.stepsPerEpoch(); steps > 0 {
		return r.loop.Step == 0 || r.loop.Batch+1 == steps
	}
	return r.loop.Batch == 0
}

// stepWroteNothing reports whether a failed step stopped before its writes, which all start together with the count of steps.
func (r *Run) stepWroteNothing() bool {
	if r.group.Size() > 1 {
		return false
	}
	values, err := r.machine.Weights.Get(program.StepVariable)
	return err == nil && data.Values[int64](values[program.StepVariable])[0] == int64(r.loop.Step)
}

func (r *Run) diverged(step int, symptom string) error {
	r.broken = fmt.Errorf("%w at step %d: %s; nothing from this step on is saved. Try a lower learning rate, "+
		"a longer warm-up or gradient clipping, in a new run",
		ErrDiverged, step, symptom)
	return r.broken
}

func scalarsIn(serialized []byte) (map[string]float64, error) {
	var summary pb.Summary
	if err := proto.Unmarshal(serialized, &summary); err != nil {
		return nil, fmt.Errorf("reading the step's summary: %w", err)
	}
	scalars := make(map[string]float64, len(summary.GetValue()))
	for _, v := range summary.GetValue() {
		scalars[v.GetTag()] = float64(v.GetSimpleValue())
	}
	return scalars, nil
}

func (r *Run) metricSums() [][]float64 {
	sums := make([][]float64, len(r.model.Train.Metrics))
	for i, m := range r.model.Train.Metrics {
		for _, sum := range r.loop.Statistics[m.Tag] {
			sums[i] = append(sums[i], float64(sum))
		}
		if len(sums[i]) != program.Size(m.Shape) { // none yet, or the metric changed between starts
			sums[i] = nil
		}
	}
	return sums
}

// countStep adds a step to the loop's state.
func (r *Run) countStep(result StepResult, statistics []data.Tensor) {
	loop := &r.loop
	loop.Step, loop.Batch, loop.Examples = result.Step, loop.Batch+1, loop.Examples+result.Examples
	for i, m := range r.model.Train.Metrics {
		if size := program.Size(m.Shape); len(loop.Statistics[m.Tag]) != size {
			loop.Statistics[m.Tag] = make([]rundir.Number, size)
		}
		for j, v := range data.Values[float32](statistics[i]) {
			loop.Statistics[m.Tag][j] += rundir.Number(v)
		}
		loop.Metrics[m.Tag] = rundir.Number(result.Scalars[m.Tag])
	}
	for tag, value := range result.Scalars {
		if _, isMetric := loop.Metrics[tag]; !isMetric {
			loop.Sums[tag] += rundir.Number(value * float64(result.Examples))
		}
	}
	r.unsaved, r.stoppedEval, r.lastEvaluation = true, nil, nil
	r.statistics.invalidate()
}

// Log records a value computed in Go, in the training curves at the current step.
// The tag must not be one that the model records.
func (r *Run) Log(tag string, value float64) error {
	if !program.ValidTag(tag) {
		return fmt.Errorf("cannot log %q: a tag must be text on one line", tag)
	}
	if r.model.Tags[tag] {
		return fmt.Errorf("cannot log %q: the model records it; choose another tag", tag)
	}
	if err := r.begin(); err != nil {
		return err
	}
	return r.cannotWrite(r.recorder.scalars(trainSteps, r.loop.Step, map[string]float64{tag: value}))
}
