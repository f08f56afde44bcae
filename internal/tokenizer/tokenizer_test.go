package tokenizer

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var tinyNames = []string{"uncased", "cased", "roberta", "digits", "unknown", "llama3"}

func read(t testing.TB, name string) []byte {
	file, err := os.ReadFile("testdata/" + name + ".json")
	require.NoError(t, err)
	return file
}

func open(t testing.TB, name string) *Tokenizer {
	tokenizer, err := Parse(read(t, name))
	require.NoError(t, err)
	return tokenizer
}

func TestIDsAndTextsAreThoseOfPythonsLibrary(t *testing.T) {
	var cases struct {
		Texts   []string
		Results map[string]struct {
			IDs     [][]int32
			Decoded []string
		}
	}
	require.NoError(t, json.Unmarshal(read(t, "cases"), &cases))
	require.NotEmpty(t, cases.Texts)
	for _, name := range tinyNames {
		tokenizer, want := open(t, name), cases.Results[name]
		for i, text := range cases.Texts {
			ids := tokenizer.Frame(tokenizer.Encode(text))
			assert.Equal(t, want.IDs[i], append([]int32{}, ids...), "%s: %+q", name, text)
			assert.Equal(t, want.Decoded[i], tokenizer.Decode(want.IDs[i]), "%s: %+q", name, text)
		}
	}
}

func TestAStreamHoldsBackHalfACharacter(t *testing.T) {
	tokenizer := open(t, "llama3")
	stream, ids := NewStream(tokenizer), tokenizer.Encode("🦀")
	require.Greater(t, len(ids), 1)
	for _, id := range ids[:len(ids)-1] {
		assert.Empty(t, stream.Add(id))
	}
	assert.Equal(t, "🦀", stream.Add(ids[len(ids)-1]))
	assert.Empty(t, stream.Add(ids[0]))
	assert.Equal(t, "\ufffd", stream.Flush())
}

func TestWhatIsLackingOrDamagedIsNamed(t *testing.T) {
	const vocabulary = `"vocab": {"a": 0, "b": 1}`
	for change, want := range map[string]string{
		`"normalizer": {"type": "Precompiled"}`:                                           `needs the normalizer "Precompiled"`,
		`"normalizer": {"type": "Sequence", "normalizers": [{"type": "Replace"}]}`:        `needs the normalizer "Replace"`,
		`"pre_tokenizer": {"type": "Metaspace"}`:                                          `needs the pre-tokenizer "Metaspace"`,
		`"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "x+"}}`:                  `Split with the pattern "x+"`,
		`"post_processor": {"type": "Other"}`:                                             `needs the post-processor "Other"`,
		`"post_processor": {"type": "BertProcessing", "cls": ["", 0], "sep": ["", 9999]}`: "adds the id 9999",
		`"decoder": {"type": "CTC"}`:                                                      `needs the decoder "CTC"`,
		`"model": {"type": "Unigram", "vocab": [["a", 0]]}`:                               `needs the model "Unigram"`,
		`"model": {"vocab": [["a", 0]]}`:                                                  `needs the model "Unigram"`,
		`"model": {"type": "BPE", "byte_fallback": true, ` + vocabulary + `}`:             `needs the BPE setting "byte_fallback"`,
		`"model": {"merges": ["a b"], ` + vocabulary + `}`:                                "merge 1",
		`"model": {"max_input_chars_per_word": 9, ` + vocabulary + `}`:                    "unk_token is not in the vocabulary",
		`"model": {"type": "BPE", "vocab": {"a": 2000000000}}`:                            "has the id 2000000000",
		`"model": null`: "it has no model",
		`"model": `:     "tokenizer.json is damaged",
	} {
		file := strings.TrimSuffix(strings.TrimSpace(string(read(t, "cased"))), "}") + "," + change + "}"
		_, err := Parse([]byte(file))
		assert.ErrorContains(t, err, want, change)
	}
}

func checkAnyText(t *testing.T, tokenizer *Tokenizer, text string) {
	ids := tokenizer.Frame(tokenizer.Encode(text))
	for _, id := range ids {
		require.True(t, id >= 0 && int(id) < tokenizer.Size(), "id %d", id)
	}
	require.True(t, utf8.ValidString(tokenizer.Decode(ids)))
}

func FuzzParse(f *testing.F) {
	for _, name := range tinyNames {
		f.Add(read(f, name))
	}
	f.Add([]byte(`{"added_tokens":[{"content":" ","rstrip":true}],"model":{"vocab":{"a":0,"aa":1},"merges":["a a"]}}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		if tokenizer, err := Parse(file); err == nil {
			checkAnyText(t, tokenizer, "The ferry's  <mask> aaa 12 é東\xff\n")
		}
	})
}

func FuzzEncode(f *testing.F) {
	var all []*Tokenizer
	for _, name := range tinyNames {
		all = append(all, open(f, name))
	}
	lossless := open(f, "llama3")
	lossless.raw, lossless.normalized, lossless.normalize = addedTokens{}, addedTokens{}, inTurn(nil)
	for _, text := range []string{"", "it's  <mask> 12345\r\n", "\xff\xe6\x9d'\xc5", "e\u0301\u034f東 <pad>  ing"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, tokenizer := range all {
			checkAnyText(t, tokenizer, text)
		}
		require.Equal(t, valid(text), lossless.Decode(lossless.Encode(text)))
	})
}

// BenchmarkOneEnormousWord shows that the speed in bytes hardly falls with the length.
func BenchmarkOneEnormousWord(b *testing.B) {
	for _, name := range []string{"uncased", "roberta", "llama3"} {
		for _, unit := range []string{"the", " ", "\u0301", "7"} {
			for _, count := range []int{1 << 12, 1 << 20} {
				b.Run(fmt.Sprintf("%s/%+q/%d", name, unit, count), func(b *testing.B) {
					tokenizer, text := open(b, name), strings.Repeat(unit, count)
					b.SetBytes(int64(len(text)))
					for b.Loop() {
						tokenizer.Encode(text)
					}
				})
			}
		}
	}
}
