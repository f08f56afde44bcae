package input

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Table is inputs stored as the rows of a table. Its columns become features.
type Table struct{ *table.Table }

const (
	// A column with more values than mostCategories becomes an index.
	mostCategories = 1000
	maxCategories  = 1_000_000
	maxFeatures    = 1 << 20
	// Below this many rows, all-different values say nothing about a column.
	fewestToJudge = 20
)

// IDColumn matches the names of columns that number the rows. column1 is the unnamed index that pandas and R write.
var IDColumn = regexp.MustCompile(`(?i:^(column1|unnamed: 0(\.\d+)?|level_0|index|idx|row|id|.*[-_ ]id|#|` +
	`((row|record|serial|s[lr]?)[-_. ]*)?(no|nr)\.?|(row|record|serial)[-_. ]*(id|num|number|names?)))$|[a-z]I[dD]$`)

// FeaturesOf is the field that the columns give.
func FeaturesOf(columns []tensor.Column) tensor.Field {
	count := 0
	for i := range columns {
		count += tensor.Width(&columns[i])
	}
	return tensor.Field{Name: tensor.FeaturesField, DType: dtype.Float32, Shape: []int{count}}
}

// Describe chooses the columns.
func (t Table) Describe(r *dataset.Request, train, test []*dataset.Part) (tensor.Schema, error) {
	var schema tensor.Schema
	if r.ImageHeight != 0 {
		return schema, fmt.Errorf("%s: its columns are not the pixels of %d×%d images", t.Name, r.ImageHeight, r.ImageWidth)
	}
	ignored, err := t.ignoredColumns(r, train, test)
	if err != nil {
		return schema, err
	}
	t.ignorePersonal(r, ignored)
	text, err := t.chooseText(r, ignored)
	if err != nil {
		return schema, err
	} else if text != nil {
		schema.Tokenization = &tensor.Tokenization{Columns: text}
	}
	schema.Columns, err = t.chooseColumns(r, ignored, train, test)
	if err == nil && schema.Columns == nil && text == nil {
		err = fmt.Errorf("%s has no columns to learn from besides the label", t.Name)
	}
	schema.Fields = []tensor.Field{inputOf(schema.Columns)}
	return schema, err
}

// inputOf is the first field of a table. Without columns that give features, the text takes their place.
func inputOf(columns []tensor.Column) tensor.Field {
	if columns == nil {
		return tensor.TokenField(tensor.TokensField)
	}
	return FeaturesOf(columns)
}

// findGiven finds a column that an option names.
func (t Table) findGiven(name string) (int, error) {
	if place := t.Find(name); place >= 0 {
		return place, nil
	}
	return 0, fmt.Errorf("%s has no column %q; its columns are %s", t.Name, name, words.List(t.Names()))
}

func (t Table) isCategorical(r *dataset.Request, column string) bool {
	return slices.ContainsFunc(r.Categorical, func(name string) bool { return t.Find(name) == t.Find(column) })
}

// mergedCounts is what a column holds in all the parts, of which t is the first.
func (t Table) mergedCounts(place int, parts []*dataset.Part) table.Column {
	c := t.Columns[place]
	for _, p := range parts[1:] {
		if more, ok := p.Inputs.(Table); ok && more.Find(c.Name) >= 0 {
			c = c.Merged(&more.Columns[more.Find(c.Name)])
		}
	}
	return c
}

// ignoredColumns returns the places of the columns that are not to be learnt from.
func (t Table) ignoredColumns(r *dataset.Request, train, test []*dataset.Part) (map[int]bool, error) {
	ignored := map[int]bool{}
	for _, place := range train[0].LabelColumns {
		ignored[place] = true
	}
	for i, name := range slices.Concat(r.Ignore, r.Categorical, r.Include) {
		isIgnored, fields := i < len(r.Ignore), 0
		for place, c := range t.Columns { // a nested record's name stands for its fields
			if isIgnored && t.Find(name) < 0 && strings.HasPrefix(c.Name, name+".") {
				ignored[place], fields = true, fields+1
			}
		}
		if place, err := t.findGiven(name); err == nil {
			ignored[place] = ignored[place] || isIgnored
		} else if fields == 0 {
			return nil, err
		}
	}
	if r.SplitColumn() == "" {
		return ignored, nil
	}
	c, err := t.splitColumn(r, r.SplitColumn(), train)
	if err == nil && c.Categories != nil && test == nil && !ignored[t.Find(c.Name)] && !t.isCategorical(r, c.Name) {
		ignored[t.Find(c.Name)] = true
		r.Notef("left out column %.80q, as every group of the test set is new to the model (--categorical keeps it)", c.Name)
	}
	return ignored, err
}

