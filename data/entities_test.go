package data_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
)

// wordTags returns the tag of each word of a file's texts.
func wordTags(t *testing.T, name, contents string, options data.Options) (tags []float32, err error) {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	options.EvalSplit = -1
	set, err := data.Open(t.Context(), path, options)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	assert.Equal(t, []string{"LOC", "PER"}, set.Train.Schema().Classes, name)
	for i := range set.Train.Len() {
		example := data.Batch{}
		require.NoError(t, set.Train.Read(i, example))
		tags = append(tags, data.Values[float32](example["label"])...)
	}
	return slices.DeleteFunc(tags, func(tag float32) bool { return tag < 0 }), nil
}

func TestEveryFormOfEntitiesGivesTheSameTags(t *testing.T) {
	const tokens, text = `{"tokens": ["Zoë", "Lee", "saw", "🙂", "Rome", "."], `, `{"text": "  Zoë Lee saw🙂 Rome.", `
	const conll = "Zoë B-PER\nLee I-PER\nsaw O\n🙂 O\nRome B-LOC\n. O\n\nNo O\n"
	for name, contents := range map[string]string{
		"plain.txt":    conll,
		"windows.tsv":  "\ufeffword\ttag\r\n" + strings.NewReplacer(" ", "\t", "\n", "\r\n").Replace(conll),
		"2003":         "-DOCSTART- -X- O\n\n# id = 1\n" + strings.NewReplacer(" ", " NNP ", "B-", "I-").Replace(conll),
		"ends.conll":   strings.NewReplacer("I-", "E-", "B-LOC", "S-LOC").Replace(conll),
		"nested.tsv":   "#\tsource\t[2009]\n1\tZoë\tB-PER\tO\n2\tLee\tI-PER\tB-LOC\n3\tsaw\tO\tO\n4\t🙂\tO\tO\n5\tRome\tB-LOC\tO\n6\t#\tO\tO\n\n1\tNo\tO\tO\n",
		"notes.iob2":   "# text = Zoë\n" + strings.NewReplacer(" ", "\t", "\n\n", "\t-\n\n", "\n", "\t-\n").Replace(conll),
		"first.txt":    "B-PER Zoë\nI-PER Lee\nO saw\nO 🙂\nB-LOC Rome\nO .\n\nO No\n",
		"types.conll":  strings.NewReplacer("B-", "B-NP ", "I-", "I-NP ", " O", " B-VP O").Replace(conll),
		"lower.txt":    strings.NewReplacer("B-", "b-", "I-", "i-", " O", " o").Replace(conll),
		"tags.jsonl":   tokens + `"ner_tags": ["B-PER", "I-PER", "O", "O", "B-LOC", "O"]}` + "\n" + `{"tokens": ["No"], "ner_tags": ["O"]}`,
		"number.jsonl": tokens + `"tags": [1, 2, 0, 0, 3, 0]}` + "\n" + `{"tokens": ["No"], "tags": [0]}`,
		"pandas.csv":   "tokens,labels\n\"['Zoë', 'Lee', 'saw', '🙂', 'Rome', '.']\",\"['PER', 'PER', 'O', 'O', 'LOC', 'O']\"\n['No'],['O']\n",
		"lists.jsonl":  text + `"label": [["15", "19", "LOC"], [2, 9, "PER"]]}` + "\n" + `{"text": "No", "label": []}`,
		"records.jsonl": text + `"spans": [{"start": 2, "end": 10, "label": "PER"}, {"start": 15, "end": 18, "label": "LOC"}]}` + "\n" +
			`{"text": "No"}`,
	} {
		var options data.Options
		if name == "number.jsonl" {
			options.Classes = []string{"O", "B-PER", "I-PER", "B-LOC"}
		}
		tags, err := wordTags(t, name, contents, options)
		require.NoError(t, err, name)
		assert.Equal(t, []float32{3, 4, 0, 0, 1, 0, 0}, tags, name)
	}
}

func TestTheNumbersOfLinesAreNoTokens(t *testing.T) {
	tags, err := wordTags(t, "numbered.conll", "1 Zoë-Ann B-PER\n2 saw O\n\n1 Rome B-LOC\n", data.Options{})
	require.NoError(t, err)
	assert.Equal(t, []float32{3, 4, 4, 0, 1}, tags)
}

func TestASignIsPartOfAWordOnlyIfTheTokensHaveItSo(t *testing.T) {
	const rest = "in O\n#\tO\nRome B-LOC\n\nNo O\n"
	tags, err := wordTags(t, "a.conll", "@ann_lee B-PER\n@tom O\na@b O\n"+rest, data.Options{})
	require.NoError(t, err)
	assert.Equal(t, []float32{3, 0, 0, 0, 0, 0, 0, 1, 0}, tags)

	tags, err = wordTags(t, "a.conll", "Ann B-PER\nhttps://a.b/ç?d=1). O\nRome B-LOC\n", data.Options{})
	require.NoError(t, err)
	assert.Equal(t, []float32{3, 0, 0, 0, 1}, tags, "an address, and the two signs after it")

	tags, err = wordTags(t, "a.jsonl", `{"text": "@ann #Rome", "spans": [[1, 4, "PER"], [6, 10, "LOC"]]}`, data.Options{})
	require.NoError(t, err)
	assert.Equal(t, []float32{0, 3, 0, 1}, tags)
}

func TestFaultsInEntitiesAreNamed(t *testing.T) {
	const tags, spans = `{"tokens": ["a"], "tags": ["B-X"]}` + "\n", `{"text": "a b", "spans": [[0, 1, "X"]]}` + "\n"
	for contents, want := range map[string]string{
		tags + tags + `{"tokens": ["a", "b"], "tags": ["O"]}`:            ":3: there are 2 tokens, but 1 tag",
		`{"tokens": ["a"], "tags": [0]}`:                                 "--class-names O,B-PER,I-PER",
		`{"tokens": ["a"], "tags": ["O"]}`:                               "0 types of entities",
		spans + `{"text": "é", "spans": [[0, 2, "X"]]}`:                  ":2: the span from 0 to 2 is no part of a text of 1 character",
		spans + `{"text": "a b c", "spans": [[0, 3, "X"], [2, 5, "Y"]]}`: ":2: the spans from 0 and from 2 overlap",
		spans + spans + `{"text": "a", "spans": [[0, 1]]}`:               ":3: the spans",
		strings.Repeat("a B-X\nb O\n\n", 60) + "c\nd O\n":                `:181: "c" has no tag`,
		"a B-X\nNew York\n\n" + strings.Repeat("a B-X\nb O\n\n", 60):     `:2: "New York" has no tag`,
	} {
		_, err := wordTags(t, "entities", contents, data.Options{})
		assert.ErrorContains(t, err, want)
	}
	_, err := wordTags(t, "empty.conll", "\n", data.Options{})
	assert.ErrorContains(t, err, "holds no tokens")
}
