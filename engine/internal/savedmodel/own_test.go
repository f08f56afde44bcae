package savedmodel

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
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
