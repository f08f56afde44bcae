package job

import (
	"context"
	"fmt"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Result is how a run ended, and what it is worth.
type Result struct {
	engine.Status
	// Scores are those of the test set, or of training if there is none. They are nil if the run has not moved on.
	Scores map[string]float64
	// Baseline is nil for a task or a model that has none.
	Baseline *Baseline
	// Warnings say what is poor about the result, with the likely cause and what to try.
	Warnings []string
	// Notes are all that Training.OnNote was told: what was found, guessed and chosen.
	Notes []string
}

func (j *Job) judge(ctx context.Context, r *Result) {
	scored := j.Config.Eval
	if r.Scores = r.Eval; r.Eval == nil {
		r.Scores, scored = r.Train, j.Config.Train
	}
	if r.Scores == nil {
		return
	}
	var err error
	if r.Baseline, err = j.measureBaseline(ctx, scored, r.Scores); err != nil {
		j.note("warning: there is no baseline to compare with: " + err.Error())
	}
	r.Warnings = j.warnings(r.Status, r.Scores, r.Baseline)
}

// warnings says what is poor about a result, with the likely cause and what to try. base may be nil.
func (j *Job) warnings(s engine.Status, scores map[string]float64, base *Baseline) (warnings []string) {
	if base != nil {
		training, trained := s.Train[base.Tag]
		overfits := trained && s.Eval != nil && base.overfits(training, scores[base.Tag])
		switch {
		case !base.beatenBy(scores[base.Tag]):
			warnings = append(warnings, "the model is no better than the baseline, within what chance allows. "+j.whyNoBetter(s,
				base, overfits))
		case overfits:
			warnings = append(warnings, fmt.Sprintf("the model is much worse on the test set than in training (%s %s against %s). %s",
				base.Tag, words.Score(scores[base.Tag]), words.Score(training), j.againstOverfitting(s)))
		}
	}
	if _, language := scores["perplexity"]; language && s.Eval != nil && s.Finished && s.BestEpoch < s.Epoch &&
		s.Monitor == "loss" && scores["loss"] > 1.1*s.BestValue {
		warnings = append(warnings, "the test loss has risen since its best epoch, so the model is learning its text by heart; "+
			"use --checkpoint best, fewer --epochs, or more text.")
	}
	if len(s.NeverPredicted) > 0 {
		remedy := "A class that is rare or like another needs more examples, or more --epochs."
		if !j.Config.Balance {
			remedy = "Try --balance, which weights classes by their rarity, or add examples."
		}
		warnings = append(warnings, fmt.Sprintf("on the test set, the model never predicts %s: %s. %s",
			words.Count(len(s.NeverPredicted), "class"), words.ListAtMost(6, s.NeverPredicted), remedy))
	}
	return warnings
}

func (j *Job) whyNoBetter(s engine.Status, base *Baseline, overfits bool) string {
	const fewLabels, fewSteps, commonShare = 30, 100, 0.9
	switch {
	case !s.Finished:
		return "The run is not finished; resume it without --max-steps."
	case base.examples < fewLabels && j.Config.Eval != nil:
		return fmt.Sprintf("A test set of %d is too small to tell; add data, or raise --eval-split.", base.examples)
	case base.Tag == "accuracy" && base.Value >= commonShare:
		return "Nearly all examples are of one class, so accuracy says little; try --balance, or add examples of the others."
	case overfits:
		return j.againstOverfitting(s)
	case s.Step < fewSteps:
		return fmt.Sprintf("It has had only %s; try more --epochs, or a smaller --batch-size.", words.Count(s.Step, "step"))
	case j.Config.Options["lr"] != "":
		return "The rate may be too high or too low; try the default, without --lr."
	}
	return "The inputs may say little about the label; check them with the command `data`, or try another --lr or more --epochs."
}

func (j *Job) againstOverfitting(s engine.Status) string {
	remedies := []string{"more data"}
	for _, option := range []string{"dropout", "weight-decay"} {
		if _, offered := s.Options[option]; offered {
			remedies = append(remedies, "more --"+option)
		}
	}
	if j.Config.EarlyStop == 0 {
		remedies = append(remedies, "--early-stop 3")
	}
	return "It has memorised its training examples, or the test set is unlike them; try " + words.Or(remedies) + "."
}
