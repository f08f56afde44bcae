package job_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/resumecheck"
	"github.com/graphtrain/graphtrain/job"
)

var unscored = data.Options{Text: []string{"text"}, EvalSplit: -1}

// termsOf is the manual's definition of a text's features, where every term is as rare as the others. It uses no hash.
func termsOf(text string, rarity float64) map[string]float64 {
	ngrams, words, pairs := map[string]float64{}, map[string]float64{}, map[string]float64{}
	previous := ""
	for _, word := range slices.Concat([]string{""}, strings.Fields(text), []string{""}) {
		letters := []rune(" " + word + " ")
		for start := range letters {
			for end := start + 3; end <= min(start+6, len(letters)); end++ {
				ngrams["n-gram "+string(letters[start:end])]++
			}
		}
		words["word "+word]++
		pairs["pair "+previous+" "+word]++
		previous = word
	}
	all := map[string]float64{}
	add := func(counts map[string]float64, power, factor float64) {
		squares := 0.0
		for term, count := range counts {
			if all[term] = 1 + math.Log(count); term == "word " {
				all[term] /= rarity
			}
			squares += all[term] * all[term]
		}
		for term := range counts {
			all[term] *= factor * math.Pow(squares, power)
		}
	}
	add(ngrams, -0.5, 1)
	add(words, -0.5, 0.5)
	add(pairs, -0.7, 0.8*math.Pow(20, 0.2))
	return all
}

// After one step from zero, a linear model's answer follows a text's likeness to the training texts.
func TestTheTextModelComparesTextsByTheirTerms(t *testing.T) {
	const high, low = "lost parcel lost", "café invoicing"
	rows := []map[string]any{{"text": high, "label": 1.5}, {"text": low, "label": -1.5}}
	model := trainAndLoad(t, job.Spec{Rows: rows, Reading: unscored, Training: engine.Config{Epochs: 1}})
	likeness := func(text string) (sum float64) {
		rarity := 1 + math.Log(3)
		ofHigh, ofLow := termsOf(high, rarity), termsOf(low, rarity)
		for term, weight := range termsOf(text, rarity) {
			sum += weight * (ofHigh[term] - ofLow[term])
		}
		return sum
	}
	texts := []string{high, low, "parcels", "parcel lost", "the invoice of a café", "cost cost cost", "zebra"}
	answers, err := model.Predict(t.Context(), texts)
	require.NoError(t, err)
	scale := float64(answers[0].Values[0]) / likeness(high)
	require.Positive(t, scale)
	for i, text := range texts {
		assert.InDelta(t, likeness(text), float64(answers[i].Values[0])/scale, 0.02, text) // a few terms share a row
		alone, err := model.Predict(t.Context(), text)
		require.NoError(t, err)
		assert.InDelta(t, answers[i].Values[0], alone[0].Values[0], 1e-6, "%s, without its neighbours", text)
	}
}

func madeUpWord(random *rand.Rand) string {
	word := make([]byte, 7)
	for i := range word {
		word[i] = byte('a' + random.IntN(26))
	}
	return string(word)
}

func TestAWordSeenOnceIsLearnedThoughItIsNoToken(t *testing.T) {
	var known []string
	rows := rowsOf(250, func(i int, random *rand.Rand) map[string]any {
		known = append(known, madeUpWord(random))
		return map[string]any{"text": "about " + known[i], "label": fmt.Sprint("class ", i%50)}
	})
	dir := resumecheck.Run(t, 20, func(dir string, maxSteps int) {
		_, err := job.Train(t.Context(), job.Spec{Rows: rows, Dir: dir, Reading: unscored, Training: engine.Config{Epochs: 2, MaxSteps: maxSteps}})
		require.NoError(t, err)
	})
	model, err := job.Load(t.Context(), dir)
	require.NoError(t, err)
	defer model.Close()
	assert.Equal(t, []string{"class 3", "class 40"}, classesOf(t, model, known[3]+"s", "not "+known[240]))
	tokenizer, err := os.ReadFile(filepath.Join(dir, "tokenizer.json"))
	require.NoError(t, err)
	assert.Contains(t, string(tokenizer), "about")
	assert.False(t, slices.ContainsFunc(known, func(word string) bool { return strings.Contains(string(tokenizer), word) }))
}

