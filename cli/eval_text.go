package cli

import (
	"bufio"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/graphtrain/graphtrain/internal/pointfmt"
)

// textColumns aligns rows of text. Its columns fit the first rows, and widen if later ones need it.
type textColumns struct {
	// right picks the columns to align on the right. It may be nil.
	right  func(column int) bool
	widths []int
}

func (c *textColumns) write(out *bufio.Writer, rows [][]string) {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(c.widths) {
				c.widths = append(c.widths, 0)
			}
			c.widths[i] = max(c.widths[i], columnsTaken(pointfmt.Printable(cell)))
		}
	}
	for _, row := range rows {
		padded := make([]string, len(row))
		for i, cell := range row {
			cell = pointfmt.Printable(cell)
			gap := strings.Repeat(" ", c.widths[i]-columnsTaken(cell))
			if padded[i] = cell + gap; c.right != nil && c.right(i) {
				padded[i] = gap + cell
			}
		}
		fmt.Fprintln(out, strings.TrimRight(strings.Join(padded, "  "), " "))
	}
}

// shortened cuts the middle out of a long name, since long names often differ only at one end.
func shortened(name string) string {
	const head, tail = 20, 15
	if runes := []rune(name); len(runes) > head+3+tail {
		return string(runes[:head]) + "..." + string(runes[len(runes)-tail:])
	}
	return name
}

// distinctNames adds the index to a name that several classes have, as "crane" does in ImageNet.
func distinctNames(classes []string) []string {
	uses := map[string]int{}
	for _, name := range classes {
		uses[name]++
	}
	names := slices.Clone(classes)
	for i, name := range names {
		if uses[name] > 1 {
			names[i] = fmt.Sprintf("%s (%d)", name, i)
		}
	}
	return names
}

func columnsTaken(text string) (columns int) {
	for _, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns += 2
		} else if !unicode.Is(unicode.Mn, r) {
			columns++
		}
	}
	return columns
}

// cellForCSV keeps text from acting in a terminal or a spreadsheet, where an apostrophe marks a cell as text.
func cellForCSV(text string) string {
	text = pointfmt.Printable(text)
	if trimmed := []rune(strings.TrimSpace(text)); len(trimmed) > 0 && strings.ContainsRune("=+-@＝＋－＠", trimmed[0]) {
		text = "'" + text
	}
	if strings.ContainsAny(text, `,;"`) {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// quotedForJSON also escapes the control characters that encoding/json lets through to a terminal.
func quotedForJSON(text string) string {
	out := []byte{'"'}
	for _, r := range text {
		if r == '"' || r == '\\' {
			out = append(out, '\\', byte(r))
		} else if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = append(out, string(r)...)
		}
	}
	return string(append(out, '"'))
}

// numberInFull writes the shortest text that reads back as the same float of that many bits.
func numberInFull(v float64, bits int) string {
	if size := math.Abs(v); size != 0 && (size < 1e-4 || size >= 1e15) {
		return strconv.FormatFloat(v, 'e', -1, bits)
	}
	return strconv.FormatFloat(v, 'f', -1, bits)
}

// numberForJSON writes NaN and the infinities, which JSON lacks, as strings.
func numberForJSON(v float64, bits int) string {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return `"` + numberInFull(v, bits) + `"`
	}
	return numberInFull(v, bits)
}
