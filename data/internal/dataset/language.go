package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// IsLanguage reports whether the data is read for a language model.
func (r *Request) IsLanguage() bool {
	if r.Like != nil {
		return task.Of(r.Like) == task.Language
	}
	return r.Task == task.Language.Name()
}

// LanguageForTraining is ForTraining for a language model.
func LanguageForTraining(r *Request, found *Contents) (train, test *Corpus, err error) {
	if len(found.Train) == 0 {
		return nil, nil, r.emptyError(found.Name)
	}
	if r.Label != "" || r.SplitColumn() != "" || r.Folds > 1 {
		return nil, nil, errors.New("a language model learns the text itself, so it takes no --label, --split-by or --folds; " +
			"name its columns with --text, or classify with another model")
	}
	t, err := languageTokenization(r, found)
	if err != nil {
		return nil, nil, err
	}
	train, texts, err := readCorpus(r, found.Name, found.Train, t, "training ")
	switch {
	case err != nil:
	case found.Test != nil:
		test, _, err = readCorpus(r, found.Name+", "+found.TestOrigin, found.Test, t, "test ")
	case r.EvalSplit >= 0:
		if test = train.holdOut(r, texts); test.Len() == 0 || train.Len() == 0 {
			err = fmt.Errorf("%s: too little text to hold out a test set: add more, or give --eval-data or --eval-split 0", found.Name)
		}
	}
	if err = cmp.Or(err, r.Ctx.Err()); err != nil {
		return nil, nil, err
	}
	sizes := words.Thousands(train.targets()) + " training"
	if err = train.seal(); test != nil {
		sizes, err = sizes+" and "+words.Thousands(test.targets())+" test", cmp.Or(err, test.seal())
	} else {
		r.Notef("no test set: all the text is trained on%s", r.trainingFlags("--eval-split, --eval-data"))
	}
	r.headline("%s: %s tokens to predict, of %s kinds; %s of up to %s%s", found.title(), sizes, words.Thousands(t.Vocabulary),
		words.Count(train.Len(), "training example"), words.Thousands(t.MaxLength), r.trainingFlags("--max-length"))
	return train, test, err
}

// LanguageForEvaluation is ForEvaluation for a language model.
func LanguageForEvaluation(r *Request, found *Contents) (*Corpus, error) {
	test, _, err := readCorpus(r, found.Name, found.Test, r.Like.Tokenization, "")
	if err != nil {
		return nil, err
	}
	r.headline("%s: %s to predict (%s)", found.title(), words.Count(test.targets(), "token"), found.TestOrigin)
	return test, test.seal()
}

func languageTokenization(r *Request, found *Contents) (*tensor.Tokenization, error) {
	const ownWindow, pretrainedWindow, ownRow, pretrainedRow = 64, 256, 256, 512
	parts, prose := slices.Concat(found.Train, found.Test), found.Train[0].Prose != nil
	t, window, row := r.knownTokenization(), pretrainedWindow, pretrainedRow
	if t == nil {
		// One long text has no ends to learn.
		t, window, row = &tensor.Tokenization{Language: true}, ownWindow, ownRow
		if err := buildTokenizer(r, t, parts, !prose || len(found.Train) > 1); err != nil {
			return nil, err
		}
		if !prose {
			t.Start = t.End
		}
	} else if !t.Language {
		return nil, errors.New("the tokenizer is a classifier's, so the task cannot be language")
	}
	if texter, ok := found.Train[0].Inputs.(Texter); ok {
		var err error
		if t.Columns, err = texter.LanguageColumns(r); err != nil {
			return nil, err
		}
		window = row
	}
	err := chooseMaxLength(r, t, window)
	t.Context = cmp.Or(t.Context, t.MaxLength)
	return t, err
}

// buildTokenizer takes the characters of all the text, or bytes if there are too many.
func buildTokenizer(r *Request, t *tensor.Tokenization, parts []*Part, withEnd bool) error {
	const mostCharacters = 1000
	var ascii [128]bool
	seen, enough := map[rune]bool{}, errors.New("enough")
	note := func(text string) error {
		for _, c := range text {
			if c >= 128 || !ascii[c] {
				if seen[c] = true; c < 128 {
					ascii[c] = true
				}
			}
		}
		if len(seen) > mostCharacters {
			return enough
		}
		return r.Ctx.Err()
	}
	var err error
	for i := 0; i < len(parts) && err == nil && r.Tokenizer != ByteTokens; i++ {
		err = eachText(r, parts[i], note)
	}
	file := tokenizer.Bytes(withEnd)
	switch tooMany := errors.Is(err, enough); {
	case tooMany && r.Tokenizer == CharacterTokens:
		return fmt.Errorf("the text has more than %s different characters, the limit: use --tokenizer bytes",
			words.Thousands(mostCharacters))
	case tooMany:
		r.Notef("the tokens are bytes, as there are more than %s different characters", words.Thousands(mostCharacters))
	case err != nil:
		return err
	case r.Tokenizer != ByteTokens && len(seen) == 0:
		return r.emptyError(parts[0].Name)
	case r.Tokenizer != ByteTokens:
		file = tokenizer.Characters(slices.Collect(maps.Keys(seen)), withEnd)
		r.Notef("the tokens are the text's characters (--tokenizer)")
	}
	if err = tensor.SetTokenizer(t, file); withEnd {
		t.End = []int32{int32(t.Vocabulary - 1)}
	}
	return err
}

