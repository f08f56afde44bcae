// Package tuning holds the settings of TensorFlow and of the C allocator that make a step fast.
package tuning

import (
	"runtime"

	"github.com/graphtrain/graphtrain/internal/pb"
)

// Threads returns requested if it is positive, and otherwise the number of cores that the process may use.
func Threads(requested int) int {
	if requested > 0 {
		return requested
	}
	return runtime.GOMAXPROCS(0)
}

// SessionConfig returns the settings of a CPU session.
func SessionConfig(threads int, ownKernels bool) *pb.ConfigProto {
	config := &pb.ConfigProto{IntraOpParallelismThreads: int32(threads), InterOpParallelismThreads: 1}
	return config
}
