package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// preTokenizer passes on the words of a text. None is empty.
type preTokenizer func(text string, at place, word func(string))

// place is where a stretch of text lies, which decides whether it is given a leading space.
type place int

const (
	atStart place = iota
	inside
	glued // to the word before it, with no space between
)

// commonPatterns are Llama 3's and Qwen's, with the most digits in a word. [llama3Word] matches them far faster than a library.
var commonPatterns = map[string]int{beforeDigits + `\p{N}{1,3}` + afterDigits: 3, beforeDigits + `\p{N}` + afterDigits: 1}

const (
	beforeDigits = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|`
	afterDigits  = `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

func (t *Tokenizer) readPreTokenizer(c *component) (preTokenizer, error) {
	parts := []*component{c}
	if c != nil && c.kind == "Sequence" {
		var err error
		if parts, err = c.steps("pretokenizers"); err != nil {
			return nil, err
		}
	}
	all := whole
	for _, part := range slices.DeleteFunc(parts, func(c *component) bool { return c == nil }) {
		step, err := t.readSplittingStep(part)
		if err != nil {
			return nil, err
		}
		earlier := all
		all = func(text string, at place, word func(string)) {
			earlier(text, at, func(part string) {
				if at == atStart && unicode.IsSpace(rune(text[0])) && !strings.HasPrefix(text, part) {
					at = inside
				}
				step(part, at, word)
				at = inside
			})
		}
	}
	return all, nil
}

func (t *Tokenizer) readSplittingStep(c *component) (preTokenizer, error) {
	s := struct {
		PrefixSpace bool `json:"add_prefix_space"`
		UseRegex    bool `json:"use_regex"`
		Individual  bool `json:"individual_digits"`
		Pattern     pattern
		Behavior    string
		Invert      bool
	}{UseRegex: true}
	if err := c.read(&s); err != nil {
		return nil, err
	}
	switch c.kind {
	case "BertPreTokenizer":
		return splitForBert, nil
	case "WhitespaceSplit":
		return splitAtSpaces, nil
	case "Metaspace":
		m, err := readMetaspace(c)
		return m.split, err
	case "Digits":
		return splitBy(func(text string) int { return digitsOrOthers(text, s.Individual) }), nil
	case "ByteLevel":
		return byteLevel(s.PrefixSpace, s.UseRegex), nil
	case "Split":
		return t.readSplit(s.Pattern, s.Behavior, s.Invert)
	}
	return nil, unsupported("pre-tokenizer", c.kind)
}

// splitBy takes a function that gives the length of a text's first word.
func splitBy(first func(text string) int) preTokenizer {
	return func(text string, _ place, word func(string)) {
		for text != "" {
			n := first(text)
			word(text[:n])
			text = text[n:]
		}
	}
}

var whole = splitBy(func(text string) int { return len(text) })

// run returns the length of the start of text whose characters all pass the test.
func run(text string, test func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, test))
}

func isLetter(r rune) bool  { return is(letter, r) }
func isNumber(r rune) bool  { return is(number, r) }
func isSymbol(r rune) bool  { return !is(letter|number, r) && !unicode.IsSpace(r) }
func isLineEnd(r rune) bool { return r == '\r' || r == '\n' }

var splitAtPunctuation = splitBy(func(text string) int {
	if r, size := utf8.DecodeRuneInString(text); is(punctuation, r) {
		return size
	}
	return run(text, func(r rune) bool { return !is(punctuation, r) })
})

func splitAtSpaces(text string, _ place, word func(string)) {
	for field := range strings.FieldsSeq(text) {
		word(field)
	}
}

func splitForBert(text string, at place, word func(string)) {
	splitAtSpaces(text, at, func(field string) { splitAtPunctuation(field, at, word) })
}

func digitsOrOthers(text string, individual bool) int {
	first, size := utf8.DecodeRuneInString(text)
	if individual && is(digit, first) {
		return size
	}
	return run(text, func(r rune) bool { return is(digit, r) == is(digit, first) })
}

var contractions = []string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}

// gpt2Word matches 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+.
func gpt2Word(text string) int {
	for _, c := range contractions {
		if strings.HasPrefix(text, c) {
			return len(c)
		}
	}
	rest := strings.TrimPrefix(text, " ")
	if n := max(run(rest, isLetter), run(rest, isNumber), run(rest, isSymbol)); n > 0 {
		return len(text) - len(rest) + n
	}
	return spaces(text)
}

// spaces matches \s+(?!\S)|\s+, by which a run of spaces leaves its last to the word that follows.
func spaces(text string) int {
	n := run(text, unicode.IsSpace)
	if _, last := utf8.DecodeLastRuneInString(text[:n]); n < len(text) && n > last {
		return n - last
	}
	return n
}

// llama3Word matches one of the commonPatterns.
func llama3Word(text string, digits int) int {
	for _, c := range contractions {
		if n := firstRunes(text, len(c)); text[0] == '\'' && strings.EqualFold(text[:n], c) {
			return n
		}
	}
	first, size := utf8.DecodeRuneInString(text)
	if isNumber(first) {
		return run(text[:firstRunes(text, digits)], isNumber)
	}
	if n := run(text[size:], isLetter); isLetter(first) || n > 0 && !isLineEnd(first) {
		return size + n
	}
	rest := strings.TrimPrefix(text, " ")
	if n := run(rest, isSymbol); n > 0 {
		return len(text) - len(rest) + n + run(rest[n:], isLineEnd)
	}
	if last := strings.LastIndexAny(text[:run(text, unicode.IsSpace)], "\r\n"); last >= 0 {
		return last + 1
	}
	return spaces(text)
}

// firstRunes returns the length of text's first characters.
func firstRunes(text string, count int) int {
	for i := range text {
		if count--; count < 0 {
			return i
		}
	}
	return len(text)
}

// byteSymbols gives each byte a visible character, and symbolBytes is its inverse.
var byteSymbols, symbolBytes = func() (symbols [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	next := rune(256)
	for b := range rune(256) {
		if symbols[b] = b; b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			symbols[b] = next
			next++
		}
		bytes[symbols[b]] = byte(b)
	}
	return symbols, bytes
}()

func byteLevel(prefixSpace, usePattern bool) preTokenizer {
	split := whole
	if usePattern {
		split = splitBy(gpt2Word)
	}
	return func(text string, at place, word func(string)) {
		if prefixSpace && text[0] != ' ' && at != glued {
			text = " " + text
		}
		var symbols []byte
		split(text, at, func(text string) {
			symbols = symbols[:0]
			for i := range len(text) {
				symbols = utf8.AppendRune(symbols, byteSymbols[text[i]])
			}
			word(string(symbols))
		})
	}
}
