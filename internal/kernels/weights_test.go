package kernels_test

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
	"github.com/graphtrain/graphtrain/internal/tf"
)

var formats = []kernels.Format{kernels.Float32, kernels.Int16, kernels.Int8}

func pack(t require.TestingT, p kernels.Packing, weights []float32) []float32 {
	packed, err := p.Pack(weights, 3)
	require.NoError(t, err)
	defer packed.Close()
	return slices.Clone(tf.View[float32](packed))
}

func cutToBFloat16(values []float32) []float32 {
	for i, v := range values {
		values[i] = math.Float32frombits(math.Float32bits(v) &^ 0xffff)
	}
	return values
}

func valuesOf(g *kerneltest.Graph, v ir.Value) []float32 {
	results, err := g.Run(&g.Graph, v.String())
	require.NoError(g.T, err)
	return kerneltest.Floats(results[0])
}

func packedProduct(t require.TestingT, a []float32, depth int, packed []float32, threads int) []float32 {
	g := kerneltest.New(t)
	attrs := matMul.withAttr("packed", true).withAttr("biases", 0).withAttr("threads", threads).attrs
	return valuesOf(g, g.Op("GraphtrainMatMul", attrs, g.Feed(data.Of(a, len(a)/depth, depth)), g.Feed(data.Of(packed))))
}

// relativeError is the length of the difference, over that of want.
func relativeError(want, got []float32) float64 {
	var difference, whole float64
	for i, w := range want {
		difference, whole = math.Hypot(difference, float64(w-got[i])), math.Hypot(whole, float64(w))
	}
	return difference / whole
}

func TestPackedWeightsMultiplyAsTheStockOpDoes(t *testing.T) {
	size := rapid.OneOf(rapid.IntRange(8, 100), rapid.IntRange(250, 600))
	rapid.Check(t, func(t *rapid.T) {
		p := kernels.Packing{
			Format: rapid.SampledFrom(formats).Draw(t, "format"), Depth: size.Draw(t, "depth"), Columns: size.Draw(t, "columns"),
			Transposed: rapid.Bool().Draw(t, "transposed"),
		}
		g, rows := kerneltest.New(t), rapid.SampledFrom([]int{2, 7, 50, 300}).Draw(t, "rows")
		a, weights, shape := g.Normal(rows, p.Depth), g.Normal(p.Depth, p.Columns), []int{p.Depth, p.Columns}
		if rapid.Bool().Draw(t, "bfloat16") {
			cutToBFloat16(weights)
		}
		if p.Transposed {
			slices.Reverse(shape)
		}
		want := valuesOf(g, g.Op("MatMul", ir.Attrs{"transpose_b": p.Transposed},
			g.Feed(data.Of(a, rows, p.Depth)), g.Feed(data.Of(weights, shape...))))

		packed := pack(t, p, weights)
		got, unpacked := packedProduct(t, a, p.Depth, packed, 2), p.Unpack(packed)
		loss := map[kernels.Format]float64{kernels.Int16: 4e-4, kernels.Int8: 8e-3}[p.Format]
		require.LessOrEqual(t, relativeError(weights, unpacked), loss)
		require.Less(t, relativeError(want, got), 1e-6+2*loss)
		require.Equal(t, got[:p.Columns], packedProduct(t, a[:p.Depth], p.Depth, packed, 5), "a row alone")

		if last := p.Columns - 1; p.Transposed {
			rows := valuesOf(g, g.Op("GraphtrainPackedRows", nil, g.Feed(data.Of(packed)), g.Ints([]int{last, 0})))
			require.Equal(t, slices.Concat(unpacked[last*p.Depth:], unpacked[:p.Depth]), rows)
		}
	})
}

func TestPackedWeightsOfSeveralSlabs(t *testing.T) {
	const rows, depth, columns = 290, 1100, 2100
	g := kerneltest.New(t)
	a, weights := g.Normal(rows, depth), g.Normal(depth, columns)
	want := valuesOf(g, g.Op("MatMul", nil, g.Feed(data.Of(a, rows, depth)), g.Feed(data.Of(weights, depth, columns))))
	packed := pack(t, kernels.Packing{Format: kernels.Int8, Depth: depth, Columns: columns}, weights)
	assert.Less(t, relativeError(want, packedProduct(t, a, depth, packed, 2)), 8e-3)
}

func TestAPackedFilterConvolvesAsTheStockOpDoes(t *testing.T) {
	const channels, filters = 21, 45
	for i, window := range [][]int{{1, 1}, {3, 3}, {2, 3}} {
		g := kerneltest.New(t)
		x, weights := g.Input(2, 9, 8, channels), g.Normal(window[0], window[1], channels, filters)
		want := valuesOf(g, g.Op("Conv2D", ir.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "VALID"},
			x, g.Feed(data.Of(weights, window[0], window[1], channels, filters))))
		packed := pack(t, kernels.Packing{Format: formats[i], Depth: len(weights) / filters, Columns: filters}, weights)
		attrs := conv.withAttr("packed", true).withAttr("window", window).withAttr("biases", 0).attrs
		got := valuesOf(g, g.Op("GraphtrainConv", attrs, x, g.Feed(data.Of(packed))))
		assert.Less(t, relativeError(want, got), []float64{1e-6, 1e-3, 1e-2}[i])
	}
}

func TestPackedWeightsTakeTheirFormatsRoom(t *testing.T) {
	const side = 512
	bytesEach := func(format kernels.Format, weights []float32) float64 {
		return 4 * float64(len(pack(t, kernels.Packing{Format: format, Depth: side, Columns: side}, weights))) / side / side
	}
	weights := kerneltest.New(t).Normal(side, side)
	assert.InDelta(t, 4, bytesEach(kernels.Float32, weights), 0.01)
	assert.InDelta(t, 2, bytesEach(kernels.Int16, weights), 0.02)
	assert.InDelta(t, 1.08, bytesEach(kernels.Int8, weights), 0.01)
	assert.InDelta(t, 2, bytesEach(kernels.Float32, cutToBFloat16(weights)), 0.01)
	weights[len(weights)-1] = 0.1
	assert.InDelta(t, 4, bytesEach(kernels.Float32, weights), 0.01, "one value that needs 32 bits")
}

func TestPackedWeightsHaveTheSameBitsOnEveryProcessor(t *testing.T) {
	const depth, columns = 302, 75
	g, sum := kerneltest.New(t), crc32.NewIEEE()
	a, weights := g.Normal(9, depth), cutToBFloat16(g.Normal(depth, columns))
	for _, format := range formats {
		packed := pack(t, kernels.Packing{Format: format, Depth: depth, Columns: columns}, weights)
		_, _ = sum.Write(data.Of(slices.Concat(packedProduct(t, a, depth, packed, 1), packedProduct(t, a[:depth], depth, packed, 1))).Bytes())
	}
	assert.Equal(t, "a42dd0b3", fmt.Sprintf("%08x", sum.Sum32()))
}

func TestALookupOutsideAPackedTableGivesAStatus(t *testing.T) {
	g := kerneltest.New(t)
	table := g.Feed(data.Of(pack(t, kernels.Packing{Depth: 5, Columns: 9, Transposed: true}, g.Normal(9, 5))))
	for _, id := range []int{-1, 9} {
		_, err := g.Run(&g.Graph, g.Op("GraphtrainPackedRows", nil, table, g.Ints([]int{0, id})).String())
		requireRefusal(t, err, fmt.Sprintf("indices[1] = %d is not in [0, 9)", id))
	}
}
