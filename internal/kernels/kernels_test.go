package kernels_test

import (
	"maps"
	"math"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// The tests of package fuse compare results with the stock ops. These cover what no stock graph leads to.
func TestMain(m *testing.M) { os.Exit(kerneltest.Main(m)) }

// call is one use of an op: its attributes, and the shapes of its inputs.
type call struct {
	op     string
	attrs  ir.Attrs
	shapes [][]int
}

// run feeds random floats, except where the op takes sizes or bytes, and returns all outputs.
func (c call) run(t require.TestingT) ([]data.Tensor, error) {
	g := kerneltest.New(t)
	def, err := ir.OpDef("Graphtrain" + c.op)
	require.NoError(t, err)
	var inputs []ir.Value
	for i, shape := range c.shapes {
		switch dtype.DType(def.GetInputArg()[min(i, len(def.GetInputArg())-1)].GetType()) {
		case dtype.Int32:
			inputs = append(inputs, g.Ints(shape))
		case dtype.Uint8:
			inputs = append(inputs, g.Feed(data.Zeros(dtype.Uint8, shape...)))
		default:
			inputs = append(inputs, g.Input(shape...))
		}
	}
	n := g.Op("Graphtrain"+c.op, c.attrs, inputs...).Node
	var fetches []string
	for i := range n.Outputs {
		fetches = append(fetches, n.Out(i).String())
	}
	return g.Run(&g.Graph, fetches...)
}

func (c call) withShape(input int, shape ...int) call {
	c.shapes = append([][]int(nil), c.shapes...)
	if input == len(c.shapes) {
		c.shapes = append(c.shapes, nil)
	}
	c.shapes[input] = shape
	return c
}

func (c call) withAttr(name string, value any) call {
	c.attrs = maps.Clone(c.attrs)
	c.attrs[name] = value
	return c
}

// Sound calls, which the tests then spoil.
var (
	images, filter, channels = []int{2, 6, 6, 8}, []int{3, 3, 8, 4}, []int{8}
	filtered, pooled         = []int{2, 4, 4, 4}, []int{2, 5, 5, 8}

	sliding = ir.Attrs{"strides": []int{1, 1}, "same": false, "padding": []int{0, 0, 0, 0}}
	norming = ir.Attrs{"epsilon": 1e-3, "slope": 0.0}
	cutting = ir.Attrs{"begin": []int{1, -1, 2}, "strides": []int{2, 1}, "size": []int{3, 4, 9}}

	conv        = call{"Conv", sliding, [][]int{images, filter, {4}}}.withAttr("slope", 1.0)
	convGrad    = call{"ConvGrad", sliding, [][]int{images, filter, filtered}}
	inputGrad   = call{"ConvInputGrad", sliding, [][]int{images, filter, filtered}}
	filterGrad  = call{"ConvFilterGrad", sliding, [][]int{images, filter, filtered}}
	maxPool     = call{"MaxPool", sliding, [][]int{images}}.withAttr("window", []int{2, 2})
	maxPoolGrad = call{"MaxPoolGrad", maxPool.attrs, [][]int{images, pooled, pooled}}
	matMul      = call{
		"MatMul", ir.Attrs{"transpose_a": false, "transpose_b": false, "slope": 1.0}, [][]int{{3, 5}, {5, 8}, channels},
	}
	reluGrad  = call{"ActivationGrad", ir.Attrs{"slope": 0.0}, [][]int{images, images}}
	biasGrad  = call{"BiasGrad", nil, [][]int{images}}
	norm      = call{"BatchNorm", norming, [][]int{images, channels, channels, images}}
	inference = call{"BatchNormInference", norming, [][]int{images, channels, channels, channels, channels, images}}
	normGrad  = call{"BatchNormGrad", norming, [][]int{images, channels, channels, channels, channels, images, images}}
	residual  = call{"ResidualNormGrad", norming, normGrad.shapes}
	crop      = call{"Crop", cutting, [][]int{images}}
	cropGrad  = call{"CropGrad", cutting, [][]int{images}}
	normalize = call{"Normalize", nil, [][]int{images, channels, channels}}

	rows          = []int{3, 5}
	curve         = call{"Curve", ir.Attrs{"curve": ir.GeluTanh}, [][]int{images}}
	curveGrad     = call{"CurveGrad", curve.attrs, [][]int{images, images}}
	dropout       = call{"Dropout", ir.DropoutAttrs(0.7), [][]int{rows, {7, 9, 11}}}
	rowNorm       = call{"RowNorm", ir.Attrs{"epsilon": 1e-3, "terms": 2, "offsets": 1}, [][]int{rows, rows, {5}, {5}}}
	rowNormGrad   = call{"RowNormGrad", ir.Attrs{"epsilon": 1e-3, "centered": true, "terms": 1, "bypasses": 0}, [][]int{rows, {5}, rows}}
	depthwise     = call{"Depthwise", sliding, [][]int{images, {3, 3, 8, 1}}}
	depthwiseGrad = call{"DepthwiseGrad", sliding, [][]int{{2, 4, 4, 8}, images, {3, 3, 8, 1}}}.
			withAttr("of_input", true).withAttr("of_filter", true)
	queries, keys = []int{2, 5, 4, 3}, []int{2, 6, 2, 3}
	attention     = call{"Attention", ir.Attrs{"scale": 0.5, "starts": 0, "masks": 0, "draws": 0}, [][]int{queries, keys, keys}}
	attentionGrad = call{"AttentionGrad", attention.attrs, [][]int{queries, queries, keys, keys}}
	crossEntropy  = call{"DenseCrossEntropy", ir.Attrs{
		"transpose_b": false, "gradients": 1, "biases": 1, "of_input": true, "of_weights": true, "of_bias": true,
	}, [][]int{rows, {5, 8}, {0, 7, 2}, {3}, channels}}
	rotate        = call{"Rotate", nil, [][]int{{2, 5, 4, 6}, {5, 1, 3}, {5, 1, 3}}}
	gates, states = []int{2, 5, 12}, []int{2, 5, 3}
	lstm          = call{"Recurrence", ir.Attrs{"lstm": true, "reverse": false, "masks": 0, "biases": 0}, [][]int{gates, {2, 2, 3}, {3, 12}}}
	lstmGrad      = call{"RecurrenceGrad", ir.Attrs{"lstm": true, "reverse": true, "masks": 0}, [][]int{{2, 7, 3}, gates, states, states, {3, 12}}}

	soundCalls = []call{
		conv, convGrad, inputGrad, filterGrad, maxPool, maxPoolGrad, matMul, reluGrad, biasGrad,
		norm, inference, normGrad, residual, crop, cropGrad, normalize,
		curve, curveGrad, dropout, rowNorm, rowNormGrad, depthwise, depthwiseGrad, attention, attentionGrad, crossEntropy, lstm, lstmGrad,
	}
)

func requireRefusal(t require.TestingT, err error, message string) {
	var status *tf.Error
	require.ErrorAs(t, err, &status)
	require.Equal(t, tf.InvalidArgument, status.Code, status)
	require.ErrorContains(t, err, message)
}

func TestSoundCallsRun(t *testing.T) {
	for _, c := range soundCalls {
		_, err := c.run(t)
		assert.NoError(t, err, c.op)
	}
}

func TestBadShapesGiveAStatus(t *testing.T) {
	const huge = math.MaxInt32
	for _, c := range []struct {
		call
		message string
	}{
		{conv.withShape(0, 6, 6, 8), "the input must have 4 dimensions, but has 3"},
		{conv.withShape(1, 3, 3, 7, 4), "the filter is for 7 channels, but the input has 8"},
		{conv.withShape(1, 0, 3, 8, 4), "the filter is empty"},
		{conv.withShape(1, 9, 3, 8, 4), "a window of 9 does not fit 6 padded pixels"},
		{conv.withShape(2, 5), "bias must have shape [4], but has [5]"},
		{conv.withShape(3, 4), "there may be only one bias"},
		{conv.withAttr("strides", []int{1, 0}), "strides must be 2 numbers from 1"},
		{conv.withAttr("strides", []int{1, 1, 1, 1}), "strides must be 2 numbers"},
		{conv.withAttr("padding", []int{0, -1, 0, 0}), "padding must be 4 numbers from 0"},
		{conv.withAttr("padding", []int{huge, huge, huge, huge}), "is too large"},
		{convGrad.withShape(2, 3, 4, 4, 4), "the gradient must have shape [2,4,4,4], but has [3,4,4,4]"},
		{inputGrad.withShape(0, 2, -6, 6, 8), "the input's sizes must not be negative"},
		{inputGrad.withShape(0, 2, 6, 6), "the input's sizes must have shape [4]"},
		{filterGrad.withShape(1, 3, 3, 8, 5), "the gradient must have shape [2,4,4,5]"},
		{maxPool.withAttr("padding", []int{2, 0, 0, 0}), "the padding must be smaller than the window"},
		{maxPoolGrad.withShape(1, 2, 3, 3, 8), "the output must have shape [2,5,5,8]"},
		{matMul.withShape(1, 4, 8), "a matrix of 5 columns cannot multiply one of 4 rows"},
		{matMul.withAttr("packed", true).withShape(1, 96), "the right matrix must be packed weights"},
		{reluGrad.withShape(1, 2, 8), "the activation must have shape [2,6,6,8]"},
		{biasGrad.withShape(0, 1, 1, 1, 1, 1, 1, 1, 1, 8), "more than 8 dimensions"},
		{norm.withShape(1, 7), "the scale must have shape [8], but has [7]"},
		{norm.withShape(3, 1, 6, 6, 8), "residual must have shape [2,6,6,8], but has [1,6,6,8]"},
		{inference.withShape(4), "the variance must have shape [8], but has []"},
		{normGrad.withShape(6, 2, 6, 6, 7), "further gradient must have shape"},
		{rotate.withShape(0, 2, 4, 4, 6), "the angles do not fit the input"},
		{crop.withAttr("size", []int{huge, huge, huge}), "is too large"},
		{normalize.withShape(1, 3), "the mean must have shape [8], but has [3]"},
	} {
		t.Run(c.message, func(t *testing.T) {
			_, err := c.run(t)
			requireRefusal(t, err, c.message)
		})
	}
}

// Under AddressSanitizer this also shows that whatever is accepted stays inside its tensors.
func TestAnyShapeRunsOrGivesAStatus(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 4 {
			c := rapid.SampledFrom(append([]call{rotate}, soundCalls...)).Draw(t, "call")
			from, to := rapid.SampledFrom([]int{2, 3, 4, 5, 6, 8}).Draw(t, "from"), rapid.IntRange(0, 9).Draw(t, "to")
			everywhere := rapid.Bool().Draw(t, "everywhere")
			for i, shape := range c.shapes {
				shape = append([]int(nil), shape...)
				for axis, size := range shape {
					if size == from && (everywhere || rapid.Bool().Draw(t, "here")) {
						shape[axis] = to
					}
				}
				c = c.withShape(i, shape...)
			}
			if _, err := c.run(t); err != nil {
				requireRefusal(t, err, "Graphtrain"+c.op)
			}
		}
	})
}

