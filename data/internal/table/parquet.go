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
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

// pandasIndex matches the columns in which pandas keeps an index that has no name.
var pandasIndex = regexp.MustCompile(`^__index_level_\d+__$`)

// parquetColumns is the columns that a file's schema gives.
type parquetColumns struct {
	names []string
	nodes []*parquetNode
	zones map[string]string

	leaves []format.SchemaElement
	older  bool
}

func columnsOf(file *parquet.File, older bool) (_ *parquetColumns, err error) {
	defer recoverDamage(&err)
	p := &parquetColumns{zones: pandasZones(file), older: older}
	p.leaves = slices.DeleteFunc(slices.Clone(file.Metadata().Schema[1:]), func(e format.SchemaElement) bool { return !e.Type.Valid })
	if len(p.leaves) != len(file.Schema().Columns()) {
		return nil, damaged("its schema is not a tree")
	}
	if !older {
		addArrowZones(file, p.zones)
	}
	for _, c := range file.Root().Columns() {
		if !pandasIndex.MatchString(c.Name()) && (!older || c.Leaf() && !c.Repeated()) {
			p.add(p.node(c))
		}
	}
	if p.nodes == nil {
		return nil, errors.New("the file has no columns that can be read")
	}
	return p, nil
}

func (p *parquetColumns) node(c *parquet.Column) *parquetNode {
	n := &parquetNode{Column: c}
	for _, child := range c.Columns() {
		n.children = append(n.children, p.node(child))
	}
	if c.Leaf() {
		zone, _ := spelling.Location(p.zones[strings.Join(c.Path(), ".")])
		if p.older {
			zone = cmp.Or(zone, time.UTC)
		}
		n.spell, n.isText = speller(c.Type(), p.leaves[c.Index()].LogicalType.Value, zone)
	}
	return n
}

// add makes a column of a single value or a list, and of each field of a record.
func (p *parquetColumns) add(n *parquetNode) {
	if n.Leaf() || n.Repeated() || n.isList() {
		p.names, p.nodes = append(p.names, strings.Join(n.Path(), ".")), append(p.nodes, n)
		return
	}
	for _, child := range n.children {
		p.add(child)
	}
}

// nameClasses has a list of class numbers hold their names.
func nameClasses(n *parquetNode, names []string) {
	for len(n.children) == 1 {
		n = n.children[0]
	}
	if number := n.spell; n.Leaf() && !n.isText {
		n.isText, n.spell = true, func(v parquet.Value) string {
			if i, err := strconv.Atoi(number(v)); err == nil && i >= 0 && i < len(names) {
				return names[i]
			}
			return number(v)
		}
	}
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
	columns, err := columnsOf(file, options.Older)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	t, err := New(name, columns.names)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	classes := classLabels(file)
	for i, n := range columns.nodes {
		c, names := &t.Columns[i], classes[columns.names[i]]
		c.typed, c.Zone = !n.isText, columns.zones[columns.names[i]]
		if names != nil && n.MaxRepetitionLevel() == 0 && n.Leaf() && !options.Older {
			c.Classes, c.Categorical = names, true
		} else if names != nil && !options.Older {
			nameClasses(n, names)
		}
	}
	err = t.Fill(pool, func(add AddRow) error {
		cells, line, room := make([]string, len(t.Columns)), 0, store.UnpackLimit(size)
		err := eachParquetRow(file, func(values [][]parquet.Value) error {
			if line++; line == options.MostRows {
				return io.EOF
			}
			for i, n := range columns.nodes {
				if cells[i] = n.cell(values); !options.KeepSpace {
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
			if chunk.Codec == format.Lz4 || chunk.Codec == format.LZO {
				return nil, fmt.Errorf("it is compressed with %v, which Parquet has given up and which cannot be read here: "+
					"save it with Snappy or Zstandard", chunk.Codec)
			}
			unpacked, cells = unpacked+float64(chunk.TotalUncompressedSize), cells+float64(chunk.NumValues)
		}
	}
	const shortestCell = 2
	if max(unpacked, shortestCell*cells) > float64(store.UnpackLimit(size)) {
		return nil, overLimit(size)
	}
	return file, checkLZ4(in, file, store.UnpackLimit(size))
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
			if err != nil && strings.Contains(err.Error(), "decompressing data page v2") {
				return fmt.Errorf("a page is damaged, or is empty in a way that cannot be read here (%.200w): "+
					"save the file again, as pyarrow does by default", err)
			} else if n == 0 || err != nil && !errors.Is(err, io.EOF) {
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
