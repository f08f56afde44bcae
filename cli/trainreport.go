package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	barInterval         = 100 * time.Millisecond
	lineInterval        = 15 * time.Second
	costliestOps        = 12
	mostQuickEpochLines = 10
	// A terminal narrower than epochLineWidth gets shorter words in the line that ends an epoch.
	epochLineWidth = 100
)

// trainingReport tells a person, or a log, how training goes. Workers other than the chief only say that they start and stop.
type trainingReport struct {
	console *console
	program string
	config  engine.Config
	first   engine.Status

	began, epochBegan, shown, listed time.Time
	// whole spans this process's steps, with the evaluations between them; current spans the current epoch's.
	whole, current pace
	loss           runningMean
	profiled       bool
}

func (r *trainingReport) chief() bool { return r.first.Worker == 0 }

func (r *trainingReport) totalSteps() int { return r.config.Epochs * r.first.StepsPerEpoch }

func (r *trainingReport) lastStep() int {
	if r.config.MaxSteps > 0 {
		return min(r.config.MaxSteps, r.totalSteps())
	}
	return r.totalSteps()
}

func (r *trainingReport) begin(s engine.Status) {
	now, c := time.Now(), r.config
	r.first, r.began, r.epochBegan, r.shown, r.listed = s, now, now, now, now
	dir := pointfmt.Printable(s.Dir)
	text := fmt.Sprintf("Training %s (%s parameters) on %s", c.Name, words.Thousands(s.Parameters), s.Machine)
	if s.Workers > 1 {
		text += fmt.Sprintf(", as worker %d", s.Worker)
	}
	text += fmt.Sprintf("\n%s of %s, batch size %d, in %s", words.Count(c.Epochs, "epoch"),
		words.Count(s.StepsPerEpoch, "step"), s.BatchSize, dir)
	if recipe := describeRecipe(s); recipe != "" {
		text += "\n" + recipe
	}
	switch {
	case s.Finished:
		text = fmt.Sprintf("The run in %s is already finished.", dir)
		if !s.StoppedEarly {
			text += " More --epochs would extend it."
		} else {
			text += " It stopped early, so more --epochs do not extend it; start a new run with --init-from."
		}
	case c.MaxSteps > 0 && s.Step >= c.MaxSteps:
		text = fmt.Sprintf("The run in %s is already at step %d, and --max-steps is %d.", dir, s.Step, c.MaxSteps)
	case s.Step > 0:
		text += fmt.Sprintf("\nResuming after step %d, in epoch %d", s.Step, s.Epoch+1)
	}
	r.console.progress("start", text, fields{
		"model": c.Name, "logdir": s.Dir, "parameters": s.Parameters, "machine": s.Machine, "worker": s.Worker, "workers": s.Workers,
		"step": s.Step, "epochs": c.Epochs, "steps_per_epoch": s.StepsPerEpoch, "finished": s.Finished,
		"batch_size": s.BatchSize, "hyperparameters": s.Options,
	})
}

// describeRecipe gives the values that follow the data as the flags that change them.
func describeRecipe(s engine.Status) string {
	if _, ours := s.Options["lr"]; !ours { // the model has an optimizer of its own
		return ""
	}
	text := fmt.Sprintf("Recipe: --batch-size %d", s.BatchSize)
	for _, name := range []string{"tune", "optimizer", "lr", "warmup", "schedule"} {
		if value, ok := s.Options[name]; ok {
			text += " " + shellCommand("--"+name, value)
		}
	}
	if s.ClipNorm > 0 {
		text += fmt.Sprint(" --clip-norm ", s.ClipNorm)
	}
	return text
}

func (r *trainingReport) step(_ *engine.Run, s engine.StepResult) error {
	if !r.chief() {
		return nil
	}
	now := time.Now()
	r.whole.add(now, s.Examples)
	r.current.add(now, s.Examples)
	r.loss.add(s.Loss)
	if s.Profile != nil {
		r.profile(s.Step, s.Profile)
	}
	perEpoch := r.first.StepsPerEpoch
	epochEnds := s.Step%perEpoch == 0
	if bar := r.console.hasBar(); bar && (now.Sub(r.shown) >= barInterval || epochEnds || r.whole.steps == 1) {
		r.console.drawBar(r.position(s).bar(r.console.columns() - 1)) // a full line would wrap
		r.shown = now
	} else if !bar && now.Sub(r.shown) >= lineInterval && !epochEnds {
		p := r.position(s)
		r.console.progress("progress", p.line(), fields{
			"epoch": s.Epoch, "step": s.Step, "loss": p.loss, "examples_per_sec": p.rate, "seconds_left": p.secondsLeft,
		})
		r.shown = now
	}
	return nil
}

