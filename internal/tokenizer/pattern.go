package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A pattern comes from a stranger, and may backtrack without end. Each search is allowed a time for each byte, many times
// what published patterns need. All of a file's searches together may overrun that by patternTime.
var patternTime, patternTimePerByte = time.Second, 20 * time.Microsecond

// pattern is what Split and Replace look for: a regular expression, or else a plain text.
type pattern struct{ Regex, String string }

// finder returns the starts and ends of a pattern's matches.
type finder func(text string) [][2]int

// compile returns a finder whose failure is reported by [Tokenizer.Err].
func (t *Tokenizer) compile(p pattern) (finder, error) {
	const longestPattern = 1 << 14
	source := p.Regex + regexp.QuoteMeta(p.String)
	if source == "" || len(source) > longestPattern {
		return nil, fmt.Errorf("a pattern is empty, or longer than %d bytes", longestPattern)
	}
	// As in Oniguruma, ^ and $ match at each line.
	expression, err := regexp2.Compile(fromOniguruma(source), regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(1<<25))
	if err != nil {
		return nil, unsupported("pattern", source)
	}
	expression.MatchTimeout = patternTime
	return func(text string) (matches [][2]int) {
		allowed, overrun := time.Duration(len(text)+1)*patternTimePerByte, time.Duration(math.MaxInt64)
		text = withOlderCharacters(text)
		for try := 0; try < 2 && overrun > 0 && t.Err() == nil; try++ { // the process may have been paused during the first
			began := time.Now()
			if found, err := findAll(expression, text, began.Add(allowed+patternTime)); err == nil {
				matches, overrun = found, min(overrun, time.Since(began)-allowed)
			}
		}
		if !t.hasTimeAfter(overrun) {
			t.fail("the pattern %.80q takes too long to match", source)
		}
		return matches
	}, nil
}

// hasTimeAfter counts the time that a search took beyond its allowance. A quick search makes up for slow ones before it.
func (t *Tokenizer) hasTimeAfter(overrun time.Duration) bool {
	if overrun > patternTime {
		return false
	} else if overrun <= 0 && t.overrun.Load() == 0 {
		return true
	}
	total := t.overrun.Add(int64(overrun))
	if total < 0 {
		t.overrun.Store(0)
	}
	return time.Duration(total) <= patternTime
}

// withOlderCharacters lets \p{L} and its like match the characters that are newer than Go's tables. No offset changes.
func withOlderCharacters(text string) string {
	var changed []byte
	substitutes := characters().substitutes
	for i, r := range text {
		if older, isNewer := substitutes[r]; isNewer {
			if changed == nil {
				changed = []byte(text)
			}
			utf8.EncodeRune(changed[i:], older)
		}
	}
	return cmp.Or(string(changed), text)
}

func findAll(expression *regexp2.Regexp, text string, deadline time.Time) (matches [][2]int, err error) {
	match, err := expression.FindStringMatch(text)
	for ; match != nil && err == nil; match, err = expression.FindNextMatch(match) {
		if time.Now().After(deadline) {
			return nil, errors.New("out of time")
		}
		start, length := match.ByteRange()
		if length > 0 || len(matches) == 0 || matches[len(matches)-1][1] < start {
			matches = append(matches, [2]int{start, start + length})
		}
	}
	return matches, err
}

func (t *Tokenizer) readReplace(c *component) (func(string) string, error) {
	var s struct {
		Pattern pattern
		Content string
	}
	if err := c.read(&s); err != nil {
		return nil, err
	}
	const longestContent = 8
	if len(s.Content) > longestContent {
		return nil, unsupportedError{fmt.Sprintf("a Replace by more than %d bytes", longestContent)}
	}
	if s.Pattern.String != "" {
		return func(text string) string { return strings.ReplaceAll(text, s.Pattern.String, s.Content) }, nil
	}
	find, err := t.compile(s.Pattern)
	return func(text string) string {
		var out strings.Builder
		done := 0
		for _, match := range find(text) {
			out.WriteString(text[done:match[0]] + s.Content)
			done = match[1]
		}
		return out.String() + text[done:]
	}, err
}

// behaviors say whether a stretch of text joins the one before it, given which of the two are matches.
var behaviors = map[string]func(earlier, later bool) bool{
	"Isolated":           func(_, _ bool) bool { return false },
	"Removed":            func(_, _ bool) bool { return false },
	"Contiguous":         func(earlier, later bool) bool { return earlier == later },
	"MergedWithPrevious": func(earlier, later bool) bool { return !earlier && later },
	"MergedWithNext":     func(earlier, later bool) bool { return earlier && !later },
}

func (t *Tokenizer) readSplit(p pattern, behavior string, invert bool) (preTokenizer, error) {
	if digits, common := commonPatterns[p.Regex]; common && behavior == "Isolated" {
		return splitBy(func(text string) int { return llama3Word(text, digits) }), nil
	}
	joins := behaviors[behavior]
	if joins == nil {
		return nil, unsupported("Split with the behavior", behavior)
	}
	find, err := t.compile(p)
	type stretch struct {
		start, end int
		matched    bool
	}
	return func(text string, _ place, word func(string)) {
		var stretches []stretch
		done := 0
		add := func(end int, matched bool) {
			if last := len(stretches) - 1; last >= 0 && joins(stretches[last].matched, matched != invert) {
				stretches[last].end, stretches[last].matched = end, matched != invert
			} else {
				stretches = append(stretches, stretch{done, end, matched != invert})
			}
			done = end
		}
		for _, match := range find(text) {
			if match[0] > done {
				add(match[0], false)
			}
			add(match[1], true)
		}
		if done < len(text) {
			add(len(text), false)
		}
		for _, s := range slices.DeleteFunc(stretches, func(s stretch) bool { return s.start == s.end || s.matched && behavior == "Removed" }) {
			word(text[s.start:s.end])
		}
	}, err
}
