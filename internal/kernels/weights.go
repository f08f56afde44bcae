package kernels

// #include "register.h"
import "C"

import (
	"errors"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// Format is a way to multiply by weights, and to keep them once they are packed. compute.h has the same numbers.
type Format int

// Float32 loses nothing, and keeps weights that are all bfloat16 values in 16 bits. Int8 multiplies as Int16 does.
const (
	Float32 Format = 0
	Int16   Format = 1
	Int8    Format = 3
)

// Packing describes weights that are packed once, for the ops whose attribute "packed" is set.
type Packing struct {
	Format Format
	// Depth and Columns are those of the product's right side. The weights are its transpose if Transposed is set.
	Depth, Columns int
	Transposed     bool
}

// Pack returns a tensor for the caller to close. values holds the Depth times Columns weights, and is not empty.
func (p Packing) Pack(values []float32, threads int) (*tf.Tensor, error) {
	from, depth, columns := (*C.float)(&values[:p.Depth*p.Columns][0]), C.int64_t(p.Depth), C.int64_t(p.Columns)
	format := C.gt_weights_format(C.int(p.Format), from, depth, columns)
	packed, err := tf.NewTensor(dtype.Float32, []int{int(C.gt_weights_floats(format, depth, columns))})
	if err != nil {
		return nil, err
	}
	if !C.gt_pack_weights((*C.float)(&tf.View[float32](packed)[0]), format, from, depth, columns, C.bool(p.Transposed), C.int64_t(threads)) {
		packed.Close()
		return nil, errors.New("out of memory for packing weights")
	}
	return packed, nil
}

// Unpack returns the weights that Pack was given, as far as the format keeps them.
func (p Packing) Unpack(packed []float32) []float32 {
	values := make([]float32, p.Depth*p.Columns)
	C.gt_unpack_weights((*C.float)(&values[0]), (*C.float)(&packed[0]), C.bool(p.Transposed))
	return values
}