func TestThaiIsComparedByShortRunsOfCharacters(t *testing.T) {
	const good, bad = "อาหารอร่อยมาก", "บริการแย่ที่สุด"
	model := trainAndLoad(t, job.Spec{Rows: []map[string]any{{"text": good, "label": 1.5}, {"text": bad, "label": -1.5}},
		Reading: unscored, Training: engine.Config{Epochs: 1}})
	answers, err := model.Predict(t.Context(), good, good+"ๆ")
	require.NoError(t, err)
	assert.Greater(t, answers[1].Values[0]/answers[0].Values[0], float32(0.7), "one more letter makes a new phrase of nearly the same text")
}

func TestVeryManyClassesShareVectors(t *testing.T) {
	rows := rowsOf(1280, func(i int, _ *rand.Rand) map[string]any {
		return map[string]any{"text": fmt.Sprintf("shelf%d of aisle%d", i%16, i%320/16), "label": fmt.Sprint("place ", i%320)}
	})
	assert.Equal(t, []string{"place 35"}, classesOf(t, trainAndLoad(t, job.Spec{Rows: rows, Reading: unscored}), "shelf3 of aisle2"))
}

func TestAClassIsFavouredOnlyIfItsShareIsNoChance(t *testing.T) {
	shareOfCommoner := func(commoner int) float64 {
		rows := rowsOf(60, func(i int, random *rand.Rand) map[string]any {
			return map[string]any{"text": "a note on " + madeUpWord(random), "label": map[bool]string{true: "common", false: "rare"}[i < commoner]}
		})
		answers, err := trainAndLoad(t, job.Spec{Rows: rows, Reading: unscored, Training: engine.Config{Epochs: 8}}).Predict(t.Context(), "a note on 000")
		require.NoError(t, err)
		return math.Log(float64(answers[0].Probabilities[0]/answers[0].Probabilities[1])) / (float64(commoner)/60 - 0.5)
	}
	assert.InDelta(t, 0.5, shareOfCommoner(34)/shareOfCommoner(48), 0.2, "the lead for each point of share")
}

func TestTextsThatAreNearlyAlikeDoNotDiverge(t *testing.T) {
	shared := strings.Repeat("this message was written by the monitoring system and needs no reply ", 3)
	rows := rowsOf(160, func(i int, _ *rand.Rand) map[string]any {
		return map[string]any{"text": shared + []string{"up", "down"}[i%2], "label": []string{"fine", "alarm"}[i%2]}
	})
	model := trainAndLoad(t, job.Spec{Rows: rows, Reading: unscored})
	assert.Equal(t, []string{"alarm", "fine"}, classesOf(t, model, shared+"down", shared+"up"))
}

func TestColumnsAreLearnedBesideATextThatSaysNothing(t *testing.T) {
	rows := rowsOf(500, func(_ int, random *rand.Rand) map[string]any {
		x, y := random.NormFloat64(), random.NormFloat64()
		return map[string]any{"text": madeUpWord(random) + " " + madeUpWord(random), "x": x, "y": y, "label": fmt.Sprint("alike ", x*y > 0)}
	})
	result := trainOn(t, job.Spec{Rows: rows, Reading: data.Options{Text: []string{"text"}, EvalSplit: 0.3}, Training: engine.Config{Epochs: 12}})
	assert.Greater(t, result.Scores["accuracy"], 0.88)
}

func TestManyTextsAreScoredOnATenthAndThenAllLearned(t *testing.T) {
	var known []any
	rows := rowsOf(120, func(i int, random *rand.Rand) map[string]any {
		known = append(known, madeUpWord(random))
		return map[string]any{"text": known[i], "label": fmt.Sprint("side ", random.IntN(2))}
	})
	result := trainOn(t, job.Spec{Rows: rows, Reading: data.Options{Text: []string{"text"}, FoldsUpTo: 100}})
	assert.Equal(t, "12 held-out examples", result.ScoredOn)
	assert.Less(t, result.Scores["accuracy"], 0.9, "the labels are coin tosses")
	model, err := job.Load(t.Context(), result.Dir)
	require.NoError(t, err)
	defer model.Close()
	for i, class := range classesOf(t, model, known...) {
		assert.Equal(t, rows[i]["label"], class)
	}
}
