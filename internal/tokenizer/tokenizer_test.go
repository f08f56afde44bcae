package tokenizer

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var tinyNames = []string{"uncased", "cased", "roberta", "digits", "unknown", "llama3", "unigram", "llama2", "qwen", "patterns"}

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

func TestAFileByWordsEncodesPlainTextAsATaggerDoes(t *testing.T) {
	const text = "Isn't it  Paris, (at €5)?\n@ann👍🏽🇫🇷🇫🇷 東京はスープ ข้อความทำ"
	for _, name := range []string{"uncased", "cased", "roberta", "unigram"} {
		file := ByWords(read(t, name))
		changed, err := Parse(file)
		require.NoError(t, err)
		want, _ := open(t, name).EncodeWords(text)
		assert.Equal(t, want, changed.Frame(changed.Encode(text)), name)
		assert.JSONEq(t, string(file), string(ByWords(file)), "an export may be trained and exported again")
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
		`"normalizer": {"type": "Precompiled"}`:                                                 "precompiled_charsmap is cut short",
		`"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}`:                  `needs the normalizer "Nmt"`,
		`"pre_tokenizer": {"type": "Metaspace"}`:                                                "replacement is not one character",
		`"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(x"}, "behavior": "Removed"}`: `needs the pattern "(x"`,
		`"post_processor": {"type": "Other"}`:                                                   `needs the post-processor "Other"`,
		`"post_processor": {"type": "BertProcessing", "cls": ["", 0], "sep": ["", 9999]}`:       "adds the id 9999",
		`"decoder": {"type": "CTC"}`:                                                            `needs the decoder "CTC"`,
		`"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}`:                        "unk_id is not in the vocabulary",
		`"model": {"vocab": [["a", "b"]], "unk_id": 0}`:                                         "entry 1 of its vocabulary",
		`"model": {"type": "BPE", "dropout": 0.1, ` + vocabulary + `}`:                          `needs the BPE setting "dropout"`,
		`"model": {"merges": ["a b"], ` + vocabulary + `}`:                                      "merge 1",
		`"model": {"max_input_chars_per_word": 9, ` + vocabulary + `}`:                          "unk_token is not in the vocabulary",
		`"model": {"type": "BPE", "vocab": {"a": 2000000000}}`:                                  "has the id 2000000000",
		`"model": null`: "it has no model",
		`"model": `:     "tokenizer.json is damaged",
	} {
		file := strings.TrimSuffix(strings.TrimSpace(string(read(t, "cased"))), "}") + "," + change + "}"
		_, err := Parse([]byte(file))
		assert.ErrorContains(t, err, want, change)
	}
}

func TestAPatternThatNeverEndsIsStopped(t *testing.T) {
	defer func(was time.Duration) { patternTime = was }(patternTime)
	patternTime = time.Millisecond
	tokenizer, err := Parse([]byte(`{"model": {"vocab": {"a": 0}, "merges": []},
		"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a|aa)+\\1$"}, "behavior": "Isolated"}}`))
	require.NoError(t, err)
	assert.Empty(t, tokenizer.Encode(strings.Repeat("a", 200)+"!"))
	assert.ErrorContains(t, tokenizer.Err(), "takes too long to match")
	unread, _ := tokenizer.Unread("other letters")
	assert.Zero(t, unread)
}

// Each of these texts takes the pattern a few milliseconds, which is far from the limit for one.
func TestAPatternThatIsSlowOnEveryTextIsStopped(t *testing.T) {
	defer func(was time.Duration) { patternTime = was }(patternTime)
	patternTime = 100 * time.Millisecond
	tokenizer, err := Parse([]byte(`{"model": {"vocab": {"a": 0}, "merges": []},
		"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a|aa)+\\1$"}, "behavior": "Isolated"}}`))
	require.NoError(t, err)
	texts := 0
	for ; texts < 1000 && tokenizer.Err() == nil; texts++ {
		tokenizer.Encode(strings.Repeat("a", 19) + "!")
	}
	assert.ErrorContains(t, tokenizer.Err(), "takes too long to match")
}

func TestStepsThatBlowATextUpAreStopped(t *testing.T) {
	steps := strings.Repeat(`,{"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaa"}`, maxSteps)[1:]
	for _, role := range []string{"normalizer", "decoder"} {
		tokenizer, err := Parse(fmt.Appendf(nil, `{"model": {"vocab": {"a": 0}, "merges": []}, %q: {"type": "Sequence", "%[1]ss": [%s]}}`, role, steps))
		require.NoError(t, err)
		assert.Empty(t, tokenizer.Decode(tokenizer.Encode("a")))
		assert.ErrorContains(t, tokenizer.Err(), "times as long", role)
	}
}

