//go:build interop

package interop

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/models"
)

// The tests of nn and opt compare against stored values, so that they need no Python. This keeps those honest.
func TestStoredReferenceValuesAreWhatKerasComputes(t *testing.T) {
	var byPackage map[string]map[string][]float64
	runPythonJSON(t, &byPackage, "reference_values.py")
	require.Len(t, byPackage, 2)
	for pkg, fresh := range byPackage {
		var stored map[string][]float64
		text, err := os.ReadFile(filepath.Join("..", "graphbuild", pkg, "testdata", "keras.json"))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &stored))
		require.ElementsMatch(t, slices.Collect(maps.Keys(fresh)), slices.Collect(maps.Keys(stored)))
		for name, want := range fresh {
			assert.InDeltaSlice(t, want, stored[name], 2e-5, name)
		}
	}
}

// Where rounding puts the input of one ReLU on the other side of 0, the gradients change by far more than the rounding.
// So the comparison takes batches that keep every such input clear of 0, which only small ones can.
const reluMargin = 3e-5

var resNetBatch = []int{4, 12, 12, 1}

type resNetReference struct {
	Steps []struct {
		Images []float32
		Labels []int32
		Loss   float64
	}
	Weights map[string][]float64
}

// resNetRates is what the recipe should make of a peak of 0.01: one step of warm-up, then the fall towards 0.
var resNetRates = []float64{0.01, 0.01, 0.0075, 0.005, 0.0025}

func TestResNet20MatchesPythonTensorFlowForFiveSteps(t *testing.T) {
	schema := &data.Schema{
		Fields:  []data.Field{{Name: "image", DType: data.Float32, Shape: resNetBatch[1:]}, {Name: "label", DType: data.Int32}},
		Classes: []string{"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"},
	}
	var want resNetReference
	for _, kernels := range []string{"stock", "default"} {
		run, err := engine.OpenWith(t.Context(), models.ResNet().Build, engine.Config{
			Dir: t.TempDir(), Schema: schema, TotalSteps: 5, Options: map[string]string{"lr": "0.01"}, StockKernels: kernels == "stock",
		})
		require.NoError(t, err)
		defer run.Close()
		if want.Steps == nil {
			want = trainInPython(t, run)
		}
		var lossError, weightError float64
		for _, step := range want.Steps {
			got, err := run.Step(t.Context(), data.Batch{"image": data.Of(step.Images, resNetBatch...), "label": data.Of(step.Labels)})
			require.NoError(t, err)
			lossError = max(lossError, math.Abs(got.Loss/step.Loss-1))
		}
		weights, err := run.Weights()
		require.NoError(t, err)
		require.Len(t, weights, 19*5+2, "a kernel and four variables of batch norm for each convolution, and the logits")
		for name, tensor := range weights {
			for i, value := range data.Values[float32](tensor) {
				weightError = max(weightError, math.Abs(float64(value)-want.Weights[name][i]))
			}
		}
		t.Logf("%s kernels: largest relative error of a loss %.2g, largest error of a weight %.2g", kernels, lossError, weightError)
		assert.Less(t, lossError, 1e-5, kernels)
		assert.Less(t, weightError, 1e-5, kernels)
	}
}

func trainInPython(t *testing.T, from *engine.Run) (reference resNetReference) {
	t.Helper()
	weights, err := from.Weights()
	require.NoError(t, err)
	encoded := map[string]any{}
	for name, tensor := range weights {
		encoded[name] = map[string]any{"shape": tensor.Shape(), "values": data.Values[float32](tensor)}
	}
	text, err := json.Marshal(map[string]any{"weights": encoded, "rates": resNetRates, "shape": resNetBatch, "margin": reluMargin})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "given.json")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	runPythonJSON(t, &reference, "reference_resnet.py", path)
	require.Len(t, reference.Steps, len(resNetRates))
	return reference
}