func TestAnEmptyBatchHasZeroGradients(t *testing.T) {
	for _, c := range []call{convGrad, filterGrad, reluGrad, biasGrad, normGrad, residual} {
		for i, shape := range c.shapes {
			if len(shape) == 4 && shape[0] == 2 {
				c = c.withShape(i, 0, shape[1], shape[2], shape[3])
			}
		}
		results, err := c.run(t)
		require.NoError(t, err, c.op)
		for _, result := range results {
			values := kerneltest.Floats(result)
			assert.Equal(t, make([]float32, len(values)), values, c.op)
		}
	}
}

func TestUpdateOfAnUnfitVariableGivesAStatus(t *testing.T) {
	kerneltest.NeedUpdates(t)
	update := func(weight, slot data.Tensor, initialized bool) error {
		g := kerneltest.New(t)
		w, assignWeight := g.Variable(g.Feed(weight), weight.Shape()...)
		s, assignSlot := g.Variable(g.Feed(slot), slot.Shape()...)
		one := g.Float(1)
		n := g.Op("GraphtrainMomentum", ir.Attrs{"nesterov": true}, w, s, one, g.Input(9), one, one, one, one).Node
		if initialized {
			n.Control = []*ir.Node{assignWeight, assignSlot}
		}
		done := g.Op("Identity", nil, one)
		done.Node.Control = []*ir.Node{n}
		_, err := g.Run(&g.Graph, done.String())
		return err
	}
	nine, eight := data.Zeros(dtype.Float32, 9), data.Zeros(dtype.Float32, 8)
	require.NoError(t, update(nine, nine, true))
	requireRefusal(t, update(nine, eight, true), "a slot must have shape [9], but has [8]")
	requireRefusal(t, update(eight, eight, true), "the gradient must have shape [8], but has [9]")
	requireRefusal(t, update(data.Zeros(dtype.Uint8, 9), nine, true), "the weight must be a float32 variable")
	require.ErrorContains(t, update(nine, nine, false), "does not exist")
}

func TestConcurrentSessionsAndThreadCounts(t *testing.T) {
	c := convGrad.withShape(0, 16, 18, 18, 16).withShape(1, 3, 3, 16, 24).withShape(2, 16, 16, 16, 24)
	want, err := c.run(t)
	require.NoError(t, err)
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for round := range 8 {
				threads := []int{1, 2, 7, 0, 1000}[(caller+round)%5]
				kernels.Release()
				if got, err := c.withAttr("threads", threads).run(t); assert.NoError(t, err) {
					assert.True(t, assert.ObjectsAreEqual(want, got), "the results differ")
				}
			}
		})
	}
	callers.Wait()
}

func TestRegisterTwice(t *testing.T) {
	require.NoError(t, kernels.Register())
	assert.Regexp(t, "AVX2|AVX-512|NEON", kernels.Describe())
}