func (r *trainingReport) position(s engine.StepResult) position {
	c, perEpoch := r.config, r.first.StepsPerEpoch
	p := position{
		epoch: s.Epoch, epochs: c.Epochs, step: (s.Step-1)%perEpoch + 1, steps: perEpoch,
		loss: r.loss.value, rate: r.current.rate(), secondsLeft: r.whole.secondsPerStep() * float64(r.lastStep()-s.Step),
	}
	p.evaluating = (c.Eval != nil || c.Folds != nil) && (s.Step == r.lastStep() || (p.step == perEpoch && s.Epoch%c.EvalEvery == 0))
	return p
}

func (r *trainingReport) epoch(_ *engine.Run, e engine.EpochResult) error {
	if !r.chief() {
		return nil
	}
	now := time.Now()
	seconds, rate := now.Sub(r.epochBegan).Seconds(), r.current.rate()
	parts := []string{epochLabel(e.Epoch, r.config.Epochs), "train " + r.headline(e.Train)}
	if e.Eval != nil {
		parts = append(parts, "test "+r.headline(e.Eval))
	}
	if rate > 0 {
		parts = append(parts, words.Rate(rate)+"/s")
	}
	line := strings.Join(append(parts, shortDuration(seconds)), "  ")
	if r.console.hasBar() && r.console.columns() < epochLineWidth {
		line = strings.NewReplacer("  train ", "  ", " accuracy ", " acc ").Replace(line)
	}
	// A terminal has the bar, so a run of seconds need not fill it with lines.
	if every := 1 + (r.config.Epochs-1)/mostQuickEpochLines; !r.console.hasBar() || (r.config.Epochs-e.Epoch)%every == 0 || now.Sub(r.listed) > time.Minute {
		r.listed = now
		r.console.result("epoch", line, fields{
			"epoch": e.Epoch, "step": e.Step, "train": e.Train, "eval": e.Eval, "best": e.Best, "seconds": seconds,
			"examples_per_sec": rate,
		})
	}
	r.current, r.epochBegan, r.shown = pace{}, now, now
	return nil
}

// headline gives the loss, and the one or two values that say most beside it.
func (r *trainingReport) headline(values map[string]float64) string {
	tags := []string{"loss"}
	for _, tag := range []string{"accuracy", "mae", "perplexity"} {
		if _, ok := values[tag]; ok && len(tags) == 1 {
			tags = append(tags, tag)
		}
	}
	if _, ok := values[r.first.Monitor]; ok && !slices.Contains(tags, r.first.Monitor) {
		tags = append(tags, r.first.Monitor)
	}
	return describeValues(values, tags, " ")
}

func describeValues(values map[string]float64, tags []string, separator string) string {
	parts := make([]string, len(tags))
	for i, tag := range tags {
		parts[i] = pointfmt.Printable(tag) + " " + words.Score(values[tag])
	}
	return strings.Join(parts, separator)
}

func (r *trainingReport) profile(step int, p *engine.Profile) {
	r.profiled = true
	var total time.Duration
	var ops []fields
	for _, op := range p.Ops {
		total += op.Time
		ops = append(ops, fields{"op": op.Op, "count": op.Count, "seconds": op.Time.Seconds()})
	}
	text := fmt.Sprintf("The costliest ops of step %d:\n  %9s  %5s  %5s  op", step, "ms", "share", "count")
	for _, op := range p.Ops[:min(len(p.Ops), costliestOps)] {
		text += fmt.Sprintf("\n  %9.3f  %4.1f%%  %5d  %s", op.Time.Seconds()*1000,
			100*float64(op.Time)/float64(max(total, 1)), op.Count, op.Op)
	}
	text += "\nThe trace, for Perfetto or chrome://tracing: " + pointfmt.Printable(p.File)
	r.console.result("profile", text, fields{"step": step, "file": p.File, "ops": ops})
}

func (r *trainingReport) stopped(s engine.Status, byPeer bool, resume string) {
	text := fmt.Sprintf("Stopped at step %d of %d", s.Step, r.totalSteps())
	if byPeer {
		text += ", because another worker got a signal"
	}
	if s.Step == 0 {
		text += ", so there is nothing to save"
	}
	r.console.progress("stopped", text+". To resume:\n  "+resume, fields{"step": s.Step, "logdir": s.Dir})
}
