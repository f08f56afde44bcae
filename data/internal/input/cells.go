package input

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// boundColumn is a column of the schema, as one table has it.
type boundColumn struct {
	tensor.Column
	from  *table.Column
	place int
	// order is that of this table's dates, which may not be training's.
	order     string
	onlyClock bool
	// continues is set for a Part that is not its date's first.
	continues bool
	zones     []*time.Location
	synonyms  map[string]string
	// asOlder is set for a column of numbers if [SkipsAsOlder].
	asOlder bool
}

// SkipsAsOlder reports a run that began before tensor.WholeTables, and left out the rows that it could not read then.
func SkipsAsOlder(r *dataset.Request) bool {
	return r.SkipBad && !r.NoLabels && r.Version() < tensor.WholeTables
}

// bind prepares a column for reading, apart from what depends on the table.
func bind(c tensor.Column) (boundColumn, error) {
	b := boundColumn{Column: c, order: c.DateOrder, onlyClock: c.Part != tensor.Trend}
	if c.Part == "" && len(c.Categories) > 1 { // until it is fitted, it has one
		b.synonyms = spelling.Synonyms(c.Categories)
	}
	for _, name := range c.Zones {
		zone, err := spelling.Location(name)
		if err != nil {
			return b, fmt.Errorf("the run's column %.80q: %w", c.Name, err)
		}
		b.zones = append(b.zones, zone)
	}
	return b, nil
}

// bindColumns finds each of the columns in a part's table.
func bindColumns(r *dataset.Request, p *dataset.Part, columns []tensor.Column) ([]boundColumn, error) {
	t, ok := p.Inputs.(Table)
	if !ok {
		return nil, fmt.Errorf("%s does not have the columns of the other tables", p.Name)
	}
	bound := make([]boundColumn, len(columns))
	var missing []string
	for i, c := range columns {
		b := &bound[i]
		if i > 0 && c.Name == columns[i-1].Name {
			*b = bound[i-1]
			b.Column, b.continues = c, true
			continue
		}
		var err error
		if *b, err = bind(c); err != nil {
			return nil, err
		}
		if b.place = t.Find(c.Name); b.place < 0 {
			missing = append(missing, c.Name)
			continue
		}
		if b.from = &t.Columns[b.place]; c.Part == tensor.Trend {
			if b.order, err = t.DateOrder(b.place, r.DateOrder, c.DateOrder); err != nil && r.Schema == nil {
				err = fmt.Errorf("%w; if it is no date, name the column in --categorical or --ignore", err)
			}
		} else if c.Categories == nil {
			b.asOlder, err = c.Part == "" && SkipsAsOlder(r), t.CheckMarkLike(b.place, c.DecimalComma)
		}
		if err != nil {
			return nil, err
		}
	}
	if missing != nil {
		return nil, fmt.Errorf("%s lacks columns of the training data: %s; it has %s%s",
			t.Name, words.List(missing), words.List(t.Names()), t.Advice)
	}
	return bound, nil
}

// neverFails reports whether every cell of the column is known to be readable.
func (b *boundColumn) neverFails() bool {
	return b.Part == "" && (b.Categories != nil || b.from.OnlyNumbers() && !b.asOlder)
}

// value is what a cell is to a column. category holds only as long as the cell does.
type value struct {
	category string
	number   float64 // less the column's Offset
	missing  bool
	moment   table.Moment // of a Trend
}

// rowReader reads the values of rows, for one goroutine.
type rowReader struct {
	table.Cursor
	date date // the last one read
}

// read gives a cell's value. The Parts of a date must be read in order.
func (rr *rowReader) read(b *boundColumn, cell string) (value, error) {
	if b.asOlder {
		if err := b.from.CheckAsOlder(cell); err != nil {
			return value{}, err
		}
	}
	switch {
	case b.Part != "":
		return rr.readPart(b, cell)
	case b.Verbatim:
		return b.respell(Written(cell)), nil
	case b.Categories != nil:
		return b.respell(Category(b.from, cell)), nil
	case table.IsMissing(cell):
		return value{missing: true}, nil
	}
	number, err := b.from.Number(cell)
	if err != nil && tensor.IsYesOrNo(&b.Column) {
		if truth, ok := spelling.Truths[strings.ToLower(cell)]; ok {
			return value{number: map[bool]float64{true: 1}[truth]}, nil
		}
	}
	return value{number: number - b.Offset}, err
}

