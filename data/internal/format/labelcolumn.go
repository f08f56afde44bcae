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
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

func readLabelColumn(r *dataset.Request, p *dataset.Part, t *table.Table, column int) error {
	c := &t.Columns[column]
	if c.Classes != nil && holdsOnly(t, column, "-1") { // as Hugging Face marks a test set's secret labels
		return unlabelledf("%s: every label in column %.80q is -1", t.Name, c.Name)
	}
	classes := r.Task == task.Classification.Name() || len(r.Classes) > 0 || r.Schema != nil && len(r.Schema.Classes) > 0
	numeric := c.IsNumeric() && (c.Texts == 0 || !classes) || r.Task == task.Regression.Name()
	if c.IsNumeric() {
		if err := t.CheckMark(column); err != nil {
			return err
		}
	}
	names, err := writtenClasses(r, t, column, classes)
	if err != nil {
		return err
	}
	if p.Labels.Classes = c.Classes; r.Task == task.Regression.Name() {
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
		if err = checkPresent(r, c, cell); err == nil && numeric {
			if value, err = c.Number(cell); err != nil {
				err = notNumberLabel(r, c, cell)
			} else if input.SkipsAsOlder(r) && !asText {
				err = c.CheckAsOlder(cell)
			}
		}
		if asText {
			name, known := names[cell]
			if !known {
				name = strings.Clone(input.Category(c, cell))
				names[strings.Clone(cell)] = name
			}
			if p.Labels.Texts = append(p.Labels.Texts, name); err == nil && table.IsMissing(name) {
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
	mendSlips(r, p)
	for _, name := range slices.Sorted(maps.Keys(gaps)) {
		if r.Schema == nil && r.Classes == nil {
			r.Notef("%s: the label is %q in %s, and is taken for a class; if it stands for no label, empty those cells",
				t.Name, name, words.Count(gaps[name], "row"))
		}
	}
	return nil
}

func holdsOnly(t *table.Table, column int, value string) bool {
	var cursor table.Cursor
	for row := range t.Len() {
		if cell, _ := cursor.Cell(t, row, column); cell != value {
			return false
		}
	}
	return t.Len() > 0
}

// noLabel has the ways to write a gap that seldom name a class. None and a dash often do.
var noLabel = []string{"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", `\n`, "?"}

// checkPresent fails for a label that is missing.
func checkPresent(r *dataset.Request, c *table.Column, cell string) error {
	isGap := len(cell) <= 4 && slices.ContainsFunc(noLabel, func(gap string) bool { return strings.EqualFold(gap, cell) })
	switch {
	case cell == "":
	case !isGap && !table.IsMissing(cell):
		return nil
	case r.Version() < tensor.WholeTables:
		if !c.IsNumeric() || !table.IsMissing(cell) {
			return nil
		}
	case slices.Contains(r.Classes, cell), r.Schema != nil && slices.Contains(r.Schema.Classes, cell), !isGap && !c.IsNumeric():
		return nil
	case r.Schema == nil && !c.IsNumeric():
		return fmt.Errorf("the label, %.80q, is %q, which stands for none; if it is a class, list all the classes with --class-names", c.Name, cell)
	}
	return fmt.Errorf("the label, %.80q, is empty", c.Name)
}

func notNumberLabel(r *dataset.Request, c *table.Column, cell string) error {
	problem := fmt.Sprintf("label %.80q is not a finite number, as the others are", cell)
	if !c.IsNumeric() {
		problem = fmt.Sprintf("label %.80q is not a finite number, as regression needs", cell)
	}
	if r.Schema != nil {
		return fmt.Errorf("%s; correct it", problem)
	}
	return fmt.Errorf("%s; if it names a class, use --task classification", problem)
}

// writtenClasses gives the class of each cell, where reading them as numbers would join two classes or rename one.
// Otherwise it is nil. classes is set if the task is known to be classification.
func writtenClasses(r *dataset.Request, t *table.Table, column int, classes bool) (map[string]string, error) {
	c := &t.Columns[column]
	guessed := !classes && r.Task == "" && r.Schema == nil
	codes := guessed && (c.IsPadded() || c.Categorical || !c.IsNumeric())
	if r.Version() < tensor.RichTables || c.Numbers == 0 || !classes && !codes && (!guessed || !c.HasLongNumbers()) {
		return nil, nil
	}
	most := rawlabel.MaxClasses
	if !classes && !codes {
		most = rawlabel.MostGuessedClasses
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
		differs = differs || names[cell] != input.Category(c, cell) || len(cell) > 15 || strings.ContainsAny(cell, "kKmMBb") // as in $50K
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
