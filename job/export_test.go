package job

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/graphtrain/graphtrain/data"
)

func TestFoldedScalingGivesTheLabelsUnits(t *testing.T) {
	weights := data.Batch{"logits/kernel": data.Of([]float32{1, 2, 3, 4}, 2, 2), "logits/bias": data.Of([]float32{5, 6})}
	foldScaling(weights, data.Field{Mean: []float32{100, 200}, Std: []float32{10, 2}})
	assert.Equal(t, []float32{10, 4, 30, 8}, data.Values[float32](weights["logits/kernel"]))
	assert.Equal(t, []float32{150, 212}, data.Values[float32](weights["logits/bias"]))
}
