package tokenizer

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// wordPiece takes the longest token that a word starts with, again and again.
type wordPiece struct {
	first, later  map[string]int32 // later has no prefix
	unknown       int32
	maxWordLength int // in characters
	longestToken  int // in bytes
}

func newWordPiece(s modelSettings, vocabulary map[string]int32) (*wordPiece, error) {
	m := &wordPiece{first: vocabulary, later: map[string]int32{}, maxWordLength: *s.MaxWordLength}
	found := false
	if s.Unknown != nil {
		m.unknown, found = vocabulary[*s.Unknown]
	}
	if !found {
		return nil, errors.New("its unk_token is not in the vocabulary")
	}
	for token, id := range vocabulary {
		if rest, continues := strings.CutPrefix(token, s.Prefix); continues {
			m.later[rest] = id
		}
		m.longestToken = max(m.longestToken, len(token))
	}
	return m, nil
}

func (m *wordPiece) encode(ids []int32, word string) []int32 {
	start := len(ids)
	if utf8.RuneCountInString(word) > m.maxWordLength {
		return append(ids, m.unknown)
	}
	for tokens := m.first; word != ""; tokens = m.later {
		n := min(len(word), m.longestToken)
		for ; n > 0; n-- {
			if id, found := tokens[word[:n]]; found {
				ids = append(ids, id)
				break
			}
		}
		if n == 0 {
			return append(ids[:start], m.unknown)
		}
		word = word[n:]
	}
	return ids
}

func (m *wordPiece) unread(word string) int {
	if slices.Contains(m.encode(nil, word), m.unknown) {
		return utf8.RuneCountInString(word)
	}
	return 0
}
