package table

import (
	"bytes"
	"fmt"
	"math"

	"github.com/graphtrain/graphtrain/internal/words"
)

// isPlainTabs reports whether a line's tabs alone make it a whole row. Most programs write TSV without quoting,
// so a quote in such a line is part of the text unless it encloses a whole cell.
func (s *splitter) isPlainTabs(line []byte, width int) bool {
	if s.delimiter != '\t' || s.older || bytes.IndexByte(line, '"') < 0 {
		return false
	}
	tabs := bytes.Count(line, []byte{'\t'})
	if tabs == 0 || width > 0 && tabs+1 != width {
		return false
	}
	// A last cell whose quote stays open may go on in the next line, which then is no row.
	last := line[bytes.LastIndexByte(line, '\t')+1:]
	if opens := bytes.HasPrefix(last, []byte{'"'}) && bytes.Count(last, []byte{'"'})%2 == 1; opens || width == 0 {
		next := s.peekLine()
		return next == nil || bytes.Count(next, []byte{'\t'}) == tabs
	}
	return true
}

// peekLine returns as much of the next line as the buffer holds, or nil at the end.
func (s *splitter) peekLine() []byte {
	for size := 256; ; size *= 4 {
		ahead, err := s.in.Peek(size)
		if end := bytes.IndexAny(ahead, "\r\n"); end >= 0 {
			return ahead[:end]
		} else if len(ahead) == 0 {
			return nil
		} else if err != nil {
			return ahead
		}
	}
}

// enclosesCell reports whether the quote that starts a line of plain TSV is closed where its cell ends.
func enclosesCell(line []byte) bool {
	cell, _, _ := bytes.Cut(line[1:], []byte{'\t'})
	inner, closed := bytes.CutSuffix(bytes.TrimRight(cell, " "), []byte{'"'})
	return closed && bytes.Count(inner, []byte{'"'}) == 2*bytes.Count(inner, []byte(`""`))
}

// folds counts the rows that span lines. Two stray quotes make one out of all the rows between them.
type folds struct {
	likeRows, likeText int
	first, last        int // the lines of the longest that is like rows
	// sure is set if its lines have a row's delimiters too exactly and too often for a text.
	sure bool
}

func (f *folds) observe(s *splitter) {
	breaks := s.line - s.start
	if breaks == 0 {
		return
	}
	// Whole rows between the quotes leave a row's delimiters in the cell for each line break.
	inside, expected := bytes.Count(s.row, []byte{s.delimiter}), breaks*(s.cells-1)
	if 10*max(inside-expected, expected-inside) > expected || expected < 2 && s.cells > 1 {
		f.likeText++
		return
	}
	if f.likeRows++; breaks > f.last-f.first {
		lines := bytes.Split(s.row, []byte{'\n'}) // fewer than were read, if a cell was trimmed
		f.first, f.last, f.sure = s.start, s.line, expected >= 6 && len(lines) > 1 && haveDelimiters(lines[1:len(lines)-1], s)
	}
	if breaks >= 10 && f.sure {
		f.likeText = math.MinInt32
	}
}

func haveDelimiters(lines [][]byte, s *splitter) bool {
	for _, line := range lines {
		if len(line) > 0 && bytes.Count(line, []byte{s.delimiter}) != s.cells-1 {
			return false
		}
	}
	return true
}

// report stops where rows were surely lost. Where a cell of several lines is as likely, it only warns.
func (f *folds) report(t *Table, older bool) error {
	if f.likeRows <= f.likeText {
		return nil
	}
	problem := fmt.Errorf("%s:%d: quotes fold the %d lines up to line %d into one row, though they look like rows of their own",
		t.Name, f.first, f.last-f.first+1, f.last)
	others := ""
	if f.likeRows > 1 {
		others = fmt.Sprintf(" (and in %s)", words.Count(f.likeRows-1, "more place"))
	}
	if f.sure && !older {
		return fmt.Errorf("%w: remove the stray quotes%s", problem, others)
	}
	t.notef("warning: %v; if the quotes are stray, remove them%s", problem, others)
	return nil
}
