package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// A pattern comes from a stranger, and may backtrack without end. These limit its time for one text.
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
	// As in Oniguruma, which Python's library uses, ^ and $ match at each line.
	expression, err := regexp2.Compile(source, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(1<<25))
	if err != nil {
		return nil, unsupported("pattern", source)
	}
	expression.MatchTimeout = patternTime
	return func(text string) [][2]int {
		for range 2 { // the machine may have slept during the first try
			if t.Err() != nil {
				return nil
			}
			if matches, err := findAll(expression, text); err == nil {
				return matches
			}
		}
		t.failure.Store(new(fmt.Errorf("%s: the pattern %.80q takes too long to match; choose another model", File, source)))
		return nil
	}, nil
}

func findAll(expression *regexp2.Regexp, text string) (matches [][2]int, err error) {
	deadline := time.Now().Add(patternTime + time.Duration(len(text))*patternTimePerByte)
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

// Err reports a pattern of the file that ran out of time. From then on, every text has no ids.
func (t *Tokenizer) Err() error {
	if failure := t.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (t *Tokenizer) readReplace(c *component) (func(string) string, error) {
	var s struct {
		Pattern pattern
		Content string
	}
	if err := c.read(&s); err != nil {
		return nil, err
	}
	const longestContent = 8 // which bounds how far a Sequence can blow a text up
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
