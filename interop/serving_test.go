//go:build interop

package interop

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/models"
)

func loadForServing(t *testing.T, path string) *engine.Trained {
	model, err := engine.Load(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

func servedFloats(tensor data.Tensor) []float32 {
	return data.Values[float32](tensor.Convert(data.Float32))
}

// servedRun is a briefly trained run that has been moved, its export, and what the live run said.
type servedRun struct {
	dir, export string
	outputs     data.Batch
	weights     map[string]data.Tensor
}

func trainForServing(t *testing.T, model gb.Definition, examples data.Source, ema float64, images data.Tensor) (s servedRun) {
	first := filepath.Join(t.TempDir(), "run")
	run, err := engine.OpenWith(t.Context(), model.Build,
		engine.Config{Dir: first, Train: examples, Epochs: 1, BatchSize: 16, MaxSteps: 12, EMA: ema})
	require.NoError(t, err)
	require.NoError(t, run.Train(t.Context()))
	s.outputs, err = run.Predict(t.Context(), data.Batch{"image": images})
	require.NoError(t, err)
	s.weights, err = run.Weights()
	require.NoError(t, err)
	require.NoError(t, run.Close())
	s.dir = filepath.Join(t.TempDir(), "moved run")
	require.NoError(t, os.Rename(first, s.dir))
	s.export, err = loadForServing(t, s.dir).Export(t.TempDir())
	require.NoError(t, err)
	return s
}

func TestServing(t *testing.T) {
	set, err := data.Open(t.Context(), "", data.Options{})
	require.NoError(t, err)
	defer set.Close()
	const count = 6
	images := data.Zeros(data.Uint8, count, 28, 28, 1)
	for i := range count {
		image := data.Of(images.Rows(i, i+1).Bytes(), 28, 28, 1)
		require.NoError(t, set.Eval.Read(i, data.Batch{"image": image, "label": data.Zeros(data.Int32)}))
	}
	runs := []servedRun{
		trainForServing(t, models.ResNet(), set.Train, 0, images),
		trainForServing(t, models.MLP(), set.Train, 0.5, images),
	}
	keras := t.TempDir()
	given, err := json.Marshal(map[string]any{"shape": images.Shape(), "values": servedFloats(images)})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(keras+"/images.json", given, 0o666))
	var python struct {
		Saved []struct {
			Outputs   map[string][]float32
			Variables int
		}
		Checkpoint, Keras map[string][]float32
	}
	runPythonJSON(t, &python, "serving.py", keras+"/images.json", keras, runs[0].dir+"/checkpoints", runs[0].export, runs[1].export)

	t.Run("tf.saved_model.load gets our predictions", func(t *testing.T) {
		require.Len(t, python.Saved, len(runs))
		for i, run := range runs {
			got := python.Saved[i]
			assert.Len(t, got.Outputs, 2)
			assert.Equal(t, servedFloats(run.outputs["classes"]), got.Outputs["classes"])
			assert.InDeltaSlice(t, servedFloats(run.outputs["probabilities"]), got.Outputs["probabilities"], 1e-4)
			variables := maps.Clone(run.weights)
			maps.DeleteFunc(variables, func(_ string, w data.Tensor) bool { return len(w.Shape()) == 4 }) // kernels are constants
			assert.Len(t, variables, got.Variables)
		}
	})
	t.Run("tf.train.load_checkpoint gets our weights", func(t *testing.T) {
		require.NotEmpty(t, runs[0].weights)
		for name, want := range runs[0].weights {
			assert.Equal(t, servedFloats(want), python.Checkpoint[name], name)
		}
		assert.Equal(t, []float32{12}, python.Checkpoint["global_step"])
	})
	t.Run("Go gets the predictions of Keras", func(t *testing.T) {
		outputs, err := loadForServing(t, keras+"/classifier").Predict(t.Context(), data.Batch{"pixels": images})
		require.NoError(t, err)
		assert.InDeltaSlice(t, python.Keras["classifier"], servedFloats(outputs["output_0"]), 1e-5)

		unusual := loadForServing(t, keras+"/unusual")
		assert.Equal(t, []engine.Port{{Name: "pixels", DType: data.Float32, Shape: []int{-1, -1, -1, 1}}}, unusual.Info().Inputs)
		assert.Equal(t, []string{`the output "text" is of type string, so it is left out`}, unusual.Info().Warnings)
		outputs, err = unusual.Predict(t.Context(), data.Batch{"pixels": images})
		require.NoError(t, err)
		assert.InEpsilonSlice(t, python.Keras["unusual"], data.Values[float32](outputs["half"]), 2e-3)
	})
	t.Run("a Keras export without its index is refused", func(t *testing.T) {
		require.NoError(t, os.Remove(keras+"/classifier/1/variables/variables.index"))
		_, err := engine.Load(keras + "/classifier")
		assert.ErrorContains(t, err, "it has no variables/variables.index")
	})
}
