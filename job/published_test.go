package job_test

import (
	"bytes"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/trunkcheck"
	"github.com/graphtrain/graphtrain/job"
)

func loadWith(t *testing.T, path string, config engine.LoadConfig) *job.Model {
	model, err := job.LoadWith(t.Context(), path, config)
	require.NoError(t, err)
	model.OnNote = func(string) {}
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model
}

func vectorsOf(t *testing.T, model *job.Model, inputs ...any) (values []float32) {
	predictions, err := model.Predict(t.Context(), inputs...)
	require.NoError(t, err)
	for _, p := range predictions {
		values = append(values, data.Values[float32](p.Outputs[engine.EmbeddingOutput])...)
	}
	return values
}

func TestAPublishedEncoderGivesTheVectorsOfSentenceTransformers(t *testing.T) {
	dir := trunkcheck.Overlay(t, "../pretrained/testdata/text/bert", "../pretrained/testdata/sentence/dense")
	var expected struct {
		Texts   []string
		Vectors []float32
	}
	text, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &expected))
	for _, config := range []engine.LoadConfig{{}, {Embedding: true, StockKernels: true}} {
		model := loadWith(t, dir, config)
		assert.InDeltaSlice(t, expected.Vectors, vectorsOf(t, model, expected.Texts), 1e-4)
		_, err = model.OpenTestSet(t.Context(), "test.csv", data.Options{})
		assert.ErrorContains(t, err, "has no head")
	}
}

func TestAPublishedClassifierKeepsItsHeadAndLabels(t *testing.T) {
	run, folder := loadWith(t, "../testdata/runs/lora-1/run", engine.LoadConfig{}), filepath.Join(t.TempDir(), "model")
	require.NoError(t, run.ExportPretrained(folder, false))
	published, texts := loadWith(t, folder, engine.LoadConfig{}), []string{"my card has not come", "why"}
	want, err := run.Predict(t.Context(), texts)
	require.NoError(t, err)
	got, err := published.Predict(t.Context(), texts)
	require.NoError(t, err)
	for i := range want {
		assert.Equal(t, want[i].Class, got[i].Class)
		assert.InDeltaSlice(t, want[i].Probabilities, got[i].Probabilities, 1e-5)
	}

	file := filepath.Join(t.TempDir(), "test.csv") // whose column of text it has never heard of
	require.NoError(t, os.WriteFile(file, []byte("id,remark,label\n1,"+texts[0]+","+want[0].Class+"\n"), 0o666))
	set, err := published.OpenTestSet(t.Context(), file, data.Options{})
	require.NoError(t, err)
	defer set.Close()
	e, err := published.Evaluate(t.Context(), set.Eval)
	require.NoError(t, err)
	assert.InDelta(t, want[0].Probability, math.Exp(-e.Values["loss"]), 1e-5)
	_, err = published.OpenTestSet(t.Context(), "", data.Options{})
	assert.ErrorContains(t, err, "name one with --data")

	config, err := os.ReadFile(filepath.Join(folder, "config.json"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "config.json"), bytes.Replace(config, []byte("single_"), []byte("multi_"), 1), 0o666))
	several, err := loadWith(t, folder, engine.LoadConfig{}).Predict(t.Context(), texts[0])
	require.NoError(t, err)
	logit := func(p float32) float64 { return math.Log(float64(p / (1 - p))) }
	assert.InDelta(t, math.Log(float64(got[0].Probabilities[1]/got[0].Probabilities[0])),
		logit(several[0].Probabilities[1])-logit(several[0].Probabilities[0]), 1e-3, "the same logits, each through a sigmoid")
}

func TestARunsVectorsAreWhatItsHeadReads(t *testing.T) {
	const run, photo = "../testdata/runs/head-1/run", "../testdata/runs/head-1/new/0.png"
	model := loadWith(t, run, engine.LoadConfig{})
	weights, err := model.Trained.Weights()
	require.NoError(t, err)
	kernel, bias := data.Values[float32](weights["logits/kernel"]), data.Values[float32](weights["logits/bias"])
	lead := bias[1] - bias[0]
	for i, feature := range vectorsOf(t, loadWith(t, run, engine.LoadConfig{Embedding: true}), photo) {
		lead += feature * (kernel[2*i+1] - kernel[2*i])
	}
	predictions, err := model.Predict(t.Context(), photo)
	require.NoError(t, err)
	assert.InDelta(t, 1/(1+math.Exp(-float64(lead))), predictions[0].Probabilities[1], 1e-5)
	_, err = job.LoadWith(t.Context(), "../testdata/runs/head-1/export", engine.LoadConfig{Embedding: true})
	assert.ErrorContains(t, err, "from the run, and not the export")
}

func TestAMistypedPathIsNotSentToTheHub(t *testing.T) {
	var asked atomic.Int32
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.Header().Set("X-Error-Code", "RepoNotFound")
		w.WriteHeader(http.StatusNotFound)
	}))
	defer hub.Close()
	for name, value := range map[string]string{"HF_ENDPOINT": hub.URL, "HF_HUB_CACHE": t.TempDir(), "HF_HUB_OFFLINE": "0"} {
		t.Setenv(name, value)
	}
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("mine/tickets", 0o777))
	require.NoError(t, os.WriteFile("mine/tickets/run.json", nil, 0o666))
	for _, path := range []string{"runs/foo", "runs/foo@2", "mine/tikcets", "mien/tickets", "tickets", "./a/b", "../b", "/a/b", "a/b/c", "a/b/", ""} {
		_, err := job.Load(t.Context(), path)
		assert.ErrorContains(t, err, "give the directory of a run", path)
		assert.Zero(t, asked.Load(), path)
	}
	for _, name := range []string{"someone/model", "mine/model@main"} {
		_, err := job.Load(t.Context(), name)
		assert.ErrorContains(t, err, "taken for a name on Hugging Face")
		assert.NotZero(t, asked.Swap(0), name)
	}
}
