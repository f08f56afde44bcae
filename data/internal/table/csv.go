package table

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/graphtrain/graphtrain/internal/store"
)

// Options says how to read a table.
type Options struct {
	// Known are names that the header may hold.
	Known []string
	// Decimal is the decimal mark, or 0 to work it out.
	Decimal byte
	// Reject is told of a ragged row. If it returns nil, the row is left out.
	Reject func(error) error
}

// ReadCSV reads a whole table, once, and keeps its cells in the stream's pool.
func ReadCSV(in *store.Stream, options Options) (*Table, error) {
	text := decodeText(in.Reader)
	head, err := text.Peek(store.HeadSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	layout, found := sniff(head, err != nil, options.Known)
	s := &splitter{in: text, delimiter: layout.delimiter}
	var notes []string
	for err = s.next(); err == nil && s.start < layout.first.line; err = s.next() {
		if !strings.HasPrefix(string(s.row), "sep=") {
			notes = []string{fmt.Sprintf("%s: the table starts on line %d; the text above it is passed over",
				in.Name, layout.first.line)}
		}
	}
	if errors.Is(err, io.EOF) || err == nil && !found {
		return nil, fmt.Errorf("%s: the file is empty", in.Name)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	header := cutCells(nil, string(s.row))
	if !layout.headed {
		clear(header)
	}
	t, err := New(in.Name, header)
	if err != nil {
		return nil, fmt.Errorf("%s: line %d: %w", in.Name, s.start, err)
	}
	t.Headed, t.Notes = layout.headed, notes
	if err := t.Fill(in.Pool(), func(add AddRow) error { return t.readRows(s, add, options.Reject) }); err != nil {
		return nil, err
	}
	t.chooseMarks(layout.delimiter, options.Decimal)
	return t, nil
}

// readRows adds the rows. The splitter is on the table's first row.
func (t *Table) readRows(s *splitter, add AddRow, reject func(error) error) error {
	header, width := string(s.row), len(t.Columns)
	// Delimiters that end the header need not end the rows.
	least := width
	if t.Headed {
		least -= len(header) - len(strings.TrimRight(header, "\x00")) - 1
	}
	var (
		cells   []string
		repeats int
		err     error
	)
	if t.Headed {
		err = s.next()
	}
	for ; err == nil; err = s.next() {
		if t.Headed && string(s.row) == header {
			repeats++
			continue
		}
		// A row may end in more delimiters than the header only if the first row does: otherwise a cell has split.
		if len(t.lines) == 0 && s.cells > width && len(s.row)-len(strings.TrimRight(string(s.row), "\x00")) > s.cells-width {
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
			if err := reject(t.ragged(s.start, found, s.delimiter)); err != nil {
				return err
			}
			continue
		}
		cells = cutCells(cells[:0], string(s.row))
		if err := add(s.start, cells); err != nil {
			return err
		}
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	if repeats > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s: passed over the header where it is repeated (%d)", t.Name, repeats))
	}
	return nil
}

func (t *Table) ragged(line, cells int, delimiter byte) error {
	hint := ""
	if delimiter == comma && cells > len(t.Columns) {
		hint = "; a cell that holds a comma, a decimal comma too, needs quotes"
	}
	if t.Headed && len(t.lines) == 0 && cells == len(t.Columns)+1 {
		hint += "; if each row starts with its name, as R writes them, start the header with a delimiter"
	}
	return fmt.Errorf("%s:%d: the row has %d cells, but the table has %d columns%s", t.Name, line, cells, len(t.Columns), hint)
}

// chooseMarks gives each column the decimal mark that its own numbers show, or else the table's do.
func (t *Table) chooseMarks(delimiter, given byte) {
	var points, commas int
	for _, c := range t.Columns {
		if c.IsNumeric() {
			points, commas = points+c.seen[pointOnly], commas+c.seen[commaOnly]
		}
	}
	for i := range t.Columns {
		switch c := &t.Columns[i]; {
		case given != 0:
			c.mark = given
		case c.seen[commaOnly] > c.seen[pointOnly]:
			c.mark = comma
		case c.seen[pointOnly] > 0, c.ambiguousCell == "", points > 0 && commas == 0:
			c.mark = point
		case commas > 0 && points == 0:
			c.mark = comma
		case commas == 0 && delimiter != ';' && !strings.Contains(c.ambiguousCell, ","):
			c.mark = point // nothing hints at decimal commas
		default:
			c.mark = 0
		}
	}
}
