package models

import (
	"math"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/task"
)

// Text is "text": a linear model on the TF-IDF of words, their pairs and their n-grams of characters, trained as a support vector machine.
// It takes "tokens", and beside them a table's "features", if there are any.
func Text() gb.Definition {
	networkDropout := dropoutOption
	networkDropout.Default = 0.3
	return gb.Definition{
		Name:    "text",
		About:   "words, their parts and their pairs, for texts with or without other columns",
		Options: []gb.Flag{dropoutOption, smoothingOption},
		// Stopping early is what keeps the weights small.
		Epochs: func(examples int) int { return min(max(int(math.Round(450/math.Sqrt(float64(examples)))), 4), 20) },
		BatchSizeFor: func(examples int) int {
			if examples > 30_000 {
				return 4 * textBatch
			}
			return textBatch
		},
		Build: func(g *gb.Graph) gb.Spec {
			if taskOf(g) == task.Tagging {
				return tagger(g, fraction(g, networkDropout))
			}
			if vocabulary := g.Vocabulary(); vocabulary != nil {
				return linearText(g, vocabulary)
			}
			return meanOfVectors(g, fraction(g, networkDropout))
		},
	}
}

const textBatch = 16

func linearText(g *gb.Graph, vocabulary []gb.Token) gb.Spec {
	outputs, firstScore := g.Classes(), 0.0
	if outputs == 0 {
		outputs = max(g.Data("label").Dim(-1), 1)
	} else {
		firstScore = 2/float64(outputs) - 1 // the best for classes of one size
	}
	scores := weighTerms(g, vocabulary, outputs, fraction(g, dropoutOption))
	scope := g.Enter("logits")
	scores = scores.Add(g.Param("bias", nn.Constant(firstScore), outputs).Value())
	scope.Leave()

	var objectives []gb.Objective
	if slices.Contains(g.Fields(), "features") {
		fromColumns, objective := scoreColumns(g, outputs, firstScore)
		scores, objectives = scores.Add(fromColumns), []gb.Objective{objective}
	}
	head := task.HeadOptions{Optimizer: textRecipe(g), Smoothing: fraction(g, smoothingOption), Direct: true}
	if taskOf(g) == task.Regression {
		spec := task.Regression.Head(scores, head)
		spec.Objectives = objectives
		return spec
	}
	if taskOf(g) == task.Classification {
		scores = withoutChanceBias(scores)
	}
	spec := taskOf(g).Head(hingeLogits(scores), head)
	spec.Loss, spec.Objectives = hingeLoss(scores.Expand(1)), objectives
	return spec
}

// scoreColumns has a table's other columns learn the label by themselves, so that the text learns what they miss.
// If both learned together, the text would know the examples by heart before the columns had their share.
func scoreColumns(g *gb.Graph, outputs int, firstScore float64) (gb.Tensor, gb.Objective) {
	const name = "columns"
	defer g.Enter(name).Leave()
	members := sharedLayer("hidden3", sharedLayer("hidden2", firstLayers("hidden1", g, g.Float(inputNoise), gb.Tensor{})))
	members = nn.Dense{Units: outputs, Init: gb.Zeros}.Apply("logits", members)
	objective := gb.Objective{Name: name, OwnOptions: true, Params: []string{name}, ClipNorm: 1}
	objective.Optimizer = opt.AdamW{Rate: opt.Linear(0.001).Warmup(0.05), WeightDecay: 0.1, Lazy: true}
	if taskOf(g) == task.Regression {
		objective.Loss = members.Sub(g.Data("label").Reshape(gb.Batch, 1, outputs)).Square().Mean()
	} else {
		objective.Loss = hingeLoss(members.AddScalar(firstScore))
	}
	return members.Mean(1).StopGradient(), objective
}

// textRecipe is plain SGD, since an optimizer that scales each weight's steps would undo the terms' weights.
func textRecipe(g *gb.Graph) gb.Optimizer {
	// A bias meets every example of a batch, so it would overshoot at the rate of a term.
	const ratePerExample, biasScale = 0.2, 0.05
	batch := float64(max(g.Plan().BatchSize, 1))
	rate := ratePerExample * min(batch, math.Sqrt(textBatch*batch))
	if taskOf(g) == task.Regression { // its loss is not halved
		rate /= 2
	}
	groups := []opt.Group{{Match: "logits/bias", RateScale: biasScale}}
	return opt.SGD{Rate: opt.Linear(twoDigits(rate)).Warmup(0.05), Lazy: true, Groups: groups}
}

// hingeLoss takes [Batch, members, classes], and asks each class for a score above 1 on its own examples, and below -1 on all others.
// A miss is squared only up to 2 (Zhang, 2004), so that texts which are nearly alike cannot make training diverge.
func hingeLoss(scores gb.Tensor) gb.Tensor {
	g := scores.Graph()
	defer g.Enter("hinge").Leave()
	truth := trueClasses(g).Expand(1)
	misses := scores.Mul(truth.Scale(-2).AddScalar(1)).AddScalar(1 - fraction(g, smoothingOption)).Relu()
	capped := misses.Minimum(g.Float(2))
	losses := capped.Mul(misses.Sub(capped.Scale(0.5))).Sum(2)
	if taskOf(g) == task.Classification && g.ClassWeights() != nil {
		losses = losses.Mul(truth.Mul(gb.Const(g, g.ClassWeights()).Cast(gb.Float32)).Sum(2))
	}
	return losses.Mean()
}

// hingeLogits gives probabilities that are about right before any calibration. Under hingeLoss, a label's is half of 1 plus its score.
// That is bent here so as to stay between 0 and 1. Classes compete, so theirs are sharper.
func hingeLogits(scores gb.Tensor) gb.Tensor {
	const ofClasses, bend = 4, 20
	if taskOf(scores.Graph()) == task.Classification {
		return scores.Scale(ofClasses)
	}
	logChance := func(s gb.Tensor) gb.Tensor { return s.AddScalar(1).Scale(bend).Softplus().AddScalar(1e-30).Log() }
	return logChance(scores).Sub(logChance(scores.Neg()))
}

// trueClasses has a 1 for each of an example's classes.
func trueClasses(g *gb.Graph) gb.Tensor {
	if taskOf(g) == task.Classification {
		return g.Data("label").Cast(gb.Int32).Reshape(gb.Batch).OneHot(g.Classes())
	}
	return g.Data("label").Cast(gb.Float32)
}

// withoutChanceBias stops a class from being favoured just because a small sample has a few more of it.
// A class's mean score rises by twice its share. Half of that is taken off, unless the shares are too uneven to be chance.
func withoutChanceBias(scores gb.Tensor) gb.Tensor {
	const byChance = 1.5 // of the chi-squared statistic, for each degree of freedom
	g, classes := scores.Graph(), float64(scores.Dim(1))
	defer g.Enter("prior").Leave()
	counts, excess := g.State("counts", gb.Zeros, g.Classes()), g.State("excess", gb.Zeros, g.Classes())
	if !g.Training() {
		return scores.Sub(excess.Value())
	}
	seen := counts.Value().Add(trueClasses(g).Mean(0))
	counts.Update(seen)
	surplus := seen.Div(seen.Sum()).AddScalar(-1 / classes)
	unevenness := surplus.Square().Sum().Scale(float64(g.Plan().Examples) * classes / (classes - 1) / byChance)
	excess.Update(surplus.Div(unevenness.Maximum(g.Float(1)).Square()))
	return scores
}
