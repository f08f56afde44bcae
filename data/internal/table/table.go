// Package table reads CSV and TSV files as people save them.
package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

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

// Table is the rows of a file, read on demand.
type Table struct {
	// Name is the file's name, fit for a message.
	Name    string
	Columns []Column
	// Headed is false if the file has no header. The columns are then column1, column2 and so on.
	Headed bool
	// Notes tell of lines that are not part of the table.
	Notes []string
	// Blob holds the cells, in a form that does not depend on how the file was saved.
	Blob store.Blob

	numbers map[string]int // of the columns by name, from 1
	ends    []int64
	lines   []int32
}

// Column is what one pass over a column found.
type Column struct {
	Name string
	// Numbers and Texts count the cells that are neither empty nor stand for a missing value.
	Numbers, Texts int

	seen  [readings]int
	texts []string // the first few different ones
	// The first cell that reads as two different numbers, and its line.
	doubt     string
	doubtLine int
	mark      byte // 0 if it cannot be told
}

// Read reads a whole table, once, and keeps its cells in the stream's pool.
func Read(in *store.Stream, options Options) (*Table, error) {
	t := &Table{Name: in.Name}
	text := decodeText(in.Reader)
	head, err := text.Peek(store.HeadSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	layout, found := sniff(head, err != nil, options.Known)
	s := &splitter{in: text, delimiter: layout.delimiter}
	for err = s.next(); err == nil && s.start < layout.first.line; err = s.next() {
		if !strings.HasPrefix(string(s.row), "sep=") {
			t.Notes = []string{fmt.Sprintf("%s: the table starts on line %d; the text above it is passed over", t.Name, layout.first.line)}
		}
	}
	if errors.Is(err, io.EOF) || err == nil && !found {
		return nil, fmt.Errorf("%s: the file is empty", t.Name)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	t.Headed = layout.headed
	if err := t.nameColumns(cutCells(nil, string(s.row))); err != nil {
		return nil, fmt.Errorf("%s: line %d: %w", t.Name, s.start, err)
	}
	t.Blob, err = in.Pool().Spool(func(w io.Writer) error { return t.readRows(s, bufio.NewWriterSize(w, 64<<10), options.Reject) })
	if err != nil {
		return nil, err
	}
	t.chooseMarks(layout.delimiter, options.Decimal)
	return t, nil
}

func (t *Table) nameColumns(header []string) error {
	t.numbers = map[string]int{}
	for i, name := range header {
		if name == "" || !t.Headed {
			name = "column" + strconv.Itoa(i+1)
		}
		name = norm.NFC.String(name)
		if earlier := t.numbers[name]; earlier > 0 {
			return fmt.Errorf("columns %d and %d are both named %.80q: rename one", earlier, i+1, name)
		}
		t.numbers[name] = i + 1
		t.Columns = append(t.Columns, Column{Name: name})
	}
	return nil
}

// readRows stores the rows. The splitter is on the table's first row.
func (t *Table) readRows(s *splitter, w *bufio.Writer, reject func(error) error) error {
	header, width := string(s.row), len(t.Columns)
	// Delimiters that end the header need not end the rows.
	least := width
	if t.Headed {
		least -= len(header) - len(strings.TrimRight(header, "\x00")) - 1
	}
	var (
		cells   []string
		size    int64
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
		if s.start > math.MaxInt32 {
			return fmt.Errorf("%s: more than %d lines, the limit", t.Name, math.MaxInt32)
		}
		cells = cutCells(cells[:0], string(s.row))
		for i, cell := range cells {
			t.Columns[i].observe(cell, s.start)
		}
		if _, err := w.Write(s.row); err != nil {
			return err
		}
		size += int64(len(s.row))
		t.ends, t.lines = append(t.ends, size), append(t.lines, int32(s.start))
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	if repeats > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s: passed over the header where it is repeated (%d)", t.Name, repeats))
	}
	return w.Flush()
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

func (c *Column) observe(cell string, line int) {
	if _, digits := parseDigits(cell); digits {
		c.Numbers++
		return
	}
	if IsMissing(cell) {
		return
	}
	r := readingOf(cell)
	if r == notNumber {
		if c.Texts++; len(c.texts) < manyTexts && !slices.Contains(c.texts, cell) {
			c.texts = append(c.texts, strings.Clone(cell))
		}
		return
	}
	c.Numbers++
	if c.seen[r]++; r == ambiguous && c.doubt == "" {
		c.doubt, c.doubtLine = cell, line
	}
}

// IsNumeric reports whether most of the column's values are numbers. The others are then mistakes.
func (c *Column) IsNumeric() bool { return c.Numbers > c.Texts }

const manyTexts = 10

// HoldsCodes reports whether the column's texts are too common and too varied to be mistakes, as in ticket numbers.
func (c *Column) HoldsCodes() bool { return len(c.texts) == manyTexts && 10*c.Texts > c.Numbers }

// HasFractions reports whether any number has a point or a comma in it.
func (c *Column) HasFractions() bool {
	return c.seen[pointOnly]+c.seen[commaOnly]+c.seen[ambiguous] > 0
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
		case c.seen[pointOnly] > 0, c.doubt == "", points > 0 && commas == 0:
			c.mark = point
		case commas > 0 && points == 0:
			c.mark = comma
		case commas == 0 && delimiter != ';' && !strings.Contains(c.doubt, ","):
			c.mark = point // nothing hints at decimal commas
		}
	}
}

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.ends) }

