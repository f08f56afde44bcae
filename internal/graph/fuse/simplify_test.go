package fuse_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/graph/fuse"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
)

func TestRotaryPositions(t *testing.T) {
	checkSome(t, 5, func(t *rapid.T) {
		batch, shape := rapid.IntRange(1, 3).Draw(t, "batch"), []int{rapid.IntRange(1, 40).Draw(t, "length")}
		if rapid.Bool().Draw(t, "has heads") {
			shape = append(shape, rapid.IntRange(1, 5).Draw(t, "heads"))
		}
		shape = append(shape, 2*rapid.IntRange(1, 40).Draw(t, "half"))
		offsets := rapid.Bool().Draw(t, "an offset for each example")
		compareLayers(t, batch, rapid.Bool().Draw(t, "ragged"), func(l layers) gb.Tensor {
			var rotary nn.Rotary
			if offsets {
				rotary.Offset = l.fed("offsets", data.Of([]int32{7, 0, 2}[:batch]))
			}
			return l.probed(rotary.Apply("rotary", l.tensor("x", shape...)), shape...)
		}).has("Rotate", "Rotate")
	})
}

// The graph knows neither length of its two inputs, and one that is 1 broadcasts.
func TestSimplifyKeepsEveryResult(t *testing.T) {
	const width = 8
	checkSome(t, 2, func(t *rapid.T) {
		g := kerneltest.New(t)
		batch, length := rapid.IntRange(1, 3).Draw(t, "batch"), rapid.IntRange(2, 4).Draw(t, "length")
		lengthOf := func(x ir.Value, axis int) ir.Value {
			return g.Op("GatherV2", nil, g.Op("Shape", nil, x), scalar(g, axis), scalar(g, 0))
		}
		var values []ir.Value
		for _, own := range []int{1, length} {
			x := g.Input(batch, own, width)
			x.Node.Set("shape", ir.Shape{-1, -1, width})
			values = append(values, x)
		}
		pick := func() ir.Value { return values[rapid.IntRange(0, len(values)-1).Draw(t, "value")] }
		for range 8 {
			x := pick()
			switch rapid.IntRange(0, 4).Draw(t, "step") {
			case 0:
				x = g.Op(rapid.SampledFrom([]string{"AddV2", "Sub", "Mul"}).Draw(t, "op"), nil, x, pick())
			case 1:
				product := g.Op("MatMul", nil, g.Op("Reshape", nil, x, g.Ints([]int{-1, width})), g.Input(width, width))
				x = g.Op("Reshape", nil, product, g.Op("Pack", nil, lengthOf(x, 0), lengthOf(x, 1), scalar(g, width)))
			case 2:
				positions := g.Op("Cast", ir.Attrs{"DstT": dtype.Float32}, g.Op("Range", nil, scalar(g, 0), lengthOf(pick(), 1), scalar(g, 1)))
				x = g.Op("AddV2", nil, x, g.Op("ExpandDims", nil, positions, scalar(g, -1)))
			case 3: // there and back, through a shape with its lengths swapped
				swapped := g.Op("Reshape", nil, x, g.Op("Pack", nil, lengthOf(x, 1), lengthOf(x, 0), scalar(g, width)))
				x = g.Op("Reshape", nil, g.Op("Sin", nil, swapped), g.Op("Pack", nil, lengthOf(swapped, 1), scalar(g, -1), scalar(g, width)))
			default:
				x = g.Op("StopGradient", nil, x)
			}
			values = append(values, x)
		}
		simplified(g, values...)
	})
}

func scalar(g *kerneltest.Graph, value int) ir.Value {
	return g.Add(ir.Const("scalar", []int32{int32(value)})).Out(0)
}

// simplified requires that Simplify changes no bit of a fused graph's results, and returns its graph.
func simplified(g *kerneltest.Graph, results ...ir.Value) *ir.Graph {
	keep := map[string]bool{}
	var fetches []string
	for _, v := range results {
		fetch := g.Op("Identity", nil, v)
		keep[fetch.Node.Name], fetches = true, append(fetches, fetch.String())
	}
	g.InferShapes()
	require.NoError(g.T, fuse.Apply(&g.Graph, keep, 1))
	simple := g.Clone()
	require.NoError(g.T, fuse.Simplify(simple, keep))
	want, err := g.Run(&g.Graph, fetches...)
	require.NoError(g.T, err)
	got, err := g.Run(simple, fetches...)
	require.NoError(g.T, err)
	require.Equal(g.T, want, got)
	return simple
}

func TestAStackOfLayersAsksForEachLengthOnce(t *testing.T) {
	o := compareLayers(t, 2, true, func(l layers) gb.Tensor {
		x := l.tensor("x", 5, 16)
		for i := range 4 {
			x = x.Add(nn.Dense{Units: 16}.Apply(fmt.Sprint("dense", i), nn.Rotary{}.Apply(fmt.Sprint("rotary", i), x)))
		}
		return x.Sum()
	})
	last := o.graph.Nodes[slices.IndexFunc(o.graph.Nodes, func(n *ir.Node) bool { return n.Op == "Sum" })]
	require.NoError(t, fuse.Simplify(o.graph, map[string]bool{last.Name: true}))
	counts := map[string]int{}
	for _, n := range o.graph.Nodes {
		counts[n.Op]++
	}
	require.Equal(t, 4, counts["GraphtrainMatMul"])
	require.Equal(t, 1, counts["Cos"])
	require.LessOrEqual(t, counts["Shape"], 3)
}
