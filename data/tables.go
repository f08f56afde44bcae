package data

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unique"

	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

var (
	usualLabelColumns = []string{"label", "target", "class", "y"}
	pixelColumn       = regexp.MustCompile(`(?i)^((pixel|pix|px)[-_ ]?\d+(_\d+)?|\d+x\d+)$`)
)

// readTable reads a table. One of pixels, or one for a run that was not trained on a table, becomes an array.
func (o *opener) readTable(path string) (*piece, error) {
	if _, err := o.sniff(path); err != nil { // in a directory, it was picked by its name alone
		return nil, err
	}
	in, err := o.pool.Open(o.ctx, path)
	if err != nil {
		return nil, err
	}
	// A cell that says y is too common to mark the header.
	options := table.Options{Known: slices.Concat([]string{o.Label}, usualLabelColumns[:3]), Reject: o.reject}
	if o.Decimal != "" {
		options.Decimal = o.Decimal[0]
	}
	if o.Like != nil {
		options.Known = append(options.Known, o.Like.LabelName)
		for _, c := range o.Like.Columns[:min(len(o.Like.Columns), 8)] {
			options.Known = append(options.Known, c.Name)
		}
	}
	t, err := table.Read(in, options)
	if err != nil {
		return nil, err
	}
	for _, note := range t.Notes {
		o.notef("%s", note)
	}
	if !t.Headed {
		o.notef("%s: no header, so the columns are called column1 to column%d", t.Name, len(t.Columns))
	}
	p := &piece{name: t.Name, count: t.Len(), place: t.Place, table: t, digest: sync.OnceValues(t.Blob.Digest)}
	label, err := o.findLabel(t)
	if err != nil {
		return nil, err
	}
	if label >= 0 {
		p.labelName = t.Columns[label].Name
	}
	if !o.noLabels {
		if err := o.readLabelColumn(p, label); err != nil {
			return nil, err
		}
	}
	if columns, shape := o.arrayColumns(t, label); shape != nil {
		err = o.tableToArray(p, columns, shape)
	}
	return p, err
}

// findLabel returns the label's column, or -1 if there is none and none is needed.
func (o *opener) findLabel(t *table.Table) (int, error) {
	names := usualLabelColumns
	switch {
	case o.Label != "":
		names = []string{o.Label}
	case o.labelColumn != "":
		names = []string{o.labelColumn} // the test set follows the training set
	case o.Like != nil && o.Like.Columns != nil:
		names = []string{o.Like.LabelName}
	case o.Like != nil:
		names = append([]string{o.Like.LabelName}, names...)
	}
	if o.noLabels && !t.Headed && len(t.Columns) == inputColumns(*o.Like) {
		return -1, nil
	}
	for _, name := range names {
		if column := t.Find(name); column >= 0 {
			if o.Label == "" && o.Like == nil {
				o.notef("the label is column %q (--label)", t.Columns[column].Name)
			}
			o.labelColumn = t.Columns[column].Name
			return column, nil
		}
	}
	switch {
	case !t.Headed && o.Label == "" && len(t.Columns) == 1+mnistSide*mnistSide:
		return 0, nil
	case o.noLabels:
		return -1, nil
	case len(t.Columns) == 1:
		return 0, unlabelledError{fmt.Errorf("%s has only one column: cells must be separated by commas, semicolons, tabs or |", t.Name)}
	case len(names) == 1:
		return 0, unlabelledError{fmt.Errorf("%s has no column %q for the label (--label); its columns are %s", t.Name, names[0], words.List(t.Names()))}
	}
	return 0, unlabelledError{fmt.Errorf("%s: say which column to predict with --label; the columns are %s", t.Name, words.List(t.Names()))}
}

// inputColumns is the width of a table that holds the input and nothing else.
func inputColumns(s Schema) int {
	if s.Columns != nil {
		return len(s.Columns)
	}
	count, _ := tensor.Elements(tensor.Input(s).Shape)
	return count
}

