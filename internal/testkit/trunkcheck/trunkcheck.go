// Package trunkcheck compares a pretrained model with a reference that pretrained/testdata/reference.py recorded.
package trunkcheck

import (
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/pretrained"
)

// Tolerance is the largest error allowed, as a share of a tensor's largest value.
const Tolerance = 1e-4

// Classes names the outputs of a reference's head.
var Classes = []string{"daisy", "dandelion", "rosé", `"sunflower"`, "tulip"}

// Case is a model under the reference's head, in a run.
type Case struct {
	Model     *pretrained.Model
	Run       *engine.Run
	Reference map[string]data.Tensor
	dir       string
}

// Open starts a run with the model's weights. dir holds the reference.
func Open(t *testing.T, m *pretrained.Model, dir string, config engine.Config) *Case {
	t.Helper()
	reference, err := safetensors.ReadFile(filepath.Join(dir, "reference.safetensors"))
	require.NoError(t, err)
	p := m.Preprocessing
	image := data.Field{Name: "image", DType: data.Uint8, Shape: []int{p.Size, p.Size, 3}}
	for c := range p.Mean {
		image.Mean, image.Std = append(image.Mean, float32(p.Mean[c])), append(image.Std, float32(p.Std[c]))
	}
	config.Dir, config.Pretrained, config.Precision = filepath.Join(t.TempDir(), "run"), m, "float32"
	config.Schema = &data.Schema{Fields: []data.Field{image, {Name: "label", DType: data.Int32}}, Classes: Classes}
	run, err := engine.OpenWith(t.Context(), func(g *gb.Graph) gb.Spec {
		features := m.Features(g.Data("image"))
		logits := nn.Dense{Units: g.Classes()}.Apply("logits", features)
		return gb.Spec{
			Loss:      nn.CrossEntropyLoss{}.Apply(logits, g.Data("label")),
			Optimizer: opt.SGD{Rate: opt.Constant(float64(data.Values[float32](reference["rate"])[0]))},
			Outputs:   gb.Named{"features": features, "logits": logits},
		}
	}, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, run.Close()) })

	weights, err := m.Weights(t.Context())
	require.NoError(t, err)
	head := map[string]data.Tensor{"logits/kernel": reference["logits/kernel"], "logits/bias": reference["logits/bias"]}
	require.NoError(t, run.SetWeights(head))
	maps.Copy(weights, head)
	all, err := run.Weights()
	require.NoError(t, err)
	require.Equal(t, slices.Sorted(maps.Keys(all)), slices.Sorted(maps.Keys(weights)), "the table must name every variable")
	return &Case{m, run, reference, dir}
}

// Predict returns the "features" and "logits" of the reference's images.
func (c *Case) Predict(t *testing.T) data.Batch {
	t.Helper()
	outputs, err := c.Run.Predict(t.Context(), data.Batch{"image": c.Reference["images"]})
	require.NoError(t, err)
	return outputs
}

// CheckOutputs compares the features and the logits with the library's.
func (c *Case) CheckOutputs(t *testing.T) {
	t.Helper()
	for name, got := range c.Predict(t) {
		miss := Error(t, c.Reference[name], got)
		t.Logf("%s: error %.1e", name, miss)
		assert.Less(t, miss, Tolerance, name)
	}
}

// Step trains on the reference's images once.
func (c *Case) Step(t *testing.T) {
	t.Helper()
	_, err := c.Run.Step(t.Context(), data.Batch{"image": c.Reference["images"], "label": c.Reference["labels"]})
	require.NoError(t, err)
}

// Export writes the run's weights to a new folder.
func (c *Case) Export(t *testing.T, dir string) {
	t.Helper()
	weights, err := c.Run.Weights()
	require.NoError(t, err)
	require.NoError(t, c.Model.Export(dir, weights, Classes))
}

// CheckStepped compares a folder exported after one step with what the library saved after its own.
func (c *Case) CheckStepped(t *testing.T, export string) {
	t.Helper()
	theirs, err := safetensors.Open(filepath.Join(c.dir, "stepped.safetensors"))
	require.NoError(t, err)
	defer theirs.Close()
	ours, err := safetensors.Open(filepath.Join(export, "model.safetensors"))
	require.NoError(t, err)
	defer ours.Close()
	require.Equal(t, theirs.Names(), ours.Names())
	worst, worstName := 0.0, ""
	for _, name := range theirs.Names() {
		want, err := theirs.Read(name)
		require.NoError(t, err)
		got, err := ours.Read(name)
		require.NoError(t, err)
		require.Equal(t, want.DType(), got.DType(), name)
		if strings.HasSuffix(name, "num_batches_tracked") || strings.HasSuffix(name, "mask_token") {
			require.Equal(t, want.Shape(), got.Shape(), name) // no output depends on their values
			continue
		}
		miss := Error(t, want, got)
		assert.Less(t, miss, Tolerance, name)
		if miss > worst {
			worst, worstName = miss, name
		}
	}
	t.Logf("after one step: error %.1e, in %s", worst, worstName)
}

// Error returns the largest difference, as a share of want's largest value.
func Error(t *testing.T, want, got data.Tensor) float64 {
	t.Helper()
	require.Equal(t, want.Shape(), got.Shape())
	var difference, largest float64
	values := data.Values[float32](got)
	for i, v := range data.Values[float32](want) {
		difference, largest = max(difference, math.Abs(float64(v-values[i]))), max(largest, math.Abs(float64(v)))
	}
	return difference / largest
}
