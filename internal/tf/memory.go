package tf

// #include "binding.h"
// #ifdef __GLIBC__
// #include <malloc.h>
// static void trim_heap(void) { malloc_trim(0); }
// #else
// static void trim_heap(void) {}
// #endif
import "C"

import (
	"bytes"
	"strings"
	"unsafe"
)

// TrimHeap gives freed memory back to the system. glibc would keep it, in an arena for each thread that has built a graph.
func TrimHeap() { C.trim_heap() }

func free(text *C.char) { C.free(unsafe.Pointer(text)) }

// first returns a slice as C wants it: its first element, or nil.
func first[T any](values []T) *T {
	if len(values) == 0 {
		return nil
	}
	return &values[0]
}

func bytesPointer(data []byte) unsafe.Pointer { return unsafe.Pointer(first(data)) }

// takeBuffer deletes a buffer and returns a copy of its contents.
func takeBuffer(buffer *C.TF_Buffer) []byte {
	if buffer == nil {
		return nil
	}
	defer C.gt_TF_DeleteBuffer(buffer)
	return bytes.Clone(unsafe.Slice((*byte)(buffer.data), buffer.length))
}

// checkText refuses strings that C would cut short.
func checkText(texts ...string) error {
	for _, text := range texts {
		if strings.ContainsRune(text, 0) {
			return errorf(InvalidArgument, "%q contains a NUL byte", text)
		}
	}
	return nil
}

func cDims(shape []int) []C.int64_t {
	dims := make([]C.int64_t, len(shape))
	for i, size := range shape {
		dims[i] = C.int64_t(size)
	}
	return dims
}
