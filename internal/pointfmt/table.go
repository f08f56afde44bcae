package pointfmt

import (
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
	tags                          tagTexts[cell]
	step, second                  lastText[int64]
	rows                          [][2]cell // the batch's runs and tags
	runWidth, tagWidth, stepWidth int
}

type cell struct {
	text  string
	width int // in a terminal's columns
}

func (f *tableFormat) points(dst []byte, points []summaries.Point, first bool) []byte {
	var lowest, highest int64
	var run cell
	f.rows = f.rows[:0]
	for i := range points {
		p := &points[i]
		if i == 0 || p.Run != points[i-1].Run {
			run = newCell(p.Run)
		}
		tag := f.tags.of(p.Tag, newCell)
		f.rows = append(f.rows, [2]cell{run, tag})
		f.runWidth, f.tagWidth = max(f.runWidth, run.width), max(f.tagWidth, tag.width)
		lowest, highest = min(lowest, p.Step), max(highest, p.Step)
	}
	f.stepWidth = max(f.stepWidth, len(strconv.FormatInt(lowest, 10)), len(strconv.FormatInt(highest, 10)))
	if first {
		f.runWidth, f.tagWidth, f.stepWidth = max(f.runWidth, len("run")), max(f.tagWidth, len("tag")), max(f.stepWidth, len("step"))
		dst = f.appendStart(dst, newCell("run"), newCell("tag"), []byte("step"))
		dst = append(appendCell(dst, newCell("wall_time"), len(tableTime)), "value\n"...)
	}
	for i := range points {
		p := &points[i]
		dst = f.appendStart(dst, f.rows[i][0], f.rows[i][1], f.step.of(p.Step, appendInt))
		dst = append(append(dst, f.second.of(int64(p.WallTime), appendDate)...), "  "...)
		dst = append(appendNumber(dst, float64(p.Value), 32), '\n')
	}
	return dst
}

func appendDate(dst []byte, second int64) []byte {
	return time.Unix(second, 0).UTC().AppendFormat(dst, tableTime)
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