func TestPatternsMeanWhatTheyDoInPythonsLibrary(t *testing.T) {
	var cases struct {
		Texts []string
		Words map[string][][]string
	}
	require.NoError(t, json.Unmarshal(read(t, "splits"), &cases))
	require.NotEmpty(t, cases.Words)
	for source, want := range cases.Words {
		split, err := new(Tokenizer).readSplit(pattern{Regex: source}, "Isolated", false)
		require.NoError(t, err)
		for i, text := range cases.Texts {
			var words []string
			split(text, atStart, func(word string) { words = append(words, word) })
			assert.Equal(t, want[i], words, source)
		}
	}
}

// FuzzComponents changes only the steps before the model, which FuzzParse seldom reaches in a large file.
func FuzzComponents(f *testing.F) {
	var unigram struct {
		Normalizer struct {
			Table []byte `json:"precompiled_charsmap"`
		}
	}
	require.NoError(f, json.Unmarshal(read(f, "unigram"), &unigram))
	f.Add(unigram.Normalizer.Table, `\s+(?!\S)|\p{Lu}*`, "\ufb01n e\u0301 \xff\x00")
	f.Add([]byte{0, 0, 0, 0}, `[\p{Lu}&&[^a\W]]{1,2}+|(?m:\b.)|[[:^alpha:]]`, "AB c\U00010d41")
	f.Fuzz(func(t *testing.T, table []byte, expression, text string) {
		file, err := json.Marshal(object{
			"normalizer":    object{"type": "Precompiled", "precompiled_charsmap": table},
			"pre_tokenizer": object{"type": "Split", "pattern": object{"Regex": expression}, "behavior": "MergedWithNext"},
			"model":         object{"unk_id": 0, "vocab": [][]any{{"", 0}, {"e", -1}, {"fin", -2}}},
		})
		require.NoError(t, err)
		if tokenizer, err := Parse(file); err == nil {
			checkAnyText(t, tokenizer, text)
		}
	})
}

func checkAnyText(t *testing.T, tokenizer *Tokenizer, text string) {
	ids := tokenizer.Frame(tokenizer.Encode(text))
	for _, id := range ids {
		require.True(t, id >= 0 && int(id) < tokenizer.Size(), "id %d", id)
	}
	require.True(t, utf8.ValidString(tokenizer.Decode(ids)))

	ids, words := tokenizer.EncodeWords(text)
	last := Word{Token: -1}
	for _, word := range Join(words, text, []string{"@", "#", "http"}) {
		require.True(t, last.End <= word.Start && word.Start < word.End && word.End <= utf8.RuneCountInString(text), word)
		require.True(t, last.Token < word.Token && word.Token < len(ids), word)
		last = word
	}
}

// FuzzOlderFiles covers what is turned into a tokenizer.json, or changes one.
func FuzzOlderFiles(f *testing.F) {
	f.Add([]byte("[UNK]\n[CLS]\r\n[SEP]\na\n##a\n"), []byte(`{"a": 0, "aa": 1, "<s>": 2, "</s>": 3}`), []byte("#version\na a\n"),
		[]byte(`{"do_lower_case": false, "add_prefix_space": true, "added_tokens_decoder": {"7": {"content": "é", "lstrip": true}}}`))
	f.Fuzz(func(t *testing.T, vocabulary, tokens, merges, config []byte) {
		var settings Settings
		_ = json.Unmarshal(config, &settings)
		for _, file := range [][]byte{FromVocabulary(vocabulary), FromMerges(tokens, merges, true), FromMerges(tokens, merges, false)} {
			if tokenizer, err := Parse(settings.Apply(file)); err == nil {
				checkAnyText(t, tokenizer, "Aaa é <s>\xff")
			}
		}
	})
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
	lossless.raw, lossless.normalized, lossless.normalize = addedTokens{}, addedTokens{}, lossless.inTurn(nil)
	for _, text := range []string{"", "it's  <mask> 12345\r\n", "\xff\xe6\x9d'\xc5", "e\u0301\u034f東 <pad>  ing", "@a_é #1 (http://a.b)"} {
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

func TestAWebAddressEndsWhereTextWithoutSpacesGoesOn(t *testing.T) {
	tokenizer, err := Parse(Bytes(false))
	require.NoError(t, err)
	for _, text := range []string{"https://a.b/c北京", "https://a.b/c，北", "https://a.b/cです", "https://a.b/cที่"} {
		_, words := tokenizer.EncodeWords(text)
		require.Equal(t, len("https://a.b/c"), Join(words, text, []string{"http"})[0].End, text)
	}
}
