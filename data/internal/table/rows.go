package table

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unsafe"

	"github.com/graphtrain/graphtrain/internal/store"
)

// rowIndex says where each row is, in about 4 bytes a row.
type rowIndex struct {
	count  int
	size   int64
	groups []*rowGroup
	// jumps has the rows whose line is not the one after the previous row's.
	jumps    []struct{ row, line int32 }
	lastLine int
}

// rowsInGroup of the longest rows fit in 32 bits, even after Windows-1252 has become UTF-8.
const rowsInGroup = 64

type rowGroup struct {
	start int64
	ends  [rowsInGroup]uint32 // from start
}

func (x *rowIndex) add(line, size int) {
	if x.count%rowsInGroup == 0 {
		x.groups = append(x.groups, &rowGroup{start: x.size})
	}
	if x.count == 0 || line != x.lastLine+1 {
		x.jumps = append(x.jumps, struct{ row, line int32 }{int32(x.count), int32(line)})
	}
	group := x.groups[len(x.groups)-1]
	x.size += int64(size)
	group.ends[x.count%rowsInGroup] = uint32(x.size - group.start)
	x.count, x.lastLine = x.count+1, line
}

func (x *rowIndex) span(row int) (start int64, size int) {
	group, from := x.groups[row/rowsInGroup], uint32(0)
	if row%rowsInGroup > 0 {
		from = group.ends[row%rowsInGroup-1]
	}
	return group.start + int64(from), int(group.ends[row%rowsInGroup] - from)
}

func (x *rowIndex) line(row int) int {
	jump := x.jumps[sort.Search(len(x.jumps), func(i int) bool { return int(x.jumps[i].row) > row })-1]
	return int(jump.line) + row - int(jump.row)
}

// AddRow adds a row that has a cell for each column. line is its place in the file, from 1.
type AddRow func(line int, cells []string) error

// addStored is AddRow for cells that are each followed by endOfCell.
type addStored func(line int, row []byte) error

// Fill keeps in the pool the rows that read adds.
func (t *Table) Fill(pool *store.Pool, read func(AddRow) error) error {
	return t.fill(pool, func(add addStored) error {
		var row []byte
		return read(func(line int, cells []string) error {
			row = row[:0]
			for _, cell := range cells {
				row = append(append(row, cell...), endOfCell)
			}
			if len(row) > 3*MaxRowSize { // text may have tripled in becoming UTF-8
				return fmt.Errorf("%s:%d: the row has more than %d MiB, the limit", t.Name, line, MaxRowSize>>20)
			}
			if bytes.Count(row, []byte{endOfCell}) != len(cells) {
				return fmt.Errorf("%s:%d: a cell holds a zero byte: remove it", t.Name, line)
			}
			return add(line, row)
		})
	})
}

// block is rows on their way from the reader to the goroutine that looks at their cells.
type block struct {
	text  []byte
	lines []int
}

const blockSize = 128 << 10

func (t *Table) fill(pool *store.Pool, read func(addStored) error) (err error) {
	const blocks = 4
	full, free, observed := make(chan *block, blocks), make(chan *block, blocks), make(chan struct{})
	for range blocks {
		free <- &block{}
	}
	go func() {
		defer close(observed)
		row := 0
		for b := range full {
			t.observe(b, row)
			row += len(b.lines)
			b.text, b.lines = b.text[:0], b.lines[:0]
			free <- b
		}
	}()
	defer func() {
		close(full)
		<-observed
	}()
	t.Blob, err = pool.Spool(func(out io.Writer) error {
		b := <-free
		flush := func() error {
			_, err := out.Write(b.text)
			full <- b
			b = <-free
			return err
		}
		err := read(func(line int, row []byte) error {
			if line > math.MaxInt32 {
				return fmt.Errorf("%s: more than %d lines, the limit", t.Name, math.MaxInt32)
			}
			t.index.add(line, len(row))
			if b.text, b.lines = append(b.text, row...), append(b.lines, line); len(b.text) < blockSize {
				return nil
			}
			return flush()
		})
		return cmp.Or(err, flush())
	})
	return err
}

func (t *Table) observe(b *block, firstRow int) {
	text := borrow(b.text)
	for row, line := range b.lines {
		for i := range t.Columns {
			end := strings.IndexByte(text, endOfCell)
			if isText := t.Columns[i].observe(text[:end], line); isText && namesSummary(text[:end]) {
				t.summaries.add(firstRow + row)
			}
			text = text[end+1:]
		}
	}
}

// borrow sees bytes as a string, which holds only until they change.
func borrow(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// Len returns the number of rows.
func (t *Table) Len() int { return t.index.count }

// Place names a row by its file and line.
func (t *Table) Place(row int) string { return t.Name + ":" + strconv.Itoa(t.index.line(row)) }

// Cursor reads rows without allocating. What it returns holds only until its next call: clone a cell to keep it.
// The zero value is ready.
type Cursor struct {
	text  []byte
	cells []string
}

func (c *Cursor) stored(t *Table, row int) (string, error) {
	start, size := t.index.span(row)
	c.text = slices.Grow(c.text[:0], size)[:size]
	return borrow(c.text), t.Blob.Read(c.text, start)
}

// Row returns the cells of a row.
func (c *Cursor) Row(t *Table, row int) ([]string, error) {
	stored, err := c.stored(t, row)
	if err != nil {
		return nil, err
	}
	c.cells = cutCells(c.cells[:0], stored)
	return c.cells, nil
}

// Cell returns one cell.
func (c *Cursor) Cell(t *Table, row, column int) (string, error) {
	stored, err := c.stored(t, row)
	if err != nil {
		return "", err
	}
	if column == len(t.Columns)-1 { // where labels usually are
		stored = stored[:len(stored)-1]
		return stored[strings.LastIndexByte(stored, endOfCell)+1:], nil
	}
	for range column {
		stored = stored[strings.IndexByte(stored, endOfCell)+1:]
	}
	return stored[:strings.IndexByte(stored, endOfCell)], nil
}

// Row returns the cells of a row, to keep, in the memory of cells if it has room.
func (t *Table) Row(row int, cells []string) ([]string, error) {
	return (&Cursor{cells: slices.Grow(cells[:0], len(t.Columns))}).Row(t, row)
}

// Cell returns one cell, to keep.
func (t *Table) Cell(row, column int) (string, error) { return new(Cursor).Cell(t, row, column) }

// cutCells appends the cells of a stored row to cells.
func cutCells(cells []string, row string) []string {
	for row != "" {
		end := strings.IndexByte(row, endOfCell)
		cells, row = append(cells, row[:end]), row[end+1:]
	}
	return cells
}
