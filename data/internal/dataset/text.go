package dataset

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// Texter is Inputs that have columns of text.
type Texter interface {
	// Texts returns what reads those columns of a row that are not empty. It is called from many goroutines at once.
	Texts(columns []string) (func(row int) ([]string, error), error)
	// LanguageColumns returns a language model's column of text, or those of its prompt and then that of its completion.
	// For r.NoLabels it leaves out the completion's.
	LanguageColumns(r *Request) ([]string, error)
	// OtherTextColumns names the text for a trained classifier, where the request or the table may choose it.
	OtherTextColumns(r *Request, label string) ([]string, error)
	// HoldsMessages reports a column whose cells are lists of a chat's messages.
	HoldsMessages(column string) bool
}

// knownTokenization returns a copy of the one that the request brings, or nil if one is to be made from the data.
func (r *Request) knownTokenization() *tensor.Tokenization {
	switch {
	case r.Schema != nil:
		return new(*r.Schema.Tokenization)
	case r.Tokenization != nil:
		return new(*r.Tokenization)
	}
	return nil
}

// chooseMaxLength takes the length that is asked for, or that t has already, or else the usual one.
func chooseMaxLength(r *Request, t *tensor.Tokenization, usual int) error {
	if r.Schema != nil {
		return nil
	}
	if t.Context > 0 && r.MaxLength > t.Context {
		return fmt.Errorf("--max-length is %d, but the model takes at most %d tokens", r.MaxLength, t.Context)
	}
	t.MaxLength = cmp.Or(r.MaxLength, t.MaxLength, min(usual, cmp.Or(t.Context, usual)))
	return nil
}

// texts returns what reads the text of each example.
func (e *Examples) texts(r *Request, columns []string) (func(index int) ([]string, error), error) {
	readers := make([]func(int) ([]string, error), len(e.parts))
	for i, p := range e.parts {
		texter, ok := p.Inputs.(Texter)
		if !ok {
			return nil, fmt.Errorf("%s holds no text, which the model needs", p.Name)
		}
		var err error
		own := columns
		if r.Schema != nil && r.Schema.Columns == nil && (r.Schema.Tokenization.AnyColumn || r.Text != nil) {
			if own, err = texter.OtherTextColumns(r, p.LabelName); err != nil {
				return nil, err
			}
		}
		if readers[i], err = texter.Texts(own); err != nil {
			return nil, err
		}
	}
	return func(index int) ([]string, error) {
		x := e.entries[index]
		return readers[x.part](int(x.index))
	}, nil
}

// fitTokenizer completes a classifier's Tokenization, which so far has only its columns.
func fitTokenizer(r *Request, schema *tensor.Schema, train *Examples) error {
	const pretrainedLength, ownLength, quickLength = 256, 512, 2048
	t, usual := r.knownTokenization(), pretrainedLength
	if t == nil {
		if t, usual = new(tensor.Tokenization), ownLength; r.QuickText && !r.IsTagging() {
			usual = quickLength
		}
		if err := learnWords(r, t, train, schema); err != nil {
			return err
		}
	} else if t.Language {
		return fmt.Errorf("the tokenizer is a language model's, so the task must be %s", task.Language.Name())
	}
	t.Columns, schema.Tokenization = schema.Tokenization.Columns, t
	t.CutLongest, t.ByWords, t.Joined = len(t.Columns) > 1, r.IsTagging(), r.Joined
	if _, ok := schema.Field(tensor.TokensField); !ok {
		schema.Fields = append(schema.Fields, tensor.TokenField(tensor.TokensField))
	}
	return chooseMaxLength(r, t, usual)
}

// learnWords makes t's tokenizer from evenly spaced texts. A rare word stays in pieces, so the tokenizer does not give it away.
func learnWords(r *Request, t *tensor.Tokenization, train *Examples, schema *tensor.Schema) error {
	const mostTexts, mostBytes, mostTokens, leastCount = 100_000, 32 << 20, 30_000, 3
	read, err := train.texts(r, schema.Tokenization.Columns)
	if err != nil {
		return err
	}
	sample := make([]string, min(train.Len(), mostTexts))
	for i := range sample {
		texts, err := read(i * train.Len() / len(sample))
		if err != nil {
			return err
		}
		for j, text := range texts {
			texts[j] = text[:min(len(text), mostBytes/len(sample)/len(texts))]
		}
		sample[i] = strings.Join(texts, "\n")
	}
	if r.IsTagging() { // most names then stay in pieces, as new ones will be
		const leastCount = 20
		return tensor.SetTokenizer(t, tokenizer.CasedWords(sample, leastCount, mostTokens))
	}
	const mostClasses = 300 // the counts serve TF-IDF, which needs a weight for each term and class
	if err := tensor.SetTokenizer(t, tokenizer.Words(sample, leastCount, mostTokens)); err != nil || len(schema.Classes) > mostClasses {
		return err
	}
	return tensor.CountTokens(t, sample)
}

