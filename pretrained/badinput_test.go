package pretrained_test

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/pretrained"
)

type object = map[string]any

func copyOf(t *testing.T, name string) string {
	dir := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
	return dir
}

func readJSON(t *testing.T, dir, file string) (settings object) {
	text, err := os.ReadFile(filepath.Join(dir, file))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &settings))
	return settings
}

// change makes the file if it is not there.
func change(t *testing.T, dir, file string, changes object) {
	settings := object{}
	if _, err := os.Stat(filepath.Join(dir, file)); err == nil {
		settings = readJSON(t, dir, file)
	}
	maps.Copy(settings, changes)
	text, err := json.Marshal(settings)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, file), text, 0o600))
}

func withHead(t *testing.T, m *pretrained.Model, width, outputs int) map[string]data.Tensor {
	weights, err := m.Weights(t.Context())
	require.NoError(t, err)
	weights["logits/kernel"], weights["logits/bias"] = data.Zeros(data.Float32, width, outputs), data.Zeros(data.Float32, outputs)
	return weights
}

func load(t *testing.T, dir string) error {
	m, err := pretrained.Open(t.Context(), dir)
	if err == nil {
		_, err = m.Weights(t.Context())
	}
	return err
}

func TestSettingsThatWeCannotFollowAreRefused(t *testing.T) {
	const config, processor = "config.json", "preprocessor_config.json"
	for _, c := range []struct {
		model, file string
		changes     object
		want        string
	}{
		{"timm-resnet-basic", config, object{"architecture": "resnet18d"},
			`unsupported architecture "resnet18d": no family has it; choose a model like timm/`},
		{"timm-vit", config, object{"architecture": "vit_base_patch16_clip_224"}, "unsupported architecture"},
		{"vit", config, object{"model_type": "swin"}, `unsupported architecture "swin"`},
		{"vit", config, object{"model_type": nil}, "give a model that one of them saved"},
		{"timm-resnet-basic", config, object{"model_args": object{"output_stride": 8}}, `its model_args set "output_stride"`},
		{"timm-resnet-basic", config, object{"model_args": object{"layers": []int{1}}}, "its number of widths is 4, not 1"},
		{"timm-vit", config, object{"global_pool": "avg"}, `its global_pool is "avg", not "token"`},
		{"resnet-basic", config, object{"downsample_in_first_stage": true}, "its downsample_in_first_stage is true"},
		{"resnet-basic", config, object{"depths": []int{}}, "its number of stages must be from 1"},
		{"dinov2", config, object{"use_swiglu_ffn": true}, "its use_swiglu_ffn is true"},
		{"vit", config, object{"hidden_act": "gelu_new"}, `its hidden_act is "gelu_new", not "gelu"`},
		{"vit", config, object{"num_hidden_layers": 1 << 40}, "its depth must be from 1 to 256"},
		{"vit", config, object{"patch_size": 0}, "its patch size must be"},
		{"vit", config, object{"num_attention_heads": 3}, "its 3 heads do not divide"},
		{"vit", config, object{"num_hidden_layers": 3}, `weights are missing: encoder.layer.2.layernorm_before.weight`},
		{"vit", config, object{"num_hidden_layers": 1}, `weights are left over: encoder.layer.1.attention.attention.key.bias`},
		{"vit", config, object{"intermediate_size": 32}, "has shape [24,16], where config.json implies [32,16]"},
		{"vit", processor, object{"resample": 0}, `the filter is "number 0"`},
		{"vit", processor, object{"image_std": 0}, "cannot be normalised"},
		{"vit", processor, object{"image_mean": []int{1, 2}}, "a number for each of 3 colours"},
		{"vit", processor, object{"size": object{"height": 16, "width": 32}}, "not resized to a square"},
		{"vit", processor, object{"image_processor_type": "DetrImageProcessor"}, `the processor "Detr"`},
		{"dinov2", processor, object{"do_center_crop": false}, "not cropped to a square"},
		{"dinov2", processor, object{"crop_size": 99}, "resized to 21 pixels and cropped to 99"},
		{"timm-vit", config, object{"pretrained_cfg": object{"crop_mode": "border"}}, `crop_mode is "border"`},
		{"timm-vit", config, object{"pretrained_cfg": object{"crop_pct": 0}}, "cannot be resized"},
		{"vit", processor, object{"do_pad": true, "pad_size": 32}, "do_pad"},
		{"resnet-basic", processor, object{"do_center_crop": true, "crop_size": 9}, "do_center_crop"},
		{"vit", config, object{"quantization_config": object{"bits": 4}}, "quantization_config"},
		{"text/bert", config, object{"auto_map": object{"AutoModel": "own.Model"}}, "auto_map"},
		{"text/bert", config, object{"is_causal": true}, "its is_causal is true"},
		{"text/llama", config, object{"is_causal": false}, "its is_causal is false"},
		{"text/llama", config, object{"rope_parameters": object{"type": "linear", "factor": 2}}, `its rope_type is "linear"`},
		{"text/llama", config, object{"rope_scaling": object{"rope_type": "yarn"}}, `its rope_type is "yarn"`},
		{"text/llama", config, object{"partial_rotary_factor": 0.5}, "its partial_rotary_factor is 0.5"},
		{"text/llama", config, object{"sliding_window": 8}, "its sliding_window is 8"},
		{"text/llama-untied", config, object{"tie_word_embeddings": true}, "ties lm_head.weight to the table of tokens, but the two differ"},
		{"text/gpt2", config, object{"num_attention_heads": 3}, "its 3 heads do not divide"},
		{"text/bert", "tokenizer_config.json", object{"truncation_side": "left"}, "sets truncation_side"},
		{"text/gpt2", "tokenizer_config.json", object{"split_special_tokens": true}, "sets split_special_tokens"},
		{"text/bert", "modules.json", nil, "modules.json is damaged"},
	} {
		dir := copyOf(t, c.model)
		change(t, dir, c.file, c.changes)
		err := load(t, dir)
		assert.ErrorContains(t, err, c.want)
		assert.ErrorContains(t, err, dir)
	}
}

