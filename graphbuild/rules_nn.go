package graphbuild

// The gradients of TensorFlow's neural-network ops.

var convAttrs = []string{"strides", "padding", "explicit_paddings", "dilations", "data_format"}

func biasAddGradient(b backward) []Tensor {
	return b.wantedGradients(
		func() Tensor { return b.dy },
		func() Tensor { return b.dy.apply("BiasAddGrad", b.attrs("data_format")) })
}

func convGradient(inputOp, filterOp string) func(backward) []Tensor {
	return func(b backward) []Tensor {
		x, filter, attrs := b.x[0], b.x[1], b.attrs(convAttrs...)
		return b.wantedGradients(
			func() Tensor { return b.g.op(inputOp, attrs, x.shapeTensor(), filter, b.dy) },
			func() Tensor { return b.g.op(filterOp, attrs, x, filter.shapeTensor(), b.dy) })
	}
}

func transposedConvGradient(b backward) []Tensor {
	filter, x, attrs := b.x[1], b.x[2], b.attrs(convAttrs...)
	return b.wantedGradients(nil,
		func() Tensor { return b.g.op("Conv2DBackpropFilter", attrs, b.dy, filter.shapeTensor(), x) },
		func() Tensor { return b.g.op("Conv2D", attrs, b.dy, filter) })
}

func maxPoolGradient(b backward) Tensor {
	return b.g.op("MaxPoolGrad", b.attrs("ksize", "strides", "padding", "explicit_paddings", "data_format"), b.x[0], b.y, b.dy)
}

func avgPoolGradient(b backward) Tensor {
	return b.g.op("AvgPoolGrad", b.attrs("ksize", "strides", "padding", "data_format"), b.x[0].shapeTensor(), b.dy)
}

func batchNormGradient(b backward) []Tensor {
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

// crossEntropyGradient uses the op's second output, which is the gradient for the logits.
func crossEntropyGradient(b backward) []Tensor {
	dy := b.dy.Expand(-1)
	return b.wantedGradients(
		func() Tensor { return Tensor{b.g, b.node.Out(1)}.Mul(dy) },
		func() Tensor { return b.x[0].LogSoftmax().Mul(dy).Neg() })
}
