package job

import (
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/internal/words"
)

// warnings says what is poor about a result, with the likely cause and what to try.
func (v verdict) warnings() (warnings []string) {
	const commonShare = 0.6
	tag := v.Headline
	beats := v.Baseline == nil || v.leads(tag)
	switch ranking := slices.IndexFunc(rankingTags, v.leads); {
	case !beats && ranking >= 0 && v.Baseline.Value > commonShare:
		warnings = append(warnings, fmt.Sprintf("one class is so common that %s says little. The model does tell the classes apart (%s %s): "+
			"use its probabilities, or train with --balance to have it choose the rarer classes.",
			tag, rankingTags[ranking], words.Score(v.Scores[rankingTags[ranking]])))
	case !beats && ranking < 0:
		warnings = append(warnings, "the model is no better than the baseline, within what chance allows. "+v.whyNoBetter())
	case v.overfits() && v.config.Name != textModel: // which is meant to fit every training text
		warnings = append(warnings, fmt.Sprintf("the model is much worse on held-out examples than in training (%s %s against %s). %s",
			tag, words.Score(v.Scores[tag]), words.Score(v.Train[tag]), v.againstOverfitting()))
	}
	if _, language := v.Scores["perplexity"]; language && warnings == nil && v.Eval != nil && v.Finished && v.BestEpoch < v.Epoch &&
		v.Monitor == "loss" && v.Scores["loss"] > 1.1*v.BestValue {
		warnings = append(warnings, "the test loss has risen since its best epoch, so the model is learning its text by heart; "+
			"use --checkpoint best, fewer --epochs, or more text.")
	}
	if len(v.NeverPredicted) > 0 {
		remedy := "A class that is rare or like another needs more examples, or more --epochs."
		if tag == "accuracy" && v.Baseline != nil && v.Baseline.Value > 0.5 {
			remedy = "Try --balance, which weights classes by their rarity, or add examples."
		}
		warnings = append(warnings, fmt.Sprintf("on held-out examples, the model never predicts %s: %s. %s",
			words.Count(len(v.NeverPredicted), "class"), words.ListAtMost(6, v.NeverPredicted), remedy))
	}
	return warnings
}

// rankingTags show a classifier's worth where its choices are nearly all of one class.
var rankingTags = []string{"auc", "balanced_accuracy"}

// errorOf turns a score into one that is 0 for a perfect model.
func errorOf(tag string, score float64) float64 {
	if words.LowerIsBetter(tag) {
		return score
	}
	return 1 - score
}

// leads asks for more than luck would give: about one guesser in forty gains as much.
func (v verdict) leads(tag string) bool {
	score, scored := v.Scores[tag]
	baseline, compared := v.baseline[tag]
	if !scored || !compared {
		return false
	}
	margin := 0.03 * errorOf(tag, baseline)
	if se, measured := v.spreads.lead[tag]; measured {
		margin = max(v.spreads.reach(0.975)*se, 1e-5*errorOf(tag, baseline)) // a score is summed in float32
	}
	return errorOf(tag, score) == 0 || errorOf(tag, score) < errorOf(tag, baseline)-margin
}

// overfits reports whether held-out examples lose a good part of what training has gained on the baseline.
func (v verdict) overfits() bool {
	tag := v.Headline
	training, trained := v.Train[tag]
	if !trained || v.Eval == nil || v.Baseline == nil {
		return false
	}
	training, test := errorOf(tag, training), errorOf(tag, v.Scores[tag])
	return test > 1.5*training && test-v.spreads.own[tag]-training > 0.3*errorOf(tag, v.Baseline.Value)
}

func (v verdict) whyNoBetter() string {
	const fewExamples, fewSteps = 30, 100
	switch by := v.config.Train.Schema().HeldOutBy; {
	case !v.Finished:
		return "The run is not finished; resume it without --max-steps."
	case v.Untuned != nil && v.BestEpoch < v.Epoch:
		return "It is learning its text by heart; use --checkpoint best, fewer --epochs, or more text."
	case v.Headline == "accuracy" && v.Baseline.Value >= 0.9:
		return "Nearly all examples are of one class; add examples of the others, or inputs that tell them apart."
	case v.Step < fewSteps:
		return fmt.Sprintf("It has had only %s; try more --epochs, or a smaller --batch-size.", words.Count(v.Step, "step"))
	case v.config.Options["lr"] != "":
		return "The rate may be too high or too low; try the default, without --lr."
	case v.Untuned != nil:
		return "It may write such text well already; if its answers do not suit you, add examples."
	case by != "":
		return fmt.Sprintf("What it learned from earlier rows does not hold for later ones. If %.80q does not order the rows in time, use --split-by none.", by)
	case v.spreads.independent > 0 && v.spreads.independent < fewExamples:
		return fmt.Sprintf("%s are too few to tell; add data.", words.Count(v.spreads.independent, "held-out example"))
	case v.overfits():
		return "It has memorised its training examples, and found nothing in them that holds for others; add examples, or inputs that say more."
	}
	return "The inputs may say little about the label; check them with the command `data`, or add ones that say more."
}

func (v verdict) againstOverfitting() string {
	remedies := []string{"more data"}
	for _, option := range []string{"dropout", "weight-decay"} {
		if _, offered := v.Options[option]; offered {
			remedies = append(remedies, "more --"+option)
		}
	}
	if v.config.Train.Schema().HeldOutBy != "" {
		return "Later rows are unlike the earlier ones, so expect the same of new rows."
	}
	return "It has memorised its training examples, or the others are unlike them; try " + words.Or(remedies) + "."
}
