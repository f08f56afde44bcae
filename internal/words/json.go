package words

import (
	"fmt"
	"math"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// IsControl reports a character that would move a terminal's cursor, or reorder its text.
func IsControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// AppendNumber writes the shortest text that reads back as the same float of that many bits, or NaN, +Inf or -Inf.
func AppendNumber(dst []byte, v float64, bits int) []byte {
	if size := math.Abs(v); size != 0 && (size < 1e-4 || size >= 1e15) {
		return strconv.AppendFloat(dst, v, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, v, 'f', -1, bits)
}

// AppendJSONNumber writes NaN and the infinities, which JSON lacks, as strings.
func AppendJSONNumber(dst []byte, v float64, bits int) []byte {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return append(AppendNumber(append(dst, '"'), v, bits), '"')
	}
	return AppendNumber(dst, v, bits)
}

// AppendJSONString also escapes the control characters that encoding/json lets through to a terminal.
func AppendJSONString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for _, r := range text {
		if r == '"' || r == '\\' {
			dst = append(dst, '\\', byte(r))
		} else if IsControl(r) {
			dst = fmt.Appendf(dst, `\u%04x`, r)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}
