//go:build interop

package interop

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/internal/testkit/trunkcheck"
	"github.com/graphtrain/graphtrain/job"
)

func TestPublishedModelsAnswerAsInTheirLibraries(t *testing.T) {
	const tiny = "../pretrained/testdata/"
	type publishedCase struct {
		Kind, Model, Base string
		Inputs            []string
	}
	cases := []publishedCase{
		{Kind: "sentence", Model: "sentence-transformers/all-MiniLM-L6-v2"},
		{Kind: "text", Model: "distilbert/distilbert-base-uncased-finetuned-sst-2-english"},
		{Kind: "image", Model: "microsoft/resnet-50"},
		{Kind: "timm", Model: "timm/resnet18.a1_in1k"},
		{Kind: "pooled", Model: "facebook/dinov2-small"},
		{Kind: "timm", Model: tiny + "timm-vit"},
		{Kind: "pooled", Model: tiny + "resnet-basic"},
	}
	for base, kind := range map[string]string{"text/bert": "text", "text/distilbert": "text", "text/roberta": "text", "vit": "image", "dinov2": "image"} {
		cases = append(cases, publishedCase{Kind: kind, Model: t.TempDir(), Base: tiny + base})
	}
	folder := photos.RedAndBlue(t, 2)
	for i, c := range cases {
		cases[i].Inputs = []string{filepath.Join(folder, "red/0.png"), filepath.Join(folder, "blue/1.png")}
		if c.Kind == "sentence" || c.Kind == "text" {
			cases[i].Inputs = []string{"I loved it!", "Naïve, DULL and far too long: 3 hours 🙁", ""}
		}
		if c.Base == "" && (c.Kind == "sentence" || c.Kind == "text") {
			cases[i].Inputs = append(cases[i].Inputs, strings.Repeat("It goes on and on, but it is fine. ", 80))
		}
	}
	list, err := json.Marshal(cases)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "cases.json")
	require.NoError(t, os.WriteFile(file, list, 0o666))
	var theirs []struct {
		Values  []float32
		Classes []string
	}
	require.NoError(t, json.Unmarshal(runPyTorch(t, "published.py", file), &theirs))

	for i, c := range cases {
		model, err := job.LoadWith(t.Context(), c.Model, engine.LoadConfig{Embedding: c.Kind == "pooled"})
		require.NoError(t, err)
		predictions, err := model.Predict(t.Context(), c.Inputs)
		require.NoError(t, errors.Join(err, model.Close()))
		var values []float32
		for j, p := range predictions {
			values = slices.Concat(values, p.Probabilities, data.Values[float32](p.Outputs[engine.EmbeddingOutput]))
			if theirs[i].Classes != nil {
				assert.Equal(t, theirs[i].Classes[j], p.Class, c)
			}
		}
		miss := trunkcheck.Error(t, data.Of(theirs[i].Values), data.Of(values))
		t.Logf("%s: error %.1e", cmp.Or(c.Base, c.Model), miss)
		assert.Less(t, miss, trunkcheck.Tolerance, c)
	}
}
