// Package words spells numbers, lists and outside names for messages.
package words

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Thousands groups a number's digits: 12,345.
func Thousands(n int) string {
	digits, negative := strings.CutPrefix(strconv.Itoa(n), "-")
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if negative {
		return "-" + digits
	}
	return digits
}

// Rate writes a speed as a whole number, unless that would be 0.
func Rate(perSecond float64) string {
	if perSecond < 1 {
		return strconv.FormatFloat(perSecond, 'g', 2, 64)
	}
	return Thousands(int(perSecond))
}

// Count puts a number before a regular noun: 1 class, 1,000 classes.
func Count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"), strings.HasSuffix(noun, "tch"):
		noun += "e"
	}
	return Thousands(n) + " " + noun + "s"
}

// Numbered returns the names "0" to count-1.
func Numbered(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

// Dimensions spells a shape: 28×28×1.
func Dimensions(shape []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", "×")
}

// Shape spells a tensor's shape in a message, with ? for a size that is known only at run time: [?,28,28,1].
func Shape(shape []int) string {
	sizes := make([]string, len(shape))
	for i, size := range shape {
		if sizes[i] = strconv.Itoa(size); size == -1 {
			sizes[i] = "?"
		}
	}
	return "[" + strings.Join(sizes, ",") + "]"
}

// Or joins choices: a, b or c.
func Or(choices []string) string {
	last := len(choices) - 1
	if last < 1 {
		return strings.Join(choices, "")
	}
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}

// List names the first dozen of names from outside, each printable and cut to 80 characters, and counts the rest.
func List(names []string) string { return ListAtMost(12, names) }

// ListAtMost is List with another limit.
func ListAtMost(most int, names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, Printable(fmt.Sprintf("%.80s", name)))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}

// Printable returns a name from outside, quoted if it holds what a terminal would act on.
func Printable(name string) string {
	if utf8.ValidString(name) && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return name
	}
	return strconv.QuoteToGraphic(name)
}

// Score spells a loss or a score for a person to read.
func Score(x float64) string {
	if size := math.Abs(x); size != 0 && (size < 0.001 || size >= 1e6) {
		return fmt.Sprintf("%.3e", x)
	} else if size >= 1000 {
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.4f", x)
}
