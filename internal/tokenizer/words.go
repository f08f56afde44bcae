package tokenizer

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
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

// wordSteps part a text at the same places, as steps of a tokenizer.json. Characters of no width may make them differ.
var wordSteps = []any{
	object{"type": "BertPreTokenizer"},
	object{"type": "Split", "behavior": "Isolated", "invert": false, "pattern": object{"Regex": `(?:[🇦-🇿]{2}|` +
		`[\p{So}\p{Sc}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\x{20000}-\x{2fa1f}])` +
		`(?:[\p{M}\u0e33\u0eb3🏻-🏿]|\u200d\p{So}?)*`}},
}

// ByWords changes a sound tokenizer.json so that Python's library encodes plain text as [Tokenizer.EncodeWords] does.
func ByWords(file []byte) []byte {
	var whole map[string]json.RawMessage
	var split, post object
	if json.Unmarshal(file, &whole) != nil {
		return file
	}
	_, _ = json.Unmarshal(whole["pre_tokenizer"], &split), json.Unmarshal(whole["post_processor"], &post) // either may be absent
	steps := slices.Clone(wordSteps)
	for _, step := range stepsOf(split, "pretokenizers") {
		if step["type"] == "ByteLevel" {
			step["add_prefix_space"] = true
		}
		if !slices.ContainsFunc(wordSteps, func(ours any) bool { return reflect.DeepEqual(ours, step) }) {
			steps = append(steps, step)
		}
	}
	// That space is no part of the text. Trimming it would move each word's start by a character, and mislead transformers' pipeline.
	for _, step := range stepsOf(post, "processors") {
		if step["trim_offsets"] != nil {
			step["trim_offsets"] = false
		}
	}
	whole["pre_tokenizer"], _ = json.Marshal(object{"type": "Sequence", "pretokenizers": steps}) // all of it came from JSON
	whole["post_processor"], _ = json.Marshal(post)
	file, _ = json.Marshal(whole)
	return file
}

// stepsOf returns those that a Sequence lists under a key, or else the component itself.
func stepsOf(component object, key string) (steps []object) {
	listed, isSequence := component[key].([]any)
	if !isSequence {
		listed = []any{component}
	}
	for _, item := range listed {
		if step, _ := item.(object); step != nil {
			steps = append(steps, step)
		}
	}
	return steps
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

// joinable has the patterns of what is one token in many files of tags, though it has punctuation, by their usual starts.
var joinable = map[string]*regexp.Regexp{
	"@":    regexp.MustCompile(`^@[\pL\pM\pN_]+`),
	"#":    regexp.MustCompile(`^#[\pL\pM\pN_]+`),
	"http": regexp.MustCompile(`^https?://[^` + endsAddress + `]*[^` + endsAddress + `.,;:!?')\]]`),
}

// endsAddress has the scripts that go on without a space too, and their punctuation.
const endsAddress = `\s\pZ<>"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\x{3000}-\x{303f}\x{ff00}-\x{ffef}`

// JoinableStart returns "@" for a token such as @name, "#" for #topic, "http" for a web address, and otherwise nothing.
func JoinableStart(token string) string {
	for _, start := range []string{"@", "#", "http"} {
		if strings.HasPrefix(token, start) && joinable[start].MatchString(token) {
			return start
		}
	}
	return ""
}

// Join makes one word of each name, topic or address in a text whose [JoinableStart] is among starts.
func Join(words []Word, text string, starts []string) (joined []Word) {
	end, next, characters, before := 0, 0, 0, ' ' // end is that of the last one found
	for at, r := range text {
		if next < len(words) && words[next].Start == characters {
			if next++; characters < end {
				joined[len(joined)-1].End = words[next-1].End
			} else if joined = append(joined, words[next-1]); !isLetter(before) && !isNumber(before) {
				if start := JoinableStart(text[at:]); slices.Contains(starts, start) && start != "" {
					end = characters + utf8.RuneCountInString(joinable[start].FindString(text[at:]))
				}
			}
		}
		characters, before = characters+1, r
	}
	return joined
}