func eachText(r *Request, p *Part, visit func(string) error) error {
	if p.Prose != nil {
		return p.Prose(visit)
	}
	rows, err := languageRows(r, p)
	for i := 0; i < p.Count && err == nil; i++ {
		var prompt, completion string
		if prompt, completion, err = rows(i); err == nil {
			err = visit(prompt + completion)
		}
	}
	return err
}

// languageRows returns what reads a table's rows. One of plain text has no prompt.
func languageRows(r *Request, p *Part) (func(row int) (prompt, text string, err error), error) {
	texter, ok := p.Inputs.(Texter)
	if !ok {
		return nil, fmt.Errorf("%s holds no text; a language model needs --data with plain text, JSON Lines or a table", p.Name)
	}
	columns, err := texter.LanguageColumns(r)
	if err != nil {
		return nil, err
	}
	last := len(columns) - 1
	if last > 0 {
		r.Notef("the prompt is %s, and only the completion, %s, is learned%s", words.List(columns[:last]), columns[last],
			r.trainingFlags("--text"))
	}
	prompts, err := texter.Texts(columns[:last])
	texts, other := texter.Texts(columns[last:])
	return func(row int) (string, string, error) {
		prompt, err := prompts(row)
		text, other := texts(row)
		return strings.Join(prompt, "\n"), strings.Join(text, "\n"), cmp.Or(err, other)
	}, cmp.Or(err, other)
}

// corpusReader turns parts into a corpus.
type corpusReader struct {
	*Corpus
	r         *Request
	tokenizer *tokenizer.Tokenizer
	out       *idWriter
	// texts has the first example of each row.
	texts      []int
	pairs, cut int
}

// readCorpus also returns where each row's examples begin, or nil for plain text.
func readCorpus(r *Request, name string, parts []*Part, t *tensor.Tokenization, which string) (*Corpus, []int, error) {
	parsed, err := tensor.TokenizerOf(t)
	if err != nil {
		return nil, nil, err
	}
	schema := tensor.Schema{Task: task.Language.Name(), Fields: []tensor.Field{tensor.TokenField(tensor.TokensField)}, Tokenization: t}
	if err := task.Language.Describe(&schema, nil); err != nil {
		return nil, nil, err
	}
	c := corpusReader{Corpus: &Corpus{schema: schema, pool: r.Pool}, r: r, tokenizer: parsed}
	prose := len(parts) > 0 && parts[0].Prose != nil
	c.schema.Version = r.Version()
	c.ids, err = spoolIDs(r, func(out *idWriter) (err error) {
		c.out = out
		for i := 0; i < len(parts) && err == nil; i++ {
			if (parts[i].Prose != nil) != prose {
				return fmt.Errorf("%s mixes plain text with tables: give one or the other", name)
			} else if prose {
				err = c.addProse(parts[i])
			} else {
				err = c.addRows(parts[i])
			}
		}
		if prose {
			c.addWindows(0, out.count)
		}
		return err
	})
	if err == nil && c.Len() == 0 {
		err = r.emptyError(name)
	}
	if c.pairs > 0 {
		noteCut(r, c.cut, len(c.texts), which, t.MaxLength)
	}
	return c.Corpus, c.texts, err
}

// withStart is tensor.WithStart. Runs of earlier versions learned with the marks added again, and go on so.
func (c *corpusReader) withStart(ids []int32) []int32 {
	if c.schema.Version < tensor.WholeTables {
		return slices.Concat(c.schema.Tokenization.Start, ids)
	}
	return tensor.WithStart(c.schema.Tokenization, ids)
}

// ending returns the end token that is to follow ids, or nothing if the text had its own, with at most white space after it.
func (c *corpusReader) ending(ids []int32) []int32 {
	end := c.schema.Tokenization.End
	for _, id := range slices.Backward(ids) {
		if slices.Contains(end, id) && c.schema.Version >= tensor.WholeTables {
			return nil
		} else if strings.TrimSpace(c.tokenizer.Decode([]int32{id})) != "" {
			break
		}
	}
	return end[:min(len(end), 1)]
}

