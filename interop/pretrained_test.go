//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/internal/testkit/trunkcheck"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained"
)

const referenceScript = "../pretrained/testdata/reference.py"

// runPyTorch runs the interpreter that has timm and transformers, and returns its standard output.
func runPyTorch(t *testing.T, args ...string) []byte {
	t.Helper()
	python := os.Getenv("GRAPHTRAIN_PYTORCH")
	require.NotEmpty(t, python, `run "make interop", or set GRAPHTRAIN_PYTORCH to a Python that has timm and transformers`)
	cmd := exec.Command(python, append([]string{"-B"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s", &stderr)
	return out
}

// pretrainedCase is a model, the folder of its reference, and a folder for its export.
type pretrainedCase struct {
	source, reference, out string
	logits                 data.Tensor // ours, after the step
}

func TestPretrainedModelsMatchTheirLibrariesBothWays(t *testing.T) {
	names := []string{"microsoft/resnet-50"}
	for _, family := range models.Families() {
		names = append(names, family.Example)
	}
	var cases []*pretrainedCase
	record := []string{referenceScript, "record"}
	for _, name := range names {
		dir := t.TempDir()
		cases, record = append(cases, &pretrainedCase{source: name, reference: dir, out: dir}), append(record, dir, name)
	}
	runPyTorch(t, record...)
	// The tiny models add the kinds of storage that the real ones lack.
	tiny, err := filepath.Glob("../pretrained/testdata/*/config.json")
	require.NoError(t, err)
	for _, config := range tiny {
		dir := filepath.Dir(config)
		cases = append(cases, &pretrainedCase{source: dir, reference: filepath.Join(dir, "reference"), out: t.TempDir()})
	}

	load := []string{referenceScript, "exported"}
	for _, c := range cases {
		t.Run(filepath.Base(c.source), c.trainAndExport)
		load = append(load, c.out, c.source)
	}
	var loaded []struct {
		Logits        []float32
		Names, Faults []string
		PixelError    float64
	}
	require.NoError(t, json.Unmarshal(runPyTorch(t, load...), &loaded))
	require.Len(t, loaded, len(cases))
	for i, c := range cases {
		miss := trunkcheck.Error(t, data.Of(loaded[i].Logits, c.logits.Shape()...), c.logits)
		t.Logf("%s, exported: error %.1e in the logits, %.1e in the pixels", c.source, miss, loaded[i].PixelError)
		assert.Less(t, miss, trunkcheck.Tolerance, c.source)
		assert.Less(t, loaded[i].PixelError, 1e-5, c.source)
		assert.Equal(t, trunkcheck.Classes, loaded[i].Names, c.source)
		assert.Empty(t, loaded[i].Faults, c.source)
	}
}

func (c *pretrainedCase) trainAndExport(t *testing.T) {
	m, err := pretrained.Open(t.Context(), c.source)
	require.NoError(t, err)
	check, export := trunkcheck.Open(t, m, c.reference, engine.Config{}), filepath.Join(c.out, "export")
	check.CheckOutputs(t)
	check.Step(t)
	check.Export(t, export)
	check.CheckStepped(t, export)

	c.logits = check.Predict(t)["logits"]
	stated, err := json.Marshal(m.Preprocessing)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(c.out, "preprocessing.json"), stated, 0o600))
	require.NoError(t, safetensors.WriteFile(filepath.Join(c.out, "images.safetensors"),
		data.Batch{"images": check.Reference["images"]}))
}

func TestTheCacheIsSharedWithPython(t *testing.T) {
	const name = "timm/resnet18.a1_in1k"
	const script = `
import sys, huggingface_hub as hub
for file in "config.json", "model.safetensors":
    hub.hf_hub_download(sys.argv[1], file)
cache = hub.scan_cache_dir()
assert not cache.warnings, cache.warnings
(repo,) = cache.repos
print(repo.refs["main"].commit_hash)`
	python := func(t *testing.T) string { return strings.TrimSpace(string(runPyTorch(t, "-c", script, name))) }
	ours := func(t *testing.T) string {
		m, err := pretrained.Open(t.Context(), name)
		require.NoError(t, err)
		_, err = m.Weights(t.Context())
		require.NoError(t, err)
		return m.Source.Revision
	}
	for title, clients := range map[string][2]func(*testing.T) string{"Python downloads": {python, ours},
		"we download": {ours, python}} {
		t.Run(title, func(t *testing.T) {
			t.Setenv("HF_HUB_CACHE", t.TempDir())
			commit := clients[0](t)
			t.Setenv("HF_HUB_OFFLINE", "1")
			assert.Equal(t, commit, clients[1](t))
		})
	}
}
