package models

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

func TestComputingSharedTokensOnceChangesNoLossAndNoGradient(t *testing.T) {
	// The second ends where the third goes on with the id of padding, and the last is like the first only after its start.
	batch := data.Batch{
		tensor.TokensField:     data.Ragged([][]int32{{1, 2, 3, 4, 5}, {1, 2, 6}, {1, 2, 6, 0, 7}, {8, 2, 3, 4}}),
		tensor.NextTokensField: data.Ragged([][]int32{{-1, 3, 4, 5, 9}, {2, 6, 9}, {-1, -1, 0, 7, 9}, {2, 3, 4, 9}}),
	}
	settings, err := os.ReadFile("../pretrained/testdata/text/llama/config.json")
	require.NoError(t, err)
	trunk, err := NewTrunk(settings)
	require.NoError(t, err)
	step := func(config engine.Config) (map[string]float64, map[string]data.Tensor) {
		config.Dir, config.Precision = t.TempDir(), "float32"
		config.Schema = &data.Schema{Fields: []data.Field{tensor.TokenField(tensor.TokensField), tensor.TokenField(tensor.NextTokensField)}}
		run, err := engine.OpenWith(t.Context(), func(g *gb.Graph) gb.Spec {
			if !config.XLA {
				scope := g.Enter("again")
				kept := findDistinctTokens(g.Data(tokensField), g.Mask(tokensField)).kept
				scope.Leave()
				g.Scalar("computed", kept.Size(0).Cast(gb.Float32))
			}
			return trunk.LanguageModel(g, opt.SGD{Rate: opt.Constant(1)})
		}, config)
		require.NoError(t, err)
		defer func() { assert.NoError(t, run.Close()) }()
		result, err := run.Step(t.Context(), batch)
		require.NoError(t, err)
		weights, err := run.Weights()
		require.NoError(t, err)
		return result.Scalars, weights
	}
	alone, want := step(engine.Config{Accumulate: 4})
	for name, config := range map[string]engine.Config{"whole": {}, "two devices": {Devices: 2}, "XLA": {XLA: true}} {
		values, weights := step(config)
		assert.InDelta(t, alone["loss"], values["loss"], 1e-5, name)
		for key, value := range want {
			assert.InDeltaSlice(t, data.Values[float32](value), data.Values[float32](weights[key]), 1e-5, "%s: %s", name, key)
		}
		if name == "whole" {
			assert.InDelta(t, 5+1+2+4, values["computed"], 0)
		}
	}
}
