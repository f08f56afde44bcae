// Package table holds rows of cells for any format of tables, and reads CSV and TSV files as people save them.
package table

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/internal/store"
)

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
	ambiguousCell string
	ambiguousLine int
	mark          byte // 0 if it cannot be told
}

// New makes an empty table, whose numbers have a decimal point. A column without a name is called by its number.
func New(name string, header []string) (*Table, error) {
	t := &Table{Name: name, Headed: true, numbers: map[string]int{}}
	for i, name := range header {
		if name == "" {
			name = "column" + strconv.Itoa(i+1)
		}
		name = norm.NFC.String(name)
		if earlier := t.numbers[name]; earlier > 0 {
			return nil, fmt.Errorf("columns %d and %d are both named %.80q: rename one", earlier, i+1, name)
		}
		t.numbers[name] = i + 1
		t.Columns = append(t.Columns, Column{Name: name, mark: point})
	}
	return t, nil
}

// AddRow adds a row that has a cell for each column. line is its place in the file, from 1.
type AddRow func(line int, cells []string) error

// Fill keeps in the pool the rows that read adds.
func (t *Table) Fill(pool *store.Pool, read func(AddRow) error) (err error) {
	t.Blob, err = pool.Spool(func(out io.Writer) error {
		w := bufio.NewWriterSize(out, 64<<10)
		var row []byte
		var size int64
		err := read(func(line int, cells []string) error {
			if line > math.MaxInt32 {
				return fmt.Errorf("%s: more than %d lines, the limit", t.Name, math.MaxInt32)
			}
			row = row[:0]
			for i, cell := range cells {
				t.Columns[i].observe(cell, line)
				row = append(append(row, cell...), endOfCell)
			}
			if bytes.Count(row, []byte{endOfCell}) != len(cells) {
				return fmt.Errorf("%s:%d: a cell holds a zero byte: remove it", t.Name, line)
			}
			size += int64(len(row))
			t.ends, t.lines = append(t.ends, size), append(t.lines, int32(line))
			_, err := w.Write(row)
			return err
		})
		return cmp.Or(err, w.Flush())
	})
	return err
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
	if c.seen[r]++; r == ambiguous && c.ambiguousCell == "" {
		c.ambiguousCell, c.ambiguousLine = cell, line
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
		"say which is the decimal mark with --decimal '.' or --decimal ','", t.Name, c.ambiguousLine, c.ambiguousCell, c.Name)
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
		return 0, fmt.Errorf("%.80q in column %.80q is not a finite float32; leave a cell empty if its value is missing",
			cell, c.Name)
	case isNumber(cell):
		return 0, fmt.Errorf("%.80q in column %.80q does not have the column's decimal mark, %q", cell, c.Name, c.mark)
	}
	return 0, fmt.Errorf("%.80q in column %.80q is not a number; correct it, or name the column in --categorical or --ignore",
		cell, c.Name)
}
