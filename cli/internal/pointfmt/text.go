package pointfmt

// These give the other commands' results the same text as points have.

// JSONString quotes text, and keeps it from acting in a terminal.
func JSONString(text string) string { return string(appendJSONString(nil, text)) }

// Width returns the number of columns that Printable(text) takes in a terminal.
func Width(text string) int { return newCell(text).width }

// Number returns the shortest text that reads back as the same float of that many bits, or NaN, +Inf or -Inf.
func Number(v float64, bits int) string { return string(appendNumber(nil, v, bits)) }

// JSONNumber is Number, with NaN and the infinities as strings.
func JSONNumber(v float64, bits int) string {
	return string(appendJSONNumber(nil, v, func(dst []byte, v float64) []byte { return appendNumber(dst, v, bits) }))
}
