package format

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

func readLabelColumn(r *dataset.Request, p *dataset.Part, t *table.Table, column int) error {
	c := &t.Columns[column]
	classes := r.Task == dataset.Classification || len(r.Classes) > 0 || r.Like != nil && len(r.Like.Classes) > 0
	numeric := c.IsNumeric() && (c.Texts == 0 || !classes) || r.Task == dataset.Regression
	if c.IsNumeric() {
		if err := t.CheckMark(column); err != nil {
			return err
		}
	}
	names, err := writtenClasses(r, t, column, classes)
	if err != nil {
		return err
	}
	if p.Labels.Classes = c.Classes; r.Task == dataset.Regression {
		p.Labels.Classes = nil
	} else if c.Classes != nil {
		names = nil
	}
	asText := names != nil || !numeric
	if asText {
		numeric, p.Labels.Texts = numeric && c.Texts == 0, make([]string, 0, t.Len())
	} else {
		p.Labels.Numbers = make([]float64, 0, t.Len())
	}
	if names == nil {
		names = map[string]string{}
	}
	var cursor table.Cursor
	gaps := map[string]int{}
	for row := range t.Len() {
		cell, err := cursor.Cell(t, row, column)
		if err != nil {
			return p.At(row, err)
		}
		value := 0.0
		if cell == "" || c.IsNumeric() && table.IsMissing(cell) {
			err = fmt.Errorf("the label, %.80q, is empty", c.Name)
		} else if numeric {
			if value, err = c.Number(cell); err != nil {
				err = notNumberLabel(r, c, cell)
			}
		}
		if asText {
			name, known := names[cell]
			if !known {
				name = strings.Clone(input.Category(c, cell))
				names[strings.Clone(cell)] = name
			}
			if p.Labels.Texts = append(p.Labels.Texts, name); err == nil && looksMissing(name) {
				gaps[name]++
			}
		} else {
			p.Labels.Numbers = append(p.Labels.Numbers, value)
		}
		if err != nil {
			if err := r.Drop(p, row, err); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(gaps)) {
		if r.Like == nil {
			r.Notef("warning: %s: the label is %q in %s, which makes it a class; if it stands for no label, delete those rows",
				t.Name, name, words.Count(gaps[name], "row"))
		}
	}
	return nil
}

func looksMissing(label string) bool {
	return table.IsMissing(label) || slices.ContainsFunc([]string{"nan", "n/a", "null", "n.a."}, func(gap string) bool {
		return strings.EqualFold(gap, label)
	})
}

func notNumberLabel(r *dataset.Request, c *table.Column, cell string) error {
	problem := fmt.Sprintf("label %.80q is not a finite number, as the others are", cell)
	if !c.IsNumeric() {
		problem = fmt.Sprintf("label %.80q is not a finite number, as regression needs", cell)
	}
	if r.Like != nil {
		return fmt.Errorf("%s; correct it", problem)
	}
	return fmt.Errorf("%s; if it names a class, use --task classification", problem)
}

// writtenClasses gives the class of each cell, where reading them as numbers would join two classes or rename one.
// Otherwise it is nil. classes is set if the task is known to be classification.
func writtenClasses(r *dataset.Request, t *table.Table, column int, classes bool) (map[string]string, error) {
	c := &t.Columns[column]
	guessed := !classes && r.Task == "" && r.Like == nil
	codes := guessed && (c.IsPadded() || c.Categorical || !c.IsNumeric())
	if r.Version() < tensor.RichTables || c.Numbers == 0 || !classes && !codes && (!guessed || !c.HasLongNumbers()) {
		return nil, nil
	}
	most := dataset.MaxClasses
	if !classes && !codes {
		most = dataset.MostGuessedClasses
	}
	names, allWhole := map[string]string{}, c.Texts == 0
	var cursor table.Cursor
	for row := range t.Len() {
		cell, err := cursor.Cell(t, row, column)
		if err != nil {
			return nil, err
		}
		if _, known := names[cell]; !known {
			if names[strings.Clone(cell)] = ""; len(names) > most {
				return nil, nil
			}
			value, _ := c.Parse(cell)
			allWhole = allWhole && value == math.Trunc(value)
		}
	}
	differs := codes
	for cell := range names {
		names[cell] = className(c, cell, allWhole, names)
		differs = differs || names[cell] != input.Category(c, cell) || len(cell) > 15
	}
	if !differs {
		return nil, nil
	}
	return names, nil
}

// className keeps a number's digits as they are written, but for 2.0 among whole numbers, or beside 2.
func className(c *table.Column, cell string, allWhole bool, cells map[string]string) string {
	written, plain := c.WithPoint(table.Unwrap(cell))
	if _, isNumber := c.Parse(cell); !isNumber || !plain {
		return input.Category(c, cell)
	}
	bare := input.Written(written)
	if _, beside := cells[bare]; beside {
		return bare
	}
	if padded := len(bare) > 1 && bare[0] == '0'; allWhole && !padded && len(bare) <= 15 {
		return input.Category(c, cell)
	}
	return written
}
