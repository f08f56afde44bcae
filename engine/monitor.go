package engine

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rundir"
)

var (
	lowerIsBetter  = regexp.MustCompile(`(?i)(^|[^a-z])(loss|error|mae|mse|rmse|perplexity)($|[^a-z])`)
	higherIsBetter = regexp.MustCompile(`(?i)(^|[^a-z])(acc|accuracy|auc|precision|recall|f1|r2)($|[^a-z])`)
)

// monitor is the curve by which epochs are compared.
type monitor struct {
	tag      string
	minimise bool
}

func newMonitor(c Config, model *program.Model) (monitor, error) {
	if c.Plateau > 0 && !slices.ContainsFunc(model.Train.Step.Fed, func(f program.Fed) bool { return f.IsRate }) {
		return monitor{}, errors.New("reduce-on-plateau has no learning rate to lower; the optimizer must take its rate from Graph.Rate")
	}
	p := model.Train
	if c.Eval != nil || c.Train == nil {
		p = model.Eval
	}
	tags, fallback := p.ScalarTags(), "loss"
	if slices.Contains(tags, "accuracy") {
		tags, fallback = append(tags, "error"), "accuracy"
	}
	refuse := func(reason string) (monitor, error) {
		return monitor{}, &program.OptionError{Name: "monitor", Value: c.Monitor, Reason: reason}
	}
	tag, lower := strings.CutPrefix(cmp.Or(c.Monitor, fallback), "min:")
	tag, higher := strings.CutPrefix(tag, "max:")
	if !slices.Contains(tags, tag) {
		return refuse("the model records " + strings.Join(slices.Compact(slices.Sorted(slices.Values(tags))), ", "))
	}
	if !lower && !higher {
		lower, higher = lowerIsBetter.MatchString(tag), higherIsBetter.MatchString(tag)
	}
	if lower == higher {
		return refuse("say which way is better, with min:" + tag + " or max:" + tag)
	}
	return monitor{tag, lower}, nil
}

func (m monitor) String() string {
	if m.minimise {
		return "min:" + m.tag
	}
	return "max:" + m.tag
}

// gain is how much better value is than earlier.
func (m monitor) gain(value float64, earlier rundir.Number) float64 {
	if m.minimise {
		return float64(earlier) - value
	}
	return value - float64(earlier)
}

// judge updates the best epoch, early stopping and the rate's scale, and reports whether this epoch is the best.
func (r *Run) judge(epoch EpochResult) (best bool) {
	c, loop := r.config, &r.loop
	values := epoch.Eval
	if c.Eval == nil && !loop.JudgedByEval {
		if epoch.Eval == nil {
			values = epoch.Train
		} else { // what training scored is no measure for a test value
			loop.JudgedByEval, loop.Best, loop.Mark = true, nil, nil
		}
	}
	value, measured := values[r.monitor.tag]
	if !measured {
		return false
	}
	if best = !math.IsNaN(value) && (loop.Best == nil || r.monitor.gain(value, loop.Best.Value) > 0); best {
		loop.Best = &rundir.Best{Value: rundir.Number(value), Epoch: epoch.Epoch}
	}
	if !math.IsNaN(value) && (loop.Mark == nil || r.monitor.gain(value, *loop.Mark) > c.MinDelta) {
		loop.Mark, loop.SinceMark, loop.SinceCut = new(rundir.Number(value)), 0, 0
		return best
	}
	loop.SinceMark++
	loop.SinceCut++
	switch {
	case c.EarlyStop > 0 && loop.SinceMark >= c.EarlyStop:
		loop.StoppedEarly = true
	case c.Plateau > 0 && loop.SinceCut >= c.Plateau:
		loop.RateScale, loop.SinceCut = loop.RateScale*c.PlateauFactor, 0
		r.notef("%s has stopped improving: after epoch %d, the learning rate is %.3g times its schedule", r.monitor.tag, epoch.Epoch, loop.RateScale)
	}
	return best
}
