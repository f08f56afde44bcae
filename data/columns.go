package data

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	// Text with more values than mostCategories is left out, unless --categorical names it.
	mostCategories = 1000
	maxCategories  = 100_000
	maxFeatures    = 1 << 20
	// Below this many rows, all-different values say nothing about a column.
	fewestToJudge = 20
)

// idColumn matches the names of columns that number the rows. column1 is the unnamed index that pandas and R write.
var idColumn = regexp.MustCompile(`(?i:^(column1|unnamed: 0(\.\d+)?|level_0|index|idx|row|id|.*[-_ ]id|#|` +
	`((row|record|serial|s[lr]?)[-_. ]*)?(no|nr)\.?|(row|record|serial)[-_. ]*(id|num|number|names?)))$|[a-z]I[dD]$`)

// columnWidth is the number of features that the column gives.
func columnWidth(c Column) int {
	switch {
	case c.Categories != nil:
		return len(c.Categories)
	case c.MarkEmpty:
		return 2
	}
	return 1
}

func featuresOf(columns []Column) Field {
	count := 0
	for _, c := range columns {
		count += columnWidth(c)
	}
	return Field{Name: tensor.FeaturesField, DType: Float32, Shape: []int{count}}
}

// chooseColumns tells numbers from categories. The categories themselves wait until the training split is known.
func (o *opener) chooseColumns(train []*piece) ([]Column, error) {
	t := train[0].table
	if o.ImageHeight != 0 {
		return nil, fmt.Errorf("%s: its columns are not the pixels of %d×%d images", t.Name, o.ImageHeight, o.ImageWidth)
	}
	ignored, categorical := map[int]bool{t.Find(train[0].labelName): true}, map[int]bool{}
	for _, given := range []struct {
		names []string
		set   map[int]bool
	}{{o.Ignore, ignored}, {o.Categorical, categorical}} {
		for _, name := range given.names {
			if given.set[t.Find(name)] = true; given.set[-1] {
				return nil, fmt.Errorf("%s has no column %q; its columns are %s", t.Name, name, words.List(t.Names()))
			}
		}
	}
	var columns []Column
	var empty []string
	for i, c := range t.Columns {
		for _, p := range train[1:] {
			if p.table != nil && p.table.Find(c.Name) >= 0 {
				other := p.table.Columns[p.table.Find(c.Name)]
				c.Numbers, c.Texts = c.Numbers+other.Numbers, c.Texts+other.Texts
			}
		}
		switch {
		case ignored[i]:
		case c.Numbers+c.Texts == 0 && c.Name == "column"+strconv.Itoa(i+1): // every line ends in a delimiter
		case c.Numbers+c.Texts == 0:
			empty = append(empty, c.Name)
		case categorical[i] || !c.IsNumeric():
			columns = append(columns, Column{Name: c.Name, Categories: []string{""}})
		case c.HoldsCodes():
			o.notef("column %.80q mixes numbers with many different texts, so all of it is read as text", c.Name)
			columns = append(columns, Column{Name: c.Name, Categories: []string{""}})
		default:
			columns = append(columns, Column{Name: c.Name})
		}
	}
	if len(empty) > 0 {
		o.notef("left out empty columns: %s", words.List(empty))
	}
	if columns == nil {
		return nil, fmt.Errorf("%s has no columns to learn from besides the label", t.Name)
	}
	return columns, nil
}

// findColumns returns where a table has each of the columns.
func findColumns(p *piece, columns []Column) ([]int, error) {
	t := p.table
	if t == nil {
		return nil, fmt.Errorf("%s does not have the columns of the other tables", p.name)
	}
	places := make([]int, len(columns))
	var missing []string
	for i, c := range columns {
		if places[i] = i; t.Headed || len(t.Columns) != len(columns) || p.labelName != "" {
			places[i] = t.Find(c.Name)
		}
		if places[i] < 0 {
			missing = append(missing, c.Name)
		} else if err := t.CheckMark(places[i]); err != nil && c.Categories == nil {
			return nil, err
		}
	}
	if missing != nil {
		return nil, fmt.Errorf("%s lacks columns of the training data: %s; it has %s", t.Name, words.List(missing), words.List(t.Names()))
	}
	return places, nil
}

func (o *opener) tableDecoder(p *piece, schema Schema) (func(int, []byte) error, error) {
	if schema.Columns == nil || tensor.Size(featuresOf(schema.Columns)) != tensor.Size(tensor.Input(schema)) {
		return nil, fmt.Errorf("%s is a table of %s, but the training data has %q of shape %v",
			p.name, words.Count(len(p.table.Columns), "column"), tensor.Input(schema).Name, tensor.Input(schema).Shape)
	}
	places, err := findColumns(p, schema.Columns)
	if err != nil {
		return nil, err
	}
	return func(index int, dst []byte) error {
		cells, err := p.table.Row(index, nil)
		if err != nil {
			return err
		}
		clear(dst)
		features := rawmem.As[float32](dst)
		for i, c := range schema.Columns {
			if err := encodeCell(c, features[:columnWidth(c)], &p.table.Columns[places[i]], cells[places[i]]); err != nil {
				return err
			}
			features = features[columnWidth(c):]
		}
		return nil
	}, nil
}

// encodeCell sets the features of one cell, which are zero. A category that training never saw leaves them so.
func encodeCell(c Column, features []float32, from *table.Column, cell string) error {
	switch {
	case c.Categories != nil:
		if i, ok := slices.BinarySearch(c.Categories, category(from, cell)); ok {
			features[i] = 1
		}
	case table.IsMissing(cell):
		if features[0] = c.Fill; c.MarkEmpty {
			features[1] = 1
		}
	default:
		value, err := from.Number(cell)
		features[0] = float32(value)
		return err
	}
	return nil
}

