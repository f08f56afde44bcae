package models

import (
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

// tabularBatchSize gives an epoch of a small table about 16 steps, since a step costs much the same for 8 rows as for 64.
func tabularBatchSize(examples int) int {
	if examples >= 30_000 {
		return 512
	}
	return min(max(examples/16/8*8, 16), 256)
}

// tabularEpochs falls in steps: 35 from 700 rows, 20 from 3,500, and fewer past 22,000.
func tabularEpochs(examples int) int {
	return min(max(24_000/examples, min(70_000/examples, 35), 20), 100, max(440_000/examples, 4))
}

// tabularRecipe must be called when all layers but the last have been built.
func tabularRecipe(g *gb.Graph, hasLine bool) gb.Optimizer {
	const (
		muonRate, lineRate = 0.06, 0.03
		// Making a step orthogonal costs the square of a kernel's inputs.
		mostOrthogonalInputs = 160
	)
	plan, groups := g.Plan(), []opt.Group{{Match: "*/bias", NoDecay: true}}
	// Muon would learn a small table's classes by heart, so AdamW does those, and more slowly the less they tell.
	if share := float64(plan.Examples) * math.Log2(float64(g.Classes())) / 4000; g.Classes() > 0 && plan.Examples > 0 && share < 0.9 {
		haste := 1.0 // a run that is cut to a few epochs must still get somewhere
		if usual := tabularEpochs(plan.Examples); plan.Epochs > 0 && 2*plan.Epochs < usual {
			haste = float64(usual) / float64(plan.Epochs)
		}
		rate := fittedRate(g, min(haste*max(0.04*share*share, 0.002), 0.04), math.Sqrt)
		return opt.AdamW{Rate: tabularSchedule(plan, rate), Beta2: 0.99, WeightDecay: tabularDecay(plan, rate, 1), Lazy: true, Groups: groups}
	}
	rate, except, strength := muonRate, []string{"logits"}, 1.0
	if g.Classes() > 0 {
		strength = 2.4 // a class tells less than a number
	}
	if plan.Examples > 0 {
		rate = twoDigits(rate * math.Sqrt(min(float64(plan.BatchSize)/float64(tabularBatchSize(plan.Examples)), 1)))
	}
	if hasLine {
		groups = append(groups, opt.Group{Match: "linear", RateScale: lineRate / muonRate, NoDecay: true})
	}
	for _, p := range g.Params() {
		switch value := p.Value(); {
		case p.Matches("*/ramps"):
			groups = append(groups, opt.Group{Match: p.Name(), RateScale: 2, DecayScale: 0.5})
		case p.Matches("*/kernel") && (value.Dim(0) > mostOrthogonalInputs || value.Rank() == 3 && value.Dim(0)*value.Dim(1) > mostOrthogonalInputs):
			except = append(except, p.Name())
		}
	}
	decay := tabularDecay(plan, rate, strength)
	return opt.Muon{Rate: tabularSchedule(plan, rate), WeightDecay: decay, Lazy: true, Groups: groups, Except: except}
}

func stepsPerEpoch(plan gb.Plan) float64 {
	return math.Ceil(float64(plan.Examples) / float64(plan.BatchSize))
}

// tabularSchedule warms up for an epoch at most.
func tabularSchedule(plan gb.Plan, rate float64) opt.Schedule {
	if float64(plan.Epochs)*warmupShare > 1 {
		return opt.Linear(rate).Warmup(stepsPerEpoch(plan))
	}
	return opt.Linear(rate).Warmup(warmupShare)
}

// tabularDecay shrinks a weight that has no gradient by e to the power of strength × totalDecay over the run, however long that is.
func tabularDecay(plan gb.Plan, rate, strength float64) float64 {
	const totalDecay, mostDecay = 2.75, 0.4
	if plan.Epochs == 0 {
		return mostDecay
	}
	return twoDigits(strength * min(totalDecay/(rate/2*stepsPerEpoch(plan)*float64(plan.Epochs)), mostDecay))
}
