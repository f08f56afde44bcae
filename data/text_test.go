package data

import (
	"bytes"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
)

// letters has a token for each lower-case letter, and frames a text with [ and ].
func letters(t *testing.T, maxLength int) *Tokenization {
	t.Helper()
	const file = `{"pre_tokenizer": {"type": "BertPreTokenizer"},
		"post_processor": {"type": "BertProcessing", "cls": ["[", 1], "sep": ["]", 2]},
		"model": {"type": "WordPiece", "unk_token": "?", "max_input_chars_per_word": 100,
		"vocab": {"?": 0, "[": 1, "]": 2, "a": 3, "b": 4, "c": 5}}}`
	tokenization := &Tokenization{MaxLength: maxLength, Context: 12}
	require.NoError(t, tensor.SetTokenizer(tokenization, []byte(file)))
	return tokenization
}

func tokensOf(t *testing.T, source Source, index int, field string) []int32 {
	t.Helper()
	batch := Batch{"label": Zeros(Int32)}
	for _, f := range source.Schema().Fields {
		batch[f.Name] = Zeros(f.DType)
	}
	require.NoError(t, source.Read(index, batch))
	return Values[int32](batch[field])
}

func TestTheLongestColumnOfTextIsCutFirst(t *testing.T) {
	path := writeFile(t, "t.csv", "body,subject,note,label\n"+strings.Repeat("a ", 20)+",b b,c c c c c,x\na,b,c,y\n")
	set := open(t, path, Options{Text: []string{"body", "subject", "note"}, Tokenization: letters(t, 10), EvalSplit: -1})
	want := []int32{1, 3, 3, 3, 4, 4, 5, 5, 5, 2}
	assert.Equal(t, want, tokensOf(t, set.Train, 0, "tokens"))

	schema := set.Train.Schema()
	rows, err := EncodeRows(schema, map[string]any{"body": strings.Repeat("a ", 20), "subject": "b b", "note": "c c c c c"})
	require.NoError(t, err)
	assert.Equal(t, want, Values[int32](rows["tokens"]))

	schema.Tokenization.CutLongest = false // as the first runs of text have it
	assert.Equal(t, []int32{1, 3, 3, 3, 3, 3, 3, 3, 3, 2}, tokensOf(t, openEval(t, path, schema).Eval, 0, "tokens"))
}

func TestEncodeCutsToTheContextUnlessALengthIsSet(t *testing.T) {
	ids, cut, err := letters(t, 0).Encode("a b")
	require.NoError(t, err)
	assert.Equal(t, []int32{1, 3, 4, 2}, ids)
	assert.False(t, cut)
	ids, cut, err = letters(t, 0).Encode(strings.Repeat("a ", 11))
	require.NoError(t, err)
	assert.Len(t, ids, 12)
	assert.True(t, cut)
	_, _, err = letters(t, 2).Encode("a")
	assert.ErrorContains(t, err, "no room for text")
}

func TestTextThatTheTokenizerMostlyLosesIsRefused(t *testing.T) {
	// Most tokens are known, but few of the characters.
	const rows = "a b ฉันอยากถาม,x\nc พัสดุของเพื่อน a,y\n"
	thai := writeFile(t, "t.csv", "text,label\n"+strings.Repeat(rows, 5))
	_, err := Open(t.Context(), thai, Options{Tokenization: letters(t, 0)})
	assert.ErrorContains(t, err, "paraphrase-multilingual-MiniLM-L12-v2")
	open(t, writeFile(t, "t.csv", "text,label\n"+strings.Repeat("a b c 😀,x\nc a,y\n", 100)), Options{Tokenization: letters(t, 0)})
}

func TestEveryFormOfAPairGivesTheSameTokens(t *testing.T) {
	language := &Tokenization{Language: true, Start: []int32{256}, End: []int32{256}, Context: 20}
	require.NoError(t, tensor.SetTokenizer(language, tokenizer.Bytes(true)))
	var columnar bytes.Buffer
	require.NoError(t, parquet.Write(&columnar, []struct {
		Prompt     string `parquet:"prompt"`
		Completion string `parquet:"completion"`
	}{{"Q:", " a\n"}}))
	for name, contents := range (files{
		"plain.jsonl":  `{"prompt": "Q:", "completion": " a\n"}`,
		"marked.jsonl": `{"prompt": "<|endoftext|>Q:", "completion": " a\n<|endoftext|>"}`,
		"plain.csv":    "prompt,completion\nQ:,\" a\n\"\n",
		"padded.csv":   "prompt, completion\nQ: , \" a\n\"\n",
		"t.parquet":    columnar.String(),
	}) {
		set := open(t, writeFile(t, name, contents), Options{Task: "language", Tokenization: language, EvalSplit: -1})
		assert.Equal(t, []int32{256, 'Q', ':', ' ', 'a', '\n'}, tokensOf(t, set.Train, 0, "tokens"), name)
		assert.Equal(t, []int32{-1, -1, ' ', 'a', '\n', 256}, tokensOf(t, set.Train, 0, "next_tokens"), name)
	}
	marked := writeFile(t, "t.csv", "prompt,completion\n<|endoftext|>Q, a<|endoftext|>\n")
	like := open(t, marked, Options{Task: "language", Tokenization: language, EvalSplit: -1}).Train.Schema()
	assert.Equal(t, []int32{256, 'Q', ' ', 'a'}, tokensOf(t, openEval(t, marked, like).Eval, 0, "tokens"))
	like.Version = 0 // an earlier run goes on with the tokens that it began with
	assert.Equal(t, []int32{256, 256, 'Q', 'a', 256}, tokensOf(t, openEval(t, marked, like).Eval, 0, "tokens"))

	set := open(t, writeFile(t, "t.txt", "<|endoftext|>a<|endoftext|>"), Options{Task: "language", Tokenization: language, EvalSplit: -1})
	assert.Equal(t, []int32{'a', 256}, tokensOf(t, set.Train, 0, "next_tokens"))
}

func TestSystemAndContextJoinThePrompt(t *testing.T) {
	path := writeFile(t, "t.jsonl", `{"response": "R", "context": "C", "instruction": "I", "system": "S", "category": "qa"}`)
	set := open(t, path, Options{Task: "language", Tokenizer: "bytes", EvalSplit: -1})
	assert.Equal(t, []int32{256, 'S', '\n', 'I', '\n', 'C', 'R'}, tokensOf(t, set.Train, 0, "tokens"))
	assert.Contains(t, notes(set), "left out, as they are not the text: category")
}

func TestACharacterWithoutATokenIsNotLeftOutOfAScore(t *testing.T) {
	like := open(t, writeFile(t, "t.txt", "abab"), Options{Task: "language", EvalSplit: -1}).Train.Schema()
	for name, contents := range (files{"t.txt": "abc", "t.csv": "text\nab\nabc\n"}) {
		_, err := OpenEval(t.Context(), writeFile(t, name, contents), like, Options{})
		assert.ErrorContains(t, err, "the model has no token for 'c'", name)
		set, err := OpenEval(t.Context(), writeFile(t, name, contents), like, Options{SkipBad: true})
		require.NoError(t, err)
		assert.Equal(t, 1, set.Eval.Len(), name)
		assert.NoError(t, set.Close())
	}
}
