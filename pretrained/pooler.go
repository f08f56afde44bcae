package pretrained

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/data"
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
	var config map[string]json.RawMessage
	source, text, width := m.Source, m.trunk.Text, m.trunk.Width
	if len(text.DenseTables) > 0 || len(text.Pooling) > 1 || text.Pooling[0] == "max" {
		return nil, fmt.Errorf("transformers' classifiers cannot sum up a text as this model's %s does; "+
			"leave out --format for a SavedModel, or train with --tune all or lora", models.ModulesFile)
	}
	err := json.Unmarshal(source.Config, &config)
	if err == nil {
		config[text.DepthKey] = fmt.Append(nil, text.Depth+1)
		source.Config, err = json.Marshal(config)
	}
	if err != nil {
		return nil, err
	}
	deeper, err := New(source)
	if err != nil {
		return nil, err
	}
	deeper.Tokenization = m.Tokenization
	for _, w := range deeper.trunk.Table[len(m.trunk.Table):] {
		weights[w.Variables[0]] = data.Zeros(data.Float32, permuted(w.Shape, w.Axes)...)
	}
	diagonal := func(value float32) data.Tensor {
		values := make([]float32, width*width)
		for i := range width {
			values[i*width+i] = value
		}
		return data.Of(values, width, width)
	}
	filled := func(value float32) data.Tensor { return data.Of(slices.Repeat([]float32{value}, width)) }
	block := fmt.Sprintf("%s/block%d/", models.TrunkScope, text.Depth+1)
	if text.Pooling[0] != "cls" {
		weights[block+"attention/value/kernel"], weights[block+"attention/output/kernel"] = diagonal(1), diagonal(drown)
	}
	weights[block+"norm1/gamma"], weights[block+"norm2/gamma"] = filled(1), filled(1)

	kernel, bias := slices.Clone(data.Values[float32](weights[headKernel])), slices.Clone(data.Values[float32](weights[headBias]))
	if len(bias) == 0 || len(kernel) != width*len(bias) {
		return deeper, nil // the table's check names what is wrong
	}
	weights[poolerKernel], weights[poolerBias] = diagonal(small), filled(0)
	if text.PoolerReLU {
		weights[poolerBias] = filled(aboveZero * small)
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