// eachCell visits the cells of a source's table rows that the schema's columns name.
func (o *opener) eachCell(e *examples, visit func(column int, from *table.Column, cell string)) error {
	var places []int
	var cells []string
	var current *piece
	for i := range e.entries {
		p, index := e.locate(i)
		err := o.ctx.Err()
		if p.table == nil {
			continue
		}
		if err == nil && p != current {
			current = p
			places, err = findColumns(p, e.schema.Columns)
		}
		if err == nil {
			cells, err = p.table.Row(index, cells)
		}
		if err != nil {
			return err
		}
		for column, place := range places {
			visit(column, &p.table.Columns[place], cells[place])
		}
	}
	return nil
}

// tally is what the training split holds in one column.
type tally struct {
	moments
	categories map[string]bool
	ids        []float64 // the values, if the name is that of an identifier
	isID       bool
}

func (t *tally) add(c Column, from *table.Column, cell string) {
	if c.Categories != nil {
		if name := category(from, cell); len(t.categories) <= maxCategories && !t.categories[name] {
			t.categories[strings.Clone(name)] = true
		}
	} else if value, ok := from.Parse(cell); ok {
		t.moments.add(value)
		if t.isID = t.isID && value == math.Trunc(value); t.isID {
			t.ids = append(t.ids, value)
		}
	}
}

// fitColumns finds the categories, means and deviations, and leaves out columns that only identify a row.
func (o *opener) fitColumns(schema *Schema, train *examples) error {
	first, rows := train.pieces[0].table, train.Len()
	tallies := make([]tally, len(schema.Columns))
	for i, c := range schema.Columns {
		tallies[i] = tally{categories: map[string]bool{}, isID: first.Headed && idColumn.MatchString(c.Name)}
	}
	err := o.eachCell(train, func(i int, from *table.Column, cell string) { tallies[i].add(schema.Columns[i], from, cell) })
	if err != nil {
		return err
	}
	var columns []Column
	var mean, std []float32
	features := 0
	var identifiers, encoded, filled []string
	for i, c := range schema.Columns {
		t := &tallies[i]
		slices.Sort(t.ids)
		distinct := len(t.categories)
		asked := slices.ContainsFunc(o.Categorical, func(name string) bool { return first.Find(name) == first.Find(c.Name) })
		switch {
		case asked && distinct > maxCategories:
			return fmt.Errorf("%s: column %q has more than %s categories, the limit", first.Name, c.Name, words.Thousands(maxCategories))
		case !asked && (distinct > mostCategories || distinct > fewestToJudge && 2*distinct > rows),
			t.isID && rows >= fewestToJudge && len(slices.Compact(t.ids)) == rows:
			identifiers = append(identifiers, c.Name)
			continue
		case c.Categories != nil:
			c.Categories = slices.Sorted(maps.Keys(t.categories))
			o.noteLookalikes(c.Categories, "categories")
			encoded = append(encoded, fmt.Sprintf("%.60s (%d)", c.Name, distinct))
		default:
			c.Fill, c.MarkEmpty = t.mean(), t.count < rows
			mean, std = append(mean, t.mean()), append(std, t.std(rows))
			if c.MarkEmpty {
				filled = append(filled, fmt.Sprintf("%.60s (%s)", c.Name, words.Thousands(rows-t.count)))
			}
		}
		columns = append(columns, c)
		// Features that are 0 or 1 stay so: standardising would blow up the rare ones.
		for features += columnWidth(c); len(mean) < features; {
			mean, std = append(mean, 0), append(std, 1)
		}
		if len(mean) > maxFeatures {
			return fmt.Errorf("%s: the columns give more than %s features, the limit: leave some out with --ignore", first.Name, words.Thousands(maxFeatures))
		}
	}
	if columns == nil {
		return fmt.Errorf("%s: nothing to learn from, as these columns are identifiers or free text: %s; "+
			"if they name images, put those in one folder for each class", first.Name, words.List(identifiers))
	}
	o.noteList("left out, as identifiers or free text (--categorical keeps text): %s", identifiers)
	o.noteList("categories, one feature for each value: %s", encoded)
	o.noteList("empty cells take the training mean, and set a feature that says so: %s", filled)
	schema.Columns, schema.Fields[0] = columns, featuresOf(columns)
	schema.Fields[0].Mean, schema.Fields[0].Std = mean, std
	return nil
}

func (o *opener) noteList(format string, names []string) {
	if len(names) > 0 {
		o.notef(format, words.List(names))
	}
}

// noteUnseen reports cells of a kind that the training split did not have.
func (o *opener) noteUnseen(e *examples) {
	columns := e.schema.Columns
	if columns == nil {
		return
	}
	counts := make([]int, len(columns))
	// A row that cannot be read is reported when it is needed.
	_ = o.eachCell(e, func(i int, from *table.Column, cell string) {
		if c := columns[i]; c.Categories == nil && !c.MarkEmpty && table.IsMissing(cell) {
			counts[i]++
		} else if c.Categories != nil {
			if _, known := slices.BinarySearch(c.Categories, category(from, cell)); !known {
				counts[i]++
			}
		}
	})
	var unseen, empty []string
	for i, count := range counts {
		text := fmt.Sprintf("%.60s (%s)", columns[i].Name, words.Thousands(count))
		if count > 0 && columns[i].Categories != nil {
			unseen = append(unseen, text)
		} else if count > 0 {
			empty = append(empty, text)
		}
	}
	o.noteList("categories that training did not see set no feature: %s", unseen)
	o.noteList("empty cells outside the training split take its mean: %s", empty)
}
