package dataset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/chat"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
)

// corpusReader stores the tokens of a language model's texts, one after another.
type corpusReader struct {
	*Examples
	r         *Request
	tokenizer *tokenizer.Tokenizer
	out       *idWriter
}

// readCorpus gives each row its tokens, which are its labels too. Plain text becomes one entry, however many files it has.
func readCorpus(r *Request, name string, e *Examples) error {
	parsed, err := tensor.TokenizerOf(e.schema.Tokenization)
	if err != nil {
		return err
	}
	c, prose := corpusReader{Examples: e, r: r, tokenizer: parsed}, e.parts[0].Prose != nil
	e.entries = nil
	e.tokens, err = spoolIDs(r, func(out *idWriter) (err error) {
		c.out = out
		for i := 0; i < len(e.parts) && err == nil; i++ {
			if (e.parts[i].Prose != nil) != prose {
				return fmt.Errorf("%s mixes plain text with tables: give one or the other", name)
			} else if prose {
				err = c.addProse(e.parts[i])
			} else {
				err = c.addRows(i)
			}
		}
		if prose && out.count > 1 {
			e.entries, e.spans = []entry{{}}, []span{{length: out.count}}
		}
		return err
	})
	if err = cmp.Or(parsed.Err(), err); err == nil && e.Len() == 0 {
		err = r.emptyError(name)
	}
	return err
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
	if c.r.Schema == nil && c.r.Tokenization == nil { // the tokenizer was made from this text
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
			if err := checkLegible(c.schema, p.Name, c.tokenizer, 1, func(int) ([]string, error) { return []string{text}, nil }); err != nil {
				return err
			}
		}
		return c.out.write(ids)
	})
	return cmp.Or(err, c.out.write(c.ending(ids)))
}

func (c *corpusReader) addRows(part int) error {
	p := c.parts[part]
	rows, err := newRowReader(c.r, p)
	if err == nil {
		err = describeRows(c.r, c.schema.Tokenization, p, rows)
	}
	if err == nil {
		err = checkLegible(c.schema, p.Name, c.tokenizer, p.Count, func(index int) ([]string, error) {
			x, _ := rows.read(index) // a fault is reported below
			return []string{x.prompt, x.text}, nil
		})
	}
	if err != nil {
		return err
	}
	type row struct {
		ids   []int32
		fault error
	}
	return encodeAll(c.r, p.Count, func(index int) (encoded row, _ error) {
		x, fault := rows.read(index)
		if encoded.fault = cmp.Or(fault, c.lacking(x.prompt+x.text)); encoded.fault == nil {
			encoded.ids, encoded.fault = c.encode(x, rows.arePlain())
		}
		return encoded, nil
	}, func(index int, x row) error {
		if x.fault != nil {
			return c.r.Drop(p, index, x.fault)
		}
		s, ids := c.fitLength(x.ids)
		c.entries = append(c.entries, entry{part: int32(part), index: int32(index)})
		c.spans = append(c.spans, s)
		return c.out.write(ids)
	})
}

// encode inverts the ids that are not learned.
func (c *corpusReader) encode(x languageRow, plain bool) ([]int32, error) {
	t := c.schema.Tokenization
	if t.Chat != nil && !plain {
		return chat.Encode(t, x.Conversation)
	}
	prompt, text := c.tokenizer.Encode(x.prompt), c.tokenizer.Encode(x.text)
	if len(text) == 0 {
		return nil, errEmptyText
	} else if text = append(text, c.ending(text)...); len(prompt) == 0 {
		return c.withStart(text), nil
	}
	return append(inverted(c.withStart(prompt)), text...), nil
}

func inverted(ids []int32) []int32 {
	for i := range ids {
		ids[i] = ^ids[i]
	}
	return ids
}

// fitLength cuts a row that has a prompt to one example. A long prompt loses its start, but keeps half of the room.
func (c *corpusReader) fitLength(ids []int32) (span, []int32) {
	t, first := c.schema.Tokenization, slices.IndexFunc(ids, func(id int32) bool { return id >= 0 })
	prompt, text, s := inverted(ids[:first]), ids[first:], span{start: c.out.count}
	if s.cut = first > 0 && len(ids) > t.MaxLength+1; s.cut {
		start := min(len(t.Start), first)
		room := t.MaxLength + 1 - start
		prompt = slices.Concat(prompt[:start], prompt[max(first-max(room-len(text), room/2), start):])
		text = text[:min(len(text), t.MaxLength+1-len(prompt))]
	}
	for _, id := range text {
		if id < 0 {
			s.skipped++
		}
	}
	s.length, s.prompt = int64(len(prompt)+len(text)), int32(len(prompt))
	return s, slices.Concat(prompt, text)
}

// corpusDigest identifies a language model's tokens, and how they are divided.
func (e *Examples) corpusDigest() ([]byte, error) {
	contents, err := e.tokens.Digest()
	var digest store.Digest
	digest.Add(contents)
	for spans := range slices.Chunk(e.spans, 4096) {
		var numbers []int64
		for _, s := range spans {
			numbers = append(numbers, s.start, s.length, int64(s.prompt))
		}
		digest.Add(rawmem.Bytes(numbers))
	}
	return digest.Sum(), err
}
