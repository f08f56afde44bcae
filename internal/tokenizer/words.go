package tokenizer

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// Word is the smallest part of a text that can be tagged.
type Word struct {
	// Start and End count the text's characters. Token is the place of the word's first id.
	Start, End, Token int
}

// standsAlone reports whether a character is a word by itself: a sign, or a letter of a script that has no spaces.
func standsAlone(r rune) bool {
	return is(punctuation|ideograph, r) || r >= utf8.RuneSelf &&
		unicode.In(r, unicode.So, unicode.Sc, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
}

// EncodeWords returns a text's ids, with the special tokens around them, and its words. Each word is encoded as if it
// followed a space, so "Paris ," in a file of tokens and "Paris," in plain text are alike. A word that has no ids is left out.
func (t *Tokenizer) EncodeWords(text string) (ids []int32, words []Word) {
	ids = slices.Clone(t.before)
	var word Word
	from := 0 // the word's start in bytes
	finish := func(to int) {
		if word.Token = len(ids); from < to {
			if ids = append(ids, t.Encode(" "+text[from:to])...); len(ids) > word.Token {
				words = append(words, word)
			}
		}
		word.Start, from = word.End, to
	}
	for clusters := graphemes.FromString(text); clusters.Next(); {
		first, _ := utf8.DecodeRuneInString(clusters.Value())
		isGap := unicode.IsSpace(first) || first == '\u200b' || first == '\ufeff'
		parts := isGap || standsAlone(first)
		if parts {
			finish(clusters.Start())
		}
		if word.End += utf8.RuneCountInString(clusters.Value()); isGap {
			from = clusters.End()
		}
		if parts {
			finish(clusters.End())
		}
	}
	finish(len(text))
	return append(ids, t.after...), words
}
