package pretrained_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/trunkcheck"
	"github.com/graphtrain/graphtrain/pretrained"
)

// sentenceModel lays one of the folders that testdata/sentence.py makes over the tiny BERT.
func sentenceModel(t *testing.T, name string) string {
	return trunkcheck.Overlay(t, "testdata/text/bert", "testdata/sentence/"+name)
}

// restored is a model as its run gives it back.
func restored(t *testing.T, m *pretrained.Model) *pretrained.Model {
	stored, err := json.Marshal(m.Source)
	require.NoError(t, err)
	var source pretrained.Source
	require.NoError(t, json.Unmarshal(stored, &source))
	again, err := pretrained.New(source)
	require.NoError(t, err)
	again.Tokenization = m.Tokenization
	return again
}

func TestEmbeddingsAreThoseOfSentenceTransformers(t *testing.T) {
	for _, name := range []string{"first", "dense"} {
		dir := sentenceModel(t, name)
		var expected struct {
			Texts   []string
			Vectors []float32
		}
		text, err := os.ReadFile(filepath.Join(dir, "expected.json"))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &expected))
		vectors := trunkcheck.Embed(t, restored(t, open(t, dir)), expected.Texts)
		assert.Less(t, trunkcheck.Error(t, data.Of(expected.Vectors, vectors.Shape()...), vectors), trunkcheck.Tolerance, name)
	}
}

func TestModulesThatWeCannotFollowAreRefused(t *testing.T) {
	for want, c := range map[string]struct {
		file    string
		changes object
	}{
		`pooling_mode "lasttoken"`:    {"1_Pooling/config.json", object{"pooling_mode": "lasttoken"}},
		`pooling_mode "weightedmean"`: {"1_Pooling/config.json", object{"pooling_mode": nil, "pooling_mode_weightedmean_tokens": true}},
		"in_features is 48, not 16":   {"1_Pooling/config.json", object{"pooling_mode": nil, "pooling_mode_cls_token": true}},
		"include_prompt":              {"1_Pooling/config.json", object{"include_prompt": false}},
		"sets module_output_name":     {"sentence_bert_config.json", object{"module_output_name": "sentence_embedding"}},
		"sets processing_kwargs":      {"sentence_bert_config.json", object{"processing_kwargs": object{"text": object{"max_length": 5}}}},
		"use_residual":                {"2_Dense/config.json", object{"use_residual": true}},
		"activation_function":         {"2_Dense/config.json", object{"activation_function": "torch.nn.Mish"}},
		"no linear.bias":              {"4_Dense/config.json", object{"bias": true}},
	} {
		dir := sentenceModel(t, "dense")
		change(t, dir, c.file, c.changes)
		assert.ErrorContains(t, load(t, dir), want)
	}
	dir := sentenceModel(t, "dense")
	m := open(t, dir)
	assert.ErrorContains(t, m.Export(t.TempDir(), withHead(t, m, 6, 2), nil), "as this model's modules.json does")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "modules.json"), []byte(`[{"type": "own.Transformer"}]`), 0o600))
	assert.ErrorContains(t, load(t, dir), `the module "own.Transformer"`)
}

func TestTheTokenizersSettingsAreHonoured(t *testing.T) {
	const config = "tokenizer_config.json"
	encode := func(dir, text string) []int32 {
		ids, _, err := open(t, dir).Tokenization.Encode(text)
		require.NoError(t, err)
		return ids
	}
	for _, c := range []struct {
		model         string
		changes       object
		text, becomes string
	}{
		{"distilbert", object{"tokenizer_class": "BertTokenizer", "do_lower_case": true}, "The Card", "the card"},
		{"distilbert", object{"do_lower_case": true}, "The Card", "The Card"}, // its class takes tokenizer.json as it is
		{"distilbert", object{"tokenizer_class": "BertTokenizer", "strip_accents": true}, "thé", "the"},
		{"roberta", object{"tokenizer_class": "RobertaTokenizer", "add_prefix_space": true}, "the", " the"},
		{"bert", object{"model_max_length": 3}, "the the the", "the"},
	} {
		dir := copyOf(t, "text/"+c.model)
		change(t, dir, config, c.changes)
		assert.Equal(t, encode("testdata/text/"+c.model, c.becomes), encode(dir, c.text), c.changes)
	}
	dir := copyOf(t, "text/gpt2")
	change(t, dir, config, object{"added_tokens_decoder": object{"1": object{"content": "h"}}})
	assert.Len(t, encode(dir, "the"), 3)
	assert.Less(t, len(encode("testdata/text/gpt2", "the")), 3)
}

