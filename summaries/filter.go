package summaries

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/internal/words"
)

const mostNamesListed = 200

// filter selects run or tag names, and remembers enough to explain a pattern that selected none.
type filter struct {
	kind     string
	patterns []pattern
	seen     map[string]bool
}

type pattern struct {
	text    string
	regexp  *regexp.Regexp
	matched bool
}

func newFilter(kind string, texts []string) *filter {
	f := &filter{kind: kind, seen: map[string]bool{}}
	for _, text := range texts {
		quoted := regexp.QuoteMeta(strings.ToValidUTF8(text, "*")) // a regexp must be UTF-8
		whole := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(quoted, `\*`, `.*`) + `$`)
		f.patterns = append(f.patterns, pattern{text: text, regexp: whole})
	}
	return f
}

func (f *filter) selects(name string) bool {
	f.seen[name] = true
	selected := len(f.patterns) == 0
	for i := range f.patterns {
		if p := &f.patterns[i]; p.regexp.MatchString(name) {
			p.matched, selected = true, true
		}
	}
	return selected
}

// unmatched returns an error if some pattern has matched none of the names so far.
func (f *filter) unmatched(path string) error {
	var missing []string
	for _, p := range f.patterns {
		if !p.matched {
			missing = append(missing, p.text)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	present := "it has none"
	if len(f.seen) > 0 {
		present = "it has " + quoteAll(slices.Sorted(maps.Keys(f.seen)), ", ")
	}
	return fmt.Errorf("%w for the %s %s in %s; %s", ErrNoMatch, f.kind, quoteAll(missing, " or "), words.Printable(path), present)
}

func quoteAll(names []string, separator string) string {
	var quoted []string
	for _, name := range names[:min(len(names), mostNamesListed)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if more := len(names) - len(quoted); more > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(quoted, separator)
}
