package program

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// ValidTag reports whether tag is text on one line, as an event file and its readers need.
func ValidTag(tag string) bool {
	return strings.TrimSpace(tag) != "" && utf8.ValidString(tag) && !strings.ContainsFunc(tag, unicode.IsControl)
}
