package fuse

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// A rule looks at one node, and rewrites it if a kernel serves it.
type rule func(*rewriter, *ir.Node)

// Each rule sees the whole graph before the next one does, so a rule that needs a stock op stands above the one that
// replaces it. Between rounds, what nothing reads any more is dropped. The short rules follow.
var rounds = [][]rule{
	{(*rewriter).composite, (*rewriter).recurrence, (*rewriter).skipIdentity},
	{(*rewriter).activationGradientFromOutput, (*rewriter).activationBeforeReshape, (*rewriter).shortenReshapes},
	{(*rewriter).crossEntropy},
	lastRound,
}

var lastRound = []rule{
	(*rewriter).rowNorm,
	(*rewriter).rowNormGradient,
	(*rewriter).batchNorm,
	(*rewriter).activationGradientBeforePooling,
	(*rewriter).convGradients,
	(*rewriter).conv,
	(*rewriter).depthwise,
	(*rewriter).depthwiseGradients,
	(*rewriter).recomputeNorm,
	(*rewriter).matMul,
	(*rewriter).curveAfterProduct,
	(*rewriter).activationGradient,
	(*rewriter).biasGradient,
	(*rewriter).maxPool,
	(*rewriter).update,
	(*rewriter).sumRows,
	(*rewriter).subtractRows,
	(*rewriter).vectorOp,
	(*rewriter).normalize,
	(*rewriter).crop,
	(*rewriter).rotate,
	(*rewriter).histogram,
}

func (r *rewriter) matMul(n *ir.Node) {
	// With few columns most of each vector would be padding.
	if is(n, "MatMul") && channels(n.Out(0)) >= lanes {
		r.withEpilogue(n, "GraphtrainMatMul", ir.Attrs{
			"transpose_a": n.Attrs["transpose_a"].GetB(),
			"transpose_b": n.Attrs["transpose_b"].GetB(),
		})
	}
}

// curveAfterProduct has a product apply GELU or SiLU. It also gives the values before, if a gradient reads those.
func (r *rewriter) curveAfterProduct(n *ir.Node) {
	if n.Op != "GraphtrainCurve" || len(n.Control) > 0 {
		return
	}
	before := n.Inputs[0]
	product := before.Node
	if product.Op != "GraphtrainMatMul" || product.Attrs["curve"] != nil || !r.removable(product) || product.Device != n.Device {
		return
	}
	curve := n.Attrs["curve"]
	n.Op, n.Attrs = product.Op, product.Attrs
	n.Set("curve", curve)
	r.setInputs(n, product.Inputs...)
	if len(r.readers[before]) > 0 {
		n.Set("befores", 1)
		n.Outputs = append(n.Outputs, before.Type())
		r.redirect(before, n.Out(1))
	}
	r.absorb(n, product)
}

func (r *rewriter) maxPool(n *ir.Node) {
	if !is(n, "MaxPool") && !is(n, "MaxPoolGrad") {
		return
	}
	if attrs, ok := poolAttrs(n); ok && channels(n.Inputs[0]) >= lanes {
		r.become(n, "Graphtrain"+n.Op, attrs, n.Inputs...)
	}
}

// normalize fuses (float32(bytes) - mean) * factor, where both are scalars or have a value for each channel.
func (r *rewriter) normalize(n *ir.Node) {
	if !is(n, "Mul") || !r.feedsOnly(n.Inputs[0], "Sub", n) {
		return
	}
	sub := n.Inputs[0].Node
	if !r.feedsOnly(sub.Inputs[0], "Cast", sub) {
		return
	}
	cast := sub.Inputs[0].Node
	x, mean, factor := cast.Inputs[0], sub.Inputs[1], n.Inputs[1]
	if x.Type().DType != dtype.Uint8 || channels(x) < 1 || mean.Type().UnknownRank || factor.Type().UnknownRank {
		return
	}
	if shape := dims(mean); slices.Equal(shape, dims(factor)) && (len(shape) == 0 || slices.Equal(shape, []int{channels(x)})) {
		r.become(n, "GraphtrainNormalize", nil, x, mean, factor)
		r.absorb(n, sub, cast)
	}
}

// histogram fuses HistogramSummary with the mask that turns values that are not finite into 0.
func (r *rewriter) histogram(n *ir.Node) {
	if n.Op != "HistogramSummary" || !r.feedsOnly(n.Inputs[1], "SelectV2", n) {
		return
	}
	mask := n.Inputs[1].Node
	if !is(mask, "SelectV2") || !r.feedsOnly(mask.Inputs[0], "IsFinite", mask) {
		return
	}
	finite, values, otherwise := mask.Inputs[0].Node, mask.Inputs[1], mask.Inputs[2]
	zero, _ := ir.ConstValues[float32](otherwise)
	fewAxes := !values.Type().UnknownRank && len(dims(values)) <= maxRank
	if finite.Inputs[0] == values && fewAxes && len(zero) == 1 && zero[0] == 0 && !r.keep[otherwise.Node.Name] {
		r.become(n, "GraphtrainHistogramSummary", nil, n.Inputs[0], values)
		r.absorb(n, mask, finite)
	}
}
