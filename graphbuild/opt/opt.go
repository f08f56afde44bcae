// Package opt has optimizers and learning-rate schedules.
//
// An optimizer's fields are a model's default recipe. A run can override them, and can switch
// to another optimizer, through the [Options]. Every optimizer records the scalar "learning_rate".
package opt

import (
	"cmp"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// SGD is stochastic gradient descent, with or without momentum.
type SGD struct {
	// Rate is a constant 0.01 if left out.
	Rate     Schedule
	Momentum float64
	// Nesterov looks one step ahead. With it, Momentum is 0.9 if left out.
	Nesterov bool
	// WeightDecay times each parameter is added to its gradient.
	WeightDecay float64
	Groups      []Group
}

// Apply implements [gb.Optimizer].
func (o SGD) Apply(g *gb.Graph, gradients []gb.Gradient) {
	r := recipe{method: sgd, rate: o.Rate, momentum: o.Momentum, decay: o.WeightDecay, groups: o.Groups}
	switch {
	case o.Nesterov:
		r.method, r.momentum = nesterov, cmp.Or(o.Momentum, usualMomentum)
	case o.Momentum != 0:
		r.method = momentum
	}
	r.overridden(g).apply(g, gradients)
}

// Adam is the optimizer of Kingma and Ba (2015), in the form that TensorFlow uses.
type Adam struct {
	// Rate is a constant 0.001 if left out.
	Rate Schedule
	// Beta1, Beta2 and Epsilon are 0.9, 0.999 and 1e-8 if left out.
	Beta1, Beta2, Epsilon float64
	// WeightDecay times each parameter is added to its gradient. [AdamW] usually works better.
	WeightDecay float64
	Groups      []Group
}

// Apply implements [gb.Optimizer].
func (o Adam) Apply(g *gb.Graph, gradients []gb.Gradient) {
	o.recipe(adam).overridden(g).apply(g, gradients)
}

func (o Adam) recipe(m method) recipe {
	return recipe{
		method: m, rate: o.Rate, momentum: cmp.Or(o.Beta1, usualMomentum),
		beta2: o.Beta2, epsilon: o.Epsilon, decay: o.WeightDecay, groups: o.Groups,
	}
}

// AdamW is [Adam] with the decoupled weight decay of Loshchilov and Hutter (2019): each step
// takes the rate times WeightDecay of every parameter away, and leaves the gradient as it is.
type AdamW Adam

// Apply implements [gb.Optimizer].
func (o AdamW) Apply(g *gb.Graph, gradients []gb.Gradient) {
	Adam(o).recipe(adamw).overridden(g).apply(g, gradients)
}

// Group gives some parameters a rate or a weight decay of their own. Both are multiples of the
// optimizer's, so they follow its schedule and the run's overrides. Where groups overlap, all apply.
type Group struct {
	// Match is a pattern as for [gb.Variable.Matches], such as "stage1" or "*/bias". It must match a parameter.
	Match string
	// RateScale and DecayScale are 1 if left out.
	RateScale, DecayScale float64
	// NoDecay turns weight decay off.
	NoDecay bool
}
