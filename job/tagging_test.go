package job_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

// travels writes sentences of people and places as CoNLL.
func travels(t *testing.T) string {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(list string) string { all := strings.Split(list, ","); return all[random.IntN(len(all))] }
	var file strings.Builder
	for i := range 160 {
		fmt.Fprintf(&file, "%s B-PER\n%s I-PER\n%s O\nto O\n%s B-LOC\n, O\n%d O\n. O\n\n",
			pick("Ann,Zoë,Tom"), pick("Lee,Wade"), pick("went,ran"), pick("Rome,Oslo,Bern"), i)
	}
	path := filepath.Join(t.TempDir(), "travels.txt")
	require.NoError(t, os.WriteFile(path, []byte(file.String()), 0o600))
	return path
}

func trainTagger(t *testing.T, spec job.Spec) (*job.Result, *job.Model) {
	spec.Data, spec.Dir, spec.Reading.Folds = travels(t), t.TempDir(), 1
	result, err := job.Train(t.Context(), spec)
	require.NoError(t, err)
	model, err := job.Load(t.Context(), spec.Dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return result, model
}

func placesOf(p task.Prediction) (places []string) {
	for _, e := range p.Entities {
		places = append(places, fmt.Sprint(e.Type, " ", e.Text, " ", e.Start, e.End))
	}
	return places
}

func TestATaggerGivesTheOffsetsOfEntitiesInPlainText(t *testing.T) {
	result, model := trainTagger(t, job.Spec{Training: engine.Config{Epochs: 6}})
	assert.Equal(t, "entity_f1", result.Headline)
	assert.InDelta(t, 1, result.Scores["entity_f1"], 1e-9)

	const text = "  Zoë  Lee went to Oslo, 7."
	want := []string{"PER Zoë  Lee 2 10", "LOC Oslo 19 23"}
	predictions, err := model.Predict(t.Context(), text, "", map[string]any{"text": text})
	require.NoError(t, err)
	assert.Equal(t, want, placesOf(predictions[0]))
	assert.Equal(t, want, placesOf(predictions[2]))
	written, err := json.Marshal(predictions[1])
	require.NoError(t, err)
	assert.JSONEq(t, `{"input": "input 2", "entities": []}`, string(written))

	for name, contents := range map[string]string{"a.txt": text, "a.jsonl": fmt.Sprintf(`{"text": %q}`, text), "a.csv": fmt.Sprintf("text\n%q", text)} {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
		inputs, err := model.OpenInputs(t.Context(), []string{path}, data.Options{})
		require.NoError(t, err)
		require.NoError(t, model.PredictAll(t.Context(), inputs, 0, func(some []task.Prediction) error {
			assert.Equal(t, want, placesOf(some[0]), name)
			return nil
		}))
		require.NoError(t, inputs.Close())
	}
	t.Run("a new run keeps what it knew of each type", func(t *testing.T) { startFromTagger(t, result) })
}

func startFromTagger(t *testing.T, earlier *job.Result) {
	sentences, err := os.ReadFile(travels(t))
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "more.txt")
	require.NoError(t, os.WriteFile(path, append(sentences, "Ark B-BOAT\nsank O\n"...), 0o600)) // a type that comes first
	spec := job.Spec{Data: path, Dir: t.TempDir(), Training: engine.Config{InitFrom: earlier.Dir, Epochs: 1, Options: map[string]string{"lr": "1e-9"}}}
	result, err := job.Train(t.Context(), spec)
	require.NoError(t, err)
	assert.Contains(t, result.Notes, "matched 2 of 3 classes by name; new: BOAT")
	assert.Greater(t, result.Scores["entity_f1"], 0.95)

	spec.Dir, spec.Training.Balance = t.TempDir(), true
	_, err = job.Train(t.Context(), spec)
	assert.ErrorContains(t, err, "most words are in no entity")
}

func TestATaggersBatchFollowsTheNumberAndLengthOfItsTexts(t *testing.T) {
	for _, c := range []struct{ texts, words, batch int }{{100, 2, 8}, {2500, 2, 32}, {10, 4000, 2}} {
		path := filepath.Join(t.TempDir(), "a.conll")
		require.NoError(t, os.WriteFile(path, []byte(strings.Repeat(strings.Repeat("a B-X\n", c.words)+"\n", c.texts)), 0o600))
		j, err := job.Open(t.Context(), job.Spec{Data: path, Dir: t.TempDir(), Pretrained: "../pretrained/testdata/text/bert", Reading: data.Options{EvalSplit: -1}})
		require.NoError(t, err)
		run, err := engine.OpenWith(t.Context(), j.Model, j.Config)
		require.NoError(t, err)
		assert.Equal(t, (c.texts+c.batch-1)/c.batch, run.Status().StepsPerEpoch, c)
		require.NoError(t, errors.Join(run.Close(), j.Close()))
	}
}

func TestAPublishedTaggerMustNameItsTags(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../pretrained/testdata/text/bert")))
	path, config := filepath.Join(dir, "config.json"), map[string]any{}
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(file, &config))
	config["architectures"], config["id2label"] = []string{"BertForTokenClassification"}, map[int]string{0: "LABEL_0", 1: "LABEL_1"}
	file, err = json.Marshal(config)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, file, 0o600))
	_, err = job.Load(t.Context(), dir)
	assert.ErrorContains(t, err, "its tags have no names, only LABEL_0 and so on")
}

// The tiny model has 96 positions, and its windows here take 14 tokens between the special ones, and begin every 12.
func TestALongTextIsTaggedInWindows(t *testing.T) {
	_, model := trainTagger(t, job.Spec{
		Pretrained: "../pretrained/testdata/text/bert", Reading: data.Options{MaxLength: 16}, Training: engine.Config{Epochs: 1},
	})
	const first, last, count, tags = 1, 2, 200, 5
	ids := make([]int32, count)
	for i := range ids {
		ids[i] = int32(4 + i*7%100)
	}
	framed := func(from, to int) []int32 { return append(append([]int32{first}, ids[from:min(to, count)]...), last) }
	rows := [][]int32{framed(0, count), framed(0, 3)}
	for start := 0; start < count-2; start += 12 {
		rows = append(rows, framed(start, start+14))
	}
	probabilities := func(rows ...[]int32) data.Tensor {
		outputs, err := model.Trained.Predict(t.Context(), data.Batch{"tokens": data.Ragged(rows)})
		require.NoError(t, err)
		return outputs["probabilities"]
	}
	at := func(all data.Tensor, row, token int) []float32 {
		return data.Values[float32](all.Rows(row, row+1))[(1+token)*tags:][:tags]
	}
	whole, parts := probabilities(rows[:2]...), probabilities(rows[1:]...)
	for token := range count {
		window := min(max(token-1, 0)/12, len(rows)-3)
		require.InDeltaSlice(t, at(parts, 1+window, token-12*window), at(whole, 0, token), 1e-5, token)
	}
	assert.InDeltaSlice(t, at(parts, 0, 2), at(whole, 1, 2), 1e-5, "a short text beside a long one")

	_, err := model.Predict(t.Context(), "สวัสดีครับ ผมชื่อสมชาย")
	assert.ErrorContains(t, err, "cannot read 100% of this text")
	_, err = model.Predict(t.Context(), strings.Repeat("🙂", 20))
	assert.NoError(t, err)
}
