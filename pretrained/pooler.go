package pretrained

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/models"
)

const poolerKernel, poolerBias = models.PoolerScope + "/kernel", models.PoolerScope + "/bias"

// withAveragingBlock turns weights for [models.Trunk.MeanFeatures] into those of a model that reads the first token,
// as transformers' classifiers all do, and returns that model. It has one more block, whose queries are zero: so it
// attends to all tokens alike, and adds their mean, scaled to drown the token's own state before the norm.
// For a model that pools the first token, the block only normalises.
// The pooler then only passes its input on, where tanh or ReLU is a straight line.
func (m *Model) withAveragingBlock(weights map[string]data.Tensor) (*Model, error) {
	const drown, small, aboveZero = 1 << 20, 1.0 / (1 << 12), 64
	text, width := m.trunk.Text, m.trunk.Width
	if len(text.DenseTables) > 0 || len(text.Pooling) > 1 || text.Pooling[0] == "max" {
		return nil, fmt.Errorf("transformers' classifiers cannot sum up a text as this model's %s does; "+
			"leave out --format for a SavedModel, or train with --tune all or lora", models.ModulesFile)
	}
	if text.PlainPooler != nil {
		return m.withPlainPooler(weights)
	}
	deeper, err := m.withSettings(map[string]any{text.DepthKey: text.Depth + 1})
	if err != nil {
		return nil, err
	}
	for _, w := range deeper.trunk.Table[len(m.trunk.Table):] {
		weights[w.Variables[0]] = data.Zeros(data.Float32, tensor.Permuted(w.Shape, w.Axes)...)
	}
	block := fmt.Sprintf("%s/block%d/", models.TrunkScope, text.Depth+1)
	if text.Pooling[0] != "cls" {
		weights[block+"attention/value/kernel"], weights[block+"attention/output/kernel"] = diagonal(width, 1), diagonal(width, drown)
	}
	weights[block+"norm1/gamma"], weights[block+"norm2/gamma"] = filled(width, 1), filled(width, 1)

	kernel, bias := slices.Clone(data.Values[float32](weights[headKernel])), slices.Clone(data.Values[float32](weights[headBias]))
	if len(bias) == 0 || len(kernel) != width*len(bias) {
		return deeper, nil // the table's check names what is wrong
	}
	weights[poolerKernel], weights[poolerBias] = diagonal(width, small), filled(width, 0)
	if text.PoolerReLU {
		weights[poolerBias] = filled(width, aboveZero*small)
		for j := range bias {
			sum := 0.0
			for i := range width {
				sum += float64(kernel[i*len(bias)+j])
			}
			bias[j] -= float32(aboveZero * sum)
		}
	}
	for i := range kernel {
		kernel[i] /= small
	}
	weights[headKernel], weights[headBias] = data.Of(kernel, width, len(bias)), data.Of(bias)
	return deeper, nil
}

// withPlainPooler does the same for a family whose pooler ends in a norm. Its layer only lifts the values far above the epsilon.
func (m *Model) withPlainPooler(weights map[string]data.Tensor) (*Model, error) {
	pooling := "mean" // whose scale makes no difference
	if m.trunk.Text.Pooling[0] == "cls" {
		pooling = "cls"
	}
	weights[poolerKernel], weights[models.PoolerScope+"_norm/gamma"] = diagonal(m.trunk.Width, 1<<10), filled(m.trunk.Width, 1)
	return m.withSettings(m.trunk.Text.PlainPooler(pooling))
}

// withSettings returns the model with changes to its config.json.
func (m *Model) withSettings(changes map[string]any) (*Model, error) {
	var config map[string]json.RawMessage
	source := m.Source
	if err := json.Unmarshal(source.Config, &config); err != nil {
		return nil, err
	}
	for key, value := range changes {
		config[key], _ = json.Marshal(value) // a plain value
	}
	source.Config, _ = json.Marshal(config) // it came from JSON
	changed, err := New(source)
	if err == nil {
		changed.Tokenization = m.Tokenization
	}
	return changed, err
}

func diagonal(width int, value float32) data.Tensor {
	values := make([]float32, width*width)
	for i := range width {
		values[i*width+i] = value
	}
	return data.Of(values, width, width)
}

func filled(width int, value float32) data.Tensor {
	return data.Of(slices.Repeat([]float32{value}, width))
}
