package graphbuild

import "slices"

// Add returns t + u.
func (t Tensor) Add(u Tensor) Tensor { return t.apply("AddV2", nil, u) }

// Sub returns t - u.
func (t Tensor) Sub(u Tensor) Tensor { return t.apply("Sub", nil, u) }

// Mul returns t * u, element by element.
func (t Tensor) Mul(u Tensor) Tensor { return t.apply("Mul", nil, u) }

// Div returns t / u for floating-point tensors.
func (t Tensor) Div(u Tensor) Tensor { return t.floating("Div").apply("RealDiv", nil, u) }

// Maximum returns the larger of t and u, element by element.
func (t Tensor) Maximum(u Tensor) Tensor { return t.apply("Maximum", nil, u) }

// Minimum returns the smaller of t and u, element by element.
func (t Tensor) Minimum(u Tensor) Tensor { return t.apply("Minimum", nil, u) }

// AddScalar returns t + c.
func (t Tensor) AddScalar(c float64) Tensor { return t.Add(t.scalarLike(c)) }

// Scale returns t * c.
func (t Tensor) Scale(c float64) Tensor { return t.Mul(t.scalarLike(c)) }

// Pow returns t to the power c.
func (t Tensor) Pow(c float64) Tensor { return t.apply("Pow", nil, t.scalarLike(c)) }

// Clip limits t to the range from low to high.
func (t Tensor) Clip(low, high float64) Tensor {
	return t.Maximum(t.scalarLike(low)).Minimum(t.scalarLike(high))
}

// Neg returns -t.
func (t Tensor) Neg() Tensor { return t.apply("Neg", nil) }

// Abs returns the absolute value.
func (t Tensor) Abs() Tensor { return t.apply("Abs", nil) }

// Square returns t * t.
func (t Tensor) Square() Tensor { return t.apply("Square", nil) }

// Sqrt returns the square root.
func (t Tensor) Sqrt() Tensor { return t.apply("Sqrt", nil) }

// Rsqrt returns 1 / sqrt(t).
func (t Tensor) Rsqrt() Tensor { return t.apply("Rsqrt", nil) }

// Exp returns e to the power t.
func (t Tensor) Exp() Tensor { return t.apply("Exp", nil) }

// Log returns the natural logarithm.
func (t Tensor) Log() Tensor { return t.apply("Log", nil) }

// Tanh returns the hyperbolic tangent.
func (t Tensor) Tanh() Tensor { return t.apply("Tanh", nil) }

// Sigmoid returns 1 / (1 + exp(-t)).
func (t Tensor) Sigmoid() Tensor { return t.apply("Sigmoid", nil) }

// Softplus returns log(1 + exp(t)).
func (t Tensor) Softplus() Tensor { return t.apply("Softplus", nil) }

// Relu returns max(t, 0).
func (t Tensor) Relu() Tensor { return t.apply("Relu", nil) }

// LeakyRelu returns t where it is positive, and slope * t elsewhere.
func (t Tensor) LeakyRelu(slope float64) Tensor { return t.apply("LeakyRelu", Attrs{"alpha": slope}) }

// Elu returns t where it is positive, and exp(t) - 1 elsewhere.
func (t Tensor) Elu() Tensor { return t.apply("Elu", nil) }

// Softmax turns the last axis into probabilities.
func (t Tensor) Softmax() Tensor { return t.apply("Softmax", nil) }

// LogSoftmax returns the logarithm of Softmax, computed without overflow.
func (t Tensor) LogSoftmax() Tensor { return t.apply("LogSoftmax", nil) }

// Equal returns the Bool tensor t == u.
func (t Tensor) Equal(u Tensor) Tensor { return t.apply("Equal", nil, u) }

// Greater returns the Bool tensor t > u.
func (t Tensor) Greater(u Tensor) Tensor { return t.apply("Greater", nil, u) }

// Less returns the Bool tensor t < u.
func (t Tensor) Less(u Tensor) Tensor { return t.apply("Less", nil, u) }

// Where takes elements from yes where the Bool tensor t is true, and from no elsewhere.
func (t Tensor) Where(yes, no Tensor) Tensor { return t.apply("SelectV2", nil, yes, no) }

// Cast converts to another element type.
func (t Tensor) Cast(to DType) Tensor {
	if t.DType() == to {
		return t
	}
	return t.apply("Cast", Attrs{"DstT": to})
}

// StopGradient returns t, treated as a constant when gradients are taken.
func (t Tensor) StopGradient() Tensor { return t.apply("StopGradient", nil) }

// Sum adds up the given axes, or all axes if none is given, and drops them.
func (t Tensor) Sum(axes ...int) Tensor { return t.reduce("Sum", axes) }

// Mean averages a floating-point tensor over the given axes, or all axes if none is given, and drops them.
func (t Tensor) Mean(axes ...int) Tensor { return t.floating("Mean").reduce("Mean", axes) }

// Max takes the largest element along the given axes, or all axes if none is given, and drops them.
func (t Tensor) Max(axes ...int) Tensor { return t.reduce("Max", axes) }

// Min takes the smallest element along the given axes, or all axes if none is given, and drops them.
func (t Tensor) Min(axes ...int) Tensor { return t.reduce("Min", axes) }

// ArgMax returns the Int32 index of the largest element along an axis.
func (t Tensor) ArgMax(axis int) Tensor {
	return t.apply("ArgMax", Attrs{"output_type": Int32}, t.Graph().int(t.axis(axis)))
}

// MatMul multiplies matrices held in the last two axes. Leading axes broadcast.
func (t Tensor) MatMul(u Tensor) Tensor {
	if t.Rank() == 2 && u.Rank() == 2 {
		return t.apply("MatMul", nil, u)
	}
	return t.apply("BatchMatMulV2", nil, u)
}

func (t Tensor) reduce(op string, axes []int) Tensor {
	resolved := make([]int, len(axes))
	for i, axis := range axes {
		if resolved[i] = t.axis(axis); slices.Contains(resolved[:i], resolved[i]) {
			t.g.Failf("%s of %v over %v names an axis twice", op, t, axes)
		}
	}
	if len(axes) == 0 {
		for axis := range t.Rank() {
			resolved = append(resolved, axis)
		}
	}
	return t.apply(op, nil, t.g.ints(resolved...))
}

// floating refuses integers, for which TensorFlow would round the result without a word.
func (t Tensor) floating(method string) Tensor {
	if !t.DType().IsFloat() {
		t.g.Failf("%s needs a floating-point tensor, not %v; Cast it to Float32 first", method, t)
	}
	return t
}
