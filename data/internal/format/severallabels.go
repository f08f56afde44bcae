package format

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/task"
)

// findColumns finds the columns in a list such as width,height. A column's own name may have commas, so the longest match wins.
// It returns nil, and the name that is missing, unless all are there.
func findColumns(t *table.Table, list string) (columns []int, missing string) {
	for pieces := strings.Split(list, ","); len(pieces) > 0; {
		count := len(pieces)
		for ; count > 0 && t.Find(strings.Join(pieces[:count], ",")) < 0; count-- {
		}
		if count == 0 {
			return nil, pieces[0]
		}
		if column := t.Find(strings.Join(pieces[:count], ",")); !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
		pieces = pieces[count:]
	}
	return columns, ""
}

// taskName is the task that the user, the run or an earlier file has settled, if any.
func taskName(r *dataset.Request) string {
	if r.Schema != nil {
		return task.Of(r.Schema).Name()
	}
	return r.Task
}

// readTableLabels reads one label for each row, or several: from several columns, or from a list or joined tags in one.
func readTableLabels(r *dataset.Request, p *dataset.Part, t *table.Table, columns []int, isFirst bool) error {
	if len(columns) > 1 {
		return readLabelColumns(r, p, t, columns)
	}
	c := &t.Columns[columns[0]]
	if name := taskName(r); name != task.MultiLabel.Name() && (name == task.Classification.Name() || c.Texts == 0 && !c.HasFractions()) {
		return readLabelColumn(r, p, t, columns[0])
	}
	cells, err := differentCells(t, columns[0])
	if err != nil {
		return err
	}
	if width, sure := vectorWidth(cells); width > 0 && (sure || taskName(r) == task.Regression.Name()) {
		return readLabelVectors(r, p, t, columns[0], width)
	}
	if isFirst && taskName(r) == "" {
		if err := guessTags(r, t, c, cells); err != nil {
			return err
		}
	}
	if taskName(r) != task.MultiLabel.Name() {
		return readLabelColumn(r, p, t, columns[0])
	}
	if len(cells) == 0 && t.Len() > 1 {
		return unlabelledf("%s: column %.80q is empty", t.Name, c.Name)
	}
	p.Labels.Texts = make([]string, t.Len())
	for row := range t.Len() {
		cell, err := t.Cell(row, columns[0])
		if err != nil {
			return p.At(row, err)
		}
		if !slices.Contains(noLabel, strings.ToLower(cell)) {
			p.Labels.Texts[row] = strings.Clone(cell)
		}
	}
	mendTagSlips(r, p, rawlabel.JoiningOf(cells))
	return nil
}

// differentCells counts a column's cells, but for the empty ones, until they are many.
func differentCells(t *table.Table, column int) (map[string]int, error) {
	const many = 5000
	var cursor table.Cursor
	cells := map[string]int{}
	for row := 0; row < t.Len() && len(cells) < many; row++ {
		cell, err := cursor.Cell(t, row, column)
		if err != nil {
			return nil, err
		} else if cell != "" {
			cells[strings.Clone(cell)]++
		}
	}
	return cells, nil
}

// guessTags sets the task if the cells hold several labels each. It fails where they may as well be the names of classes.
func guessTags(r *dataset.Request, t *table.Table, c *table.Column, cells map[string]int) error {
	j := rawlabel.JoiningOf(cells)
	var sure, possible bool
	other := "--task classification"
	switch width, _ := vectorWidth(cells); {
	case width > 0:
		possible, other = true, "--task regression"
	case j.Lists > 0 && j.Separator == "":
		sure = j.Joined > 0 || j.Lists == j.Cells
	case !j.Recurs():
		possible = j.Separator != "," && j.Separator != " " && j.Varies && 4*j.Joined > j.Cells
	case j.Separator == " ":
		possible = j.Varies && (j.Alone > 0.9 && j.Joined > 2 || j.Cells > 2*len(j.Tags))
	case j.Separator == "," && c.Numbers > 0: // 3,5 is a number in much of the world, but 3,5,8 is none
		ordered, longer := indexLists(cells)
		sure, possible, other = j.Alone > 0.8 && 10*longer >= j.Joined, j.Alone > 0.8 && ordered, "--task regression"
	default:
		sure, possible = j.Varies && (j.Alone > 0.8 && j.Joined > 1 || j.Cells > 2*len(j.Tags)), true
	}
	if sure {
		r.Task = task.MultiLabel.Name()
		r.Notef("guessed %s, as %.80q holds several labels in a cell (--task)", r.Task, c.Name)
	} else if possible {
		return fmt.Errorf("%s: column %.80q has cells such as %.80q; if those list several labels, give --task multilabel, and if not, %s",
			t.Name, c.Name, j.Example, other)
	}
	return nil
}

