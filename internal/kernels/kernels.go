// Package kernels registers CPU kernels of our own with TensorFlow, as ordinary ops whose names start
// with "Graphtrain". Package fuse puts them into a graph. README.md explains how they work.
package kernels

/*
#cgo CFLAGS: -O2 -g1 -std=c11 -D_GNU_SOURCE
#cgo widekernels CFLAGS: -DGT_WIDE_ON_AVX2 -Wno-psabi
#cgo LDFLAGS: -lm -lpthread
#include <stdlib.h>
#include "register.h"
*/
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/graphtrain/graphtrain/internal/tf"
)

var registerOnce = sync.OnceValue(register)

// Available reports whether this processor and the loaded libtensorflow can run the kernels.
// If not, Register does nothing and graphs keep their stock ops.
func Available() bool { return obstacle() == "" }

// variableFunction is how a kernel reaches a variable. Google's wheels of 2.19 to 2.21 lack it.
const variableFunction = "TF_GetInputTensorFromVariable"

// CanUpdateVariables reports whether the kernels that change variables can run too. If not, updates keep their stock ops.
func CanUpdateVariables() bool { return canUpdateVariables() }

var canUpdateVariables = sync.OnceValue(func() bool { return Available() && tf.Symbol(variableFunction) != nil })

// instructions names those that the kernels use, and is empty if they cannot run. Tests and benchmarks
// take the paths of older processors by listing avx512, vnni or both in the variable.
var instructions = sync.OnceValue(func() string {
	without := os.Getenv("GRAPHTRAIN_KERNELS_WITHOUT")
	return C.GoString(C.gt_choose_instructions(C.bool(!strings.Contains(without, "avx512")), C.bool(!strings.Contains(without, "vnni"))))
})

// obstacle says why the kernels cannot run, or is empty. It binds the functions that they call.
var obstacle = sync.OnceValue(func() string {
	if instructions() == "" {
		return "need an x86-64 processor with AVX2 and FMA, or an arm64 one whose widest vectors are NEON's"
	}
	if tf.Load() != nil {
		return "need libtensorflow"
	}
	for i := C.int(0); C.gt_kernels_function(i) != nil; i++ {
		name := C.GoString(C.gt_kernels_function(i))
		address := tf.Symbol(name)
		if address == nil && name != variableFunction {
			return "need " + name + ", which this libtensorflow lacks"
		}
		C.gt_kernels_bind(i, address)
	}
	return ""
})

// Register adds the ops to TensorFlow. Later calls return the first one's result.
func Register() error { return registerOnce() }

func register() error {
	if err := tf.Load(); err != nil || !Available() {
		return err
	}
	C.gt_pool_set_cores(C.int(runtime.GOMAXPROCS(0)))
	if message := C.gt_kernels_register(); message != nil {
		defer C.free(unsafe.Pointer(message))
		return fmt.Errorf("registering graphtrain's kernels: %s; --kernels stock runs without them", C.GoString(message))
	}
	return nil
}

// Release frees the work space that kernels keep between calls, except that of any which is running.
func Release() { C.gt_pool_release() }

// Describe says in one line which kernels this machine uses.
func Describe() string {
	if !Available() {
		return "stock TensorFlow only; graphtrain's own " + obstacle()
	}
	own := "graphtrain's own (" + instructions() + ") for convolution, attention, norms, dense and recurrent layers"
	if !CanUpdateVariables() {
		return own + " and max pooling; those for updates need " + variableFunction + ", which this libtensorflow lacks"
	}
	return own + ", max pooling and updates"
}