func TestMissingAndDamagedFilesAreNamed(t *testing.T) {
	for file, want := range map[string][2]string{
		"config.json":                      {`no file "config.json"; give a model that`, "config.json is damaged"},
		"preprocessor_config.json":         {"save the model's image processor", "as preprocessor_config.json says"},
		"model.safetensors.index.json":     {"a pickle such as pytorch_model.bin is never read", "index.json is damaged"},
		"model-00002-of-00002.safetensors": {"lists it as a shard", "00002.safetensors as safetensors"},
	} {
		dir := copyOf(t, "resnet-bottleneck-shards")
		require.NoError(t, os.Truncate(filepath.Join(dir, file), 100))
		assert.ErrorContains(t, load(t, dir), want[1])
		require.NoError(t, os.Remove(filepath.Join(dir, file)))
		assert.ErrorContains(t, load(t, dir), want[0])
	}
}

func TestWeightsMustBeFiniteFloats(t *testing.T) {
	notFinite := make([]float32, 16)
	notFinite[3] = float32(math.Inf(1))
	for want, value := range map[string]data.Tensor{
		"layernorm.bias holds a value that is not finite": data.Of(notFinite),
		"layernorm.bias holds integers":                   data.Zeros(data.Uint8, 16),
	} {
		dir := copyOf(t, "vit")
		path := filepath.Join(dir, "model.safetensors")
		tensors, err := safetensors.ReadFile(path)
		require.NoError(t, err)
		tensors["layernorm.bias"] = value
		require.NoError(t, safetensors.WriteFile(path, tensors))
		assert.ErrorContains(t, load(t, dir), want)
	}
}

func TestExportRefusesWhatTheLibraryCouldNotRun(t *testing.T) {
	m, parent := open(t, "testdata/vit"), t.TempDir()
	dir, classes := filepath.Join(parent, "out"), []string{"a", "b"}
	weights := withHead(t, m, 16, 2)
	assert.ErrorContains(t, m.Export(dir, weights, []string{"a", "b", "c"}), "with 3 outputs needs float32 of shape [16,3]")
	weights["hidden/kernel"] = data.Zeros(data.Float32, 16, 16)
	assert.ErrorContains(t, m.Export(dir, weights, classes), `a ViT has no place for hidden/kernel`)
	delete(weights, "trunk/norm/beta")
	assert.ErrorContains(t, m.Export(dir, weights, classes), "the weights lack trunk/norm/beta")
	left, err := os.ReadDir(parent)
	require.NoError(t, err)
	assert.Empty(t, left)

	require.NoError(t, m.Export(dir, withHead(t, m, 16, 1), nil))
	assert.ErrorContains(t, m.Export(dir, withHead(t, m, 16, 2), classes), "not an empty folder")
	assert.Equal(t, "regression", readJSON(t, dir, "config.json")["problem_type"])
}

func TestImagesMustSuitTheArchitecture(t *testing.T) {
	for _, c := range []struct {
		model string
		shape []int
		want  string
	}{
		{"dinov2", []int{50, 33, 3}, ""},
		{"resnet-basic", []int{50, 33, 3}, ""},
		{"dinov2", []int{3, 3, 3}, "needs images of at least 4×4 pixels"},
		{"vit", []int{32, 32, 3}, "takes only images of 16×16 pixels, but these are 32×32"},
		{"resnet-basic", []int{32, 32, 1}, "needs Float32 colour images"},
	} {
		m := open(t, filepath.Join("testdata", c.model))
		err := engine.ExportGraph(func(g *gb.Graph) gb.Spec {
			features := m.Features(g.Input("image", gb.Float32, append([]int{gb.Batch}, c.shape...)...))
			return gb.Spec{Loss: features.Mean(), Optimizer: opt.SGD{}}
		}, t.TempDir())
		if c.want == "" {
			assert.NoError(t, err, c.model)
		} else {
			assert.ErrorContains(t, err, c.want)
		}
	}
}

func TestATrunkLeftAtRandomIsRefused(t *testing.T) {
	m := open(t, "testdata/resnet-basic")
	_, err := engine.OpenWith(t.Context(), func(g *gb.Graph) gb.Spec {
		return gb.Spec{Loss: m.Features(g.Input("image", gb.Float32, gb.Batch, 8, 8, 3)).Mean(), Optimizer: opt.SGD{}}
	}, engine.Config{Dir: t.TempDir()})
	assert.ErrorContains(t, err, "would start from random weights")
}
