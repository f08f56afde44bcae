package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxTokenLength bounds the work at each byte of a text.
const maxTokenLength = 1024

type addedToken struct {
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	StripLeft  bool   `json:"lstrip"`
	StripRight bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
	id         int32
}

// addedTokens is a trie.
type addedTokens struct {
	next  map[byte]*addedTokens
	token *addedToken
}

// addTokens numbers the tokens afresh, as the library does: the ids in the file are only a record.
func (t *Tokenizer) addTokens(added []addedToken, vocabulary map[string]int32) error {
	known, next := map[string]int32{}, int32(len(vocabulary))
	for _, token := range added {
		if token.Content == "" {
			continue
		}
		id, found := vocabulary[token.Content]
		if !found {
			if id, found = known[token.Content]; !found {
				id, known[token.Content] = next, next
				next++
			}
		}
		trie, pattern := &t.raw, token.Content
		if token.Normalized {
			trie, pattern = &t.normalized, t.normalize(pattern)
		}
		if len(pattern) > maxTokenLength || id >= maxTokens {
			return fmt.Errorf("the added token %.40q is beyond the limits of %d bytes and %d ids", pattern, maxTokenLength, maxTokens)
		}
		token.id, t.special[id] = id, token.Special
		t.setToken(id, pattern)
		t.tokens[id] = pattern // it decodes as it is matched
		trie.insert(pattern, &token)
	}
	return nil
}

func (a *addedTokens) insert(pattern string, token *addedToken) {
	for _, b := range []byte(pattern) {
		if a.next == nil {
			a.next = map[byte]*addedTokens{}
		}
		if a.next[b] == nil {
			a.next[b] = &addedTokens{}
		}
		a = a.next[b]
	}
	a.token = token
}

// longest returns the longest token that text starts with, if any.
func (a *addedTokens) longest(text string) (token *addedToken, length int) {
	for i := range len(text) {
		if a = a.next[text[i]]; a == nil {
			break
		}
		if a.token != nil {
			token, length = a.token, i+1
		}
	}
	return token, length
}

// split passes the added tokens of a text to found, and what lies between them to between.
func (a *addedTokens) split(text string, found func(id int32), between func(string)) {
	done := 0
	for end := 0; end < len(text) && a.next != nil; {
		start := end
		token, length := a.longest(text[start:])
		end += max(length, 1)
		if token == nil || token.SingleWord && touchesWord(text[:start], text[end:]) {
			continue
		}
		before := text[done:max(done, start)]
		if token.StripLeft {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if before != "" {
			between(before)
		}
		found(token.id)
		if done = max(done, end); token.StripRight {
			done = len(text) - len(strings.TrimLeftFunc(text[done:], unicode.IsSpace))
		}
	}
	if done < len(text) {
		between(text[done:])
	}
}

func touchesWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(after)
	return is(wordCharacter, last) || is(wordCharacter, first)
}
