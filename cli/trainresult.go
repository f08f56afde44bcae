package cli

import (
	"fmt"
	"slices"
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
	lines := append(describeScores(outcome, result), r.howItEnded(s, seconds))
	if s.BestEpoch > 0 {
		result["monitor"], result["best_epoch"], result["best_value"] = s.Monitor, s.BestEpoch, s.BestValue
	}
	for _, warning := range outcome.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	result["warnings"] = append([]string{}, outcome.Warnings...)
	r.console.result("result", strings.Join(append(lines, r.nextSteps(outcome)...), "\n"), result)
}

// describeScores gives the headline with its interval, the baseline, and then the other scores. It adds them to result too.
func describeScores(outcome *job.Result, result fields) (lines []string) {
	tag, value := outcome.Headline, outcome.Scores[outcome.Headline]
	if tag == "" {
		return nil
	}
	result["headline"], result["score"], result["interval"] = tag, value, outcome.Interval
	headline := fmt.Sprintf("Test: %s %s", tag, words.Score(value))
	if outcome.Interval != nil {
		headline += fmt.Sprintf(" (95%% interval %s to %s)", words.Score(outcome.Interval[0]), words.Score(outcome.Interval[1]))
	}
	if headline += ", on " + outcome.ScoredOn; outcome.Eval == nil {
		headline = fmt.Sprintf("Training: %s %s, which does not say how the model does on new examples", tag, words.Score(value))
	}
	if lines = append(lines, headline); outcome.Baseline != nil {
		result["baseline"] = map[string]float64{tag: outcome.Baseline.Value}
		how := "by always answering " + outcome.Baseline.Answer
		if outcome.Untuned != nil {
			how = "before tuning"
		}
		lines = append(lines, fmt.Sprintf("Baseline: %s %s, %s", tag, words.Score(outcome.Baseline.Value), how))
	}
	if others := slices.DeleteFunc(scoreOrder(outcome.Scores), func(t string) bool { return t == tag || t == "error" }); len(others) > 0 {
		lines = append(lines, "Also: "+describeValues(outcome.Scores, others, ", "))
	}
	return lines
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

func (r *trainingReport) nextSteps(outcome *job.Result) []string {
	s, dir := outcome.Status, plainPath(outcome.Dir)
	lines := []string{"To see the curves:", "  " + shellCommand(r.program, "plot", dir, "--out", "curves.png"),
		"  " + tensorBoardCommand(s.Dir)}
	eval := shellCommand(r.program, "eval", dir)
	if r.config.Eval == nil && r.config.Folds == nil {
		eval += " --data TEST"
	}
	if _, language := s.Train["perplexity"]; language {
		lines = append(lines, "To generate text:", "  "+shellCommand(r.program, "generate", dir, "--prompt", "TEXT"))
	} else if r.config.Train != nil && r.config.Train.Schema().Forecast != nil {
		lines = append(lines, "To forecast:", "  "+shellCommand(r.program, "predict", dir, "--format", "csv"))
	} else if outcome.Baseline != nil { // a model of no known task may have nothing to predict
		lines = append(lines, "To predict:", "  "+shellCommand(r.program, "predict", dir, "FILE"))
	}
	lines = append(lines, "To see the scores in detail:", "  "+eval)
	if s.BestEpoch > 0 && s.BestEpoch*s.StepsPerEpoch != s.Step && r.config.Folds == nil && hasBestCheckpoint(s.Dir) {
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
