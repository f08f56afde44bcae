package pretrained_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/models"
)

// BenchmarkFrozenTrunk times the forward pass of networks of the published sizes, with random weights.
func BenchmarkFrozenTrunk(b *testing.B) {
	const batch, size = 16, 224
	for name, config := range map[string]string{
		"resnet18":     `{"architecture": "resnet18"}`,
		"dinov2-small": `{"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6, "image_size": 518}`,
	} {
		b.Run(name, func(b *testing.B) {
			trunk, err := models.NewTrunk([]byte(config))
			require.NoError(b, err)
			run, err := engine.OpenWith(b.Context(), func(g *gb.Graph) gb.Spec {
				features := trunk.Features(g.Input("image", gb.Float32, gb.Batch, size, size, 3))
				loss := nn.Dense{Units: 1}.Apply("head", features).Mean()
				return gb.Spec{Loss: loss, Optimizer: opt.SGD{}, Outputs: gb.Named{"features": features}}
			}, engine.Config{Dir: b.TempDir(), Freeze: []string{models.TrunkScope}})
			require.NoError(b, err)
			defer run.Close()
			images := data.Batch{"image": data.Zeros(data.Float32, batch, size, size, 3)}
			for i := range data.Values[float32](images["image"]) {
				data.Values[float32](images["image"])[i] = float32(i%251)/125 - 1
			}
			_, err = run.Predict(b.Context(), images)
			require.NoError(b, err)
			for b.Loop() {
				_, err = run.Predict(b.Context(), images)
				require.NoError(b, err)
			}
			b.ReportMetric(float64(batch*b.N)/b.Elapsed().Seconds(), "images/s")
		})
	}
}
