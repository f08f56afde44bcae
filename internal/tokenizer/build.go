package tokenizer

import (
	"cmp"
	"container/heap"
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"
)

// The functions here make tokenizers for models that train from nothing. Python's library reads their files too.

// EndToken ends each text in the tokenizers of [Characters] and [Bytes]. It has the last id.
const EndToken = "<|endoftext|>"

type object = map[string]any

// Characters returns the file of a tokenizer with a token for each of the characters. It drops any other.
func Characters(characters []rune, withEnd bool) []byte {
	var tokens []string
	for _, r := range slices.Sorted(slices.Values(characters)) {
		tokens = append(tokens, string(r))
	}
	return build(tokens, nil, withEnd, object{"decoder": object{"type": "Fuse"}})
}

// Bytes returns the file of a tokenizer whose ids are the bytes of UTF-8.
func Bytes(withEnd bool) []byte {
	return build(byteTokens(), nil, withEnd, object{"pre_tokenizer": byteLevelSettings(false), "decoder": byteLevelSettings(false)})
}

func byteTokens() (tokens []string) {
	for _, symbol := range byteSymbols {
		tokens = append(tokens, string(symbol))
	}
	return tokens
}

func byteLevelSettings(prefixSpace bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": prefixSpace, "trim_offsets": false, "use_regex": false}
}

func build(tokens []string, merges [][2]string, withEnd bool, file object) []byte {
	vocabulary, added := map[string]int{}, []object{}
	for id, token := range tokens {
		vocabulary[token] = id
	}
	if withEnd {
		vocabulary[EndToken] = len(tokens)
		added = append(added, specialToken(len(tokens), EndToken))
	}
	file["version"], file["added_tokens"] = "1.0", added
	file["model"] = object{"type": "BPE", "vocab": vocabulary, "merges": append([][2]string{}, merges...)}
	text, _ := json.Marshal(file) // it holds only text and numbers
	return text
}

// Words returns the file of a tokenizer that ignores case and spacing, and splits words into the pieces that are common
// in texts, and never splits a character that they have: byte-level BPE (Sennrich et al., 2016), with every merge that occurs leastCount times, up to mostTokens.
func Words(texts []string, leastCount, mostTokens int) []byte {
	return learnPieces(texts, leastCount, mostTokens, true)
}

// CasedWords is [Words] with capitals, by which names are told.
func CasedWords(texts []string, leastCount, mostTokens int) []byte {
	return learnPieces(texts, leastCount, mostTokens, false)
}

func learnPieces(texts []string, leastCount, mostTokens int, lowercase bool) []byte {
	steps := object{
		"normalizer": object{"type": "Sequence", "normalizers": []object{{"type": "NFKC"}, {
			"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": false, "lowercase": lowercase,
		}}},
		"pre_tokenizer": object{"type": "Sequence", "pretokenizers": []object{{"type": "BertPreTokenizer"}, byteLevelSettings(true)}},
		"decoder":       byteLevelSettings(true),
	}
	unmerged, err := Parse(build(byteTokens(), nil, false, steps))
	if err != nil {
		panic(err)
	}
	const longestWord = 64 // a longer one is rare, and would be scanned for each of its merges
	counts := map[string]int{}
	for _, text := range texts {
		unmerged.split(unmerged.normalize(text), atStart, func(word string) { counts[word[:firstRunes(word, longestWord)]]++ })
	}
	l := learner{tokens: byteTokens(), ids: map[string]int32{}, counts: map[pair]int{}, words: map[pair][]*countedWord{}}
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		l.count(&countedWord{unmerged.model.encode(nil, word), counts[word]}, 1, none)
	}
	if lowercase {
		l.joinCharacters(counts, mostTokens/2)
	}
	l.learn(leastCount, mostTokens)
	return build(l.tokens, l.merges, false, steps)
}

// joinCharacters merges the bytes of each character first, so that no token holds the end of one and the start of another.
func (l *learner) joinCharacters(words map[string]int, mostTokens int) {
	counts := map[rune]int{}
	for word, count := range words {
		for _, r := range fromByteSymbols(word, false) {
			counts[r] += count
		}
	}
	delete(counts, utf8.RuneError) // of a word that was cut
	for _, r := range slices.SortedFunc(maps.Keys(counts), func(a, b rune) int { return cmp.Or(counts[b]-counts[a], int(a-b)) }) {
		bytes := []byte(string(r))
		for id, i := int32(bytes[0]), 1; i < len(bytes) && len(l.tokens) < mostTokens; i++ {
			id = l.join(pair{id, int32(bytes[i])})
		}
	}
}

type pair = [2]int32

type countedWord struct {
	ids   []int32
	count int
}

type learner struct {
	tokens []string
	ids    map[string]int32 // of the merged tokens
	merges [][2]string
	counts map[pair]int
	words  map[pair][]*countedWord // that have, or had, the pair
	fresh  []pair                  // not yet in the queue
	queue  pairQueue
}

// count adds a word's pairs to the counts, or takes them away. It lists the word for pairs with the newest token,
// or for all if that is none.
func (l *learner) count(w *countedWord, sign int, newest int32) {
	for i := 1; i < len(w.ids); i++ {
		p := pair{w.ids[i-1], w.ids[i]}
		if l.counts[p] += sign * w.count; sign > 0 && (newest == none || p[0] == newest || p[1] == newest) {
			if l.words[p] == nil {
				l.fresh = append(l.fresh, p)
			}
			l.words[p] = append(l.words[p], w)
		}
	}
}

func (l *learner) learn(leastCount, mostTokens int) {
	for len(l.tokens) < mostTokens {
		for _, p := range l.fresh {
			heap.Push(&l.queue, countedPair{p, l.counts[p]})
		}
		if l.fresh = nil; len(l.queue) == 0 || l.queue[0].count < leastCount {
			break
		}
		best := heap.Pop(&l.queue).(countedPair)
		if best.count != l.counts[best.pair] { // other merges have taken some
			l.fresh = append(l.fresh, best.pair)
		} else {
			l.join(best.pair)
		}
	}
}

// join makes a token of a pair, unless there is one of that spelling, and returns its id.
func (l *learner) join(p pair) int32 {
	left, right := l.tokens[p[0]], l.tokens[p[1]]
	id, known := l.ids[left+right]
	if !known {
		id, l.tokens, l.merges = int32(len(l.tokens)), append(l.tokens, left+right), append(l.merges, [2]string{left, right})
		l.ids[left+right] = id
		l.merge(p, id)
	}
	return id
}

func (l *learner) merge(p pair, id int32) {
	for _, w := range slices.Compact(l.words[p]) {
		l.count(w, -1, id)
		for i := 1; i < len(w.ids); i++ {
			if (pair{w.ids[i-1], w.ids[i]}) == p {
				w.ids = slices.Replace(w.ids, i-1, i+1, id)
			}
		}
		l.count(w, 1, id)
	}
	delete(l.words, p)
}

type countedPair struct {
	pair  pair
	count int
}

// pairQueue is a heap with the commonest pair first.
type pairQueue []countedPair

func (q pairQueue) Len() int      { return len(q) }
func (q pairQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q pairQueue) Less(i, j int) bool {
	return cmp.Or(q[j].count-q[i].count, slices.Compare(q[i].pair[:], q[j].pair[:])) < 0
}
func (q *pairQueue) Push(p any) { *q = append(*q, p.(countedPair)) }
func (q *pairQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
