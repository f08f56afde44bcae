package fuse_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
)

func TestHistogramEqualsTensorFlows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := kerneltest.New(t)
		values := g.Normal(rapid.IntRange(0, 5000).Draw(t, "count"))
		spread := rapid.Float64Range(0, 1).Draw(t, "spread")
		for i := range values {
			values[i] *= float32(math.Pow(10, spread*(60*g.Random.Float64()-30)))
		}
		special := []float32{
			0, 1, -1, math.MaxFloat32, -math.MaxFloat32, float32(math.NaN()), float32(math.Inf(1)), float32(math.Inf(-1)),
		}
		values = append(values, rapid.SliceOf(rapid.SampledFrom(special)).Draw(t, "special")...)

		x := g.Feed(data.Of(values, len(values)))
		tag := g.Add(ir.Const("tag", []string{rapid.StringN(0, 200, -1).Draw(t, "tag")})).Out(0)
		o := runBoth(g, nil, g.Op("HistogramSummary", nil, tag, g.Op("SelectV2", nil, g.Op("IsFinite", nil, x), x, g.Float(0))))
		o.uses("+HistogramSummary")

		var want, got pb.Summary
		require.NoError(t, proto.Unmarshal(o.stock[0].Bytes(), &want))
		require.NoError(t, proto.Unmarshal(o.fused[0].Bytes(), &got))
		require.True(t, proto.Equal(&want, &got), "want %v\ngot  %v", &want, &got)
	})
}
