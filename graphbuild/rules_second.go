package graphbuild

import (
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// secondRules returns the gradients of the ops that gradients are made of. Each uses only ops that have
// rules, so a gradient can be differentiated any number of times.
func secondRules() map[string]func(backward) []Tensor {
	exponential := func(b backward) Tensor {
		return b.x[1].Less(b.dy.scalarLike(0)).Where(b.dy.scalarLike(1), b.dy.scalarLike(0))
	}
	return map[string]func(backward) []Tensor{
		"ReluGrad": activationGradient(0, nil), "Relu6Grad": activationGradient(0, nil), "LeakyReluGrad": activationGradient(0, nil),
		"EluGrad": activationGradient(0, exponential), "SeluGrad": activationGradient(0, exponential),
		"SoftplusGrad": activationGradient(0, func(b backward) Tensor {
			return b.x[1].Sigmoid().Mul(b.x[1].Neg().Sigmoid())
		}),
		"TanhGrad":       activationGradient(1, func(b backward) Tensor { return b.x[0].Scale(-2) }),
		"ReciprocalGrad": activationGradient(1, func(b backward) Tensor { return b.x[0].Scale(-2) }),
		"SigmoidGrad":    activationGradient(1, func(b backward) Tensor { return b.x[0].Scale(-2).AddScalar(1) }),
		"SqrtGrad":       activationGradient(1, func(b backward) Tensor { return b.dy.scalarLike(-0.5).Div(b.x[0].Square()) }),
		"RsqrtGrad":      activationGradient(1, func(b backward) Tensor { return b.x[0].Square().Scale(-1.5) }),

		"Gather": func(b backward) []Tensor { // libtensorflow's gradient of a segment sum uses this older op
			return []Tensor{b.dy.apply("UnsortedSegmentSum", nil, b.x[1], b.x[0].Size(0))}
		},
		"BiasAddGrad": func(b backward) []Tensor {
			return []Tensor{b.x[0].apply("ZerosLike", nil).apply("BiasAdd", b.attrs("data_format"), b.dy)}
		},
		conv2D.filterOp: conv2D.gradientOfFilterOp, depthwise.filterOp: depthwise.gradientOfFilterOp,
		depthwise.inputOp: depthwise.gradientOfInputOp,
		"AvgPoolGrad": func(b backward) []Tensor {
			return []Tensor{{}, b.dy.apply("AvgPool", b.attrs(poolAttrs...))}
		},
		"MaxPoolGrad": func(b backward) []Tensor { return b.gradientOfThirdInput(b.atMaxima) },
		"MaxPoolGradGrad": func(b backward) []Tensor {
			return b.gradientOfThirdInput(func() Tensor { return b.g.op("MaxPoolGrad", b.attrs(poolAttrs...), b.x[0], b.x[1], b.dy) })
		},
	}
}

var poolAttrs = []string{"ksize", "strides", "padding", "data_format"}

// activationGradient is the rule of an op that multiplies one input, at position factor, by a function of the other.
// derivative builds that function's own, and is nil where it is 0.
func activationGradient(factor int, derivative func(b backward) Tensor) func(backward) []Tensor {
	return func(b backward) []Tensor {
		dxs := make([]Tensor, 2)
		if b.wanted[factor] {
			inputs := slices.Clone(b.x)
			inputs[factor] = b.dy
			dxs[factor] = b.g.op(b.node.Op, b.attrs("alpha"), inputs...)
		}
		if b.wanted[1-factor] && derivative != nil {
			dxs[1-factor] = b.dy.Mul(b.x[factor]).Mul(derivative(b))
		}
		return dxs
	}
}

// gradientOfThirdInput is for the gradient ops of a max pool, whose first two inputs only say where the maxima are.
func (b backward) gradientOfThirdInput(build func() Tensor) []Tensor {
	none := func() Tensor { return Tensor{} }
	return b.wantedGradients(none, none, build)
}

// atMaxima picks dy's element at the maximum of each window. The op for it lacks explicit padding.
func (b backward) atMaxima() Tensor {
	x, dy, attrs := b.x[0], b.dy, b.attrs(poolAttrs...)
	if string(b.node.Attrs["padding"].GetS()) == "EXPLICIT" {
		var amounts []int32
		for _, amount := range b.node.Ints("explicit_paddings") {
			amounts = append(amounts, int32(amount))
		}
		paddings := b.g.constant(ir.Const("paddings", amounts, 4, 2))
		x = x.StopGradient().apply("PadV2", nil, paddings, x.scalarLike(math.Inf(-1)))
		dy, attrs["padding"] = dy.apply("Pad", nil, paddings), "VALID"
	}
	return b.g.op("MaxPoolGradGrad", attrs, x, b.x[1], dy)
}
