// Package rawmem views one piece of memory as numbers or as bytes, without copying.
package rawmem

import "unsafe"

// Plain is a type that holds no pointers.
type Plain interface {
	float32 | float64 | int32 | int64 | uint8 | uint32 | uint64 | bool
}

// Bytes returns the memory of values.
func Bytes[T Plain](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

// As returns mem, which must be aligned for T, as values.
func As[T Plain](mem []byte) []T {
	var zero T
	count := len(mem) / int(unsafe.Sizeof(zero))
	if count == 0 {
		return []T{}
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(mem))), count)
}

// Alloc returns size zero bytes, aligned for every Plain type.
func Alloc(size int) []byte {
	return Bytes(make([]uint64, (size+7)/8))[:size]
}