func (o *opener) readLabelColumn(p *piece, column int) error {
	t, c := p.table, &p.table.Columns[column]
	classes := o.Task == taskClassification || len(o.Classes) > 0 || o.Like != nil && len(o.Like.Classes) > 0
	numeric := c.IsNumeric() && (c.Texts == 0 || !classes) || o.Task == taskRegression
	if c.IsNumeric() {
		if err := t.CheckMark(column); err != nil {
			return err
		}
	}
	for row := range t.Len() {
		cell, err := t.Cell(row, column)
		if err != nil {
			return p.at(row, err)
		}
		value := 0.0
		if cell == "" || c.IsNumeric() && table.IsMissing(cell) {
			err = fmt.Errorf("the label, %.80q, is empty", c.Name)
		} else if numeric {
			if value, err = c.Number(cell); err != nil {
				err = fmt.Errorf("label %.80q is not a finite number, as the others are; if it names a class, use --task classification", cell)
			}
		}
		if numeric {
			p.labels.numbers = append(p.labels.numbers, value)
		} else {
			p.labels.texts = append(p.labels.texts, unique.Make(category(c, cell)).Value())
		}
		if err != nil {
			if err := o.drop(p, row, err); err != nil {
				return err
			}
		}
	}
	return nil
}

// category spells a cell so that 1 and 1.0, or two encodings of é, are one value.
func category(c *table.Column, cell string) string {
	if cell != "" && cell[0] <= '9' {
		if value, ok := c.Parse(cell); ok && math.Abs(value) < 1<<53 {
			return formatNumber(value)
		}
	}
	if strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false") {
		return strings.ToLower(cell) // a spreadsheet saves them in capitals
	}
	return norm.NFC.String(strings.ReplaceAll(cell, "\u00a0", " "))
}

// arrayColumns returns the columns that make an array, and the shape of its rows, or nil for an ordinary table.
func (o *opener) arrayColumns(t *table.Table, label int) (columns, shape []int) {
	if o.Like != nil && o.Like.Columns != nil {
		return nil, nil
	}
	ignored := map[int]bool{label: true}
	for _, name := range o.Ignore {
		ignored[t.Find(name)] = true
	}
	named, plain := true, true
	for i, c := range t.Columns {
		if ignored[i] || t.Headed && (idColumn.MatchString(c.Name) || c.Numbers+c.Texts == 0 && t.Len() > 0) {
			continue
		}
		columns = append(columns, i)
		named, plain = named && pixelColumn.MatchString(c.Name), plain && c.IsNumeric() && !c.HasFractions()
	}
	count := len(columns)
	switch area := o.ImageHeight * o.ImageWidth; {
	case count == 0:
		return nil, nil
	case o.Like != nil && (count == inputColumns(*o.Like) || tensor.Input(*o.Like).Name != tensor.ImageField):
		return columns, []int{count}
	case area > 0 && (count == area || count == 3*area):
		return columns, []int{o.ImageHeight, o.ImageWidth, count / area}
	case named || o.Like != nil || plain && count == mnistSide*mnistSide:
		return columns, squareShape(count, 1, nil)
	}
	return nil, nil
}

func (o *opener) tableToArray(p *piece, columns, shape []int) error {
	t := p.table
	isImage := len(shape) == 3 || tensor.Input(*o.Like).Name == tensor.ImageField
	a := &array.Array{Name: t.Name, Type: array.Uint8, Count: t.Len(), Shape: shape}
	for _, column := range columns {
		if err := t.CheckMark(column); err != nil {
			return err
		}
		if !isImage || t.Columns[column].HasFractions() {
			a.Type = array.Float32
		}
	}
	a.Stride = int64(a.RowSize())
	row := rawmem.Alloc(a.RowSize())
	var cells []string
	var err error
	a.Blob, err = o.pool.Spool(func(out io.Writer) error {
		w := bufio.NewWriterSize(out, 64<<10)
		for index := range t.Len() {
			if cells, err = t.Row(index, cells); err == nil {
				err = parseRow(row, a.Type, t, columns, cells)
			}
			if err != nil {
				clear(row)
				err = o.drop(p, index, err)
			}
			_, writeErr := w.Write(row)
			if err := errors.Join(err, writeErr, o.ctx.Err()); err != nil {
				return err
			}
		}
		return w.Flush()
	})
	p.table, p.array, p.labels.indices = nil, a, isImage && p.labels.texts == nil
	return err
}

func parseRow(dst []byte, as array.Type, t *table.Table, columns []int, cells []string) error {
	for i, column := range columns {
		c := &t.Columns[column]
		value, ok := c.Parse(cells[column])
		switch {
		case as == array.Float32 && ok && math.Abs(value) <= math.MaxFloat32:
			rawmem.As[float32](dst)[i] = float32(value)
		case as == array.Float32:
			return fmt.Errorf("%.80q in column %.80q is not a finite number", cells[column], c.Name)
		case ok && value >= 0 && value <= 255:
			dst[i] = byte(value)
		default:
			return fmt.Errorf("%.80q in column %.80q is not a pixel from 0 to 255", cells[column], c.Name)
		}
	}
	return nil
}
