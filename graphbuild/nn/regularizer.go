package nn

import gb "github.com/graphtrain/graphtrain/graphbuild"

// Regularizer computes a scalar penalty on a layer's kernel. It is added to the loss once, however often the layer is shared.
type Regularizer func(kernel gb.Tensor) gb.Tensor

// L1 penalises strength times the sum of absolute values.
func L1(strength float64) Regularizer {
	return func(kernel gb.Tensor) gb.Tensor { return kernel.Abs().Sum().Scale(strength) }
}

// L2 penalises strength times the sum of squares.
func L2(strength float64) Regularizer {
	return func(kernel gb.Tensor) gb.Tensor { return kernel.Square().Sum().Scale(strength) }
}
