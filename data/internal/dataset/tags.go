package dataset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// IsTagging reports whether the user, the run or an earlier file has made that the task.
func (r *Request) IsTagging() bool {
	if r.Schema != nil {
		return task.Of(r.Schema) == task.Tagging
	}
	return r.Task == task.Tagging.Name()
}

// Text returns an example's text, as its tokens were made from it.
func (e *Examples) Text(index int) (string, error) {
	if e.readTexts == nil {
		return "", errors.New("the model reads no text")
	}
	if err := e.pool.Acquire(); err != nil {
		return "", err
	}
	defer e.pool.Release()
	texts, err := e.readTexts(index)
	return strings.Join(texts, "\n"), err
}

// tagTokens turns each example's spans into a tag for each of its tokens.
func tagTokens(r *Request, e *Examples, which string) error {
	const longestToLearn = 20_000 // tokens, all of whose activations a step keeps
	parsed, err := tensor.TokenizerOf(e.schema.Tokenization)
	if _, labelled := e.schema.Field(tensor.LabelField); !labelled || err != nil {
		return err
	}
	type tagged struct {
		tags    []float32
		inexact int
	}
	inexact, first := 0, ""
	err = encodeAll(r, e.Len(), func(index int) (x tagged, err error) {
		text, err := e.Text(index)
		ids, words := parsed.EncodeWords(text)
		x.tags, x.inexact = tagsOf(e.label(index), tokenizer.Join(words, text, e.schema.Tokenization.Joined), len(ids))
		return x, err
	}, func(index int, x tagged) error {
		p, at := e.Locate(index)
		if which == "training " && len(x.tags) > longestToLearn {
			return p.At(at, fmt.Errorf("the text has %s tokens, and the limit for training is %s; split it into paragraphs",
				words.Thousands(len(x.tags)), words.Thousands(longestToLearn)))
		}
		if inexact += x.inexact; x.inexact > 0 && first == "" {
			first = p.Place(at)
		}
		p.keepLabel(at, x.tags)
		return nil
	})
	if inexact > 0 {
		r.Notef("warning: entities that start or end within a word are widened to whole words (%s, the first at %s); "+
			"offsets count characters from 0, and the end is just past the entity", words.Thousands(inexact), first)
	}
	return err
}

// tagsOf takes each span's start, end and class in turn. A word belongs to the first span that reaches into it.
func tagsOf(spans []float32, words []tokenizer.Word, tokens int) (tags []float32, inexact int) {
	tags = slices.Repeat([]float32{-1}, tokens)
	for _, word := range words {
		tags[word.Token] = 0
	}
	for span := range slices.Chunk(spans, 3) {
		start, end, begin, cuts := int(span[0]), int(span[1]), 2*span[2]+1, false
		for tag := begin; len(words) > 0 && words[0].Start < end; words = words[1:] {
			if word := words[0]; word.End > start {
				tags[word.Token], tag, cuts = tag, begin+1, cuts || word.Start < start || word.End > end
			}
		}
		if cuts {
			inexact++
		}
	}
	return tags, inexact
}
