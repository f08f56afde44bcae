package graphbuild

import "strings"

// The gradients of TensorFlow's neural-network ops.

var convAttrs = []string{"strides", "padding", "explicit_paddings", "dilations", "data_format"}

func biasAddGradient(b backward) []Tensor {
	return b.wantedGradients(
		func() Tensor { return b.dy },
		func() Tensor { return b.dy.apply("BiasAddGrad", b.attrs("data_format")) })
}

// convolution names an op and those of its two gradients. Each of the three has its gradients in the other two.
type convolution struct{ op, inputOp, filterOp string }

var (
	conv2D    = convolution{"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"}
	depthwise = convolution{"DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter"}
)

func (c convolution) gradient(b backward) []Tensor {
	x, filter, attrs := b.x[0], b.x[1], b.attrs(convAttrs...)
	return b.wantedGradients(
		func() Tensor { return b.g.op(c.inputOp, attrs, x.shapeTensor(), filter, b.dy) },
		func() Tensor { return b.g.op(c.filterOp, attrs, x, filter.shapeTensor(), b.dy) })
}

func (c convolution) gradientOfInputOp(b backward) []Tensor {
	filter, x, attrs := b.x[1], b.x[2], b.attrs(convAttrs...)
	return b.wantedGradients(nil,
		func() Tensor { return b.g.op(c.filterOp, attrs, b.dy, filter.shapeTensor(), x) },
		func() Tensor { return b.g.op(c.op, attrs, b.dy, filter) })
}

func (c convolution) gradientOfFilterOp(b backward) []Tensor {
	x, dy, attrs := b.x[0], b.x[2], b.attrs(convAttrs...)
	return b.wantedGradients(
		func() Tensor { return b.g.op(c.inputOp, attrs, x.shapeTensor(), b.dy, dy) },
		nil,
		func() Tensor { return b.g.op(c.op, attrs, x, b.dy) })
}

func maxPoolGradient(b backward) Tensor {
	return b.g.op("MaxPoolGrad", b.attrs("ksize", "strides", "padding", "explicit_paddings", "data_format"), b.x[0], b.y, b.dy)
}

func avgPoolGradient(b backward) Tensor {
	return b.g.op("AvgPoolGrad", b.attrs("ksize", "strides", "padding", "data_format"), b.x[0].shapeTensor(), b.dy)
}

func batchNormGradient(b backward) []Tensor {
	if b.again {
		return b.viaSimplerOps(b.stockBatchNorm)
	}
	output := func(i int) Tensor { return Tensor{b.g, b.node.Out(i)} }
	mean, variance := output(3), output(4)
	if training := b.node.Attrs["is_training"]; training != nil && !training.GetB() {
		if b.wanted[3] || b.wanted[4] {
			b.failWithoutRule()
		}
		mean, variance = b.x[3], b.x[4]
	}
	attrs := b.attrs("epsilon", "data_format", "is_training")
	return b.g.Op("FusedBatchNormGradV3", attrs, b.dy, b.x[0], b.x[1], mean, variance, output(5))[:3]
}

func (b backward) stockBatchNorm(in []Tensor) Tensor {
	const defaultEpsilon = 1e-4
	x, attrs, epsilon := in[0], b.node.Attrs, defaultEpsilon
	if attr := attrs["epsilon"]; attr != nil {
		epsilon = float64(attr.GetF())
	}
	channelAxis := x.Rank() - 1
	if strings.HasPrefix(string(attrs["data_format"].GetS()), "NC") {
		channelAxis = 1
	}
	var others []int
	shape := make([]int, x.Rank())
	for axis := range shape {
		if shape[axis] = -1; axis != channelAxis {
			shape[axis], others = 1, append(others, axis)
		}
	}
	perChannel := func(t Tensor) Tensor { return t.Reshape(shape...) }
	var centered, variance Tensor
	if training := attrs["is_training"]; training == nil || training.GetB() {
		centered = x.Sub(perChannel(x.Mean(others...)))
		variance = centered.Square().Mean(others...)
	} else {
		centered, variance = x.Sub(perChannel(in[3])), in[4]
	}
	return centered.Mul(perChannel(variance.AddScalar(epsilon).Rsqrt().Mul(in[1]))).Add(perChannel(in[2]))
}

// crossEntropyGradient uses the op's second output, which is the gradient for the logits.
func crossEntropyGradient(b backward) []Tensor {
	logits, labels, dy := b.x[0], b.x[1], b.dy.Expand(-1)
	return b.wantedGradients(func() Tensor {
		if !b.again {
			return Tensor{b.g, b.node.Out(1)}.Mul(dy)
		}
		if !labels.DType().IsFloat() {
			labels = labels.apply("OneHot", nil, logits.shapeTensor().Gather(b.g.int(1)), logits.scalarLike(1), logits.scalarLike(0))
		}
		return logits.Softmax().Sub(labels).Mul(dy)
	}, func() Tensor { return logits.LogSoftmax().Mul(dy).Neg() })
}
