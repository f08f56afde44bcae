package models

import (
	"math"
	"strconv"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

// Recipe returns the optimizer that most built-in models start from: Nesterov momentum of 0.9 and weight decay of 5e-4,
// with a rate that rises to its peak over a quarter of the run and then falls to 0.
func Recipe(peak float64) opt.SGD {
	return opt.SGD{Rate: opt.Linear(peak).Warmup(warmupShare), Momentum: 0.9, Nesterov: true, WeightDecay: 5e-4}
}

const (
	warmupShare = 0.25
	// A longer run warms up for no longer than one of usualEpochs, so that early stopping finds a trained model.
	usualEpochs = 10
	// The models state their rates for batches of usualBatch.
	usualBatch = 128
)

// A scaling turns the ratio of two batch sizes into that of their rates.
type scaling func(ratio float64) float64

// withBatchNorm lowers the rate in proportion, since the statistics of a small batch add noise of their own.
// Other networks, and Adam, take the square root.
func withBatchNorm(ratio float64) float64 { return min(ratio, math.Sqrt(ratio)) }

// fittedRecipe is Recipe with the rate and the warm-up that suit the run's data and batches.
func fittedRecipe(g *gb.Graph, peak float64, scale scaling) opt.SGD {
	recipe := Recipe(fittedRate(g, peak, scale))
	if plan := g.Plan(); plan.Epochs > usualEpochs {
		recipe.Rate = recipe.Rate.Warmup(math.Ceil(warmupShare * usualEpochs * stepsPerEpoch(plan)))
	}
	return recipe
}

func fittedRate(g *gb.Graph, peak float64, scale scaling) float64 {
	plan := g.Plan()
	if plan == (gb.Plan{}) {
		return peak
	}
	return twoDigits(peak * scale(float64(plan.BatchSize)/usualBatch))
}

// twoDigits are easy to read and to repeat.
func twoDigits(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 2, 64), 64)
	return x
}
