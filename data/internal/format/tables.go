package format

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

var (
	usualLabelColumns = []string{"label", "target", "class", "y", "labels", "tags"}
	pixelColumn       = regexp.MustCompile(`(?i)^((pixel|pix|px)[-_ ]?\d+(_\d+)?|\d+x\d+)$`)
)

func tableOptions(r *dataset.Request) table.Options {
	// A cell that says y is too common to mark the header.
	options := table.Options{Known: slices.Concat([]string{r.Label}, strings.Split(r.Label, ","), usualLabelColumns[:3], usualLabelColumns[4:5]), Reject: r.Reject}
	options.Header, options.MostRows, options.KeepSpace, r.ReadsTables = r.Header, r.MostRows, r.KeepSpace, true
	if options.Known = append(options.Known, r.Text...); r.IsLanguage() {
		options.Known = append(options.Known, "text", "prompt", "instruction", "question", "input")
		options.KeepSpace = r.Version() >= tensor.WholeTables
	}
	if r.IsTagging() {
		options.Known, options.KeepSpace = slices.Concat(options.Known, tokenColumns, taggedTextColumns[:1]), true
	}
	options.Older, options.KeepEmpty = r.Version() < tensor.WholeTables, r.NoLabels
	if r.Decimal != "" {
		options.Decimal = r.Decimal[0]
	}
	if r.Schema != nil {
		options.Known = append(options.Known, r.Schema.LabelName, r.Schema.InputName)
		names := columnsRead(*r.Schema)
		options.Known = append(options.Known, names[:min(len(names), 8)]...)
		options.SeldomHeaded = r.NoLabels && hadNoHeader(*r.Schema)
	}
	return options
}

// tablePart finds a table's labels, whatever its format. A table of pixels, or one for a run that was not
// trained on a table, becomes an array, and one that lists photos becomes those.
// path is empty for rows in memory. read gives the table again.
func tablePart(r *dataset.Request, t *table.Table, path string, read func(*dataset.Request) (*table.Table, error)) (_ *dataset.Part, err error) {
	if r.IsTagging() {
		return entityPart(r, t)
	}
	if r.Version() >= tensor.RichTables {
		if t, err = t.WithoutTotals(r.Pool, r.Version() < tensor.WholeTables); err != nil {
			return nil, err
		}
	}
	for _, note := range t.Notes {
		r.Notef("%s", note)
	}
	if !t.Headed {
		nameColumns(r, t)
	}
	p := &dataset.Part{
		Name: t.Name, Count: t.Len(), Place: t.Place, Inputs: input.Table{Table: t}, Digest: sync.OnceValues(t.Blob.Digest),
	}
	p.AsWritten = func(name string) ([]string, error) { return columnAsWritten(*r, t, name, read) }
	if r.IsLanguage() {
		return p, nil
	}
	isFirst := r.LabelColumn == ""
	label, err := findLabel(r, t)
	if isFirst {
		err = cmp.Or(checkAnnotationColumns(r, t, label), err)
	}
	if err != nil {
		return nil, err
	}
	p.LabelName, p.LabelColumns = joinNames(t, label), label
	if r.IsForecast() {
		return p, nil
	}
	if !r.NoLabels {
		if err := readTableLabels(r, p, t, label, isFirst); err != nil {
			return nil, err
		}
	}
	if photos, err := findPhotoColumn(r, t, path, label); err != nil {
		return nil, err
	} else if photos != nil {
		return p, readPhotos(r, p, t, photos)
	}
	if columns, shape := arrayColumns(r, t, label); shape != nil {
		err = tableToArray(r, p, t, columns, shape)
	}
	return p, err
}

// columnAsWritten gives a cell for each of t's rows. It reads the file again, since t's own cells are trimmed.
func columnAsWritten(r dataset.Request, t *table.Table, name string, read func(*dataset.Request) (*table.Table, error)) ([]string, error) {
	place := t.Find(name)
	if place < 0 {
		return nil, fmt.Errorf("%s has no column %.80q; its columns are %s", t.Name, name, words.List(t.Names()))
	}
	r.KeepSpace = true
	spaced, err := read(&r)
	if err != nil {
		return nil, err
	}
	cells, same := make([]string, t.Len()), 0
	for row := 0; row < len(cells) && err == nil; row++ {
		for same < spaced.Len() && spaced.Place(same) != t.Place(row) { // t may have lost a row of totals
			same++
		}
		if same < spaced.Len() && place < len(spaced.Columns) {
			cells[row], err = spaced.Cell(same, place)
		} else {
			cells[row], err = t.Cell(row, place)
		}
	}
	return cells, err
}

var numberedColumn = regexp.MustCompile(`^column\d+$`)

// hadNoHeader reports whether a run trained on a table without one.
func hadNoHeader(s tensor.Schema) bool {
	return !slices.ContainsFunc(append(columnsRead(s), strings.Split(s.LabelName, ",")...), func(name string) bool { return !numberedColumn.MatchString(name) })
}

// nameColumns deals with a table that has no header. Its columns go by their position only if the run's did too.
func nameColumns(r *dataset.Request, t *table.Table) {
	r.Notef("%s: no header, so the columns are called column1 to column%d (--header)", t.Name, len(t.Columns))
	switch {
	case r.Schema == nil || !readsColumns(*r.Schema):
	case !hadNoHeader(*r.Schema):
		t.Advice += "; start the file with a header that names them"
	case r.NoLabels && len(t.Columns) == inputColumns(*r.Schema): // the label is left out
		t.Rename(slices.SortedFunc(slices.Values(columnsRead(*r.Schema)), func(a, b string) int {
			return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
		}))
	}
}

