package table

import (
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

// summaryWords start or end the cell that names a spreadsheet's row of totals or means.
var summaryWords = []string{
	"total", "totals", "subtotal", "sub-total", "sum", "average", "avg", "mean", "overall",
	"summe", "gesamt", "insgesamt", "gesamtsumme", "gesamtergebnis", "ergebnis", "mittelwert",
	"totale", "totaal", "totalt", "totaux", "somme", "moyenne", "suma", "razem", "итого", "всего", "合计", "总计", "合計", "합계",
}

func namesSummary(cell string) bool {
	if len(cell) > 60 {
		return false
	}
	cell = strings.TrimRight(cell, ": ")
	first, _, _ := strings.Cut(cell, " ")
	last := cell[strings.LastIndexByte(cell, ' ')+1:]
	for _, word := range summaryWords {
		if len(word) == len(first) && strings.EqualFold(word, first) || len(word) == len(last) && strings.EqualFold(word, last) {
			return true
		}
	}
	return false
}

// isSummaryWord reports a cell that is nothing but such a word, or Grand Total.
func isSummaryWord(cells []string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool {
		return slices.Contains(summaryWords, strings.TrimPrefix(strings.ToLower(strings.TrimRight(cell, ": ")), "grand "))
	})
}

// summaryRows are the rows that have one of summaryWords. Past mostSummaries, the word is an ordinary category.
type summaryRows []int

const mostSummaries = 10_000

func (s *summaryRows) add(row int) {
	if n := len(*s); n <= mostSummaries && (n == 0 || (*s)[n-1] != row) {
		*s = append(*s, row)
	}
}

// tally adds up the numbers of a column.
type tally struct {
	sum, largest float64
	count        int
}

func (t *tally) add(value float64) {
	t.sum, t.largest, t.count = t.sum+value, max(t.largest, math.Abs(value)), t.count+1
}

// WithoutTotals returns the table without the rows that only add up or average others, and names them in its Notes.
// A word such as Total may be a category or a company, so the arithmetic decides.
func (t *Table) WithoutTotals(pool *store.Pool, older bool) (*Table, error) {
	rows, err := t.findTotals(older)
	if err != nil || rows == nil {
		return t, err
	}
	rest, err := t.copyWith(pool, nil, rows)
	if err != nil {
		return nil, err
	}
	var places []string
	for _, row := range rows {
		places = append(places, t.Place(row))
	}
	rest.notef("left out %s of totals or means: %s", words.Count(len(rows), "row"), words.ListAtMost(3, places))
	return rest, nil
}

// findTotals returns the rows in order.
func (t *Table) findTotals(older bool) ([]int, error) {
	named, last := []int(t.summaries), t.Len()-1
	if len(named) > mostSummaries {
		named = nil
	}
	suspects := named
	farLarger, err := t.lastRowIsFarLarger()
	if err != nil {
		return nil, err
	} else if farLarger && !slices.Contains(named, last) {
		suspects = append(slices.Clone(named), last)
	}
	if suspects == nil || t.Len() < 3 {
		return nil, nil
	}
	all, subtotals, err := t.addUp(suspects)
	if err != nil {
		return nil, err
	}
	var sure, likely []int
	for i, row := range suspects {
		cells, err := t.Row(row, nil)
		switch {
		case err != nil:
			return nil, err
		case t.isPlainTotal(cells, all):
			sure, likely = append(sure, row), append(likely, row)
		case i >= len(named):
		case subtotals[i] || t.summarises(cells, all):
			likely = append(likely, row)
		case row == last && len(named) == 1 && (t.hasWordOutOfPlace(cells) || farLarger && !older && isSummaryWord(cells)):
			return suspects, nil
		case row == last && len(named) == 1:
			t.notef("warning: %s looks like a row of totals, but its numbers are not the sums of the others, so it is kept; "+
				"delete it if it is no example", t.Place(row))
		}
	}
	if 5*len(likely) >= 4*len(named) { // else the word is a category, and some of its rows add up by chance
		return likely, nil
	}
	return sure, nil
}

