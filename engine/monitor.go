package engine

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// monitor is the curve by which epochs are compared.
type monitor struct {
	tag      string
	minimise bool
}

func newMonitor(c Config, model *program.Model) (monitor, error) {
	if c.Plateau > 0 && !slices.ContainsFunc(model.Train.Step.Fed, func(f program.Fed) bool { return f.IsRate }) {
		return monitor{}, errors.New("reduce-on-plateau has no learning rate to lower; " +
			"the optimizer must take its rate from Graph.Rate")
	}
	p := model.Train
	if c.Eval != nil || c.Folds != nil || c.Train == nil {
		p = model.Eval
	}
	tags, fallback := p.ScalarTags(), "loss"
	if slices.Contains(tags, "accuracy") {
		tags, fallback = append(tags, "error"), "accuracy"
	}
	scores := scoreTags(model.Eval, c.Schema)
	if p == model.Eval {
		tags = append(tags, scores...)
	}
	if headline := task.Of(c.Schema).Headline(c.Balance); words.HigherIsBetter(headline) && slices.Contains(tags, headline) {
		fallback = headline
	}
	refuse := func(reason string) (monitor, error) {
		return monitor{}, &program.OptionError{Name: "monitor", Value: c.Monitor, Reason: reason}
	}
	tag, lower := strings.CutPrefix(cmp.Or(c.Monitor, fallback), "min:")
	tag, higher := strings.CutPrefix(tag, "max:")
	if !slices.Contains(tags, tag) && slices.Contains(scores, tag) {
		return refuse("it is measured on a test set, and there is none")
	}
	if !slices.Contains(tags, tag) {
		return refuse("the model records " + strings.Join(slices.Compact(slices.Sorted(slices.Values(tags))), ", "))
	}
	if !lower && !higher {
		lower, higher = words.LowerIsBetter(tag), words.HigherIsBetter(tag)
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
