package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/store"
)

// Options says how to read a table.
type Options struct {
	// Known are names that the header may hold.
	Known []string
	// Decimal is the decimal mark, or 0 to work it out.
	Decimal byte
	// Header says whether the first row names the columns, or is nil to work that out.
	Header *bool
	// SeldomHeaded takes the first row for a header only if it holds one of Known.
	SeldomHeaded bool
	// KeepEmpty keeps the rows that have nothing in them, but for those after the last that has.
	KeepEmpty bool
	// KeepSpace keeps the white space around a text, which a language model learns.
	KeepSpace bool
	// Older reads cells as they were read before tensor.WholeTables, for a run that began then.
	Older bool
	// Reject is told of a ragged row. If it returns nil, the row is left out.
	Reject func(error) error
	// MostRows, unless it is 0, ends the reading after that many rows, good or bad.
	MostRows int
}

// ReadCSV reads a whole table, once, and keeps its cells in the stream's pool.
func ReadCSV(in *store.Stream, options Options) (*Table, error) {
	// Windows-1252 is left for the splitter, which tells it cell by cell.
	text := bufio.NewReaderSize(charset.NewReader(in), store.HeadSize)
	head, err := text.Peek(store.HeadSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	layout, found := sniff(head, err != nil, options)
	s, titled := &splitter{in: text, delimiter: layout.delimiter, older: options.Older}, false
	for err = s.next(); err == nil && s.start < layout.first.line; err = s.next() {
		titled = titled || !strings.HasPrefix(string(s.row), "sep=")
	}
	if errors.Is(err, io.EOF) || err == nil && !found {
		return nil, fmt.Errorf("%s: the file is empty", in.Name)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	layout.first = sampled{s.start, cutCells(nil, string(s.row))} // the sample may have cut it short
	t, err := layout.newTable(in.Name, titled)
	if err != nil {
		return nil, err
	}
	s.blankIsRow = len(t.Columns) == 1
	s.keepQuoted, s.keepBare = options.KeepSpace, options.KeepSpace && !s.padded // a header like "a, b" shows a style
	if len(t.Columns) == 1 {
		t.Advice = "; cells must be separated by commas, semicolons, tabs or |"
	} else if layout.mayBeOneColumn {
		t.Advice = "; if it is one column of numbers with decimal commas, give --decimal ','"
	}
	if err := t.fill(in.Pool(), func(add addStored) error { return t.readRows(s, add, options) }); err != nil {
		return nil, err
	}
	t.chooseMarks(layout.delimiter, options.Decimal)
	return t, nil
}

// readRows adds the rows. The splitter is on the table's first row.
func (t *Table) readRows(s *splitter, add addStored, options Options) error {
	header, width := string(s.row), len(t.Columns)
	// Delimiters that end the header need not end the rows.
	least := width
	if t.Headed {
		least -= len(header) - len(strings.TrimRight(header, "\x00")) - 1
	}
	var (
		folds   folds
		repeats int
		err     error
	)
	if t.Headed {
		err = s.next()
	}
	for rows := 1; err == nil; err = s.next() {
		if rows++; rows == options.MostRows {
			return nil
		}
		if s.start == t.subheaderLine {
			continue
		}
		for i := 0; i < len(s.empty) && options.KeepEmpty; i++ {
			if err := add(s.empty[i], bytes.Repeat([]byte{endOfCell}, len(t.Columns))); err != nil {
				return err
			}
		}
		if t.Headed && string(s.row) == header {
			repeats++
			continue
		}
		// A row may end in more delimiters than the header only if the first row does: otherwise a cell has split.
		if t.Len() == 0 && s.cells > width && len(s.row)-len(strings.TrimRight(string(s.row), "\x00")) > s.cells-width {
			width = s.cells
		}
		found := s.cells
		for ; s.cells >= least && s.cells < len(t.Columns); s.cells++ {
			s.row = append(s.row, endOfCell)
		}
		for ; found <= width && s.cells > len(t.Columns) && s.row[len(s.row)-2] == endOfCell; s.cells-- {
			s.row = s.row[:len(s.row)-1]
		}
		if s.cells != len(t.Columns) {
			if err := options.Reject(t.ragged(s, found)); err != nil {
				return err
			}
			continue
		}
		folds.observe(s)
		if err := add(s.start, s.row); err != nil {
			return err
		}
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	if repeats > 0 {
		t.notef("%s: passed over the header where it is repeated (%d)", t.Name, repeats)
	}
	return folds.report(t, options.Older)
}

func (t *Table) ragged(s *splitter, cells int) error {
	hint := ""
	if s.line > s.start {
		hint = fmt.Sprintf("; quotes carry it on to line %d, so look for a stray one", s.line)
	} else if s.delimiter == comma && cells > len(t.Columns) {
		hint = "; a cell that holds a comma, a decimal comma too, needs quotes"
	}
	if t.Headed && t.Len() == 0 && cells == len(t.Columns)+1 {
		hint += "; if each row starts with its name, as R writes them, start the header with a delimiter"
	}
	return fmt.Errorf("%s:%d: the row has %d cells, but the table has %d columns%s", t.Name, s.start, cells, len(t.Columns), hint)
}

// chooseMarks gives each column the decimal mark that its own numbers show, or else the table's do.
func (t *Table) chooseMarks(delimiter, given byte) {
	var points, commas int
	for i := range t.Columns {
		if c := &t.Columns[i]; c.IsNumeric() && !c.typed {
			points, commas = points+c.seen[pointOnly], commas+c.seen[commaOnly]
		}
	}
	for i := range t.Columns {
		switch c := &t.Columns[i]; {
		case c.typed:
		case given != 0:
			c.mark = given
		case c.seen[commaOnly] > c.seen[pointOnly]:
			c.mark = comma
		case c.seen[pointOnly] > 0, c.ambiguous.cell == "", points > 0 && commas == 0:
			c.mark = point
		case commas > 0 && points == 0:
			c.mark = comma
		case commas == 0 && delimiter != ';' && !strings.Contains(c.ambiguous.cell, ","):
			c.mark, c.markAssumed = point, len(t.Columns) == 1 // nothing hints at decimal commas
		default:
			c.mark = 0
		}
	}
}
