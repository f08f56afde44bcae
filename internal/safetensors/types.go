package safetensors

import (
	"encoding/binary"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

// storedType is a type of the format, and the tensor type that holds its values.
// Without widen the bytes are the same, as every platform of libtensorflow is little-endian.
type storedType struct {
	size  int
	as    dtype.DType
	widen func(to, from []byte)
}

var storedTypes = map[string]storedType{
	"F64":  {8, dtype.Float64, nil},
	"F32":  {4, dtype.Float32, nil},
	"F16":  {2, dtype.Float32, widenPairs(dtype.FromFloat16)},
	"BF16": {2, dtype.Float32, widenBFloat16},
	"I64":  {8, dtype.Int64, nil},
	"I32":  {4, dtype.Int32, nil},
	"I16":  {2, dtype.Int32, widenPairs(func(bits uint16) int32 { return int32(int16(bits)) })},
	"I8":   {1, dtype.Int32, widenBytes(func(b byte) int32 { return int32(int8(b)) })},
	"U8":   {1, dtype.Uint8, nil},
	"BOOL": {1, dtype.Bool, widenBytes(func(b byte) bool { return b != 0 })},
}

var typeNames = map[dtype.DType]string{
	dtype.Float64: "F64", dtype.Float32: "F32", dtype.Int64: "I64", dtype.Int32: "I32", dtype.Uint8: "U8", dtype.Bool: "BOOL",
}

func widenPairs[T float32 | int32](convert func(uint16) T) func(to, from []byte) {
	return func(to, from []byte) {
		values := rawmem.As[T](to)
		for i := range len(from) / 2 {
			values[i] = convert(binary.LittleEndian.Uint16(from[2*i:]))
		}
	}
}

// widenBFloat16 is widenPairs without a call for each value, as most language models are stored so.
func widenBFloat16(to, from []byte) {
	wide := rawmem.As[int32](to)[:len(from)/2]
	for i := range wide {
		wide[i] = int32(binary.LittleEndian.Uint16(from[2*i:])) << 16
	}
}

func widenBytes[T int32 | bool](convert func(byte) T) func(to, from []byte) {
	return func(to, from []byte) {
		values := rawmem.As[T](to)
		for i, b := range from {
			values[i] = convert(b)
		}
	}
}
