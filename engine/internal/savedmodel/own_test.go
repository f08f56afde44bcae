package savedmodel

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
)

func TestKernelsAreConstantsInTheGraphAndVariablesWhenReadBack(t *testing.T) {
	tftest.Load(t)
	built, err := gb.Model(func(g *gb.Graph) gb.Spec {
		x := g.Input("x", gb.Float32, gb.Batch, 1, 1, 1)
		for _, kernel := range []gb.Tensor{
			g.Param("plain", gb.Ones, 1, 1, 1, 2).Value(), g.Param("squared", gb.Ones, 1, 1, 2, 1).Value().Square(),
		} {
			x = g.Op("Conv2D", gb.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "VALID"}, x, kernel)[0]
		}
		x = x.Add(g.Param("bias", gb.Zeros).Value())
		return gb.Spec{Loss: x.Mean(), Optimizer: opt.SGD{}, Outputs: gb.Named{"y": x}}
	}).Compile(program.Setting{})
	require.NoError(t, err)
	weights := map[string]tensor.Tensor{
		"plain": tensor.Of([]float32{2, 3}, 1, 1, 1, 2), "squared": tensor.Of([]float32{1, 10}, 1, 1, 2, 1), "bias": tensor.Scalar(float32(0.5)),
	}
	dir, err := Write(t.TempDir(), built.Predict, weights, About{})
	require.NoError(t, err)

	out, err := load(t, dir).Predict(tensor.Batch{"x": tensor.Of([]float32{2}, 1, 1, 1, 1)})
	require.NoError(t, err)
	assert.Equal(t, []float32{2*(2*1+3*100) + 0.5}, tensor.Values[float32](out["y"]))

	own, err := ReadOwn(dir)
	require.NoError(t, err)
	read := map[string][]float32{}
	require.NoError(t, own.ViewWeights(func(part map[string]tensor.Tensor) error {
		for key, value := range part {
			read[key] = slices.Clone(tensor.Values[float32](value))
		}
		return nil
	}))
	assert.Equal(t, map[string][]float32{"plain": {2, 3}, "squared": {1, 10}, "bias": {0.5}}, read)

	edit(t, dir, func(*pb.MetaGraphDef) {})
	own, err = ReadOwn(dir)
	require.NoError(t, err)
	assert.Nil(t, own, "an export without its checksum may have been edited")
	variables, _, err := load(t, dir).Weights()
	require.NoError(t, err)
	assert.Equal(t, []string{"bias"}, slices.Collect(maps.Keys(variables)))
}

func TestAReleasedExportOfALanguageModelGivesItsCaches(t *testing.T) {
	const fixture = "../../../testdata/runs/lora-chat-1/"
	own, err := ReadOwn(fixture + "export/1")
	require.NoError(t, err)
	run, err := rundir.Open(fixture + "run")
	require.NoError(t, err)
	stored, _, err := run.ReadGraph(program.Predict)
	require.NoError(t, err)
	require.NotEmpty(t, stored.Caches)
	assert.ElementsMatch(t, stored.Caches, own.Program.Caches)
}

// oneDNN reads its settings once, so the test runs itself again, limited to the code that has the slow loop.
func TestOneImageNeverReachesTheReferenceConvolution(t *testing.T) {
	if os.Getenv("ONEDNN_VERBOSE") == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "ONEDNN_MAX_CPU_ISA=AVX2", "ONEDNN_VERBOSE=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, string(output))
		if !strings.Contains(string(output), "isa:Intel AVX2") {
			t.Skip("oneDNN is off, or has no AVX2 here")
		}
		assert.Equal(t, 2, strings.Count(string(output), "exec,cpu,convolution,"))
		assert.NotContains(t, string(output), "convolution,ref")
		return
	}
	tftest.Load(t)
	built, err := gb.Model(func(g *gb.Graph) gb.Spec {
		x := g.Input("x", gb.Float32, gb.Batch, 3, 3, 1)
		y := nn.Conv{Filters: 2, Size: 3, Padding: nn.Valid, NoBias: true}.Apply("conv", x)
		return gb.Spec{Loss: y.Mean(), Optimizer: opt.SGD{}, Outputs: gb.Named{"y": y}}
	}).Compile(program.Setting{})
	require.NoError(t, err)
	weights := tensor.Batch{"conv/kernel": tensor.Of(slices.Repeat([]float32{1, -2}, 9), 3, 3, 1, 2)}
	dir, err := Write(t.TempDir(), built.Predict, weights, About{})
	require.NoError(t, err)
	run, err := machine.New(built, machine.Setup{StockKernels: true, Device: "cpu"})
	require.NoError(t, err)
	defer func() { assert.NoError(t, run.Close()) }()
	require.NoError(t, run.Weights.Set(weights))
	for _, predict := range []func(tensor.Batch) (tensor.Batch, error){run.Predict.Predict, load(t, dir).Predict} {
		out, err := predict(tensor.Batch{"x": tensor.Of([]float32{1, 2, 3, 4, 5, 6, 7, 8, 9}, 1, 3, 3, 1)})
		require.NoError(t, err)
		assert.Equal(t, []float32{45, -90}, tensor.Values[float32](out["y"]))
	}
}
