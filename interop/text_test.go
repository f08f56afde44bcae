//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/internal/testkit/trunkcheck"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained"
)

// GRAPHTRAIN_TEXT_MODELS may name more models, with spaces between.
func TestPretrainedModelsOfTextMatchTransformers(t *testing.T) {
	names, dir := strings.Fields(os.Getenv("GRAPHTRAIN_TEXT_MODELS")), t.TempDir()
	for _, family := range models.TextFamilies() {
		if family.Name != "Qwen" && family.Name != "XLM-RoBERTa" { // which take several gigabytes
			names = append(names, family.Example)
		}
	}
	record := []string{"../pretrained/testdata/text/reference.py", "record"}
	for _, name := range names {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, name), 0o755))
		record = append(record, filepath.Join(dir, name), name)
	}
	runPyTorch(t, record...)
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			m, err := pretrained.Open(t.Context(), name)
			require.NoError(t, err)
			trunkcheck.CheckText(t, m, filepath.Join(dir, name))
		})
	}
}

// The real models' settings name classes of tokenizers that would rebuild them, or rely on those classes' defaults.
func TestRealModelsOfTextAreReadAndExportedAsPythonReadsThem(t *testing.T) {
	const script = `
import json, sys, transformers, sentence_transformers
encoder, texts, exports = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3:]
tokenizers = [transformers.AutoTokenizer.from_pretrained(export) for export in exports]
assert tokenizers[0].pad_token and tokenizers[1].eos_token and tokenizers[2].chat_template
vectors = sentence_transformers.SentenceTransformer(encoder).encode(texts).flatten().tolist()
print(json.dumps({"vectors": vectors, "ids": [tokenizer(texts, truncation=True).input_ids for tokenizer in tokenizers]}))`
	texts := []string{"Où est mon  12345 Café?\n\n7", strings.Repeat("The card has not come. ", 60)}
	listed, err := json.Marshal(texts)
	require.NoError(t, err)
	args := []string{"-c", script, models.TextFamilies()[0].Example, string(listed)}
	var ids [][][]int32
	var vectors data.Tensor
	for _, family := range models.TextFamilies()[:3] {
		m, err := pretrained.Open(t.Context(), family.Example)
		require.NoError(t, err)
		weights, err := m.Weights(t.Context())
		require.NoError(t, err)
		if !m.Tokenization.Language {
			vectors = trunkcheck.Embed(t, m, texts)
			weights["logits/kernel"], weights["logits/bias"] = data.Zeros(data.Float32, vectors.Shape()[1], 1), data.Zeros(data.Float32, 1)
		}
		args = append(args, t.TempDir())
		require.NoError(t, m.Export(args[len(args)-1], weights, nil))
		var rows [][]int32
		for _, text := range texts {
			row, _, err := m.Tokenization.Encode(text)
			require.NoError(t, err)
			rows = append(rows, row)
		}
		ids = append(ids, rows)
	}
	var python struct {
		Vectors []float32
		IDs     [][][]int32
	}
	require.NoError(t, json.Unmarshal(runPyTorch(t, args...), &python))
	assert.Equal(t, ids, python.IDs)
	miss := trunkcheck.Error(t, data.Of(python.Vectors, vectors.Shape()...), vectors)
	t.Logf("embeddings: error %.1e", miss)
	assert.Less(t, miss, trunkcheck.Tolerance)
}

func TestTransformersAndPEFTLoadWhatIsTunedAndExported(t *testing.T) {
	dir := t.TempDir()
	command := func(program string, args ...string) {
		output, err := exec.Command(program, args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	command("go", "build", "-o", dir+"/train", "../cmd/train")
	table, folder := []byte("text,label\n"), photos.RedAndBlue(t, 16)
	for i := range 40 {
		table = fmt.Appendf(table, "the card is not here after %d days %s,%c\n", i, strings.Repeat("and ", i%3), "abc"[i%3])
	}
	require.NoError(t, os.WriteFile(dir+"/t.csv", table, 0o666))
	type handed struct {
		Export   string
		Inputs   []string
		Language bool
		ours     data.Tensor
		name     string
	}
	var cases []handed
	for _, name := range []string{
		"text/bert head", "text/bert all", "text/bert lora", "text/distilbert head", "text/distilbert lora", "text/roberta head",
		"text/roberta lora", "text/gpt2 lora", "text/llama lora", "text/llama-untied all", "vit lora", "dinov2 lora",
		"sentence/first head", "text/xlm-roberta head", "text/xlm-roberta lora", "text/modernbert head", "text/modernbert lora",
		"text/modernbert-first all", "text/llama3 lora", "text/qwen2 lora", "text/qwen3 lora",
	} {
		source, tune, _ := strings.Cut(name, " ")
		run, given, inputs := t.TempDir(), dir+"/t.csv", []string{"Where is my card?", strings.Repeat("and so on, ", 4)}
		model := "../pretrained/testdata/" + source
		if strings.HasPrefix(source, "sentence/") {
			model = trunkcheck.Overlay(t, "../pretrained/testdata/text/bert", model)
		} else if !strings.HasPrefix(source, "text/") {
			given, inputs = folder, []string{folder + "/red/0.png", folder + "/blue/5.png"}
		}
		command(dir+"/train", "--data", given, "--pretrained", model, "--tune", tune,
			"--epochs", "1", "--batch-size", "4", "--lr", "0.02", "--logdir", run)
		ours, language := predictFor(t, run, inputs)
		for _, format := range map[bool][]string{false: {"huggingface"}, true: {"huggingface", "peft"}}[tune == "lora"] {
			cases = append(cases, handed{t.TempDir(), inputs, language, ours, name + " as " + format})
			command(dir+"/train", "export", run, "--format", format, "--out", cases[len(cases)-1].Export)
		}
	}
	list, err := json.Marshal(cases)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+"/cases.json", list, 0o666))
	var theirs [][]float32
	require.NoError(t, json.Unmarshal(runPyTorch(t, "text.py", dir+"/cases.json"), &theirs))
	require.Len(t, theirs, len(cases))
	for i, c := range cases {
		tolerance := trunkcheck.Tolerance
		if filepath.Ext(c.Inputs[0]) == ".png" {
			tolerance = 0.01 // the two resize to within a level of grey
		}
		assert.Less(t, trunkcheck.Error(t, data.Of(theirs[i], c.ours.Shape()...), c.ours), tolerance, c.name)
	}
}

// predictFor gives a run's probabilities for texts or image files, or a language model's logits.
func predictFor(t *testing.T, run string, inputs []string) (_ data.Tensor, language bool) {
	model := loadForServing(t, run)
	schema := *model.Info().Schema
	var rows [][]int32
	var files [][]byte
	for _, input := range inputs {
		if schema.Tokenization != nil {
			ids, _, err := schema.Tokenization.Encode(input)
			require.NoError(t, err)
			rows = append(rows, ids)
		} else {
			file, err := os.ReadFile(input)
			require.NoError(t, err)
			files = append(files, file)
		}
	}
	batch := data.Batch{"tokens": data.Ragged(rows)}
	if files != nil {
		var err error
		batch, err = data.DecodeImages(schema, files...)
		require.NoError(t, err)
	}
	outputs, err := model.Predict(t.Context(), batch)
	require.NoError(t, err)
	if logits, ok := outputs["logits"]; ok {
		return logits, true
	}
	return outputs["probabilities"], false
}
