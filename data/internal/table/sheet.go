package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

// ReadSheet reads one sheet of an Excel workbook, and keeps its cells in the pool. A row's place is its number in the sheet.
func ReadSheet(ctx context.Context, pool *store.Pool, path, sheet string, options Options) (t *Table, err error) {
	in, size, err := pool.OpenFile(path)
	if err != nil {
		return nil, err
	}
	name := words.Printable(path)
	defer func() {
		if cause := recover(); cause != nil { // the library meets some damaged files so
			err = fmt.Errorf("%s: %w", name, damagedWorkbook(cause))
		}
	}()
	w, err := openWorkbook(in, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	defer w.Close()
	if sheet, err = w.chooseSheet(sheet); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// An error of visit names the file itself. io.EOF ends the reading.
	eachRow := func(visit AddRow) error {
		var failure error
		err := w.eachRow(ctx, sheet, options.KeepSpace, func(line int, cells []string) error {
			failure = visit(line, cells)
			return failure
		})
		if err != nil && failure == nil {
			return fmt.Errorf("%s: %w", name, err)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	rows, err := sampleSheet(eachRow)
	if err != nil {
		return nil, err
	} else if rows == nil {
		return nil, fmt.Errorf("%s: sheet %.80q is empty", name, sheet)
	}
	l := layoutOf(rows, options)
	if t, err = l.newTable(name, l.first.line > rows[0].line); err != nil {
		return nil, err
	}
	err = t.Fill(pool, func(add AddRow) error {
		return eachRow(t.sheetRows(l.first, store.UnpackLimit(size), options, add))
	})
	for i := range t.Columns { // a number is stored with a point, so only text can have a comma
		c := &t.Columns[i]
		c.typed = c.seen[commaOnly] == 0 && !strings.Contains(c.ambiguous.cell, ",")
	}
	t.chooseMarks(comma, options.Decimal)
	return t, err
}

// sampleSheet gives the first rows that have anything in them, all of one width.
func sampleSheet(eachRow func(AddRow) error) (rows []sampled, err error) {
	width := 0
	err = eachRow(func(line int, cells []string) error {
		if len(cells) > 0 {
			rows, width = append(rows, sampled{line, cells}), max(width, len(cells))
		}
		if len(rows) == sampleRows {
			return io.EOF
		}
		return nil
	})
	for i := range rows {
		rows[i].cells = padded(rows[i].cells, width)
	}
	return rows, err
}

// sheetRows returns what passes a sheet's lines on to add, if they are rows of the table. room bounds their bytes.
func (t *Table) sheetRows(first sampled, room int64, options Options, add AddRow) AddRow {
	width, previous, limit := len(t.Columns), first.line, room
	return func(line int, cells []string) error {
		if len(cells) == 0 || line < first.line {
			return nil
		} else if options.MostRows > 0 && t.Len() >= options.MostRows {
			return io.EOF
		}
		for previous++; previous < line && options.KeepEmpty && room > 0; previous++ {
			if err := add(previous, make([]string, width)); err != nil {
				return err
			}
			room -= int64(width)
		}
		previous, cells = line, padded(cells, width)
		for _, cell := range cells {
			room -= int64(len(cell) + 1)
		}
		switch {
		case room < 0:
			return fmt.Errorf("%s: %w", t.Name, store.OverLimit(limit))
		case t.Headed && slices.Equal(cells, first.cells), line == t.subheaderLine:
			return nil
		case len(cells) > width:
			return options.Reject(fmt.Errorf("%s:%d: %.80q lies to the right of the table's %s",
				t.Name, line, cells[len(cells)-1], words.Count(width, "column")))
		}
		return add(line, cells)
	}
}
