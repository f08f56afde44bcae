package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// unigram takes the tokens of a word whose scores have the largest sum (Kudo, 2018).
type unigram struct {
	vocabulary   map[string]int32
	scores       []float64 // by id
	unknown      int32
	unknownScore float64
	longestToken int // in bytes
	bytes        byteFallback
}

func (t *Tokenizer) readUnigram(s modelSettings) (map[string]int32, error) {
	const unknownPenalty = 10
	var entries [][2]any
	if err := json.Unmarshal(s.Vocabulary, &entries); err != nil || len(entries) > maxTokens {
		return nil, errors.New("its Unigram has no vocabulary of tokens and their scores")
	}
	if s.UnknownID == nil {
		return nil, unsupportedError{"a Unigram without an unk_id"}
	} else if *s.UnknownID < 0 || int(*s.UnknownID) >= len(entries) {
		return nil, errors.New("its unk_id is not in the vocabulary")
	}
	m := &unigram{vocabulary: make(map[string]int32, len(entries)), unknown: *s.UnknownID}
	for id, entry := range entries {
		token, isText := entry[0].(string)
		score, isNumber := entry[1].(float64)
		if !isText || !isNumber || len(token) > maxTokenLength {
			return nil, fmt.Errorf("entry %d of its vocabulary is not a score and a token of up to %d bytes", id+1, maxTokenLength)
		}
		m.vocabulary[token], m.scores, t.tokens = int32(id), append(m.scores, score), append(t.tokens, token)
		m.longestToken = max(m.longestToken, len(token))
	}
	m.unknownScore, m.bytes, t.model = slices.Min(m.scores)-unknownPenalty, newByteFallback(s, m.vocabulary), m
	return m.vocabulary, nil
}

// pieces passes on a word's best tokens in order. Unknown characters in a row are one piece.
func (m *unigram) pieces(word string, piece func(id int32, text string)) {
	type path struct {
		score float64
		start int
		id    int32
	}
	best := slices.Repeat([]path{{start: none}}, len(word)+1) // by the place at which it ends
	offer := func(start, end int, id int32, score float64) {
		if score += best[start].score; best[end].start == none || score > best[end].score {
			best[end] = path{score, start, id}
		}
	}
	for start := range word {
		for end := start; end < len(word) && (end == start || end-start < m.longestToken); {
			_, size := utf8.DecodeRuneInString(word[end:])
			end += size
			if id, found := m.vocabulary[word[start:end]]; found {
				offer(start, end, id, m.scores[id])
			} else if end-start == size {
				offer(start, end, m.unknown, m.unknownScore)
			}
		}
	}
	var ends []int
	for end, later := len(word), int32(none); end > 0; end, later = best[end].start, best[end].id {
		if best[end].id != m.unknown || later != m.unknown {
			ends = append(ends, end)
		}
	}
	start := 0
	for _, end := range slices.Backward(ends) {
		piece(best[end].id, word[start:end])
		start = end
	}
}

func (m *unigram) encode(ids []int32, word string) []int32 {
	m.pieces(word, func(id int32, text string) {
		if whole, found := m.vocabulary[text]; found {
			ids = append(ids, whole)
		} else if m.bytes.spells(text) {
			ids = m.bytes.spell(ids, text)
		} else {
			ids = append(ids, id)
		}
	})
	return ids
}

func (m *unigram) unread(word string) (count int) {
	m.pieces(word, func(id int32, text string) {
		if id == m.unknown && !m.bytes.spells(text) {
			count += utf8.RuneCountInString(text)
		}
	})
	return count
}

// byteFallback has the ids of the tokens <0x00> to <0xFF>, which spell what the vocabulary lacks.
type byteFallback map[byte]int32

func newByteFallback(s modelSettings, vocabulary map[string]int32) byteFallback {
	f := byteFallback{}
	for b := range 256 {
		if id, found := vocabulary[fmt.Sprintf("<0x%02X>", b)]; found && s.ByteFallback {
			f[byte(b)] = id
		}
	}
	return f
}

func (f byteFallback) spells(text string) bool {
	return !slices.ContainsFunc([]byte(text), func(b byte) bool {
		_, found := f[b]
		return !found
	})
}

func (f byteFallback) spell(ids []int32, text string) []int32 {
	for _, b := range []byte(text) {
		ids = append(ids, f[b])
	}
	return ids
}
