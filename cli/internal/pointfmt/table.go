package pointfmt

import (
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/summaries"
)

const tableTime = "2006-01-02T15:04:05Z"

// tableFormat aligns columns without holding the table: they fit the first batch, and widen if a later one needs it.
type tableFormat struct {
	series                        seriesTexts[*tableSeries]
	step, second                  lastText[int64]
	rows                          []*tableSeries // the batch's
	runWidth, tagWidth, stepWidth int
}

type cell struct {
	text  string
	width int // in a terminal's columns
}

// tableSeries is the start of a row.
type tableSeries struct {
	run, tag cell
	padded   []byte
	width    int // that of the two columns when padded was made; they only ever grow
}

func newTableSeries(run, tag string) *tableSeries {
	return &tableSeries{run: newCell(run), tag: newCell(tag)}
}

func (f *tableFormat) points(dst []byte, points []summaries.Point, first bool) []byte {
	var lowest, highest int64
	f.rows = f.rows[:0]
	for i := range points {
		p := &points[i]
		s := f.series.of(p, newTableSeries)
		f.rows = append(f.rows, s)
		f.runWidth, f.tagWidth = max(f.runWidth, s.run.width), max(f.tagWidth, s.tag.width)
		lowest, highest = min(lowest, p.Step), max(highest, p.Step)
	}
	f.stepWidth = max(f.stepWidth, len(strconv.FormatInt(lowest, 10)), len(strconv.FormatInt(highest, 10)))
	if first {
		f.runWidth, f.tagWidth = max(f.runWidth, len("run")), max(f.tagWidth, len("tag"))
		f.stepWidth = max(f.stepWidth, len("step"))
		dst = f.appendStart(dst, newTableSeries("run", "tag"), []byte("step"))
		dst = append(appendCell(dst, newCell("wall_time"), len(tableTime)), "value\n"...)
	}
	for i := range points {
		p := &points[i]
		dst = f.appendStart(dst, f.rows[i], f.step.of(p.Step, appendInt))
		dst = append(append(dst, f.second.of(int64(p.WallTime), appendDate)...), "  "...)
		dst = append(words.AppendNumber(dst, float64(p.Value), 32), '\n')
	}
	return dst
}

func appendDate(dst []byte, second int64) []byte {
	return time.Unix(second, 0).UTC().AppendFormat(dst, tableTime)
}

func (*tableFormat) end(dst []byte) []byte { return dst }

func (f *tableFormat) appendStart(dst []byte, s *tableSeries, step []byte) []byte {
	if both := f.runWidth + f.tagWidth; s.width != both {
		s.padded, s.width = appendCell(appendCell(s.padded[:0], s.run, f.runWidth), s.tag, f.tagWidth), both
	}
	dst = append(dst, s.padded...)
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
// Unlike words.Printable it adds no quotes, so it serves for a whole line, or for a cell of CSV.
func Printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if words.IsControl(r) || r == utf8.RuneError {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// Width returns the number of columns that Printable(text) takes in a terminal.
func Width(text string) int { return newCell(text).width }
