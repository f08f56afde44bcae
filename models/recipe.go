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

// fittedRecipe is Recipe with the rate and the warm-up that suit the run's data and batches.
func fittedRecipe(g *gb.Graph, peak float64) opt.SGD {
	recipe := Recipe(fittedRate(g, peak))
	if plan := g.Plan(); plan.Epochs > usualEpochs {
		stepsPerEpoch := math.Ceil(float64(plan.Examples) / float64(plan.BatchSize))
		recipe.Rate = recipe.Rate.Warmup(math.Ceil(warmupShare * usualEpochs * stepsPerEpoch))
	}
	return recipe
}

func fittedRate(g *gb.Graph, peak float64) float64 {
	plan := g.Plan()
	if plan == (gb.Plan{}) {
		return peak
	}
	peak *= math.Sqrt(float64(plan.BatchSize) / usualBatch)
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(peak, 'g', 2, 64), 64) // so that --lr can repeat what is printed
	return rounded
}