// indexLists looks at whole numbers that are joined by commas. ordered is set if they always rise, and end in several ways,
// as decimals would not. longer counts the cells with more than two.
func indexLists(cells map[string]int) (ordered bool, longer int) {
	ordered, ends := true, map[int]bool{}
	for cell := range cells {
		var numbers []int
		for piece := range strings.SplitSeq(cell, ",") {
			if number, err := strconv.Atoi(strings.TrimSpace(piece)); err == nil {
				numbers = append(numbers, number)
			}
		}
		if len(numbers) > 1 {
			ordered, ends[numbers[len(numbers)-1]], longer = ordered && slices.IsSorted(numbers), true, longer+min(len(numbers)-2, 1)
		}
	}
	return ordered && len(ends) > 3, longer
}

// vectorOf reads a list of numbers, or gives nil.
func vectorOf(cell string) (vector []float64) {
	items, _ := rawlabel.List(cell)
	for _, item := range items {
		value, err := strconv.ParseFloat(item, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return nil
		}
		vector = append(vector, value)
	}
	return vector
}

// vectorWidth is above 0 if every cell lists that many numbers. sure is set if they cannot be the indices of classes.
func vectorWidth(cells map[string]int) (width int, sure bool) {
	onlyFlags := true
	for cell := range cells {
		vector := vectorOf(cell)
		if len(vector) < 2 || width > 0 && len(vector) != width {
			return 0, false
		}
		for _, value := range vector {
			sure, onlyFlags = sure || value < 0 || value != math.Trunc(value), onlyFlags && (value == 0 || value == 1)
		}
		width = len(vector)
	}
	return width, sure || onlyFlags && (width > 2 || len(cells) > 1)
}

// readLabelVectors takes each place in a list of numbers for a column.
func readLabelVectors(r *dataset.Request, p *dataset.Part, t *table.Table, column, width int) error {
	name := t.Columns[column].Name
	for i := range width {
		p.Labels.Names = append(p.Labels.Names, fmt.Sprintf("%s[%d]", name, i))
	}
	return readLabelRows(r, p, t, func(cells []string, values []float64) error {
		if vector := vectorOf(cells[column]); copy(values, vector) == len(vector) && len(vector) == width {
			return nil
		}
		return fmt.Errorf("the label, %.80q, is %.80q, and not a list of %d numbers, as the others are", name, cells[column], width)
	})
}

func readLabelColumns(r *dataset.Request, p *dataset.Part, t *table.Table, columns []int) error {
	if taskName(r) == task.Classification.Name() {
		return fmt.Errorf("%s: --label names %d columns, but classification takes one", t.Name, len(columns))
	}
	for _, column := range columns {
		if err := t.CheckMark(column); err != nil {
			return err
		}
		p.Labels.Names = append(p.Labels.Names, t.Columns[column].Name)
	}
	return readLabelRows(r, p, t, func(cells []string, values []float64) (err error) {
		for i, column := range columns {
			c, cell := &t.Columns[column], cells[column]
			if truth, isTruth := spelling.Truths[strings.ToLower(cell)]; isTruth {
				values[i] = map[bool]float64{true: 1}[truth]
			} else if table.IsMissing(cell) {
				return fmt.Errorf("the label, %.80q, is empty", c.Name)
			} else if values[i], err = c.Number(cell); err != nil {
				return fmt.Errorf("%.80q in column %.80q is neither a number nor yes or no, as each of several labels must be", cell, c.Name)
			}
		}
		return nil
	})
}

// readLabelRows has read fill in a value for each of the label's names.
func readLabelRows(r *dataset.Request, p *dataset.Part, t *table.Table, read func(cells []string, values []float64) error) error {
	p.Labels.Numbers = make([]float64, t.Len()*len(p.Labels.Names))
	var cursor table.Cursor
	for row := range t.Len() {
		cells, err := cursor.Row(t, row)
		if err != nil {
			return p.At(row, err)
		}
		if err := read(cells, p.Labels.Row(row)); err != nil {
			if err := r.Drop(p, row, err); err != nil {
				return err
			}
		}
	}
	return nil
}
