//go:build interop

package interop

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/tokenizer"
)

// randomTexts mixes characters of every plane with those that the patterns and the added tokens turn on.
func randomTexts(count int) []string {
	common := strings.Split("a|Z|é|7|42| | |  |\n|\r\n|\t|'|'s|'LL|.|\u0301|\u0323|\u00a0|[MASK]|<mask>", "|")
	common = append(common, "<|endoftext|>", "<|im_end|>", "</s>")
	random, texts := rand.New(rand.NewPCG(1, 2)), make([]string, count)
	for i := range texts {
		for range random.IntN(24) {
			if limit := []int32{0, 0, 0x250, 0x3400, 0x20000, 0x110000}[random.IntN(6)]; limit > 0 {
				texts[i] += string(random.Int32N(limit))
			} else {
				texts[i] += common[random.IntN(len(common))]
			}
		}
	}
	return texts
}

// GRAPHTRAIN_TEXTS may list files, as PATH lists folders, whose lines are compared too.
func TestTokenizersGiveTheIDsOfPythonsLibrary(t *testing.T) {
	texts, dir := randomTexts(20_000), t.TempDir()
	for _, path := range filepath.SplitList(os.Getenv("GRAPHTRAIN_TEXTS")) {
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		texts = slices.AppendSeq(texts, strings.Lines(string(file)))
	}
	encoded, err := json.Marshal(texts)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "texts"), encoded, 0o600))

	const download = `
import shutil, sys, huggingface_hub as hub
for name in sys.argv[2:]:
    print(shutil.copy(hub.hf_hub_download(name, "tokenizer.json"), f"{sys.argv[1]}/{name.split('/')[1]}.json"))`
	files := strings.Fields(string(runPyTorch(t, "-c", download, dir,
		"sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-cased", "FacebookAI/roberta-base",
		"distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "answerdotai/ModernBERT-base",
		"sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "FacebookAI/xlm-roberta-base")))
	const tiny = "../internal/tokenizer/testdata/"
	files = append(files, tiny+"llama3.json", tiny+"unknown.json", tiny+"llama2.json", tiny+"qwen.json", tiny+"patterns.json")
	var python struct {
		Results map[string]struct {
			IDs     [][]int32
			Decoded []string
		}
	}
	out := runPyTorch(t, append([]string{tiny + "reference.py", "encode", filepath.Join(dir, "texts")}, files...)...)
	require.NoError(t, json.Unmarshal(out, &python))

	for _, path := range files {
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		ours, err := tokenizer.Parse(file)
		require.NoError(t, err)
		want, misses := python.Results[name], []string{}
		for i, text := range texts {
			ids := ours.Frame(ours.Encode(text))
			if !slices.Equal(want.IDs[i], ids) || ours.Decode(ids) != want.Decoded[i] {
				misses = append(misses, text)
			}
		}
		t.Logf("%s: %d of %d texts differ", name, len(misses), len(texts))
		assert.Zero(t, len(misses), "%s: %+q", name, misses[:min(len(misses), 3)])
	}
}
