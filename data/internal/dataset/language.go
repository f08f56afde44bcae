package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// IsLanguage reports whether the data is read for a language model.
func (r *Request) IsLanguage() bool {
	if r.Schema != nil {
		return task.Of(r.Schema) == task.Language
	}
	return r.Task == task.Language.Name()
}

// describeLanguage gives a language model's first schema. It has its tokenizer already, since the tokens are the labels too.
func describeLanguage(r *Request, found *Contents) (s tensor.Schema, err error) {
	const ownWindow, pretrainedWindow, ownRow, pretrainedRow = 64, 256, 256, 512
	if r.Label != "" {
		return s, errors.New("a language model learns the text itself, so it takes no --label; " +
			"name its columns with --text, or classify with another model")
	}
	first := found.Train[0]
	t, window, row := r.knownTokenization(), pretrainedWindow, pretrainedRow
	if t == nil {
		// One long text has no ends to learn.
		t, window, row = &tensor.Tokenization{Language: true}, ownWindow, ownRow
		if err := buildTokenizer(r, t, slices.Concat(found.Train, found.Test), first.Prose == nil || len(found.Train) > 1); err != nil {
			return s, err
		}
		if first.Prose == nil {
			t.Start = t.End
		}
	} else if !t.Language {
		return s, errors.New("the tokenizer is a classifier's, so the task cannot be language")
	}
	var rows *rowReader
	if first.Prose == nil {
		if rows, err = newRowReader(r, first); err != nil {
			return s, err
		}
		t.Columns, window = rows.columns, row
	}
	err = cmp.Or(chooseMaxLength(r, t, window), chooseTemplate(r, t, first, rows))
	t.Context = cmp.Or(t.Context, t.MaxLength)
	return tensor.Schema{Fields: []tensor.Field{tensor.TokenField(tensor.TokensField)}, Tokenization: t, Version: r.Version()}, err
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
	rows, err := newRowReader(r, p)
	for i := 0; i < p.Count && err == nil; i++ {
		x, _ := rows.read(i) // a fault is reported later
		err = visit(x.prompt + x.text)
	}
	return err
}

// holdOutEnd moves the end of plain text to a new source.
func (e *Examples) holdOutEnd(r *Request, name string, share float64) (*Examples, error) {
	if r.Folds > 1 || r.SplitBy != "" {
		return nil, fmt.Errorf("%s is plain text, whose end is the test set; --folds and --split-by need rows, as in JSON Lines", name)
	}
	test, all := *e, e.spans[0].length
	border := int64(float64(all) * (1 - share))
	e.spans, test.spans = []span{{length: border}}, []span{{start: border, length: all - border}}
	if min(border, all-border) < 2 {
		return nil, fmt.Errorf("%s: too little text to hold out a test set: add more, or give --eval-data or --eval-split 0", name)
	}
	r.Notef("held out the last %.4g%% of the text as the test set%s", 100*share, r.trainingFlags("--eval-split, --eval-data"))
	return &test, nil
}

// holdOutAsBefore draws the rows that language models held out before tensor.WholeTables, so that their runs go on.
func (e *Examples) holdOutAsBefore(share float64, seed uint64) *Examples {
	order, stream := random.Sequence(e.Len()), random.New(random.ForHoldOut, seed)
	stream.Shuffle(order)
	wanted := min(max(int(math.Round(share*float64(e.Len()))), 1), e.Len()-1)
	return e.moveOut(func(i int) bool { return int(order[i]) < wanted })
}

// cutIntoWindows divides texts that are too long into examples, so that each token but the first is a target once.
// It returns the text that each example is from.
func (e *Examples) cutIntoWindows() (texts []int) {
	whole := *e
	e.entries, e.spans = nil, nil
	for i, x := range whole.entries {
		s, size := whole.spans[i], int64(e.schema.Tokenization.MaxLength)
		for end := s.start + s.length; s.start+1 < end; s.start += size {
			s.length = min(size+1, end-s.start)
			e.entries, e.spans, texts = append(e.entries, x), append(e.spans, s), append(texts, i)
		}
	}
	return texts
}

// cutIntoWindows does so for both sets. The examples of one text stay in its fold and its group.
func (s *Split) cutIntoWindows(train *Examples) {
	scored := train.cutIntoWindows()
	for i, f := range s.Folds {
		among := func(texts []int) func(int) bool {
			return func(example int) bool {
				_, found := slices.BinarySearch(texts, scored[example])
				return found
			}
		}
		s.Folds[i] = train.fold(among(f.Train), among(f.Test))
	}
	if s.Folds == nil {
		scored = s.Test.cutIntoWindows()
	}
	if s.Groups != nil {
		for example, text := range scored {
			scored[example] = s.Groups[text]
		}
		s.Groups = scored
	}
}

// describeTargets counts the tokens that a language model is to predict.
func describeTargets(r *Request, sets ...*Examples) string {
	count, t := 0, sets[0].schema.Tokenization
	for _, e := range sets {
		for _, s := range e.spans {
			count += int(s.length) - int(max(s.prompt, 1)+s.skipped)
		}
	}
	return fmt.Sprintf("each of up to %s tokens%s; %s to predict, of %s kinds", words.Thousands(t.MaxLength),
		r.trainingFlags("--max-length"), words.Count(count, "token"), words.Thousands(t.Vocabulary))
}
