package tokenizer

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxSteps bounds a Sequence. Sequences within sequences are refused, so that a small file cannot ask for endless work.
const maxSteps = 8

type normalizer func(string) string

var normalForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func (t *Tokenizer) readNormalizer(c *component, depth int) (normalizer, error) {
	if c == nil {
		return t.inTurn(nil), nil
	}
	if form, ok := normalForms[c.kind]; ok {
		return inForm(form), nil
	}
	switch {
	case c.kind == "Lowercase":
		return lowercase, nil
	case c.kind == "Prepend":
		var s struct{ Prepend string }
		err := c.read(&s)
		return func(text string) string {
			if text == "" {
				return ""
			}
			return s.Prepend + text
		}, err
	case c.kind == "Strip":
		return readStrip(c)
	case c.kind == "Replace":
		return t.readReplace(c)
	case c.kind == "Precompiled":
		return readPrecompiled(c)
	case c.kind == "BertNormalizer":
		return t.readBertNormalizer(c)
	case c.kind != "Sequence" || depth > 0:
		return nil, unsupported("normalizer", c.kind)
	}
	parts, err := c.steps("normalizers")
	if err != nil {
		return nil, err
	}
	steps := make([]normalizer, len(parts))
	for i, part := range parts {
		if steps[i], err = t.readNormalizer(part, depth+1); err != nil {
			return nil, err
		}
	}
	return t.inTurn(steps), nil
}

// steps returns the components that a Sequence lists under a key.
func (c *component) steps(key string) ([]*component, error) {
	var lists struct{ Normalizers, Pretokenizers, Processors, Decoders []*component }
	err := c.read(&lists)
	steps := map[string][]*component{
		"normalizers": lists.Normalizers, "pretokenizers": lists.Pretokenizers, "processors": lists.Processors, "decoders": lists.Decoders,
	}[key]
	if len(steps) > maxSteps {
		return nil, unsupportedError{fmt.Sprintf("a Sequence of more than %d %s", maxSteps, key)}
	}
	return steps, err
}

func (t *Tokenizer) inTurn(steps []normalizer) normalizer {
	return func(text string) string {
		length := len(text)
		for _, step := range steps {
			text = t.bounded(step(text), length)
		}
		return text
	}
}

func readStrip(c *component) (normalizer, error) {
	var s struct {
		Left  bool `json:"strip_left"`
		Right bool `json:"strip_right"`
	}
	err := c.read(&s)
	return func(text string) string {
		if s.Left {
			text = strings.TrimLeftFunc(text, unicode.IsSpace)
		}
		if s.Right {
			text = strings.TrimRightFunc(text, unicode.IsSpace)
		}
		return text
	}, err
}

func (t *Tokenizer) readBertNormalizer(c *component) (normalizer, error) {
	var s struct {
		Clean        bool  `json:"clean_text"`
		Chinese      bool  `json:"handle_chinese_chars"`
		StripAccents *bool `json:"strip_accents"`
		Lowercase    bool  `json:"lowercase"`
	}
	err := c.read(&s)
	var steps []normalizer
	if s.Clean {
		steps = append(steps, clean)
	}
	if s.Chinese {
		steps = append(steps, spaceIdeographs)
	}
	if s.StripAccents == nil && s.Lowercase || s.StripAccents != nil && *s.StripAccents {
		steps = append(steps, inForm(norm.NFD), stripAccents)
	}
	if s.Lowercase {
		steps = append(steps, lowercase)
	}
	return t.inTurn(steps), err
}

func clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case is(control, r):
			return -1
		case unicode.IsSpace(r):
			return ' '
		}
		return r
	}, text)
}

func spaceIdeographs(text string) string {
	var out strings.Builder
	for _, r := range text {
		if is(ideograph, r) {
			out.WriteString(" " + string(r) + " ")
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func stripAccents(text string) string {
	return strings.Map(func(r rune) rune {
		if is(accent, r) {
			return -1
		}
		return r
	}, text)
}

// lowercase goes one character at a time, so a final Σ becomes σ. İ becomes two characters.
func lowercase(text string) string {
	var out strings.Builder
	table := characters().lower
	for _, r := range text {
		if lower, ok := table[r]; ok {
			out.WriteString(lower)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func inForm(form norm.Form) normalizer {
	// Package norm puts a joiner after every 30 marks in a row. The text's own joiners never reach it.
	const joiner = '\u034f'
	normal := func(text string) string { return strings.ReplaceAll(form.String(text), string(joiner), "") }
	return func(text string) string {
		var out strings.Builder
		done := 0
		for i, r := range text {
			if r == joiner || is(newer, r) {
				out.WriteString(normal(text[done:i]) + string(r))
				done = i + len(string(r))
			}
		}
		return out.String() + normal(text[done:])
	}
}