// chooseColumns tells numbers from categories and dates. The categories themselves wait until the training split is known.
func (t Table) chooseColumns(r *dataset.Request, ignored map[int]bool, train, test []*dataset.Part) ([]tensor.Column, error) {
	var columns []tensor.Column
	var empty, padded []string
	parts := slices.Concat(train, test)
	for i := range t.Columns {
		c := t.mergedCounts(i, train)
		asked := t.isCategorical(r, c.Name)
		if !ignored[i] && !asked {
			dates, err := t.dateColumns(r, i, &c, parts)
			if err != nil {
				return nil, err
			} else if columns = append(columns, dates...); dates != nil {
				continue
			} else if why := t.WhyNotDates(i); why != "" && !c.MayHoldCodes() {
				return nil, fmt.Errorf("%s in column %.80q is not a date, as most others are; "+
					"correct it, or name the column in --categorical or --ignore", why, c.Name)
			}
		}
		text := tensor.Column{Name: c.Name, Categories: []string{""}}
		text.Verbatim = c.IsPadded() || c.Numbers > 0 && c.Texts > 0
		switch {
		case ignored[i]:
		case c.Numbers+c.Texts == 0 && c.Name == "column"+strconv.Itoa(i+1): // every line ends in a delimiter
		case c.Numbers+c.Texts == 0:
			empty = append(empty, c.Name)
		case asked || !c.IsNumeric() || c.Categorical:
			columns = append(columns, text)
		case c.IsPadded():
			columns, padded = append(columns, text), append(padded, c.Name)
		case c.HoldsCodes():
			r.Notef("column %.80q mixes numbers with many different texts, so it is not read as numbers", c.Name)
			columns = append(columns, text)
		default:
			columns = append(columns, tensor.Column{Name: c.Name})
		}
	}
	for i := range columns {
		columns[i].DecimalComma = t.Columns[t.Find(columns[i].Name)].HasDecimalComma()
	}
	r.NoteList("left out empty columns: %s", empty)
	r.NoteList("read as codes and not as numbers, for their leading zeros: %s", padded)
	return columns, nil
}

var rowReaders = sync.Pool{New: func() any { return new(rowReader) }}

// Decoder encodes rows as the schema's columns say.
func (t Table) Decoder(r *dataset.Request, p *dataset.Part, schema tensor.Schema) (dataset.Decoder, error) {
	d := dataset.Decoder{Provisional: r.Schema == nil && tensor.Input(schema).Mean == nil}
	if schema.Columns == nil || tensor.Size(FeaturesOf(schema.Columns)) != tensor.Size(tensor.Input(schema)) {
		return d, fmt.Errorf("%s is a table of %s, but the training data has %q of shape %v%s",
			p.Name, words.Count(len(t.Columns), "column"), tensor.Input(schema).Name, tensor.Input(schema).Shape, t.Advice)
	}
	bound, err := bindColumns(r, p, schema.Columns)
	if err != nil {
		return d, err
	}
	d.NeedsCheck = slices.ContainsFunc(bound, func(b boundColumn) bool { return !b.neverFails() })
	// Such features are mostly zeros, and far larger than the file. And a check reads each row only once.
	d.Uncached = tensor.LastAxis(tensor.Input(schema)) > 16*len(bound) || r.CheckAll || r.NoLabels
	d.Decode = func(index int, dst []byte) error {
		reader := rowReaders.Get().(*rowReader)
		defer rowReaders.Put(reader)
		cells, err := reader.Row(t.Table, index)
		if err != nil {
			return err
		}
		clear(dst)
		features := rawmem.As[float32](dst)
		for i := range bound {
			b := &bound[i]
			v, err := reader.read(b, cells[b.place])
			if err != nil {
				return withAdvice(r, err)
			}
			features = features[encode(&b.Column, v, features):]
		}
		return nil
	}
	return d, nil
}

// withAdvice names the flags that change a column's kind, unless a run has settled that.
func withAdvice(r *dataset.Request, err error) error {
	if errors.Is(err, table.ErrOtherKind) && r.Schema == nil {
		return fmt.Errorf("%w, or name the column in --categorical or --ignore", err)
	}
	return err
}

func noteTableOptions(r *dataset.Request) {
	if len(r.Categorical) > 0 || len(r.Ignore) > 0 && r.LabelColumn == "" {
		r.Notef("--categorical and --ignore are for tables, and are not used")
	}
}
