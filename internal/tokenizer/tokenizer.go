// Package tokenizer turns text into token ids and back, as Hugging Face's library does for the same tokenizer.json.
//
// It has WordPiece, BPE and Unigram. A file that needs any other component is refused, with that component's name.
// The truncation and padding that a file may state are left to the caller.
package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"
)

// File is the name under which tokenizers are stored.
const File = "tokenizer.json"

// maxTokens is far beyond any published vocabulary. It keeps a damaged file from exhausting memory.
const maxTokens = 1 << 22

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	tokens []string // by id
	// The added tokens are found first: some in the text as it is, and the rest once it is normalised.
	raw, normalized addedTokens
	special         map[int32]bool
	normalize       normalizer
	split           preTokenizer
	model           model
	before, after   []int32
	decode          decoder
	ofCharacters    bool
	failure         atomic.Pointer[error]
	overrun         atomic.Int64 // of its patterns' time, as a time.Duration
}

// Err reports that the file ran out of the time or memory that a text may cost. From then on, every text has no ids.
func (t *Tokenizer) Err() error {
	if failure := t.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (t *Tokenizer) fail(format string, arguments ...any) {
	t.failure.CompareAndSwap(nil, new(fmt.Errorf("%s: %s; choose another model", File, fmt.Sprintf(format, arguments...))))
}

// bounded returns what some steps of a Sequence have made of a text, unless they multiply its length beyond any use.
func (t *Tokenizer) bounded(text string, originalLength int) string {
	const mostGrowth, mostPrompt = 16, 1 << 12 // NFKC gives up to 11 times the bytes
	if len(text) > mostGrowth*originalLength+mostPrompt {
		t.fail("its steps make a text more than %d times as long", mostGrowth)
		return ""
	}
	return text
}

type model interface {
	// encode appends the ids of one word.
	encode(ids []int32, word string) []int32
	// unread counts the characters that are lost in that.
	unread(word string) int
}

// component is a step of the pipeline, with its settings still unread.
type component struct {
	kind string
	text []byte
}

func (c *component) UnmarshalJSON(text []byte) error {
	var head struct{ Type string }
	err := json.Unmarshal(text, &head)
	c.kind, c.text = head.Type, slices.Clone(text)
	return err
}

func (c *component) read(settings any) error {
	if err := json.Unmarshal(c.text, settings); err != nil {
		return fmt.Errorf("its %.40s is damaged: %w", c.kind, err)
	}
	return nil
}

// unsupportedError is a component or setting that this package lacks.
type unsupportedError struct{ what string }

func (e unsupportedError) Error() string { return "it needs " + e.what + ", which is not supported" }

func unsupported(role, name string) error {
	return unsupportedError{fmt.Sprintf("the %s %.80q", role, name)}
}

// Parse reads the contents of a tokenizer.json.
func Parse(file []byte) (*Tokenizer, error) {
	t, err := parse(file)
	if _, lacking := errors.AsType[unsupportedError](err); lacking {
		return nil, fmt.Errorf("%s: %w; choose another model", File, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; download or save it again", File, err)
	}
	return t, nil
}

func parse(file []byte) (t *Tokenizer, err error) {
	var parts struct {
		Added         []addedToken `json:"added_tokens"`
		Normalizer    *component   `json:"normalizer"`
		PreTokenizer  *component   `json:"pre_tokenizer"`
		Model         *component   `json:"model"`
		PostProcessor *component   `json:"post_processor"`
		Decoder       *component   `json:"decoder"`
	}
	if err := json.Unmarshal(file, &parts); err != nil {
		return nil, err
	}
	t = &Tokenizer{special: map[int32]bool{}, ofCharacters: parts.Normalizer == nil && parts.PreTokenizer == nil}
	vocabulary, err := t.readModel(parts.Model)
	if err != nil {
		return nil, err
	}
	if t.normalize, err = t.readNormalizer(parts.Normalizer, 0); err != nil {
		return nil, err
	}
	if t.split, err = t.readPreTokenizer(parts.PreTokenizer); err != nil {
		return nil, err
	}
	if t.decode, err = t.readDecoder(parts.Decoder, 0); err != nil {
		return nil, err
	}
	if err := t.addTokens(parts.Added, vocabulary); err != nil {
		return nil, err
	}
	return t, t.readPostProcessor(parts.PostProcessor, 0)
}

func (t *Tokenizer) readModel(c *component) (map[string]int32, error) {
	if c == nil {
		return nil, errors.New("it has no model")
	}
	if c.kind != "" && c.kind != "BPE" && c.kind != "WordPiece" && c.kind != "Unigram" {
		return nil, unsupported("model", c.kind)
	}
	var s modelSettings
	if err := c.read(&s); err != nil {
		return nil, err
	}
	// Old files do not name their model.
	var vocabulary map[string]int32
	if strings.HasPrefix(string(s.Vocabulary), "[") || c.kind == "Unigram" {
		return t.readUnigram(s)
	}
	if err := json.Unmarshal(s.Vocabulary, &vocabulary); err != nil || len(vocabulary) == 0 {
		return nil, errors.New("its model has no vocabulary of tokens and their ids")
	}
	for token, id := range vocabulary {
		if id < 0 || id >= maxTokens {
			return nil, fmt.Errorf("the token %.40q has the id %d", token, id)
		}
		t.setToken(id, token)
	}
	var err error
	switch {
	case c.kind == "BPE" || c.kind == "" && s.Merges != nil:
		t.model, err = newBPE(s, vocabulary)
	case s.MaxWordLength != nil:
		t.model, err = newWordPiece(s, vocabulary)
	case c.kind == "":
		err = unsupported("model", "WordLevel")
	default:
		err = errors.New("its WordPiece has no max_input_chars_per_word")
	}
	return vocabulary, err
}

type modelSettings struct {
	Vocabulary    json.RawMessage   `json:"vocab"`
	Unknown       *string           `json:"unk_token"`
	UnknownID     *int32            `json:"unk_id"`
	Prefix        string            `json:"continuing_subword_prefix"`
	MaxWordLength *int              `json:"max_input_chars_per_word"`
	Merges        []json.RawMessage `json:"merges"`
	Suffix        string            `json:"end_of_word_suffix"`
	Dropout       float64           `json:"dropout"`
	FuseUnknown   bool              `json:"fuse_unk"`
	ByteFallback  bool              `json:"byte_fallback"`
	IgnoreMerges  bool              `json:"ignore_merges"`
}

// setToken takes the greater of two tokens with one id, so that the result does not depend on a map's order.
func (t *Tokenizer) setToken(id int32, token string) {
	if missing := int(id) + 1 - len(t.tokens); missing > 0 {
		t.tokens = append(t.tokens, make([]string, missing)...)
	}
	t.tokens[id] = max(t.tokens[id], token)
}

// Size is one more than the largest id.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// Encode returns the ids of a text, without the special tokens that [Tokenizer.Frame] puts around them.
func (t *Tokenizer) Encode(text string) []int32 { return t.encode(text, atStart) }

func (t *Tokenizer) encode(text string, at place) (ids []int32) {
	add := func(id int32) { ids, at = append(ids, id), inside }
	word := func(word string) { ids = t.model.encode(ids, word) }
	t.raw.split(text, add, func(text string) {
		t.normalized.split(t.normalize(text), add, func(text string) { t.split(text, at, word) })
	})
	if t.Err() != nil {
		return nil
	}
	return ids
}

// Framing returns the special tokens that the model expects before and after a text. They must not be changed.
func (t *Tokenizer) Framing() (before, after []int32) { return t.before, t.after }

// Frame puts those special tokens around ids.
func (t *Tokenizer) Frame(ids []int32) []int32 { return slices.Concat(t.before, ids, t.after) }

// Unread counts the characters of a text's words that become no token, or the unknown one, and all of them.
func (t *Tokenizer) Unread(text string) (unread, all int) {
	t.split(t.normalize(text), atStart, func(word string) {
		unread, all = unread+t.model.unread(word), all+utf8.RuneCountInString(word)
	})
	if t.Err() != nil { // the fault is then the file's, and not the language's
		return 0, all
	}
	return unread, all
}

// Lacks returns the first character of a text for which a tokenizer of [Characters] has no token. Others lack none.
func (t *Tokenizer) Lacks(text string) (rune, bool) {
	if m, ok := t.model.(*bpe); ok && t.ofCharacters {
		for _, r := range text {
			if _, known := m.characters[r]; !known {
				return r, true
			}
		}
	}
	return 0, false
}