// findLabel returns the label's columns, or nil if there is none and none is needed.
func findLabel(r *dataset.Request, t *table.Table) ([]int, error) {
	names := usualLabelColumns
	switch {
	case r.Label != "":
		names = []string{r.Label}
	case r.LabelColumn != "":
		names = []string{r.LabelColumn} // the test set follows the training set
	case r.Schema != nil && readsColumns(*r.Schema) && r.Schema.LabelName != "":
		names = []string{r.Schema.LabelName}
	case r.Schema != nil:
		names = append([]string{r.Schema.LabelName}, names...)
	}
	if r.NoLabels && !t.Headed && len(t.Columns) == inputColumns(*r.Schema) {
		return nil, nil
	}
	var missing string
	for _, name := range names {
		var columns []int
		if columns, missing = findColumns(t, name); columns != nil {
			if r.Label == "" && r.Schema == nil {
				r.Notef("the label is column %q (--label)", joinNames(t, columns))
			}
			r.LabelColumn = joinNames(t, columns)
			return columns, nil
		}
	}
	const mostListed = 50 // the label is often the last column
	columns := words.ListAtMost(mostListed, t.Names())
	if !t.Headed {
		columns = fmt.Sprintf("column1 to column%d, as it has no header", len(t.Columns))
	}
	switch {
	case !t.Headed && r.Label == "" && len(t.Columns) == 1+input.MNISTSide*input.MNISTSide:
		return []int{0}, nil
	case r.NoLabels:
		return nil, nil
	case len(t.Columns) == 1:
		return nil, unlabelledf("%s has only one column, and so no label%s", t.Name, t.Advice)
	case len(names) == 1:
		return nil, unlabelledf("%s has no column %q for the label (--label); its columns are %s%s",
			t.Name, missing, columns, t.Advice)
	}
	return nil, unlabelledf("%s: say which column to predict with --label; the columns are %s%s",
		t.Name, columns, t.Advice)
}

func joinNames(t *table.Table, columns []int) string {
	var names []string
	for _, column := range columns {
		names = append(names, t.Columns[column].Name)
	}
	return strings.Join(names, ",")
}

func readsColumns(s tensor.Schema) bool {
	return s.Columns != nil || s.Tokenization != nil || s.Forecast != nil
}

// columnsRead names the columns that a run reads, those of text last.
func columnsRead(s tensor.Schema) []string {
	names := tensor.ColumnNames(s.Columns)
	if f := s.Forecast; f != nil {
		names = slices.Concat([]string{f.Time.Name}, f.Series, tensor.ColumnNames(f.Covariates))
	}
	if s.Tokenization != nil {
		names = append(names, s.Tokenization.Columns...)
	}
	return names
}

// inputColumns is the width of a table that holds the input and nothing else.
func inputColumns(s tensor.Schema) int {
	if readsColumns(s) {
		return len(columnsRead(s))
	}
	count, _ := tensor.Elements(tensor.Input(s).Shape)
	return count
}

// arrayColumns returns the columns that make an array, and the shape of its rows, or nil for an ordinary table.
func arrayColumns(r *dataset.Request, t *table.Table, label []int) (columns, shape []int) {
	if r.Schema != nil && readsColumns(*r.Schema) {
		return nil, nil
	}
	ignored := map[int]bool{}
	for _, name := range r.Ignore {
		ignored[t.Find(name)] = true
	}
	named, plain := true, true
	for i, c := range t.Columns {
		if ignored[i] || slices.Contains(label, i) || t.Headed && (input.IDColumn.MatchString(c.Name) || c.Numbers+c.Texts == 0 && t.Len() > 0) {
			continue
		}
		columns = append(columns, i)
		named, plain = named && pixelColumn.MatchString(c.Name), plain && c.IsNumeric() && !c.HasFractions()
	}
	count := len(columns)
	switch area := r.ImageHeight * r.ImageWidth; {
	case count == 0:
		return nil, nil
	case r.Schema != nil && (count == inputColumns(*r.Schema) || tensor.Input(*r.Schema).Name != tensor.ImageField):
		return columns, []int{count}
	case area > 0 && (count == area || count == 3*area):
		return columns, []int{r.ImageHeight, r.ImageWidth, count / area}
	case named || r.Schema != nil || plain && count == input.MNISTSide*input.MNISTSide:
		return columns, squareShape(count, 1, nil)
	}
	return nil, nil
}

func tableToArray(r *dataset.Request, p *dataset.Part, t *table.Table, columns, shape []int) error {
	isImage := len(shape) == 3 || tensor.Input(*r.Schema).Name == tensor.ImageField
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
	var cursor table.Cursor
	var err error
	a.Blob, err = r.Pool.Spool(func(out io.Writer) error {
		w := bufio.NewWriterSize(out, 64<<10)
		for index := range t.Len() {
			cells, err := cursor.Row(t, index)
			if err == nil {
				err = parseRow(row, a.Type, t, columns, cells)
			}
			if err != nil {
				clear(row)
				err = r.Drop(p, index, err)
			}
			_, writeErr := w.Write(row)
			if err := errors.Join(err, writeErr, r.Ctx.Err()); err != nil {
				return err
			}
		}
		return w.Flush()
	})
	p.Inputs, p.Labels.Indices = input.Array{Array: a}, isImage && p.Labels.Texts == nil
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
