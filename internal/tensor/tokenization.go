package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
)

// The fields of text: its token ids, and for a language model the id after each, or -1 where that is not to be learned.
const (
	TokensField     = "tokens"
	NextTokensField = "next_tokens"
)

// Tokenization says how text becomes token ids. Its tokenizer is too large for its JSON form, and is stored beside that.
type Tokenization struct {
	// Columns are those of a table that hold the text. Several are joined with line breaks.
	Columns []string `json:"columns,omitempty"`
	// AnyColumn lets a table that lacks those give another as the text. A published model knows no table.
	AnyColumn bool `json:"any_column,omitempty"`
	// CutLongest is set if the longest of them lose their ends when they do not fit. Otherwise the joined text does.
	CutLongest bool `json:"cut_longest,omitempty"`
	// ByWords is set for tagging. Each word is then encoded by itself, and no text is cut: MaxLength is the model's window.
	ByWords bool `json:"by_words,omitempty"`
	// Joined lists which of "@", "#" and "http" begin one word, though it has punctuation, as they did in a tagger's file of tokens.
	Joined []string `json:"joined,omitempty"`
	// Vocabulary is one more than the largest id.
	Vocabulary int `json:"vocabulary"`
	// MaxLength is the most tokens in an example, and Context the most that the model takes.
	MaxLength int `json:"max_length"`
	Context   int `json:"context"`
	// Language is set for a language model. Its texts begin with Start. Generation stops at any of End, and the first
	// ends each text in training.
	Language bool    `json:"language,omitempty"`
	Start    []int32 `json:"start,omitempty"`
	End      []int32 `json:"end,omitempty"`
	// Chat is set for a model that answers messages. A run has it only if its data went through the template.
	Chat *Chat `json:"chat,omitempty"`
	// Shares, if the tokens were counted, says what share of the training texts have each.
	// A byte of 0 is none, and any other b is exp((1-b)/16).
	Shares []byte `json:"shares,omitempty"`
	// Checksum is the CRC-32 of the tokenizer's file.
	Checksum uint32 `json:"tokenizer_crc32"`

	file *tokenizerFile
}

// Chat says how a conversation becomes text.
type Chat struct {
	// Template is the model's own, in Jinja. Tokens has the special tokens that it may name, such as bos_token.
	Template string            `json:"template"`
	Tokens   map[string]string `json:"tokens,omitempty"`
	// System is the system prompt that the training examples shared, if they did.
	System string `json:"system,omitempty"`
	// Date is the day on which training began, if the template writes the date. Otherwise a run could not resume on another.
	Date time.Time `json:"date,omitzero"`
}

// tokenizerFile is parsed on first use, since most of those who open a run need no tokenizer.
type tokenizerFile struct {
	contents []byte
	once     sync.Once
	parsed   *tokenizer.Tokenizer
	err      error
}

// SetTokenizer gives t the contents of a tokenizer.json, and the size of its vocabulary.
func SetTokenizer(t *Tokenization, contents []byte) error {
	t.file, t.Checksum = &tokenizerFile{contents: contents}, crc32.ChecksumIEEE(contents)
	parsed, err := TokenizerOf(t)
	if err == nil {
		t.Vocabulary = parsed.Size()
	}
	return err
}

// RestoreTokenizer gives a schema that was read from JSON the file that lay beside it. A fault is reported on first use.
func RestoreTokenizer(s *Schema, dir string) {
	if s == nil || s.Tokenization == nil {
		return
	}
	path := filepath.Join(dir, tokenizer.File)
	contents, err := os.ReadFile(path)
	if err == nil && crc32.ChecksumIEEE(contents) != s.Tokenization.Checksum {
		err = fmt.Errorf("%s has changed", path)
	}
	if err != nil {
		err = fmt.Errorf("cannot read the model's tokenizer: %w; restore it from a copy, or run the training command again", err)
	}
	s.Tokenization.file = &tokenizerFile{contents: contents, err: err}
}

// TokenizerFile returns the contents of t's tokenizer.json, or nil if it has none that is sound.
func TokenizerFile(t *Tokenization) []byte {
	if t == nil || t.file == nil || crc32.ChecksumIEEE(t.file.contents) != t.Checksum {
		return nil
	}
	return t.file.contents
}

