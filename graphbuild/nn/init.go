package nn

import (
	"math"
	"math/rand/v2"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// Constant is the initialiser that sets every element to value.
func Constant(value float64) gb.Initializer {
	return func(values []float32, _ []int, _ *rand.Rand) {
		for i := range values {
			values[i] = float32(value)
		}
	}
}

// Uniform is the initialiser that draws evenly from -limit to limit.
func Uniform(limit float64) gb.Initializer {
	return func(values []float32, _ []int, random *rand.Rand) {
		for i := range values {
			values[i] = (2*random.Float32() - 1) * float32(limit)
		}
	}
}

// Normal is the initialiser that draws from a normal distribution around 0.
func Normal(deviation float64) gb.Initializer {
	return func(values []float32, _ []int, random *rand.Rand) {
		for i := range values {
			values[i] = float32(random.NormFloat64() * deviation)
		}
	}
}

// GlorotUniform draws evenly, with variance 2 / (fan-in + fan-out). It is the default for kernels.
func GlorotUniform(values []float32, shape []int, random *rand.Rand) {
	in, out := fans(shape)
	Uniform(math.Sqrt(6/(in+out)))(values, shape, random)
}

// GlorotNormal draws from a normal distribution with variance 2 / (fan-in + fan-out).
func GlorotNormal(values []float32, shape []int, random *rand.Rand) {
	in, out := fans(shape)
	Normal(math.Sqrt(2/(in+out)))(values, shape, random)
}

// HeUniform draws evenly, with variance 2 / fan-in, which suits ReLU.
func HeUniform(values []float32, shape []int, random *rand.Rand) {
	in, _ := fans(shape)
	Uniform(math.Sqrt(6/in))(values, shape, random)
}

// HeNormal draws from a normal distribution with variance 2 / fan-in, which suits ReLU.
func HeNormal(values []float32, shape []int, random *rand.Rand) {
	in, _ := fans(shape)
	Normal(math.Sqrt(2/in))(values, shape, random)
}

// FanInUniform draws evenly, up to 1 / sqrt(fan-in) either way, as PyTorch's layers do by default.
func FanInUniform(values []float32, shape []int, random *rand.Rand) {
	in, _ := fans(shape)
	Uniform(math.Sqrt(1/in))(values, shape, random)
}

// fans reads a shape as [window..., inputs, outputs].
func fans(shape []int) (in, out float64) {
	switch len(shape) {
	case 0:
		return 1, 1
	case 1:
		return float64(shape[0]), float64(shape[0])
	}
	window := 1
	for _, d := range shape[:len(shape)-2] {
		window *= d
	}
	return float64(window * shape[len(shape)-2]), float64(window * shape[len(shape)-1])
}
