package passes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// These tests look at the rewritten graphs. Package machine's tests run them.

func training(t *testing.T) *program.Program {
	model, err := gb.Model(func(g *gb.Graph) gb.Spec {
		x := nn.Conv{Filters: 4, Size: 3}.Apply("conv", g.Input("image", gb.Float32, gb.Batch, 4, 4, 1))
		logits := nn.Dense{Units: 3}.Apply("logits", nn.BatchNorm{}.Apply("norm", x).Relu().Flatten())
		return gb.Spec{
			Loss: nn.CrossEntropy(logits, g.Input("label", gb.Int32, gb.Batch)), Optimizer: opt.Adam{Rate: opt.Constant(0.1)},
		}
	}).Compile(program.Setting{})
	require.NoError(t, err)
	return passes.Clone(model.Train)
}

func TestOnlyTheHeavyPathLosesPrecision(t *testing.T) {
	p := training(t)
	converted, err := passes.ReducePrecision(p, dtype.Float16, "CPU")
	require.NoError(t, err)
	assert.Equal(t, 5, converted, "two products forward, two for the kernels' gradients, and one between the layers")
	types := map[string]dtype.DType{}
	for _, n := range p.Graph.Nodes {
		types[n.Op] = dtype.DType(n.Attrs["T"].GetType())
		if n.Op == "Cast" && n.Outputs[0].DType == dtype.Float16 {
			assert.NotEqual(t, "Cast", n.Inputs[0].Node.Op, "%s is a round trip", n.Name)
		}
	}
	for _, op := range []string{"Conv2D", "Conv2DBackpropFilter", "MatMul", "FusedBatchNormV3", "Relu", "ReluGrad"} {
		assert.Equal(t, dtype.Float16, types[op], op)
	}
	for _, op := range []string{"Mean", "BiasAddGrad", "ResourceApplyAdam"} {
		assert.Equal(t, dtype.Float32, types[op], op)
	}
}

func TestADeviceWithoutKernelsConvertsNothing(t *testing.T) {
	converted, err := passes.ReducePrecision(training(t), dtype.Float16, "ABACUS")
	require.NoError(t, err)
	assert.Zero(t, converted)
	has, err := passes.HasKernel("MatMul", "CPU", dtype.Bool)
	require.NoError(t, err)
	assert.False(t, has)
}

func TestVariablesExistOnceAndTheCounterIsOnTheHost(t *testing.T) {
	const first, second = "/device:GPU:0", "/device:GPU:1"
	p := training(t)
	_, err := passes.Split(p, passes.Sharing{Devices: []string{first, second}})
	require.NoError(t, err)
	passes.Place(p.Graph, first)
	variables, convolutions := map[string][]string{}, []string{}
	for _, n := range p.Graph.Nodes {
		switch {
		case n.Op == "VarHandleOp":
			key := string(n.Attrs["shared_name"].GetS())
			variables[key] = append(variables[key], n.Device)
		case n.Op == "Conv2D":
			convolutions = append(convolutions, n.Device)
		case n.Stage == ir.Report:
			assert.Equal(t, passes.Host, n.Device, n.Name)
		}
	}
	assert.ElementsMatch(t, []string{first, second}, convolutions)
	assert.Len(t, variables, len(p.Variables))
	assert.Equal(t, []string{first}, variables["conv/kernel"])
	assert.Equal(t, []string{passes.Host}, variables[program.StepVariable])
}