// A total that has no name is over totalFactor times any number that it adds up.
const totalFactor = 2.5

// lastRowIsFarLarger spares most tables from being added up, by a look at a few rows.
func (t *Table) lastRowIsFarLarger() (bool, error) {
	const sampled = 32
	if t.Len() < 6 {
		return false, nil
	}
	some := make([]tally, len(t.Columns))
	var cursor Cursor
	for i := range sampled {
		cells, err := cursor.Row(t, i*(t.Len()-1)/sampled)
		if err != nil {
			return false, err
		}
		t.eachNumber(cells, func(column int, value float64) { some[column].add(value) })
	}
	cells, err := cursor.Row(t, t.Len()-1)
	farLarger := false
	t.eachNumber(cells, func(column int, value float64) {
		farLarger = farLarger || some[column].largest > 0 && math.Abs(value) > totalFactor*some[column].largest
	})
	return farLarger, err
}

func (t *Table) eachNumber(cells []string, visit func(column int, value float64)) {
	for i, cell := range cells {
		if c := &t.Columns[i]; c.IsNumeric() {
			if value, ok := c.Parse(cell); ok && fitsFloat32(value) {
				visit(i, value)
			}
		}
	}
}

// addUp tallies all rows but the suspects, and says of each suspect whether it sums up the rows since the one before.
func (t *Table) addUp(suspects []int) (all []tally, subtotals []bool, err error) {
	all, recent := make([]tally, len(t.Columns)), make([]tally, len(t.Columns))
	var cursor Cursor
	for row := range t.Len() {
		cells, err := cursor.Row(t, row)
		if err != nil {
			return nil, nil, err
		}
		if next := len(subtotals); next < len(suspects) && suspects[next] == row {
			subtotals = append(subtotals, t.summarises(cells, recent))
			clear(recent)
			continue
		}
		t.eachNumber(cells, func(column int, value float64) {
			all[column].add(value)
			recent[column].add(value)
		})
	}
	return all, subtotals, nil
}

// summarises reports whether half of a row's numbers are the sums or means of their columns, as a spreadsheet rounds them.
func (t *Table) summarises(cells []string, of []tally) bool {
	numbers, matches := 0, 0
	t.eachNumber(cells, func(column int, value float64) {
		s, slack := of[column], 1e-3*math.Abs(value)
		if plain, ok := t.Columns[column].WithPoint(cells[column]); ok {
			_, fraction, _ := strings.Cut(plain, ".")
			slack += 0.5 * math.Pow10(-len(fraction))
		}
		if value == 0 && s.sum == 0 {
			return
		}
		if numbers++; s.count > 0 && min(math.Abs(value-s.sum), math.Abs(value-s.sum/float64(s.count))) <= slack {
			matches++
		}
	})
	return matches > 0 && 2*matches >= numbers
}

// isPlainTotal reports whether a row's numbers are all their columns' sums, beyond what chance would give.
func (t *Table) isPlainTotal(cells []string, all []tally) bool {
	sums, others, farLarger := 0, 0, false
	t.eachNumber(cells, func(column int, value float64) {
		if s := all[column]; math.Abs(value-s.sum) > 1e-4*math.Abs(value) {
			others++
		} else if value != 0 {
			sums, farLarger = sums+1, farLarger || math.Abs(value) > totalFactor*s.largest
		}
	})
	return farLarger && others == 0 && (sums > 1 || slices.Contains(cells, "") || slices.ContainsFunc(cells, namesSummary))
}

// hasWordOutOfPlace reports one of summaryWords in a column of numbers or dates.
func (t *Table) hasWordOutOfPlace(cells []string) bool {
	for i, cell := range cells {
		if c := &t.Columns[i]; namesSummary(cell) && (c.Texts == 1 && c.IsNumeric() || c.HoldsDates()) {
			return true
		}
	}
	return false
}
