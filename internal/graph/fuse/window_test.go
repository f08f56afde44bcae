package fuse_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
)

// sliding is a window that slides over images.
type sliding struct {
	batch, channels      int
	size, window, stride [2]int
	padding              string
	pads                 [4]int
}

func square(batch, size, channels, window, stride int) sliding {
	return sliding{batch, channels, [2]int{size, size}, [2]int{window, window}, [2]int{stride, stride}, "SAME", [4]int{}}
}

func drawSliding(t *rapid.T, window, stride [2]int, channels *rapid.Generator[int]) sliding {
	s := sliding{
		window: window, stride: stride, batch: rapid.IntRange(1, 9).Draw(t, "batch"), channels: channels.Draw(t, "channels"),
	}
	s.padding = rapid.SampledFrom([]string{"SAME", "VALID", "EXPLICIT"}).Draw(t, "padding")
	for axis := range 2 {
		smallest := 1
		if s.padding == "EXPLICIT" {
			s.pads[2*axis] = rapid.IntRange(0, window[axis]-1).Draw(t, "before")
			s.pads[2*axis+1] = rapid.IntRange(0, window[axis]-1).Draw(t, "after")
		}
		if s.padding != "SAME" {
			smallest = max(1, window[axis]-s.pads[2*axis]-s.pads[2*axis+1])
		}
		s.size[axis] = smallest + rapid.IntRange(0, 18).Draw(t, "size")
	}
	return s
}

func drawPair(t *rapid.T, most int, label string) [2]int {
	return [2]int{rapid.IntRange(1, most).Draw(t, label), rapid.IntRange(1, most).Draw(t, label)}
}

func (s sliding) attrs() ir.Attrs {
	attrs := ir.Attrs{"strides": []int{1, s.stride[0], s.stride[1], 1}, "padding": s.padding}
	if s.padding == "EXPLICIT" {
		attrs["explicit_paddings"] = []int{0, 0, s.pads[0], s.pads[1], s.pads[2], s.pads[3], 0, 0}
	}
	return attrs
}

func (s sliding) poolAttrs() ir.Attrs {
	attrs := s.attrs()
	attrs["ksize"] = []int{1, s.window[0], s.window[1], 1}
	return attrs
}

func (s sliding) in() []int { return []int{s.batch, s.size[0], s.size[1], s.channels} }

func (s sliding) out(channels int) []int {
	shape := []int{s.batch, 0, 0, channels}
	for axis := range 2 {
		room := s.size[axis] - 1
		if s.padding != "SAME" {
			room = s.size[axis] + s.pads[2*axis] + s.pads[2*axis+1] - s.window[axis]
		}
		shape[axis+1] = room/s.stride[axis] + 1
	}
	return shape
}

func (s sliding) filter(filters int) []int {
	return []int{s.window[0], s.window[1], s.channels, filters}
}

// keepsStockOp is the rule that internal/kernels/README.md gives.
func (s sliding) keepsStockOp(filters int) bool {
	taps, step := s.window[0]*s.window[1], s.stride[0]*s.stride[1]
	return taps == 1 && filters < 8 && step == 1 || s.channels >= 8 && taps > 9*step && (s.window != [2]int{5, 5} || step > 1)
}

func convWithGradients(g *kerneltest.Graph, s sliding, x, w, dy ir.Value) (y, dx, dw ir.Value) {
	return g.Op("Conv2D", s.attrs(), x, w),
		g.Op("Conv2DBackpropInput", s.attrs(), g.Op("Shape", nil, x), w, dy),
		g.Op("Conv2DBackpropFilter", s.attrs(), x, g.Ints(w.Type().Shape), dy)
}

func checkConv(t require.TestingT, s sliding, filters int, bias bool, activation string, gradients string) {
	g := kerneltest.New(t)
	y, dx, dw := convWithGradients(g, s, g.Input(s.in()...), g.Input(s.filter(filters)...), g.Input(s.out(filters)...))
	if bias {
		y = g.Op("BiasAdd", nil, y, g.Input(filters))
	}
	y, _ = activate(g, activation, y)
	if s.keepsStockOp(filters) {
		require.Equal(t, "Conv2D", compare(g, y, dx, dw).graph.Node("Conv2D").Op)
		return
	}
	switch gradients {
	case "input":
		compare(g, y, dx).uses("+Conv", "+ConvInputGrad", "Shape")
	case "filter":
		compare(g, y, dw).uses("+Conv", "+ConvFilterGrad")
	default:
		compare(g, y, dx, dw).uses("+Conv", "+ConvGrad")
	}
}

func drawAndCheckConv(t *rapid.T, s sliding, filters int) {
	checkConv(t, s, filters, rapid.Bool().Draw(t, "bias"), rapid.SampledFrom(activations).Draw(t, "activation"),
		rapid.SampledFrom([]string{"both", "input", "filter"}).Draw(t, "gradients"))
}

func TestConvOfAnyWindowAndStride(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSliding(t, drawPair(t, 7, "window"), drawPair(t, 3, "stride"), rapid.IntRange(1, 20))
		drawAndCheckConv(t, s, rapid.IntRange(1, 40).Draw(t, "filters"))
	})
}

func TestConvOfWinogradShapes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window := rapid.SampledFrom([]int{3, 5}).Draw(t, "window")
		s := drawSliding(t, [2]int{window, window}, [2]int{1, 1}, rapid.IntRange(5, 50))
		s.size[0] += 4
		s.size[1] += 4
		drawAndCheckConv(t, s, rapid.IntRange(5, 50).Draw(t, "filters"))
	})
}

