package machine_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/testkit/gradcheck"
)

// oneDNN reads its limit once, so the test runs itself again on the code that has the fault.
func TestStockKernelsGiveTheGradientOfAStridedPointwiseFilter(t *testing.T) {
	if os.Getenv("ONEDNN_MAX_CPU_ISA") == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "ONEDNN_MAX_CPU_ISA=AVX2")
		output, err := child.CombinedOutput()
		require.NoError(t, err, string(output))
		return
	}
	const examples, side, filters = 4, 28, 8
	random := rand.New(rand.NewPCG(1, 2))
	for _, channels := range []int{1, 3, 4, 7, 17} {
		pixels, sums := make([]float32, examples*side*side*channels), make([]float64, channels)
		for i := range pixels {
			pixels[i] = random.Float32()
			if pixel := i / channels; pixel%2 == 0 && pixel/side%2 == 0 {
				sums[i%channels] += float64(pixels[i])
			}
		}
		model, m := gradcheck.Load(t, func(g *gb.Graph) gb.Spec {
			x := g.Input("x", gb.Float32, gb.Batch, side, side, channels)
			dense := nn.Conv{Filters: filters, Size: 1, Stride: 2, NoBias: true}.Apply("dense", x)
			depthwise := nn.DepthwiseConv{Multiplier: filters, Size: 1, Stride: 2, NoBias: true}.Apply("depthwise", x)
			return gb.Spec{Loss: dense.Sum().Add(depthwise.Sum()), Optimizer: opt.SGD{}}
		}, program.Setting{})
		require.Len(t, model.Train.Step.Gradients, 2)
		for name, gradient := range model.Train.Step.Gradients {
			got, err := m.Fetch(tensor.Batch{"x": tensor.Of(pixels, examples, side, side, channels)}, gradient)
			require.NoError(t, err)
			for i, v := range tensor.Values[float32](got[0]) {
				require.InEpsilon(t, sums[i/filters], v, 1e-4, "%s with %d channels", name, channels)
			}
		}
	}
}
