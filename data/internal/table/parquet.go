package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

// pandasIndex matches the columns in which pandas keeps an index that has no name.
var pandasIndex = regexp.MustCompile(`^__index_level_\d+__$`)

// parquetColumn is a column whose values can be spelt as the cells of a text file.
type parquetColumn struct {
	leaf  int
	spell func(parquet.Value) string
}

// ReadParquet reads a whole Parquet file, and keeps its cells in the pool. A row's place is its number, from 1.
func ReadParquet(ctx context.Context, pool *store.Pool, path string, options Options, progress func(done, total int64)) (*Table, error) {
	in, size, err := pool.OpenFile(path)
	if err != nil {
		return nil, err
	}
	name := words.Printable(path)
	file, err := openParquet(in, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	leaves := slices.DeleteFunc(slices.Clone(file.Metadata().Schema[1:]), func(e format.SchemaElement) bool { return !e.Type.Valid })
	if len(leaves) != len(file.Schema().Columns()) {
		return nil, fmt.Errorf("%s: %w", name, damaged("its schema is not a tree"))
	}
	var columns []parquetColumn
	var names, nested []string
	var typed []bool
	zones := pandasZones(file)
	for _, c := range file.Root().Columns() {
		if !c.Leaf() || c.Repeated() {
			nested = append(nested, c.Name())
		} else if !pandasIndex.MatchString(c.Name()) {
			spell, isText := speller(c.Type(), leaves[c.Index()].LogicalType.Value, cmp.Or(zones[c.Name()], time.UTC))
			columns, names, typed = append(columns, parquetColumn{c.Index(), spell}), append(names, c.Name()), append(typed, !isText)
		}
	}
	if columns == nil {
		return nil, fmt.Errorf("%s has no column of single values: give each element of a list or a record its own", name)
	}
	t, err := New(name, names)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if nested != nil {
		t.notef("%s: left out, as lists or records: %s", name, words.List(nested))
	}
	for i := range t.Columns {
		t.Columns[i].typed = typed[i]
	}
	err = t.Fill(pool, func(add AddRow) error {
		cells, line, room := make([]string, len(columns)), 0, store.UnpackLimit(size)
		err := eachParquetRow(file, func(values [][]parquet.Value) error {
			if line++; line == options.MostRows {
				return io.EOF
			}
			for i, c := range columns {
				if cells[i] = ""; !values[c.leaf][0].IsNull() {
					cells[i] = c.spell(values[c.leaf][0])
				}
				if !options.KeepSpace {
					cells[i] = strings.TrimSpace(cells[i])
				}
				room -= int64(len(cells[i]) + 1)
			}
			if room < 0 {
				return overLimit(size)
			}
			if line%4096 == 0 {
				if progress(int64(line), file.NumRows()); ctx.Err() != nil {
					return ctx.Err()
				}
			}
			return add(line, cells)
		})
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("%s: row %d: %w", name, max(line, 1), err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t.chooseMarks(comma, options.Decimal)
	return t, nil
}

func overLimit(size int64) error { return store.OverLimit(store.UnpackLimit(size)) }

func damaged(cause any) error {
	return fmt.Errorf("the Parquet file is cut short or damaged (%.200v): save it again", cause)
}

// recoverDamage catches the panics with which the library meets some damaged files.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(cause)
	}
}

// openParquet refuses at once a file that says that it is past the limit.
func openParquet(in *os.File, size int64) (file *parquet.File, err error) {
	defer recoverDamage(&err)
	if file, err = parquet.OpenFile(in, size, parquet.SkipBloomFilters(true), parquet.SkipPageIndex(true)); err != nil {
		return nil, damaged(err)
	}
	var unpacked, cells float64
	for _, group := range file.Metadata().RowGroups {
		for i := range group.Columns {
			chunk := &group.Columns[i].MetaData
			unpacked, cells = unpacked+float64(chunk.TotalUncompressedSize), cells+float64(chunk.NumValues)
		}
	}
	const shortestCell = 2
	if max(unpacked, shortestCell*cells) > float64(store.UnpackLimit(size)) {
		return nil, overLimit(size)
	}
	return file, nil
}

// eachParquetRow visits each row's values, by leaf column.
func eachParquetRow(file *parquet.File, visit func([][]parquet.Value) error) (err error) {
	defer recoverDamage(&err)
	batch, values := make([]parquet.Row, 128), make([][]parquet.Value, len(file.Schema().Columns()))
	readGroup := func(group parquet.RowGroup) error {
		rows := group.Rows()
		defer rows.Close()
		for left := group.NumRows(); left > 0; {
			n, err := rows.ReadRows(batch)
			if n == 0 || err != nil && !errors.Is(err, io.EOF) {
				return damaged(err)
			}
			for _, row := range batch[:n] {
				clear(values)
				row.Range(func(leaf int, its []parquet.Value) bool { values[leaf] = its; return true })
				if err := visit(values); err != nil {
					return err
				}
			}
			left -= int64(n)
		}
		return nil
	}
	for _, group := range file.RowGroups() {
		if err := readGroup(group); err != nil {
			return err
		}
	}
	return nil
}
