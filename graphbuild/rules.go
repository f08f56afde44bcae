package graphbuild

import (
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// zeroGradientOps lists the ops whose gradient is zero wherever it exists.
var zeroGradientOps = map[string]bool{
	"StopGradient": true, "ZerosLike": true, "OnesLike": true,
	"Floor": true, "Ceil": true, "Round": true, "Rint": true, "Sign": true, "FloorDiv": true,
}

// rules holds the gradients that libtensorflow lacks, gets wrong, or builds from shapes at run time
// where ours are static. A rule returns a gradient for each input, and may leave out the last ones.
var rules map[string]func(b backward) []Tensor

func init() {
	one := func(rule func(b backward) Tensor) func(backward) []Tensor {
		return func(b backward) []Tensor { return []Tensor{rule(b)} }
	}
	reshape := one(func(b backward) Tensor { return b.dy.reshapeLike(b.x[0]) })
	rules = map[string]func(backward) []Tensor{
		"Identity":   one(func(b backward) Tensor { return b.dy }),
		"Cast":       one(func(b backward) Tensor { return b.dy.Cast(b.x[0].DType()) }),
		"Neg":        one(func(b backward) Tensor { return b.dy.Neg() }),
		"Square":     one(func(b backward) Tensor { return b.dy.Mul(b.x[0].Scale(2)) }),
		"Relu":       one(func(b backward) Tensor { return b.dy.apply("ReluGrad", nil, b.y) }),
		"LeakyRelu":  one(func(b backward) Tensor { return b.dy.apply("LeakyReluGrad", b.attrs("alpha"), b.x[0]) }),
		"Softmax":    one(func(b backward) Tensor { return b.dy.Sub(b.dy.Mul(b.y).Sum(-1).Expand(-1)).Mul(b.y) }),
		"LogSoftmax": one(func(b backward) Tensor { return b.dy.Sub(b.dy.Sum(-1).Expand(-1).Mul(b.y.Exp())) }),
		"Reshape":    reshape, "ExpandDims": reshape, "Squeeze": reshape,
		"AddN":  func(b backward) []Tensor { return slices.Repeat([]Tensor{b.dy}, len(b.x)) },
		"AddV2": broadcasting(func(b backward) Tensor { return b.dy }, func(b backward) Tensor { return b.dy }),
		"Sub":   broadcasting(func(b backward) Tensor { return b.dy }, func(b backward) Tensor { return b.dy.Neg() }),
		"Mul": broadcasting(
			func(b backward) Tensor { return b.dy.Mul(b.x[1]) },
			func(b backward) Tensor { return b.dy.Mul(b.x[0]) }),
		"RealDiv": broadcasting(
			func(b backward) Tensor { return b.dy.Div(b.x[1]) },
			func(b backward) Tensor { return b.dy.Mul(b.y).Div(b.x[1]).Neg() }),
		"SelectV2": broadcasting(nil,
			func(b backward) Tensor { return b.x[0].Where(b.dy, b.dy.scalarLike(0)) },
			func(b backward) Tensor { return b.x[0].Where(b.dy.scalarLike(0), b.dy) }),
		"Sum": reductionGradient, "Mean": reductionGradient,
		"MatMul":        matMulGradient("transpose_a", "transpose_b"),
		"BatchMatMulV2": matMulGradient("adj_x", "adj_y"),
		"GatherV2":      gatherGradient,
		"ConcatV2":      concatGradient,

		"BiasAdd":                             biasAddGradient,
		"Conv2D":                              conv2D.gradient,
		"DepthwiseConv2dNative":               depthwise.gradient,
		"Conv2DBackpropInput":                 conv2D.gradientOfInputOp,
		"MaxPool":                             one(maxPoolGradient),
		"AvgPool":                             one(avgPoolGradient),
		"FusedBatchNormV3":                    batchNormGradient,
		"SparseSoftmaxCrossEntropyWithLogits": crossEntropyGradient,
		"SoftmaxCrossEntropyWithLogits":       crossEntropyGradient,
	}
	maps.Copy(rules, secondRules())
}

func broadcasting(parts ...func(b backward) Tensor) func(backward) []Tensor {
	return func(b backward) []Tensor {
		dxs := make([]Tensor, len(parts))
		for i, part := range parts {
			if b.wanted[i] {
				dxs[i] = part(b).sumLike(b.x[i])
			}
		}
		return dxs
	}
}

// sumLike undoes the broadcasting of x to t's shape. Two unknown sizes are taken to be the same batch size.
func (t Tensor) sumLike(x Tensor) Tensor {
	atRunTime := func() Tensor {
		axes := t.g.op("BroadcastGradientArgs", nil, x.shapeTensor(), t.shapeTensor())
		return t.apply("Sum", nil, axes).reshapeLike(x)
	}
	if t.v.Type().UnknownRank || x.v.Type().UnknownRank {
		return atRunTime()
	}
	var axes []int
	added := t.Rank() - x.Rank()
	for axis, size := range t.Shape() {
		switch {
		case axis < added || (x.Dim(axis-added) == 1 && size != 1):
			axes = append(axes, axis)
		case x.Dim(axis-added) != size:
			return atRunTime()
		}
	}
	if len(axes) == 0 {
		return t
	}
	return t.Sum(axes...).reshapeLike(x)
}

func (t Tensor) reshapeLike(x Tensor) Tensor {
	if t.hasStaticShape() && x.hasStaticShape() && slices.Equal(t.Shape(), x.Shape()) {
		return t
	}
	if want := x.v.Type(); !want.UnknownRank && len(want.Shape) > 0 && isStatic(want.Shape[1:]) {
		return t.Reshape(want.Shape...)
	}
	return t.apply("Reshape", nil, x.shapeTensor())
}

// constInts returns the values of an Int32 or Int64 constant.
func constInts(t Tensor) (values []int, known bool) {
	narrow, isNarrow := ir.ConstValues[int32](t.v)
	wide, isWide := ir.ConstValues[int64](t.v)
	for _, v := range narrow {
		values = append(values, int(v))
	}
	for _, v := range wide {
		values = append(values, int(v))
	}
	return values, isNarrow || isWide
}

func reductionGradient(b backward) []Tensor {
	x := b.x[0]
	axes, known := constInts(b.x[1])
	if !known || x.v.Type().UnknownRank {
		if b.x[1].DType() != Int32 { // libtensorflow's rule crashes on these
			b.failWithoutRule()
		}
		return b.libraryGradients()
	}
	reduced, count := make([]int, len(axes)), 1
	for i, axis := range axes {
		reduced[i] = x.axis(axis)
		count *= max(0, x.Dim(reduced[i]))
	}
	dy := b.dy
	switch {
	case b.node.Op == "Sum":
	case count > 0:
		dy = dy.Scale(1 / float64(count))
	default:
		size := func(t Tensor) Tensor { return t.apply("Size", nil).Cast(dy.DType()) }
		if dy.Rank() > 0 {
			dy = dy.Mul(size(b.y))
		}
		dy = dy.Div(size(x))
	}
	if dy.Rank() > 0 && dy.Rank() < x.Rank() {
		for _, axis := range slices.Sorted(slices.Values(reduced)) {
			dy = dy.Expand(axis)
		}
	}
	if dy.Rank() == 0 {
		return []Tensor{x.shapeTensor().apply("Fill", nil, dy)}
	}
	return []Tensor{dy.apply("BroadcastTo", nil, x.shapeTensor())}
}

func matMulGradient(flipA, flipB string) func(backward) []Tensor {
	return func(b backward) []Tensor {
		product := func(p Tensor, flipP bool, q Tensor, flipQ bool) Tensor {
			return p.apply(b.node.Op, Attrs{flipA: flipP, flipB: flipQ}, q)
		}
		left, right := b.x[0], b.x[1]
		leftFlipped, rightFlipped := b.node.Attrs[flipA].GetB(), b.node.Attrs[flipB].GetB()
		return b.wantedGradients(func() Tensor {
			if leftFlipped {
				return product(right, rightFlipped, b.dy, true).sumLike(left)
			}
			return product(b.dy, false, right, !rightFlipped).sumLike(left)
		}, func() Tensor {
			if rightFlipped {
				return product(b.dy, true, left, leftFlipped).sumLike(right)
			}
			return product(left, !leftFlipped, b.dy, false).sumLike(right)
		})
	}
}

func gatherGradient(b backward) []Tensor {
	axis, known := constInts(b.x[2])
	if !known || axis[0] != 0 || b.node.Attrs["batch_dims"].GetI() != 0 {
		return b.libraryGradients()
	}
	rows := b.x[0].shapeTensor().Gather(b.g.int(0))
	return []Tensor{b.dy.apply("UnsortedSegmentSum", nil, b.x[1], rows)}
}

func concatGradient(b backward) []Tensor {
	parts, axis := b.x[:len(b.x)-1], b.x[len(b.x)-1].Cast(Int32)
	shapes := make([]Tensor, len(parts))
	for i, part := range parts {
		shapes[i] = part.shapeTensor()
	}
	offsets := b.g.Op("ConcatOffset", nil, append([]Tensor{axis}, shapes...)...)
	dxs := make([]Tensor, len(parts))
	for i := range parts {
		if b.wanted[i] {
			dxs[i] = b.dy.apply("Slice", nil, offsets[i], shapes[i])
		}
	}
	return dxs
}
