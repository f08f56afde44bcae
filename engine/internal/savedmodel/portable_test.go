package savedmodel

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
)

func TestPortableOpsKeepTheirValues(t *testing.T) {
	tftest.Load(t)
	built, err := gb.Model(func(g *gb.Graph) gb.Spec {
		x := g.Input("x", gb.Float32, gb.Batch, 1, 4, 1).Mul(g.Param("w", gb.Ones).Value())
		pool := nn.MaxPool{Size: 3, Stride: 2, Padding: nn.Centered}
		outputs := gb.Named{"pooled": pool.Apply("plain", x), "rectified": pool.Apply("rectified", x.Relu()), "gelu": x.Gelu()}
		return gb.Spec{Loss: x.Mean(), Optimizer: opt.SGD{}, Outputs: outputs}
	}).Compile(program.Setting{})
	require.NoError(t, err)
	dir, err := Write(t.TempDir(), built.Predict, tensor.Batch{"w": tensor.Scalar(float32(1))}, About{})
	require.NoError(t, err)
	x := []float32{-2, -1, 0.5, -3}
	out, err := load(t, dir).Predict(tensor.Batch{"x": tensor.Of(x, 1, 1, 4, 1)})
	require.NoError(t, err)
	assert.Equal(t, []float32{-1, 0.5}, tensor.Values[float32](out["pooled"]))
	assert.Equal(t, []float32{0, 0.5}, tensor.Values[float32](out["rectified"]))
	for i, got := range tensor.Values[float32](out["gelu"]) {
		assert.InDelta(t, float64(x[i])*(1+math.Erf(float64(x[i])/math.Sqrt2))/2, got, 1e-6)
	}
	edit(t, dir, func(meta *pb.MetaGraphDef) {
		for _, n := range meta.GetGraphDef().GetNode() {
			assert.NotEqual(t, "EXPLICIT", string(n.GetAttr()["padding"].GetS()), n.GetName())
		}
	})
}
