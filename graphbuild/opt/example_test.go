package opt_test

import (
	"fmt"

	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

func ExampleSchedule_Warmup() {
	schedule := opt.Linear(0.2).Warmup(0.25)
	for _, step := range []int{1, 50, 100, 251, 400} {
		fmt.Printf("step %d: %.4f\n", step, schedule.At(step, 400))
	}
	// Output:
	// step 1: 0.0020
	// step 50: 0.1000
	// step 100: 0.2000
	// step 251: 0.1000
	// step 400: 0.0007
}

// The schedule of He et al. (2015) for CIFAR-10.
func ExamplePiecewise() {
	schedule := opt.Piecewise(0.1, map[int]float64{32000: 0.1, 48000: 0.01})
	fmt.Printf("%.3f %.3f %.3f\n", schedule.At(32000, 0), schedule.At(32001, 0), schedule.At(64000, 0))
	// Output: 0.100 0.010 0.001
}