// tokenize stores the ids of every example's text, if the schema has any.
func tokenize(r *Request, e *Examples, which string) error {
	t := e.schema.Tokenization
	if t == nil || e.Len() == 0 {
		return nil
	}
	defer noteCut(r, e, which)
	parsed, err := tensor.TokenizerOf(t)
	if err != nil || t.Language { // a language model's tokens were read as its labels
		return err
	}
	read, err := e.texts(r, t.Columns)
	if err != nil {
		return err
	}
	if err := checkLegible(e.schema, e.parts[0].Name, parsed, e.Len(), read); err != nil {
		return err
	}
	type encoded struct {
		ids []int32
		cut bool
	}
	before, after := parsed.Framing()
	empty := 0
	e.spans, e.readTexts = make([]span, e.Len()), read
	e.tokens, err = spoolIDs(r, func(w *idWriter) error {
		return encodeAll(r, e.Len(), func(index int) (x encoded, err error) {
			texts, err := read(index)
			if err == nil {
				if x.ids, x.cut, err = t.Encode(texts...); err != nil && t.ByWords {
					p, at := e.Locate(index)
					err = p.At(at, err)
				}
			}
			return x, err
		}, func(index int, x encoded) error {
			if len(x.ids) == len(before)+len(after) {
				empty++
			}
			e.spans[index] = span{start: w.count, length: int64(len(x.ids)), cut: x.cut}
			return w.write(x.ids)
		})
	})
	if t.ByWords && err == nil {
		err = tagTokens(r, e, which)
	}
	if empty > 0 {
		r.Notef("%s of the %s are empty", words.Thousands(empty), words.Count(e.Len(), which+"text"))
	}
	return err
}

// CheckLegible is the check that files get, for the columns of one text. A run of an earlier release takes any.
func CheckLegible(s tensor.Schema, texts []string) error {
	parsed, err := tensor.TokenizerOf(s.Tokenization)
	if err != nil {
		return err
	}
	return checkLegible(s, "the text", parsed, 1, func(int) ([]string, error) { return texts, nil })
}

// checkLegible refuses texts of which the tokenizer loses most, going by evenly spaced ones.
func checkLegible(s tensor.Schema, name string, parsed *tokenizer.Tokenizer, count int, read func(index int) ([]string, error)) error {
	const mostTexts, mostBytes = 200, 4096
	const leastUnread, leastLetters = 50, 8 // a few signs, such as emoji, are no other script, but a few words are
	unread, all, letters, sample := 0, 0, 0, min(count, mostTexts)
	for i := range sample {
		texts, err := read(i * count / sample)
		if err != nil {
			return err
		}
		for _, text := range texts {
			text = text[:min(len(text), mostBytes)]
			lost, length := parsed.Unread(text)
			unread, all = unread+lost, all+length
			for _, r := range text {
				if r > unicode.MaxLatin1 && unicode.IsLetter(r) {
					letters++
				}
			}
		}
	}
	if s.Version < tensor.WholeTables || unread < leastUnread && min(unread, letters) < leastLetters || 2*unread <= all {
		return nil
	}
	return fmt.Errorf("%s: the model's tokenizer cannot read %d%% of this text; train a model that knows its language: "+
		"one without --pretrained, or a multilingual one such as sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
		name, 100*unread/all)
}

// noteCut takes "training ", "test " or "" for which.
func noteCut(r *Request, e *Examples, which string) {
	cut, t := 0, e.schema.Tokenization
	for _, s := range e.spans {
		if s.cut {
			cut++
		}
	}
	if !t.ByWords && cut > 0 {
		r.Notef("cut %s of the %s to %s tokens%s", words.Thousands(cut), words.Count(e.Len(), which+"text"),
			words.Thousands(t.MaxLength), r.trainingFlags("--max-length"))
	}
}

// span is where an example's ids are stored. A language model does not learn the first few, which are a prompt, nor those
// that it skips later, which are stored inverted. Its last id is only a target.
type span struct {
	start, length   int64
	prompt, skipped int32
	cut             bool
}

// Length returns the number of an example's tokens.
func (e *Examples) Length(index int) int {
	if e.spans == nil {
		return 0
	} else if e.schema.Tokenization.Language {
		return int(e.spans[index].length) - 1
	}
	return int(e.spans[index].length)
}

// readTokens returns an example's ids, or with next, the id after each, which is -1 where that is not learned.
func (e *Examples) readTokens(index int, next bool) ([]byte, error) {
	s := e.spans[index]
	if next {
		s.start++
	}
	ids, err := e.tokens.read(s.start, e.Length(index))
	for i, id := range ids {
		if next && (id < 0 || i+1 < int(s.prompt)) {
			ids[i] = -1
		} else if id < 0 {
			ids[i] = ^id
		}
	}
	return rawmem.Bytes(ids), err
}

// encodeAll encodes texts in parallel, and passes the results on in order.
func encodeAll[T any](r *Request, count int, encode func(index int) (T, error), use func(index int, encoded T) error) error {
	const block = 1024
	encoded, quiet := make([]T, min(block, count)), &Request{Ctx: r.Ctx}
	for first := 0; first < count; first += block {
		err := quiet.InParallel("", min(block, count-first), func() func(int) error {
			return func(i int) (err error) {
				encoded[i], err = encode(first + i)
				return err
			}
		}, func(_ int, err error) error { return err })
		for i := 0; i < min(block, count-first) && err == nil; i++ {
			err = use(first+i, encoded[i])
		}
		if err != nil {
			return err
		}
		r.ReportProgress("splitting the text into tokens", int64(first), int64(count))
	}
	return nil
}

// storedIDs lie in the pool, so that they may outgrow the memory.
type storedIDs struct{ store.Blob }

const idSize = 4

func (s storedIDs) read(start int64, count int) ([]int32, error) {
	ids := make([]int32, count)
	return ids, s.Read(rawmem.Bytes(ids), idSize*start)
}

type idWriter struct {
	out   io.Writer
	count int64
}

func (w *idWriter) write(ids ...[]int32) error {
	joined := slices.Concat(ids...)
	w.count += int64(len(joined))
	_, err := w.out.Write(rawmem.Bytes(joined))
	return err
}

func spoolIDs(r *Request, fill func(*idWriter) error) (storedIDs, error) {
	blob, err := r.Pool.Spool(func(out io.Writer) error { return fill(&idWriter{out: out}) })
	return storedIDs{blob}, err
}