// TokenizerOf returns t's tokenizer.
func TokenizerOf(t *Tokenization) (*tokenizer.Tokenizer, error) {
	if t == nil || t.file == nil {
		return nil, errors.New("there is no tokenizer: it comes with a pretrained model of text, and with data or a run that has text")
	}
	f := t.file
	f.once.Do(func() {
		if f.err == nil {
			f.parsed, f.err = tokenizer.Parse(f.contents)
		}
	})
	if f.err != nil {
		return nil, f.err
	}
	return f.parsed, f.parsed.Err()
}

// mostTagged limits the tokens of a text to tag, since all of its windows are computed at once.
const mostTagged = 100_000

// MostTokens is the length of the longest text that [Tokenization.Encode] gives.
func MostTokens(t *Tokenization) int {
	if t.ByWords {
		return mostTagged
	}
	return cmp.Or(t.MaxLength, t.Context, math.MaxInt)
}

// mostTextBytes is far more than any model reads of a text. A longer one would cost much time and memory to tokenize,
// and could run a pattern out of its time, after which the tokenizer refuses every text.
const mostTextBytes = 1 << 20

// Encode returns the ids of a text, or of the texts of several columns, as a classifier takes them: with the special
// tokens, and cut to MaxLength, or to Context if that is 0.
func (t *Tokenization) Encode(texts ...string) (ids []int32, cut bool, err error) {
	parsed, err := TokenizerOf(t)
	if err != nil {
		return nil, false, err
	}
	limit := cmp.Or(t.MaxLength, t.Context, math.MaxInt)
	before, after := parsed.Framing()
	room := limit - len(before) - len(after)
	if room < 1 {
		return nil, false, fmt.Errorf("a length of %d leaves no room for text beside the model's own tokens: raise --max-length", limit)
	}
	texts = slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" })
	if t.ByWords {
		text := strings.Join(texts, "\n")
		if len(text) > mostTextBytes {
			return nil, false, fmt.Errorf("the text has %d bytes, and the limit for tagging is %d; split it", len(text), mostTextBytes)
		}
		if ids, _ = parsed.EncodeWords(text); len(ids) > mostTagged {
			return nil, false, fmt.Errorf("the text has %d tokens, and the limit for tagging is %d; split it", len(ids), mostTagged)
		}
		return ids, false, parsed.Err()
	}
	for i, text := range texts {
		if len(text) > mostTextBytes && limit < math.MaxInt {
			texts[i], cut = strings.ToValidUTF8(text[:mostTextBytes], ""), true
		}
	}
	ids = parsed.Encode(strings.Join(texts, "\n"))
	if cut = cut || len(ids) > room; len(ids) > room && t.CutLongest && len(texts) > 1 {
		parts, start := make([][]int32, len(texts)), 0
		for i := range texts {
			end := len(ids)
			if i < len(texts)-1 { // a column need not have the same tokens when it stands alone
				end = min(max(len(parsed.Encode(strings.Join(texts[:i+1], "\n"))), start), end)
			}
			parts[i], start = ids[start:end], end
		}
		ids = cutLongest(parts, room)
	}
	return parsed.Frame(ids[:min(len(ids), room)]), cut, parsed.Err()
}

// cutLongest joins parts, which take turns at the room until it is used up.
func cutLongest(parts [][]int32, room int) []int32 {
	kept := make([][]int32, len(parts))
	for length := range room {
		for i, part := range parts {
			if length < len(part) && room > 0 {
				kept[i], room = part[:length+1], room-1
			}
		}
	}
	return slices.Concat(kept...)
}

// WithStart puts a language model's Start before ids, unless the text began with it.
func WithStart(t *Tokenization, ids []int32) []int32 {
	if slices.Equal(ids[:min(len(ids), len(t.Start))], t.Start) {
		return ids
	}
	return slices.Concat(t.Start, ids)
}

// Decode returns the text of ids, without special tokens.
func (t *Tokenization) Decode(ids []int32) (string, error) {
	parsed, err := TokenizerOf(t)
	if err != nil {
		return "", err
	}
	return parsed.Decode(ids), nil
}

// TokenField describes a field of ids.
func TokenField(name string) Field {
	return Field{Name: name, DType: dtype.Int32, Shape: []int{Varying}}
}
