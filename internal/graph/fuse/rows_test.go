package fuse_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/fuse"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
)

// drawIndices feeds count numbers from least to before limit.
func drawIndices(g *kerneltest.Graph, of data.DType, count, least, limit int) ir.Value {
	values := make([]int64, count)
	for i := range values {
		values[i] = int64(least + g.Random.IntN(limit-least))
	}
	return g.Feed(data.Of(values, count).Convert(of))
}

func scalarInt(g *kerneltest.Graph, value int) ir.Value {
	return g.Add(ir.Const("int", []int32{int32(value)})).Out(0)
}

func gather(g *kerneltest.Graph, x, indices ir.Value) ir.Value {
	return g.Op("GatherV2", nil, x, indices, scalarInt(g, 0))
}

func sumRows(g *kerneltest.Graph, table, indices, weights, segments ir.Value, count int) ir.Value {
	weighted := g.Op("Mul", nil, gather(g, table, indices), g.Op("ExpandDims", nil, weights, scalarInt(g, 1)))
	return g.Op("UnsortedSegmentSum", nil, weighted, segments, scalarInt(g, count))
}

func TestSumRows(t *testing.T) {
	checkSome(t, 4, func(t *rapid.T) {
		g, count, width := kerneltest.New(t), rapid.IntRange(0, 60).Draw(t, "count"), rapid.IntRange(1, 40).Draw(t, "width")
		indices, segments := drawIndices(g, data.Int32, count, 0, 9), drawIndices(g, data.Int64, count, -1, 5)
		compare(g, sumRows(g, g.Input(9, width), indices, g.Input(count), segments, 5)).uses("+SumRows", "Cast", "Cast")
	})
}

func TestSubtractRows(t *testing.T) {
	if !kernels.CanUpdateVariables() {
		t.Skip(kernels.Describe())
	}
	checkSome(t, 4, func(t *rapid.T) {
		g, count, width := kerneltest.New(t), rapid.IntRange(1, 60).Draw(t, "count"), rapid.IntRange(1, 40).Draw(t, "width")
		table, assign := g.Variable(g.Input(9, width), 9, width)
		values := g.Normal(count, width)
		clear(values[:width])
		indices, rows := drawIndices(g, data.Int64, count, 0, 9), g.Feed(data.Of(values, count, width))
		moving := g.Op("Any", nil, g.Op("NotEqual", nil, rows, g.Float(0)), scalarInt(g, 1))
		kept := g.Op("Reshape", nil, g.Op("Where", nil, moving), g.Ints([]int{-1}))
		update, err := g.Graph.Op("update", "ResourceScatterSub", nil, table, gather(g, indices, kept), g.Op("Mul", nil, gather(g, rows, kept), g.Input()))
		require.NoError(t, err)
		update.Control = []*ir.Node{assign}
		compare(g, g.Read(table, update)).uses("+SubtractRows")
	})
}

func TestOpsOnVectors(t *testing.T) {
	checkSome(t, 4, func(t *rapid.T) {
		g, count := kerneltest.New(t), rapid.IntRange(0, 500).Draw(t, "count")
		of, limit := rapid.SampledFrom([]data.DType{data.Int32, data.Int64}).Draw(t, "type"), rapid.IntRange(1, 900).Draw(t, "limit")
		unique := g.Op("Unique", nil, drawIndices(g, of, count, -limit, limit)).Node
		taken := gather(g, g.Input(limit), drawIndices(g, of, count, 0, limit))
		sum := func(x ir.Value) ir.Value {
			return g.Op("UnsortedSegmentSum", nil, x, drawIndices(g, of, count, -1, limit), scalarInt(g, limit))
		}
		o := runBoth(g, nil, unique.Out(0), unique.Out(1), gather(g, unique.Out(0), unique.Out(1)), taken,
			g.Op("Where", nil, g.Op("Greater", nil, taken, g.Float(0))), sum(taken), sum(drawIndices(g, data.Int64, count, -9, 1<<40)))
		o.uses("+Unique", "+Take", "+Take", "Greater", "+Where", "+SegmentSum", "+SegmentSum", "Cast", "Cast")
		for i, want := range o.stock {
			require.Equal(t, want.Shape(), o.fused[i].Shape())
			require.Equal(t, want.Bytes(), o.fused[i].Bytes())
		}
	})
}

func TestIndicesOutOfRangeAreErrors(t *testing.T) {
	g := kerneltest.New(t)
	good, bad := g.Ints([]int{0, 1}), g.Ints([]int{1, 3})
	results := map[string]ir.Value{
		"indices[1] = 3 is not in [0, 3)":     sumRows(g, g.Input(3, 4), bad, g.Input(2), good, 2),
		"segment_ids[1] = 3 is not in [0, 2)": sumRows(g, g.Input(3, 4), good, g.Input(2), bad, 2),
		"segment_ids[1] = 3 is not in [0, 3)": g.Op("UnsortedSegmentSum", nil, g.Input(2), bad, scalarInt(g, 3)),
		"indices[1] = -1 is not in [0, 5)":    gather(g, g.Input(5), g.Ints([]int{0, -1})),
	}
	g.InferShapes()
	for message, result := range results {
		fused := g.Clone()
		require.NoError(t, fuse.Apply(fused, map[string]bool{result.Node.Name: true}, 1))
		require.Contains(t, fused.Node(result.Node.Name).Op, "Graphtrain")
		_, err := g.Run(fused, result.String())
		require.ErrorContains(t, err, message)
	}
}
