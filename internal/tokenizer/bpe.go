package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// none stands for a token that is absent.
const none = -1

// bpe starts from a word's characters, and merges the pair of neighbours of the lowest rank until none is left.
type bpe struct {
	vocabulary   map[string]int32
	characters   map[rune]int32
	merges       map[[2]int32]merge
	unknown      int32
	bytes        byteFallback
	fuseUnknown  bool
	ignoreMerges bool // for a word that is a token
}

type merge struct{ rank, id int32 }

func newBPE(s modelSettings, vocabulary map[string]int32) (*bpe, error) {
	for setting, used := range map[string]bool{
		"dropout": s.Dropout != 0, "continuing_subword_prefix": s.Prefix != "", "end_of_word_suffix": s.Suffix != "",
	} {
		if used {
			return nil, unsupported("BPE setting", setting)
		}
	}
	m := &bpe{
		vocabulary: vocabulary, characters: map[rune]int32{}, merges: make(map[[2]int32]merge, len(s.Merges)),
		unknown: none, fuseUnknown: s.FuseUnknown, ignoreMerges: s.IgnoreMerges, bytes: newByteFallback(s, vocabulary),
	}
	if s.Unknown != nil {
		var found bool
		if m.unknown, found = vocabulary[*s.Unknown]; !found {
			return nil, errors.New("its unk_token is not in the vocabulary")
		}
	}
	for token, id := range vocabulary {
		if runes := []rune(token); len(runes) == 1 {
			m.characters[runes[0]] = id
		}
	}
	for rank, text := range s.Merges {
		left, right := readMerge(text)
		a, hasLeft := vocabulary[left]
		b, hasRight := vocabulary[right]
		id, hasBoth := vocabulary[left+right]
		if !hasLeft || !hasRight || !hasBoth {
			return nil, fmt.Errorf("merge %d, %.80q, is not of two tokens into a third", rank+1, text)
		}
		m.merges[[2]int32{a, b}] = merge{int32(rank), id}
	}
	return m, nil
}

// readMerge takes a pair, or the older string with a space between the two.
func readMerge(text json.RawMessage) (left, right string) {
	var joined string
	var pair []string
	if text[0] == '"' && json.Unmarshal(text, &joined) == nil {
		left, right, _ = strings.Cut(joined, " ")
	} else if json.Unmarshal(text, &pair) == nil && len(pair) == 2 {
		left, right = pair[0], pair[1]
	}
	return left, right
}

func (m *bpe) encode(ids []int32, word string) []int32 {
	if m.ignoreMerges {
		if id, found := m.vocabulary[word]; found {
			return append(ids, id)
		}
	}
	start, afterUnknown := len(ids), false
	for _, r := range word {
		id, known := m.characters[r]
		if known {
			ids = append(ids, id)
		} else if known = m.bytes.spells(string(r)); known {
			ids = m.bytes.spell(ids, string(r))
		} else if m.unknown != none && (!afterUnknown || !m.fuseUnknown) {
			ids = append(ids, m.unknown)
		}
		afterUnknown = !known
	}
	if len(m.merges) == 0 {
		return ids
	}
	return ids[:start+m.mergeAll(ids[start:])]
}

func (m *bpe) unread(word string) (count int) {
	for _, r := range word {
		if _, known := m.characters[r]; !known && !m.bytes.spells(string(r)) {
			count++
		}
	}
	return count
}

// mergeAll works in place, and returns the number of tokens left. The queue keeps a long word from taking quadratic time.
func (m *bpe) mergeAll(ids []int32) int {
	type link struct{ previous, next int }
	links, queue := make([]link, len(ids)), make(mergeQueue, 0, len(ids))
	mergeAt := func(at int) (merge, bool) {
		if at < 0 || links[at].next >= len(ids) {
			return merge{}, false
		}
		found, ok := m.merges[[2]int32{ids[at], ids[links[at].next]}]
		return found, ok
	}
	offer := func(at int) {
		if found, ok := mergeAt(at); ok {
			queue.push(candidate{found, at})
		}
	}
	for i := range ids {
		links[i] = link{i - 1, i + 1}
		offer(i)
	}
	for len(queue) > 0 {
		c := queue.pop()
		if now, ok := mergeAt(c.at); !ok || now.id != c.id { // a neighbour has changed since
			continue
		}
		right := links[c.at].next
		ids[c.at], ids[right], links[c.at].next = c.id, none, links[right].next
		if after := links[right].next; after < len(ids) {
			links[after].previous = c.at
		}
		offer(links[c.at].previous)
		offer(c.at)
	}
	count := 0
	for at := 0; at < len(ids); at = links[at].next {
		ids[count] = ids[at]
		count++
	}
	return count
}

type candidate struct {
	merge
	at int
}

// mergeQueue is a heap by rank and then place. container/heap would allocate for each entry.
type mergeQueue []candidate

func (q mergeQueue) less(i, j int) bool {
	return q[i].rank < q[j].rank || q[i].rank == q[j].rank && q[i].at < q[j].at
}

func (q *mergeQueue) push(c candidate) {
	*q = append(*q, c)
	for h, i := *q, len(*q)-1; i > 0 && h.less(i, (i-1)/2); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (q *mergeQueue) pop() candidate {
	h, last := *q, len(*q)-1
	first := h[0]
	h[0], *q = h[last], h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h.less(child+1, child) {
			child++
		}
		if !h.less(child, i) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	return first
}
