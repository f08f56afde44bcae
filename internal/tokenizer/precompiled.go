package tokenizer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// characterMap is SentencePiece's table of replacements: a double-array trie, whose leaves point to texts that end in a zero.
type characterMap struct {
	units        []uint32
	replacements []byte
}

func readPrecompiled(c *component) (normalizer, error) {
	var s struct {
		Table []byte `json:"precompiled_charsmap"`
	}
	if err := c.read(&s); err != nil {
		return nil, err
	}
	const unit = 4 // in bytes. The table starts with the trie's size.
	if len(s.Table) < unit || int(binary.LittleEndian.Uint32(s.Table)) > len(s.Table)-unit {
		return nil, errors.New("its precompiled_charsmap is cut short")
	}
	size := int(binary.LittleEndian.Uint32(s.Table))
	m := characterMap{make([]uint32, size/unit), s.Table[unit+size:]}
	for i := range m.units {
		m.units[i] = binary.LittleEndian.Uint32(s.Table[unit*(i+1):])
	}
	return m.normalize, nil
}

// normalize replaces a short grapheme as a whole, if it can, and otherwise each of its characters.
func (m characterMap) normalize(text string) string {
	const longestGrapheme = 5 // in bytes
	var out strings.Builder
	for clusters := graphemes.FromString(text); clusters.Next(); {
		grapheme := clusters.Value()
		if replacement, found := m.find(grapheme); found && len(grapheme) <= longestGrapheme {
			out.Write(replacement)
			continue
		}
		for _, r := range grapheme {
			if replacement, found := m.find(string(r)); found {
				out.Write(replacement)
			} else {
				out.WriteRune(r)
			}
		}
	}
	return out.String()
}

// find returns the replacement for the shortest start of a text that has one.
func (m characterMap) find(text string) ([]byte, bool) {
	const longestReplacement = 64 // in bytes. Unicode's longest has 33.
	const isLeaf, hasLeaf, isFar = 1 << 31, 1 << 8, 1 << 9
	at := func(place uint32) uint32 {
		if int(place) >= len(m.units) {
			return isLeaf // which matches no byte
		}
		return m.units[place]
	}
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & isFar >> 6) }
	place := offset(at(0))
	for i := 0; i < len(text) && text[i] != 0; i++ {
		place ^= uint32(text[i])
		unit := at(place)
		if unit&(isLeaf|0xff) != uint32(text[i]) {
			break
		}
		if place ^= offset(unit); unit&hasLeaf != 0 {
			rest := m.replacements[min(int(at(place)&^isLeaf), len(m.replacements)):]
			replacement, _, _ := bytes.Cut(rest[:min(len(rest), longestReplacement)], []byte{0})
			return replacement, true
		}
	}
	return nil, false
}