// lacking returns the fault of a text that has a character for which the model has no token.
func (c *corpusReader) lacking(text string) error {
	if c.r.Like == nil && c.r.Tokenization == nil { // the tokenizer was made from this text
		return nil
	}
	if character, ok := c.tokenizer.Lacks(text); ok {
		return fmt.Errorf("the model has no token for %q; remove it, or train with --tokenizer bytes", character)
	}
	return nil
}

func (c *corpusReader) addProse(p *Part) error {
	var ids []int32
	first := true
	err := p.Prose(func(text string) error {
		if err := c.lacking(text); err != nil && !p.lacksCharacters {
			p.lacksCharacters = true
			if err := c.r.Reject(fmt.Errorf("%s: %w", p.Name, err)); err != nil {
				return err
			}
			c.r.Notef("%s: of the text, only the characters that have no token are left out", p.Name)
		}
		if ids = c.tokenizer.Encode(text); first {
			ids, first = c.withStart(ids), false
			if err := checkLegible(p.Name, c.tokenizer, 1, func(int) ([]string, error) { return []string{text}, nil }); err != nil {
				return err
			}
		}
		return c.out.write(ids)
	})
	return cmp.Or(err, c.out.write(c.ending(ids)))
}

func (c *corpusReader) addRows(p *Part) error {
	rows, err := languageRows(c.r, p)
	if err != nil {
		return err
	}
	if err := checkLegible(p.Name, c.tokenizer, p.Count, func(index int) ([]string, error) {
		prompt, text, err := rows(index)
		return []string{prompt, text}, err
	}); err != nil {
		return err
	}
	type row struct {
		whole        string
		prompt, text []int32
	}
	t := c.schema.Tokenization
	return encodeAll(c.r, p.Count, func(index int) (row, error) {
		prompt, text, err := rows(index)
		if strings.TrimSpace(text) == "" {
			text = ""
		}
		return row{prompt + text, c.tokenizer.Encode(prompt), c.tokenizer.Encode(text)}, err
	}, func(index int, x row) error {
		if err := c.lacking(x.whole); err != nil {
			return c.r.Drop(p, index, err)
		} else if len(x.text) == 0 {
			return c.r.Drop(p, index, errors.New("the text to learn is empty"))
		}
		start, text := c.out.count, slices.Concat(x.text, c.ending(x.text))
		c.texts = append(c.texts, c.Len())
		if len(x.prompt) == 0 {
			err := c.out.write(c.withStart(text))
			c.addWindows(start, c.out.count)
			return err
		}
		x.prompt = c.withStart(x.prompt)[len(t.Start):]
		// A long prompt loses its start, but keeps half of the room.
		room := t.MaxLength + 1 - len(t.Start)
		prompt := x.prompt[max(len(x.prompt)-max(room-len(text), room/2), 0):]
		if c.pairs++; len(x.prompt)+len(text) > room {
			text, c.cut = text[:min(len(text), room-len(prompt))], c.cut+1
		}
		err := c.out.write(t.Start, prompt, text)
		c.spans = append(c.spans, span{start, int32(c.out.count - start), int32(len(t.Start) + len(prompt))})
		return err
	})
}

// holdOut moves a share to a new corpus: random rows, or without any, the end of the text.
func (c *Corpus) holdOut(r *Request, texts []int) *Corpus {
	share, test, spans := cmp.Or(r.EvalSplit, defaultEvalSplit), &Corpus{schema: c.schema, pool: c.pool, ids: c.ids}, c.spans
	c.spans = nil
	if texts == nil {
		count := c.ids.Size() / idSize
		border := int64(float64(count) * (1 - share))
		c.addWindows(0, border)
		test.addWindows(border, count)
		r.Notef("held out the last %.4g%% of the text as the test set%s", 100*share, r.trainingFlags("--eval-split, --eval-data"))
		return test
	}
	order, stream := random.Sequence(len(texts)), random.New(random.ForHoldOut, r.Seed)
	stream.Shuffle(order)
	wanted := min(max(int(math.Round(share*float64(len(texts)))), 1), len(texts)-1)
	texts = append(texts, len(spans))
	for i, place := range order {
		to := c
		if int(place) < wanted {
			to = test
		}
		to.spans = append(to.spans, spans[texts[i]:texts[i+1]]...)
	}
	r.Notef("held out %.4g%% of the texts as the test set, with seed %d%s", 100*share, r.Seed,
		r.trainingFlags("--eval-split, --eval-data"))
	return test
}
