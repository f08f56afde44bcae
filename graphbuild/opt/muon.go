package opt

import (
	"cmp"
	"math"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// Muon is the optimizer of Jordan et al. (2024). It moves each parameter named "kernel", as a matrix of inputs by outputs,
// along its Nesterov momentum made nearly orthogonal. All other parameters follow [AdamW].
// As in Liu et al. (2025), the two kinds of step have about the same size, so they share a rate and a decoupled weight decay.
type Muon struct {
	// Rate is a constant 0.001 if left out.
	Rate Schedule
	// Momentum is 0.9 if left out. It is also Adam's beta1.
	Momentum    float64
	WeightDecay float64
	// Except lists patterns, as for [gb.Variable.Matches], of kernels that follow AdamW too. The last layer's should.
	Except []string
	Groups []Group
	// Lazy is as for [Adam].
	Lazy bool
}

// Apply implements [gb.Optimizer].
func (o Muon) Apply(g *gb.Graph, gradients []gb.Gradient) {
	for _, pattern := range o.Except {
		if !slices.ContainsFunc(g.Params(), func(v *gb.Variable) bool { return v.Matches(pattern) }) {
			g.Failf("Muon.Except has %q, which matches no parameter", pattern)
		}
	}
	r := recipe{method: muon, rate: o.Rate, momentum: cmp.Or(o.Momentum, usualMomentum), decay: o.WeightDecay,
		groups: o.Groups, notOrthogonal: o.Except, lazy: o.Lazy}
	r.overridden(g).apply(g, gradients)
}

func (r recipe) orthogonalizes(param *gb.Variable) bool {
	return r.method == muon && param.Value().Rank() >= 2 && (param.Matches("kernel") || param.Matches("*/kernel")) &&
		!slices.ContainsFunc(r.notOrthogonal, param.Matches)
}

func (r recipe) orthogonalStep(param *gb.Variable, gradient, rate gb.Tensor) {
	slot, shape := param.Slot("momentum", gb.Zeros), gradient.Shape()
	velocity := slot.Value().Scale(r.momentum).Add(gradient)
	slot.Update(velocity)
	inputs, outputs := 1, shape[len(shape)-1]
	for _, size := range shape[:len(shape)-1] {
		inputs *= size
	}
	direction := orthogonalize(velocity.Scale(r.momentum).Add(gradient).Reshape(inputs, outputs))
	const adamStepSize = 0.2 // the usual root mean square of Adam's step, over its rate
	descend(param, direction.Reshape(shape...), rate.Scale(adamStepSize*math.Sqrt(float64(max(inputs, outputs)))))
}

// orthogonalize takes a matrix's singular values to between about 0.7 and 1.2, by five steps of Newton and Schulz's iteration.
func orthogonalize(x gb.Tensor) gb.Tensor {
	const a, b, c, steps = 3.4445, -4.7750, 2.0315, 5
	g, tall := x.Graph(), x.Dim(0) > x.Dim(1)
	x = x.Div(x.Square().Sum().Sqrt().Maximum(g.Float(1e-7)))
	for range steps {
		gram := g.Op("MatMul", gb.Attrs{"transpose_a": tall, "transpose_b": !tall}, x, x)[0] // the smaller of the two
		factor := gram.Scale(b).Add(gram.MatMul(gram).Scale(c))
		if tall {
			x = x.Scale(a).Add(x.MatMul(factor))
		} else {
			x = x.Scale(a).Add(factor.MatMul(x))
		}
	}
	return x
}