// Random shapes are too small to reach every way in which the work is scheduled.
func TestConvOfEverySchedule(t *testing.T) {
	overPadded := square(4, 9, 24, 3, 1)
	overPadded.padding, overPadded.pads = "EXPLICIT", [4]int{7, 0, 9, 4}
	for name, c := range map[string]struct {
		sliding
		filters int
	}{
		"many tiles in several blocks":     {square(67, 29, 16, 3, 1), 16},
		"many tiles in several panels":     {square(33, 14, 33, 5, 1), 70},
		"few tiles and a deep filter":      {square(5, 7, 300, 3, 1), 270},
		"tiles in several waves":           {square(3, 61, 170, 3, 1), 165},
		"patches of a first layer":         {square(37, 28, 1, 5, 1), 32},
		"patches of colour images":         {square(5, 45, 3, 7, 2), 72},
		"patches in several waves":         {square(3, 58, 100, 3, 2), 90},
		"pointwise":                        {square(9, 11, 40, 1, 1), 90},
		"pointwise and wide":               {square(3, 13, 270, 1, 1), 260},
		"padding wider than the filter":    {overPadded, 24},
		"an image smaller than the filter": {square(200, 2, 32, 5, 1), 32},
	} {
		t.Run(name, func(t *testing.T) { checkConv(t, c.sliding, c.filters, true, "Relu", "both") })
	}
}

// Winograd's transforms spread a NaN over its tile, so ours has at least the NaNs of the stock op.
func TestConvPropagatesNaN(t *testing.T) {
	for _, s := range []sliding{square(2, 13, 16, 3, 1), square(2, 13, 16, 5, 1), square(2, 13, 3, 3, 2)} {
		for poisoned := range 3 {
			t.Run(fmt.Sprint(s.window[0], s.stride[0], poisoned), func(t *testing.T) {
				g := kerneltest.New(t)
				var inputs []ir.Value
				for i, shape := range [][]int{s.in(), s.filter(16), s.out(16)} {
					values := g.Normal(shape...)
					if i == poisoned {
						values[len(values)/2+shape[3]*20%len(values)/3] = float32(math.NaN())
					}
					inputs = append(inputs, g.Feed(data.Of(values, shape...)))
				}
				y, dx, dw := convWithGradients(g, s, inputs[0], inputs[1], inputs[2])
				// Whether the stock Relu keeps NaN depends on oneDNN, so its input is the reference.
				o := runBoth(g, nil, y, dx, dw, g.Op("Relu", nil, g.Op("Conv2D", s.attrs(), inputs[0], inputs[1])))
				o.stock[3] = o.stock[0]
				seen := 0
				for i := range o.stock {
					got := kerneltest.Floats(o.fused[i])
					for j, want := range kerneltest.Floats(o.stock[i]) {
						if isNaN(want) {
							seen++
							require.True(t, isNaN(got[j]), "result %d, element %d", i, j)
						}
					}
				}
				require.Positive(t, seen)
			})
		}
	}
}

func TestUnservedConvKeepsStockOp(t *testing.T) {
	s := square(2, 9, 8, 3, 1)
	t.Run("dilated", func(t *testing.T) {
		g, attrs := kerneltest.New(t), s.attrs()
		attrs["dilations"] = []int{1, 2, 2, 1}
		compare(g, g.Op("Conv2D", attrs, g.Input(s.in()...), g.Input(s.filter(8)...))).uses("Conv2D")
	})
	t.Run("grouped", func(t *testing.T) {
		g := kerneltest.New(t)
		compare(g, g.Op("Conv2D", s.attrs(), g.Input(s.in()...), g.Input(3, 3, 4, 8))).uses("Conv2D")
	})
}

func TestMaxPool(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window := drawPair(t, 3, "window")
		stride := window
		if rapid.Bool().Draw(t, "other stride") {
			stride = drawPair(t, 3, "stride")
		}
		s, g := drawSliding(t, window, stride, rapid.IntRange(8, 35)), kerneltest.New(t)
		// Whole numbers make ties, of which only the first takes the gradient.
		x, gradient := activate(g, rapid.SampledFrom(activations).Draw(t, "activation"), g.Op("Floor", nil, g.Input(s.in()...)))
		y := g.Op("MaxPool", s.poolAttrs(), x)
		dx := gradient(g.Op("MaxPoolGrad", s.poolAttrs(), x, y, g.Input(s.out(s.channels)...)))
		o := compare(g, y, dx, g.Op("BiasAddGrad", nil, dx))
		if x.Node.Op == "Floor" {
			o.uses("Floor", "+MaxPool", "+MaxPoolGrad", "+BiasGrad")
		} else {
			o.uses("Floor", x.Node.Op, "+MaxPool", "+MaxPoolGrad", "+ActivationGrad")
		}
	})
}

func TestMaxPoolPropagatesNaN(t *testing.T) {
	for position := range 4 {
		g, s := kerneltest.New(t), square(1, 2, 8, 2, 2)
		values := g.Normal(s.in()...)
		values[position*8+5] = float32(math.NaN())
		o := runBoth(g, nil, g.Op("MaxPool", s.poolAttrs(), g.Feed(data.Of(values, s.in()...))))
		for channel, value := range kerneltest.Floats(o.fused[0]) {
			require.Equal(t, channel == 5, isNaN(value), "NaN at pixel %d, channel %d", position, channel)
		}
	}
}

// One such image alone would be cheaper as patches, and forty by Winograd's method.
func TestAnImageIsConvolvedAlikeInAnyBatch(t *testing.T) {
	firstOf := func(batch int) []float32 {
		g, s := kerneltest.New(t), square(batch, 7, 64, 3, 1)
		filter := g.Input(s.filter(64)...)
		return kerneltest.Floats(compare(g, g.Op("Conv2D", s.attrs(), g.Input(s.in()...), filter)).fused[0])[:7*7*64]
	}
	require.Equal(t, firstOf(40), firstOf(1))
}
