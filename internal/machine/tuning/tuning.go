// Package tuning holds the thread count and the session settings that make a step fast on a CPU.
package tuning

import (
	"runtime"

	"github.com/graphtrain/graphtrain/internal/pb"
)

// Threads returns requested if it is positive. Otherwise it returns the number of cores that the process may use,
// given its CPU affinity and its container's quota, which Go's runtime rounds up to at least 2.
func Threads(requested int) int {
	if requested > 0 {
		return requested
	}
	return min(runtime.GOMAXPROCS(0), runtime.NumCPU())
}

// SessionConfig returns the settings of a CPU session. Ops run one at a time, each on all threads.
func SessionConfig(threads int, ownKernels bool) *pb.ConfigProto {
	config := &pb.ConfigProto{IntraOpParallelismThreads: int32(threads), InterOpParallelismThreads: 1}
	if !ownKernels {
		return config
	}
	// Running in the caller's thread saves two wake-ups a step, and lets concurrent predictions overlap.
	config.InterOpParallelismThreads = -1
	// TensorFlow's idle threads would spin on the cores that ours need next.
	config.Experimental = &pb.ConfigProto_Experimental{DisableThreadSpinning: true}
	// The graph is fused already. Grappler would delay the first call of each kind, and gain nothing.
	config.GraphOptions = &pb.GraphOptions{RewriteOptions: &pb.RewriterConfig{DisableMetaOptimizer: true}}
	return config
}
