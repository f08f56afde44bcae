package ir_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
)

// checked is a graph whose ops TensorFlow checks as they are added.
type checked struct {
	ir.Graph
	t       *testing.T
	checker ir.Checker
}

func newChecked(t *testing.T) *checked {
	tftest.Load(t)
	g := &checked{t: t}
	t.Cleanup(g.checker.Reset)
	return g
}

func (g *checked) op(op string, attrs ir.Attrs, inputs ...ir.Value) *ir.Node {
	n, err := g.Op(op, op, attrs, inputs...)
	require.NoError(g.t, err)
	require.NoError(g.t, g.checker.Check(n))
	return n
}

func (g *checked) input(dt dtype.DType, shape ...int) ir.Value {
	return g.op("Placeholder", ir.Attrs{"dtype": dt, "shape": shape}).Out(0)
}

func TestAttributesAndOutputsFollowFromTheInputs(t *testing.T) {
	g := newChecked(t)
	x, counts := g.input(dtype.Float32, -1, 4), g.input(dtype.Int64, 2)
	axis := g.Add(ir.Const("axis", []int32{1})).Out(0)

	joined := g.op("ConcatV2", nil, x, x, x, axis)
	assert.EqualValues(t, 3, joined.Attrs["N"].GetI())
	assert.Equal(t, []ir.Type{{DType: dtype.Float32, Shape: []int{-1, 12}}}, joined.Outputs)

	half := ir.Type{DType: dtype.Float32, Shape: []int{-1, 2}}
	assert.Equal(t, []ir.Type{half, half}, g.op("Split", ir.Attrs{"num_split": 2}, axis, x).Outputs)
	assert.Equal(t, []ir.Type{x.Type(), counts.Type()}, g.op("IdentityN", nil, x, counts).Outputs)
	assert.Equal(t, dtype.Int64, g.op("ArgMax", nil, x, axis).Outputs[0].DType, "from an attribute's default")
	assert.InDelta(t, 2, g.op("LeakyRelu", ir.Attrs{"alpha": 2}, x).Attrs["alpha"].GetF(), 0, "a whole number as a float")

	indices := g.input(dtype.Int32, 2)
	stitched := g.op("DynamicStitch", nil, indices, indices, counts, counts)
	assert.EqualValues(t, 2, stitched.Attrs["N"].GetI(), "two lists share the inputs")
}

func TestAWrongCallIsExplainedAndAddsNothing(t *testing.T) {
	g := newChecked(t)
	x, whole := g.input(dtype.Float32, 2), g.input(dtype.Int32, 2)
	for want, call := range map[string]struct {
		op     string
		attrs  ir.Attrs
		inputs []ir.Value
	}{
		`has no op named "Plus"`:                         {"Plus", nil, nil},
		`Relu has no attribute "alpha"; it has T`:        {"Relu", ir.Attrs{"alpha": 1}, []ir.Value{x}},
		"a complex128 cannot be an attribute":            {"LeakyRelu", ir.Attrs{"alpha": 1i}, []ir.Value{x}},
		"AddV2 takes the inputs (x, y), but got 1":       {"AddV2", nil, []ir.Value{x}},
		"AddV2 takes the inputs (x, y), but got 3":       {"AddV2", nil, []ir.Value{x, x, x}},
		"(indices, data), but got 3":                     {"DynamicStitch", nil, []ir.Value{whole, whole, x}},
		"input y of AddV2 is int32, but must be float32": {"AddV2", nil, []ir.Value{x, whole}},
	} {
		_, err := g.Op("wrong", call.op, call.attrs, call.inputs...)
		assert.ErrorContains(t, err, want)
	}
	assert.Len(t, g.Nodes, 2)
}

func TestTheCheckerRefusesMisfitsAndTakesRefinements(t *testing.T) {
	g := newChecked(t)
	x := g.input(dtype.Float32, -1, -1)
	require.NoError(t, g.checker.Refine(x, []int{-1, 3}))
	assert.Equal(t, []int{-1, 3}, g.op("Relu", nil, x).Outputs[0].Shape)
	require.Error(t, g.checker.Refine(x, []int{-1, 4}))

	misfit, err := g.Op("misfit", "MatMul", nil, x, g.input(dtype.Float32, 4, 5))
	require.NoError(t, err)
	assert.ErrorContains(t, g.checker.Check(misfit), "Dimensions must be equal")
}

func TestACheckerThatWasResetMirrorsEarlierNodesAgain(t *testing.T) {
	g := newChecked(t)
	hidden := g.op("Relu", nil, g.input(dtype.Float32, 7, 3)).Out(0)
	g.checker.Reset()
	assert.Equal(t, []int{7, 7}, g.op("MatMul", ir.Attrs{"transpose_b": true}, hidden, hidden).Outputs[0].Shape)
}

func TestDeriveGivesOneOpsPartialDerivatives(t *testing.T) {
	g := newChecked(t)
	number := func(value float32) ir.Value {
		return g.op("Identity", nil, g.Add(ir.Const("number", []float32{value})).Out(0)).Out(0)
	}
	// The divisor depends on x, which a total derivative would count.
	x := number(3)
	quotient := g.op("RealDiv", nil, x, g.op("Square", nil, x).Out(0))
	both, err := ir.Derive(quotient, []ir.Value{number(18)}, []bool{true, true}, g.op)
	require.NoError(t, err)
	second, err := ir.Derive(quotient, []ir.Value{number(27)}, []bool{false, true}, g.op)
	require.NoError(t, err)
	assert.Nil(t, second[0].Node)

	session, err := machine.NewSession("", &pb.ConfigProto{})
	require.NoError(t, err)
	defer session.Close()
	require.NoError(t, session.Import(g.Def("")))
	got, err := session.Run(machine.Call{Fetches: []string{both[0].String(), both[1].String(), second[1].String()}})
	require.NoError(t, err)
	for i, want := range []float64{18.0 / 9, -18.0 * 3 / 81, -27.0 * 3 / 81} {
		assert.InDelta(t, want, tensor.Values[float32](got[i])[0], 1e-6)
	}

	_, err = ir.Derive(g.op("NextAfter", nil, x, x), []ir.Value{x}, []bool{true, false}, g.op)
	assert.ErrorContains(t, err, "No gradient defined")
}