// respell gives training's spelling of a category.
func (b *boundColumn) respell(category string) value {
	if len(b.synonyms) > 0 {
		if _, known := slices.BinarySearch(b.Categories, category); !known {
			if same, ok := b.synonyms[strings.ToLower(category)]; ok {
				category = same
			}
		}
	}
	return value{category: category}
}

// encode sets a value's features, which are zero, and returns their number. A category that training never saw sets none.
func encode(c *tensor.Column, v value, features []float32) int {
	switch {
	case c.Categories != nil:
		if i, ok := slices.BinarySearch(c.Categories, v.category); ok && c.Indexed {
			features[0] = float32(i + 1)
		} else if ok {
			features[i] = 1
		}
	case v.missing:
		if features[0] = c.Fill; c.MarkEmpty {
			features[1] = 1
		}
	default:
		features[0] = float32(v.number)
	}
	return tensor.Width(c)
}

// Category spells a cell so that 1 and 1.0, or two encodings of é, are one value.
func Category(c *table.Column, cell string) string {
	if number, ok := categoryNumber(c, cell); ok {
		return tensor.FormatNumber(number)
	}
	return Text(cell)
}

func categoryNumber(c *table.Column, cell string) (float64, bool) {
	if cell == "" || cell[0] > '9' || cell[len(cell)-1]|0x20-'a' < 26 { // a band such as $50K keeps its name
		return 0, false
	}
	number, ok := c.Parse(cell)
	return number, ok && math.Abs(number) < 1<<53
}

var wholeWithPoint = regexp.MustCompile(`^-?(0|[1-9]\d*)\.0+$`)

// Written is Category for a column that is tensor.Column.Verbatim.
func Written(cell string) string {
	cell = table.Unwrap(cell)
	if whole, fraction, _ := strings.Cut(cell, "."); strings.HasPrefix(fraction, "0") && wholeWithPoint.MatchString(cell) {
		return whole // pandas adds the point to a column that has gaps
	}
	return Text(cell)
}

// Text spells a cell so that what looks the same is the same.
func Text(cell string) string {
	for _, truth := range [...]string{"true", "false"} {
		if strings.EqualFold(cell, truth) { // a spreadsheet saves them in capitals
			return truth
		}
	}
	return norm.NFC.String(strings.ReplaceAll(cell, "\u00a0", " "))
}

// eachValue visits the values of a source's table rows in the columns, which do not begin within a date.
// It passes over cells that cannot be read, which are reported elsewhere. pick gives the examples, of which there are count.
func eachValue(
	r *dataset.Request, e *dataset.Examples, all []tensor.Column, from, to, count int, pick func(int) int,
	visit func(column int, b *boundColumn, cell string, v value),
) error {
	var bound []boundColumn
	var current *dataset.Part
	var reader rowReader
	for i := range count {
		p, index := e.Locate(pick(i))
		t, ok := p.Inputs.(Table)
		if !ok {
			continue
		}
		var err error
		if i%256 == 0 {
			if err = r.Ctx.Err(); from == 0 {
				r.ReportProgress("measuring the columns of "+p.Name, int64(i), int64(count))
			}
		}
		if err == nil && p != current {
			current = p
			bound, err = bindColumns(r, p, all)
		}
		if err != nil {
			return err
		}
		cells, err := reader.Row(t.Table, index)
		if err != nil {
			return err
		}
		for column := from; column < to; column++ {
			b := &bound[column]
			if v, err := reader.read(b, cells[b.place]); err == nil {
				visit(column, b, cells[b.place], v)
			}
		}
	}
	return nil
}

func inOrder(i int) int { return i }