func TestABERTMayHaveOnlyItsVocabulary(t *testing.T) {
	dir := copyOf(t, "text/bert")
	vocabulary := readJSON(t, dir, "tokenizer.json")["model"].(object)["vocab"].(object)
	lines := make([]string, len(vocabulary))
	for token, id := range vocabulary {
		lines[int(id.(float64))] = token
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "vocab.txt"), []byte(strings.Join(lines, "\r\n")), 0o600))
	require.NoError(t, os.Remove(filepath.Join(dir, "tokenizer.json")))
	change(t, dir, "tokenizer_config.json", object{"tokenizer_class": "BertJapaneseTokenizer"})
	assert.ErrorContains(t, load(t, dir), "AutoTokenizer")

	change(t, dir, "tokenizer_config.json", object{"tokenizer_class": "BertTokenizerFast"})
	const text = "The [MASK] Café's 東京 harbours"
	want, _, err := open(t, "testdata/text/bert").Tokenization.Encode(text)
	require.NoError(t, err)
	got, _, err := open(t, dir).Tokenization.Encode(text)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestARoBERTaMayHaveOnlyItsVocabularyAndMerges(t *testing.T) {
	dir := copyOf(t, "text/roberta")
	model, merges := readJSON(t, dir, "tokenizer.json")["model"].(object), "#version: 0.2\n"
	for _, pair := range model["merges"].([]any) {
		merges += pair.([]any)[0].(string) + " " + pair.([]any)[1].(string) + "\n"
	}
	vocabulary := model["vocab"].(object)
	vocabulary["</s>"] = vocabulary["<|end|>"]
	change(t, dir, "vocab.json", vocabulary)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "merges.txt"), []byte(merges), 0o600))
	require.NoError(t, os.Remove(filepath.Join(dir, "tokenizer.json")))
	change(t, dir, "tokenizer_config.json", object{"tokenizer_class": "RobertaTokenizer", "add_prefix_space": true})
	const text = "The ferry's <s> Café  東京"
	want, _, err := open(t, "testdata/text/roberta").Tokenization.Encode(text)
	require.NoError(t, err)
	got, _, err := open(t, dir).Tokenization.Encode(text)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestTheBaseOfRotationMayLieInRopeScaling(t *testing.T) {
	dir := copyOf(t, "text/llama")
	change(t, dir, "config.json", object{"rope_parameters": nil, "rope_scaling": object{"rope_theta": 500}})
	trunkcheck.CheckText(t, open(t, dir), dir+"/reference")
}

func TestAnExportKeepsTheTemplateAndTheEndTokensButNoPath(t *testing.T) {
	const template = "{{ messages[0].content }}\n"
	dir := copyOf(t, "text/llama")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600))
	change(t, dir, "generation_config.json", object{"eos_token_id": []int{7, 0}})
	change(t, dir, "tokenizer_config.json", object{"tokenizer_class": "GPT2Tokenizer", "name_or_path": dir})
	m := restored(t, open(t, dir))
	assert.Equal(t, []int32{0, 7}, m.Tokenization.End)

	schema := data.Schema{Tokenization: m.Tokenization}
	for _, name := range []string{"tokens", "next_tokens"} {
		schema.Fields = append(schema.Fields, data.Field{Name: name, DType: data.Int32, Shape: []int{data.Varying}})
	}
	run, err := engine.OpenWith(t.Context(), m.Definition(pretrained.TuneLoRA, nil).Build,
		engine.Config{Dir: t.TempDir(), Schema: &schema, Pretrained: m, TotalSteps: 10})
	require.NoError(t, err)
	defer func() { assert.NoError(t, run.Close()) }()
	weights, err := run.Weights()
	require.NoError(t, err)
	for _, export := range []func(string, map[string]data.Tensor, []string) error{m.Export, m.ExportAdapter} {
		out := t.TempDir()
		require.NoError(t, export(out, weights, nil))
		files, err := filepath.Glob(out + "/*")
		require.NoError(t, err)
		var all strings.Builder
		for _, file := range files {
			contents, err := os.ReadFile(file)
			require.NoError(t, err)
			all.Write(contents)
		}
		assert.False(t, strings.Contains(all.String(), dir), "the export holds the folder's path")
		assert.True(t, strings.Contains(all.String(), template), "the export lacks the template")
		assert.Equal(t, []any{7.0, 0.0}, readJSON(t, out, "generation_config.json")["eos_token_id"])
		assert.Subset(t, readJSON(t, out, "tokenizer_config.json"),
			object{"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"})
	}
}