// Place names a row by its file and line.
func (t *Table) Place(row int) string { return t.Name + ":" + strconv.Itoa(int(t.lines[row])) }

// Names returns the names of the columns.
func (t *Table) Names() []string {
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = c.Name
	}
	return names
}

// Find returns the column with a name, in any case if none has it exactly, or -1.
func (t *Table) Find(name string) int {
	name = norm.NFC.String(strings.TrimSpace(name))
	if number := t.numbers[name]; number > 0 {
		return number - 1
	}
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

func (t *Table) stored(row int) ([]byte, error) {
	var start int64
	if row > 0 {
		start = t.ends[row-1]
	}
	stored := make([]byte, t.ends[row]-start)
	return stored, t.Blob.Read(stored, start)
}

// Row returns the cells of a row, in the memory of cells if it has room.
func (t *Table) Row(row int, cells []string) ([]string, error) {
	stored, err := t.stored(row)
	if err != nil {
		return nil, err
	}
	return cutCells(slices.Grow(cells[:0], len(t.Columns)), string(stored)), nil
}

// Cell returns one cell.
func (t *Table) Cell(row, column int) (string, error) {
	stored, err := t.stored(row)
	if err != nil {
		return "", err
	}
	for range column {
		stored = stored[bytes.IndexByte(stored, endOfCell)+1:]
	}
	return string(stored[:bytes.IndexByte(stored, endOfCell)]), nil
}

// CheckMark fails if a column's numbers could be read in two ways.
func (t *Table) CheckMark(column int) error {
	c := &t.Columns[column]
	if c.mark != 0 {
		return nil
	}
	return fmt.Errorf("%s:%d: %q in column %.80q is ambiguous, as its mark may be a decimal mark or group thousands: "+
		"say which is the decimal mark with --decimal '.' or --decimal ','", t.Name, c.doubtLine, c.doubt, c.Name)
}

// Parse reads a cell of the column as a number, which may not be finite.
func (c *Column) Parse(cell string) (float64, bool) { return parseNumber(cell, c.mark) }

// Number reads a cell of the column as a finite number.
func (c *Column) Number(cell string) (float64, error) {
	value, ok := c.Parse(cell)
	switch {
	case ok && fitsFloat32(value):
		return value, nil
	case ok:
		return 0, fmt.Errorf("%.80q in column %.80q is not a finite float32; leave a cell empty if its value is missing", cell, c.Name)
	case isNumber(cell):
		return 0, fmt.Errorf("%.80q in column %.80q does not have the column's decimal mark, %q", cell, c.Name, c.mark)
	}
	return 0, fmt.Errorf("%.80q in column %.80q is not a number; correct it, or name the column in --categorical or --ignore", cell, c.Name)
}
