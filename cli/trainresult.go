package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
)

// end prints the closing lines: the scores, what is poor about them, and what to do next.
func (r *trainingReport) end(outcome *job.Result) {
	s := outcome.Status
	if !r.chief() {
		r.console.note(fmt.Sprintf("Worker %d is done at step %d. The chief has the results.", s.Worker, s.Step))
		return
	}
	if step := r.config.ProfileStep; step > 0 && !r.profiled {
		r.console.note(fmt.Sprintf("warning: nothing was profiled: --profile is %d, but training went from step %d to step %d",
			step, r.first.Step, s.Step))
	}
	seconds := time.Since(r.began).Seconds()
	result := fields{
		"logdir": s.Dir, "step": s.Step, "epoch": s.Epoch, "finished": s.Finished, "stopped_early": s.StoppedEarly,
		"train": s.Train, "eval": s.Eval, "seconds": seconds,
	}
	lines := []string{r.howItEnded(s, seconds)}
	if name := map[bool]string{true: "Training", false: "Test"}[s.Eval == nil]; outcome.Scores != nil {
		lines = append(lines, name+": "+describeValues(outcome.Scores, scoreOrder(outcome.Scores), ", "))
	}
	if base := outcome.Baseline; base != nil {
		result["baseline"] = map[string]float64{base.Tag: base.Value}
		lines = append(lines, fmt.Sprintf("Baseline: %s %s, by always answering %s", base.Tag, words.Score(base.Value), base.Answer))
	}
	if s.BestEpoch > 0 {
		result["monitor"], result["best_epoch"], result["best_value"] = s.Monitor, s.BestEpoch, s.BestValue
		lines = append(lines, fmt.Sprintf("Best: %s %s, in epoch %d", words.Printable(s.Monitor),
			words.Score(s.BestValue), s.BestEpoch),
			r.whoPickedTheBest(s))
	}
	for _, warning := range outcome.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	result["warnings"] = append([]string{}, outcome.Warnings...)
	r.console.result("result", strings.Join(append(lines, r.nextSteps(s)...), "\n"), result)
}

func (r *trainingReport) howItEnded(s engine.Status, seconds float64) string {
	text := fmt.Sprintf("Finished %s (%s)", words.Count(s.Epoch, "epoch"), words.Count(s.Step, "step"))
	if s.StoppedEarly {
		text = fmt.Sprintf("Stopped early after %s, as %s no longer improved", words.Count(s.Epoch, "epoch"),
			words.Printable(s.Monitor))
	} else if !s.Finished {
		text = fmt.Sprintf("Reached --max-steps at step %d of %d", s.Step, r.totalSteps())
	}
	if s.Step > r.first.Step {
		text += ", in " + shortDuration(seconds)
	}
	return text
}

func (r *trainingReport) whoPickedTheBest(s engine.Status) string {
	switch {
	case r.config.Eval == nil:
		return "There is no test set, so these figures do not say how the model does on new data."
	case s.StoppedEarly || r.config.Plateau > 0:
		return "The test set also picked the best epoch and steered the run, so its figures are a little optimistic."
	}
	return "The test set also picked the best epoch, so that figure is a little optimistic."
}

func (r *trainingReport) nextSteps(s engine.Status) []string {
	dir := plainPath(s.Dir)
	lines := []string{"To see the curves:", "  " + shellCommand(r.program, "plot", dir, "--out", "curves.png"),
		"  " + tensorBoardCommand(s.Dir)}
	eval := shellCommand(r.program, "eval", dir)
	if r.config.Eval == nil {
		eval += " --data TEST"
	}
	if _, language := s.Train["perplexity"]; language {
		lines = append(lines, "To generate text:", "  "+shellCommand(r.program, "generate", dir, "--prompt", "TEXT"))
	}
	lines = append(lines, "To see the scores in detail:", "  "+eval)
	if s.BestEpoch > 0 && s.BestEpoch*s.StepsPerEpoch != s.Step && hasBestCheckpoint(s.Dir) {
		lines = append(lines, fmt.Sprintf("  %s --checkpoint best   # epoch %d; predict and export take it too", eval, s.BestEpoch))
	}
	return lines
}

func hasBestCheckpoint(dir string) bool {
	run, err := rundir.Open(dir)
	if err == nil {
		_, err = run.ReadCheckpoint("best", nil)
	}
	return err == nil
}

func tensorBoardCommand(dir string) string {
	return shellCommand("tensorboard", "--logdir", plainPath(dir))
}

// plainPath keeps a program from reading a flag, or a home directory.
func plainPath(path string) string {
	if strings.HasPrefix(path, "-") || strings.HasPrefix(path, "~") {
		return "./" + path
	}
	return path
}
