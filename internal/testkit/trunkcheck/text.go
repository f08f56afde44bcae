package trunkcheck

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained"
)

// firstText is that of pretrained/testdata/text/reference.py.
const firstText = "The card I ordered 12 days ago hasn't come, and I'd like to know why."

// CheckText compares a model of text with the reference in dir: its logits, any greedy continuation, and its weights after a step.
func CheckText(t *testing.T, m *pretrained.Model, dir string) {
	t.Helper()
	reference, err := safetensors.ReadFile(filepath.Join(dir, "reference.safetensors"))
	require.NoError(t, err)
	trunk, err := models.NewTrunk(m.Source.Config)
	require.NoError(t, err)
	var rows, next [][]int32
	for i, length := range data.Values[int32](reference["lengths"]) {
		ids := data.Values[int32](reference["tokens"].Rows(i, i+1))[:length]
		rows, next = append(rows, ids), append(next, append(slices.Clone(ids[1:]), -1))
	}
	language, batch := m.Tokenization.Language, data.Batch{"tokens": data.Ragged(rows)}
	schema := data.Schema{Fields: []data.Field{tensor.TokenField("tokens")}, Tokenization: m.Tokenization}
	if language {
		schema.Fields, batch["next_tokens"] = append(schema.Fields, tensor.TokenField("next_tokens")), data.Ragged(next)
	} else {
		schema.Fields, schema.Classes = append(schema.Fields, data.Field{Name: "label", DType: data.Int32}), Classes
		batch["label"] = reference["labels"]
	}
	config := engine.Config{Dir: t.TempDir(), Schema: &schema, Pretrained: m, ClipNorm: math.Inf(1), Precision: "float32"}
	run, err := engine.OpenWith(t.Context(), func(g *gb.Graph) gb.Spec {
		sgd := opt.SGD{Rate: opt.Constant(float64(data.Values[float32](reference["rate"])[0]))}
		if language {
			return trunk.LanguageModel(g, sgd)
		}
		return models.Head{Optimizer: sgd}.Apply(trunk.PooledFeatures(g))
	}, config)
	require.NoError(t, err)
	defer func() { assert.NoError(t, run.Close()) }()

	output, want := "logits", reference["logits"]
	if language {
		checkContinuation(t, run, config, data.Values[int32](reference["continuation"]))
	} else {
		head := map[string]data.Tensor{}
		for name, value := range reference {
			if strings.Contains(name, "/") {
				head[name] = value
			}
		}
		require.NoError(t, run.SetWeights(head))
		output, want = "probabilities", softmax(want)
	}
	outputs, err := run.Predict(t.Context(), data.Batch{"tokens": batch["tokens"]})
	require.NoError(t, err)
	miss := Error(t, want, outputs[output])
	t.Logf("%s: error %.1e", output, miss)
	assert.Less(t, miss, Tolerance)

	_, err = run.Step(t.Context(), batch)
	require.NoError(t, err)
	c, export := &Case{m, run, reference, dir}, filepath.Join(t.TempDir(), "export")
	c.Export(t, export)
	c.CheckStepped(t, export)
}

// Overlay returns a copy of a folder, with the network, weights and tokenizer of the model in base.
func Overlay(t *testing.T, base, folder string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(folder)))
	for _, file := range []string{"config.json", "model.safetensors", "tokenizer.json"} {
		contents, err := os.ReadFile(filepath.Join(base, file))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), contents, 0o600))
	}
	return dir
}

// Embed returns an encoder's vectors for texts.
func Embed(t *testing.T, m *pretrained.Model, texts []string) data.Tensor {
	t.Helper()
	var rows [][]int32
	for _, text := range texts {
		ids, _, err := m.Tokenization.Encode(text)
		require.NoError(t, err)
		rows = append(rows, ids)
	}
	schema := data.Schema{Fields: []data.Field{tensor.TokenField("tokens")}, Tokenization: m.Tokenization}
	run, err := engine.OpenWith(t.Context(), func(g *gb.Graph) gb.Spec {
		vectors := m.Embedding(g)
		return gb.Spec{Loss: vectors.Mean(), Optimizer: opt.SGD{}, Outputs: gb.Named{"vectors": vectors}}
	}, engine.Config{Dir: t.TempDir(), Schema: &schema, Pretrained: m})
	require.NoError(t, err)
	defer func() { assert.NoError(t, run.Close()) }()
	outputs, err := run.Predict(t.Context(), data.Batch{"tokens": data.Ragged(rows)})
	require.NoError(t, err)
	return outputs["vectors"]
}

func checkContinuation(t *testing.T, run *engine.Run, config engine.Config, ids []int32) {
	require.NoError(t, run.Checkpoint())
	model, err := engine.Load(config.Dir)
	require.NoError(t, err)
	defer model.Close()
	want, err := config.Schema.Tokenization.Decode(ids)
	require.NoError(t, err)
	var got string
	for text, err := range model.Generate(t.Context(), firstText, engine.GenerateConfig{Tokens: len(ids), Raw: true}) {
		require.NoError(t, err)
		got += text
	}
	assert.Equal(t, want, got)
}

func softmax(logits data.Tensor) data.Tensor {
	values := slices.Clone(data.Values[float32](logits))
	for row := range slices.Chunk(values, logits.Shape()[1]) {
		var sum float32
		for i, logit := range row {
			row[i] = float32(math.Exp(float64(logit)))
			sum += row[i]
		}
		for i := range row {
			row[i] /= sum
		}
	}
	return data.Of(values, logits.Shape()...)
}
