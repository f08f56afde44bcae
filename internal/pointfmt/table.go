package pointfmt

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/graphtrain/graphtrain/summaries"
)

const tableTime = "2006-01-02T15:04:05Z"

// tableFormat aligns columns without holding the table: they fit the first batch, and widen if a later one needs it.
type tableFormat struct {
	names                         tagTexts[cell] // of runs too
	second                        lastText[float64]
	runWidth, tagWidth, stepWidth int
}

type cell struct {
	text  string
	width int // in a terminal's columns
}

func newTable() *tableFormat {
	f := &tableFormat{runWidth: len("run"), tagWidth: len("tag"), stepWidth: len("step")}
	f.names.escape = newCell
	f.second.format = func(dst []byte, second float64) []byte {
		return time.Unix(int64(second), 0).UTC().AppendFormat(dst, tableTime)
	}
	return f
}

func (f *tableFormat) points(dst []byte, points []summaries.Point, first bool) []byte {
	var lowest, highest int64
	for _, p := range points {
		f.runWidth, f.tagWidth = max(f.runWidth, f.names.of(p.Run).width), max(f.tagWidth, f.names.of(p.Tag).width)
		lowest, highest = min(lowest, p.Step), max(highest, p.Step)
	}
	f.stepWidth = max(f.stepWidth, len(strconv.FormatInt(lowest, 10)), len(strconv.FormatInt(highest, 10)))
	if first {
		dst = f.appendStart(dst, newCell("run"), newCell("tag"), []byte("step"))
		dst = append(appendCell(dst, newCell("wall_time"), len(tableTime)), "value\n"...)
	}
	var step [20]byte
	for _, p := range points {
		dst = f.appendStart(dst, f.names.of(p.Run), f.names.of(p.Tag), strconv.AppendInt(step[:0], p.Step, 10))
		dst = append(append(dst, f.second.of(math.Floor(p.WallTime))...), "  "...)
		dst = append(appendNumber(dst, float64(p.Value), 32), '\n')
	}
	return dst
}

func (*tableFormat) end(dst []byte) []byte { return dst }

func (f *tableFormat) appendStart(dst []byte, run, tag cell, step []byte) []byte {
	dst = appendCell(appendCell(dst, run, f.runWidth), tag, f.tagWidth)
	return append(append(appendSpaces(dst, f.stepWidth-len(step)), step...), "  "...)
}

func appendCell(dst []byte, c cell, columns int) []byte {
	return appendSpaces(append(dst, c.text...), columns-c.width+2)
}

func appendSpaces(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, ' ')
	}
	return dst
}

func newCell(text string) cell {
	c := cell{text: Printable(text)}
	for _, r := range c.text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			c.width += 2
		} else if !unicode.Is(unicode.Mn, r) {
			c.width++
		}
	}
	return c
}

// Printable spells out control characters and bytes that are not UTF-8 as Go does, as in \n and \x1b.
func Printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if isControl(r) || r == utf8.RuneError {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }
