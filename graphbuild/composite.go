package graphbuild

import (
	"math"

	"github.com/graphtrain/graphtrain/graphbuild/internal/fused"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

func init() {
	fused.Registered = fused.Ops[Tensor]{Composite: composite, Dropout: dropout, Recurrence: recurrence}
}

// composite says that t, which stock ops have just computed from inputs, is what one kernel computes too. rule gives the
// gradients of the first inputs, in stock ops.
func composite(t Tensor, op ir.CompositeOp, attrs ir.Attrs, inputs []Tensor, rule func(dy Tensor) []Tensor) Tensor {
	g := t.Graph()
	values := make([]ir.Value, len(inputs))
	for i, in := range inputs {
		g.checkOwner(in)
		values[i] = in.v
	}
	t.v.Node.SetComposite(ir.Composite{Op: op, Attrs: attrs, Inputs: values})
	g.custom[t.v.Node] = customGradient{inputs: values, rule: func(dy Tensor) []Tensor {
		dxs := make([]Tensor, len(inputs))
		for i, dx := range rule(dy) {
			dx.v.Node.SetComposite(ir.Composite{
				Op: op.Gradient(), Attrs: attrs, Inputs: append([]ir.Value{dy.v}, values...), Output: i,
			})
			dxs[i] = dx
		}
		return dxs
	}}
	return t
}

// gated returns t times gate, which is a function of t with the given derivative.
func (t Tensor) gated(curve int, gate Tensor, derivative func() Tensor) Tensor {
	return composite(t.Mul(gate), ir.Curve, ir.Attrs{"curve": curve}, []Tensor{t}, func(dy Tensor) []Tensor {
		return []Tensor{dy.Mul(gate.Add(t.Mul(derivative())))}
	})
}

// Gelu returns t times the standard normal distribution function of t.
func (t Tensor) Gelu() Tensor {
	return t.gated(ir.Gelu, t.Scale(1/math.Sqrt2).apply("Erf", nil).AddScalar(1).Scale(0.5), func() Tensor {
		return t.Square().Scale(-0.5).Exp().Scale(1 / math.Sqrt(2*math.Pi))
	})
}

// GeluTanh is the approximation of Gelu by a hyperbolic tangent, which GPT-2 uses.
func (t Tensor) GeluTanh() Tensor {
	const cubic = 0.044715
	linear, square := math.Sqrt(2/math.Pi), t.Square()
	tanh := t.Mul(square.Scale(cubic * linear).AddScalar(linear)).Tanh()
	return t.gated(ir.GeluTanh, tanh.AddScalar(1).Scale(0.5), func() Tensor {
		return tanh.Square().AddScalar(-1).Mul(square.Scale(-1.5 * cubic * linear).AddScalar(-0.5 * linear))
	})
}

// Silu returns t * sigmoid(t), also known as swish.
func (t Tensor) Silu() Tensor {
	sigmoid := t.Sigmoid()
	return t.gated(ir.Silu, sigmoid, func() Tensor { return sigmoid.Sub(sigmoid.Square()) })
}
