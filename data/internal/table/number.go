package table

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/graphtrain/graphtrain/internal/spelling"
)

// The decimal marks.
const (
	point = '.'
	comma = ','
)

// IsMissing reports whether a cell among numbers stands for no value.
func IsMissing(cell string) bool {
	return len(cell) <= 4 && slices.Contains(spelling.Missing, cell) // the length spares most cells the search
}

var grouped = regexp.MustCompile(spelling.GroupedNumber)

// accountingZero is how a spreadsheet's accounting format shows 0.
var accountingZero = regexp.MustCompile(spelling.AccountingZero)

var plainSigns = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "’", "'", "−", "-")

// parseNumber reads a number as programs and spreadsheets write it. NaN and infinities are numbers here.
func parseNumber(cell string, mark byte) (float64, bool) {
	if mark != comma {
		mark = point
	}
	var d decimal
	if d.scan(cell, mark) {
		if value, ok := d.value(cell); ok {
			return value, true
		} else if mark == point {
			value, _ = strconv.ParseFloat(cell, 64) // which is infinite if it is out of range
			return value, true
		}
	}
	return parseFormatted(cell, mark)
}

// parseFormatted is parseNumber without its fast path.
func parseFormatted(cell string, mark byte) (float64, bool) {
	// Of all numbers, only NaN and Inf start with a letter.
	if cell == "" || cell[0]|0x20-'a' < 26 && !strings.EqualFold(cell, "nan") && !strings.EqualFold(cell, "inf") &&
		!strings.EqualFold(cell, "infinity") {
		return 0, false
	}
	cell = width.Fold.String(cell)
	if mark == comma {
		cell = strings.Map(swapMarks, cell)
	}
	if value, ok := parsePlain(cell); ok {
		return value, true
	}
	if !strings.ContainsAny(cell, "0123456789") {
		return 0, strings.ContainsFunc(cell, isCurrency) && accountingZero.MatchString(plainSigns.Replace(cell))
	}
	text, divisor := plainSigns.Replace(cell), 1.0
	// Spreadsheets keep a number from being reformatted by writing ="007" or '007.
	if inner, ok := strings.CutPrefix(text, `="`); ok {
		text = strings.TrimSuffix(inner, `"`)
	}
	text = trimCurrency(strings.TrimPrefix(text, "'"))
	switch {
	case strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")"):
		text, divisor = text[1:len(text)-1], -1
	case strings.HasPrefix(text, "-"):
		text, divisor = text[1:], -1
	case strings.HasSuffix(text, "-"):
		text, divisor = text[:len(text)-1], -1
	default:
		text = strings.TrimPrefix(text, "+")
	}
	if number, ok := strings.CutSuffix(text, "%"); ok {
		text, divisor = number, divisor*100
	}
	text, exponent := trimCurrency(text), ""
	if digits := strings.TrimRightFunc(text, unicode.IsLetter); digits != text && strings.ContainsFunc(cell, isCurrency) {
		if exponent = magnitudes[text[len(digits):]]; exponent != "" {
			text = strings.TrimSpace(digits)
		}
	}
	if !grouped.MatchString(text) {
		return 0, false
	}
	value, ok := parsePlain(strings.Map(dropGrouping, text) + exponent)
	return value / divisor, ok
}

// parseDigits reads a small whole number.
func parseDigits(cell string) (float64, bool) {
	value := 0
	for i := range len(cell) {
		if cell[i]-'0' > 9 {
			return 0, false
		}
		value = value*10 + int(cell[i]-'0')
	}
	return float64(value), len(cell) > 0 && len(cell) < 16
}

// isPlain reports whether a cell has only the characters of a number as programs write it.
func isPlain(cell string) bool {
	for i := range len(cell) {
		if c := cell[i]; c-'0' > 9 && c != '.' && c != '-' && c != '+' && c|0x20 != 'e' {
			return false
		}
	}
	return cell != ""
}

// parsePlain is strconv.ParseFloat without Go's own spellings, 0x1p3 and 1_000.
func parsePlain(text string) (float64, bool) {
	if text == "" || !isPlain(text) && strings.ContainsAny(text, "xX_") {
		return 0, false
	}
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil || errors.Is(err, strconv.ErrRange)
}

// magnitudes may follow an amount of money, as in $56.7M. Without a currency sign, 5m or 3B could be anything.
var magnitudes = map[string]string{"k": "e3", "K": "e3", "m": "e6", "M": "e6", "B": "e9", "bn": "e9"}

func isCurrency(r rune) bool { return unicode.Is(unicode.Sc, r) }

func trimCurrency(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r == ' ' || isCurrency(r) })
}

func swapMarks(r rune) rune {
	switch r {
	case point:
		return comma
	case comma:
		return point
	}
	return r
}

func dropGrouping(r rune) rune {
	if r == comma || r == ' ' || r == '\'' {
		return -1
	}
	return r
}

// reading says which decimal marks make a cell a number.
type reading int

const (
	notNumber  reading = iota
	eitherMark         // the same number with both
	pointOnly
	commaOnly
	ambiguous // 1,234 or 1.234
	readings
)

// wholeDollars matches $1,250: where the sign is $ or £ and comes first, a comma groups thousands.
var wholeDollars = regexp.MustCompile(`^[-(]?[$£][^.]*$`)

func readingOf(cell string) reading {
	_, withPoint := parseNumber(cell, point)
	// The common case is spared a second parse: only a point before exactly three digits could be grouping them.
	whole, fraction, found := strings.Cut(cell, ".")
	if withPoint && found && isPlain(cell) && (len(fraction) != 3 || whole == "0" || whole == "-0") {
		return pointOnly
	}
	if !strings.ContainsAny(cell, ".,．，") {
		if withPoint {
			return eitherMark
		}
		return notNumber
	}
	switch _, withComma := parseNumber(cell, comma); {
	case withPoint && withComma && !wholeDollars.MatchString(cell):
		return ambiguous
	case withPoint:
		return pointOnly
	case withComma:
		return commaOnly
	}
	return notNumber
}

func fitsFloat32(value float64) bool { return math.Abs(value) <= math.MaxFloat32 }
