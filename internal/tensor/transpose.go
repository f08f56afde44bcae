package tensor

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Permuted returns the sizes or strides of a tensor after [Transpose].
func Permuted(values, axes []int) []int {
	result := slices.Clone(values)
	for i, axis := range axes {
		result[i] = values[axis]
	}
	return result
}

// Transpose returns the float32 tensor whose axis i is t's axis axes[i]. With no axes, that is t.
func Transpose(t Tensor, axes []int) Tensor {
	if axes == nil {
		return t
	}
	shape, strides := t.Shape(), make([]int, len(axes))
	for axis, stride := len(shape)-1, 1; axis >= 0; axis-- {
		strides[axis], stride = stride, stride*shape[axis]
	}
	result := Zeros(dtype.Float32, Permuted(shape, axes)...)
	gather(Values[float32](result), Values[float32](t), result.Shape(), Permuted(strides, axes))
	return result
}

// gather fills to, of the given shape, with the elements of from at the given strides.
func gather(to, from []float32, shape, strides []int) {
	size := len(to) / shape[0]
	if len(shape) > 2 {
		for i := range shape[0] {
			gather(to[i*size:][:size], from[i*strides[0]:], shape[1:], strides[1:])
		}
		return
	}
	// A narrow band of columns at a time keeps what it reads in the processor's cache.
	const band = 32
	for first := 0; first < size; first += band {
		for i := range shape[0] {
			for j := first; j < min(first+band, size); j++ {
				to[i*size+j] = from[i*strides[0]+j*strides[1]]
			}
		}
	}
}
