package engine

import (
	"math"
	"regexp"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rundir"
)

// lowestRateScale is where reduce-on-plateau stops: below it, training would go on without learning.
const lowestRateScale = 1e-3

// countsExamples matches the tags that move only when an example changes sides, and so can be flat while the model improves.
var countsExamples = regexp.MustCompile(`(?i)(^|[^a-z])(acc|accuracy|error|precision|recall|f1)($|[^a-z])`)

// judge updates the best epoch, early stopping and the rate's scale, and reports whether this epoch is the best.
func (r *Run) judge(epoch EpochResult) (best bool) {
	c, loop := r.config, &r.loop
	values := epoch.Eval
	if c.Eval == nil && c.Folds == nil && !loop.JudgedByEval {
		if epoch.Eval == nil {
			values = epoch.Train
		} else { // what training scored is no measure for a test value
			loop.JudgedByEval, loop.Best, loop.Mark, loop.LossMark = true, nil, nil, nil
		}
	}
	if loop.CooledDown() {
		loop.StoppedEarly = true
	}
	value, measured := values[r.monitor.tag]
	if !measured {
		return false
	}
	loss := math.NaN() // which improves on nothing
	if countsExamples.MatchString(r.monitor.tag) {
		loss = values["loss"]
	}
	best = r.markBest(epoch.Epoch, value, loss)
	if r.improves(value, loss) || r.warmingUp() {
		loop.SinceMark, loop.SinceCut = 0, 0
	} else if loop.CoolDownSteps == 0 {
		r.losePatience()
	}
	return best
}

// markBest lets the loss decide between values that count examples, and differ by less than their standard error.
func (r *Run) markBest(epoch int, value, loss float64) bool {
	if best := r.loop.Best; math.IsNaN(value) {
		return false
	} else if best != nil {
		noise := 0.0
		if examples := r.config.heldOutExamples(); !math.IsNaN(loss) && examples > 0 && value >= 0 && value <= 1 {
			noise = math.Sqrt(value * (1 - value) / float64(examples))
		}
		if gain := r.monitor.gain(value, best.Value); !(gain > noise || (gain >= -noise && loss < float64(best.Loss))) {
			return false
		}
	}
	r.loop.Best = &rundir.Best{Value: rundir.Number(value), Epoch: epoch}
	if !math.IsNaN(loss) {
		r.loop.Best.Loss = rundir.Number(loss)
	}
	return true
}

// improves moves the marks that the value or the loss has passed by more than the minimum.
func (r *Run) improves(value, loss float64) (improved bool) {
	loop, least := &r.loop, r.config.MinDelta
	if !math.IsNaN(value) && (loop.Mark == nil || r.monitor.gain(value, *loop.Mark) > least) {
		loop.Mark, improved = new(rundir.Number(value)), true
	}
	if !math.IsNaN(loss) && (loop.LossMark == nil || float64(*loop.LossMark)-loss > least) {
		loop.LossMark, improved = new(rundir.Number(loss)), true
	}
	return improved
}

// warmingUp reports whether the rate has risen at the end of every epoch so far.
func (r *Run) warmingUp() bool {
	loop, step := &r.loop, max(r.loop.Step, 2)
	if !(scheduledRate(r.model, step) > scheduledRate(r.model, step-1)) {
		loop.WarmedUp = true
	}
	return !loop.WarmedUp
}

func (r *Run) losePatience() {
	c, loop := r.config, &r.loop
	loop.SinceMark++
	loop.SinceCut++
	switch {
	case c.EarlyStop > 0 && loop.SinceMark >= c.EarlyStop:
		r.stopEarly()
	case c.Plateau > 0 && loop.SinceCut >= c.Plateau:
		scale := loop.RateScale * c.PlateauFactor
		if scale < lowestRateScale*1.001 { // whichever way the products round
			scale = lowestRateScale
		}
		if scale != loop.RateScale {
			r.notef("%s has stopped improving: after epoch %d, the learning rate is %.3g times its schedule",
				r.monitor.tag, loop.Epoch, scale)
		}
		loop.RateScale, loop.SinceCut = scale, 0
	}
}

// stopEarly first brings the end of a falling schedule forward. Most of what such a schedule gains, it gains there,
// so weights that stop at a high rate are far worse than those of a short run.
func (r *Run) stopEarly() {
	c, loop := r.config, &r.loop
	falls := scheduledRate(r.model, c.TotalSteps) < scheduledRate(r.model, loop.Step)*loop.RateScale/10
	if c.Train == nil || c.TotalSteps == 0 || !falls {
		loop.StoppedEarly = true
		return
	}
	epochs := (loop.Epoch + 1) / 2
	loop.CoolDownFrom, loop.CoolDownSteps = loop.Step, epochs*c.stepsPerEpoch()
	if loop.Step+loop.CoolDownSteps >= c.TotalSteps { // the schedule gets there sooner by itself
		loop.CoolDownFrom, loop.CoolDownSteps = 0, 0
		return
	}
	r.notef("%s has stopped improving: the learning rate now falls to 0, and the run ends with epoch %d",
		r.monitor.tag, loop.Epoch+epochs)
}

// scheduledRate is the model's first learning rate for a step, before any scaling. It is 0 if there is none.
func scheduledRate(model *program.Model, step int) float64 {
	for _, fed := range model.Train.Step.Fed {
		if fed.IsRate && step > 0 {
			return fed.Value(step)
		}
	}
	return 0
}

// rateScale multiplies the scheduled rates of the next step.
func (r *Run) rateScale() float64 {
	loop := r.loop
	if loop.CoolDownSteps == 0 {
		return loop.RateScale
	}
	return loop.RateScale * max(0, 1-float64(loop.Step-loop.CoolDownFrom)/float64(loop.CoolDownSteps))
}
