package table

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// dateStats is what a column's texts show of dates.
type dateStats struct {
	// dates and clocks count dates, and times of day without one. blanks counts NaT and its like.
	dates, clocks, blanks int
	other                 sighting // the first cell that is none of those
	// fits counts, for each of tensor.DateOrders, the dates that need an order and are valid in that one.
	fits [len(tensor.DateOrders)]int
	// open is the first date with two readings, and swappable tells of one whose day and month could change places.
	open      sighting
	swappable bool
	// The least and the greatest of those dates' first numbers, and of their last.
	least, greatest [2]int
}

// observe reports whether a cell is a date or a time.
func (s *dateStats) observe(cell string, line int) bool {
	var w writtenDate
	switch shaped := w.scan(cell); {
	case IsMissingDate(cell):
		s.blanks++
		return false
	case !shaped:
	case w.onlyClock():
		s.clocks++
		return true
	case w.needsOrder():
		if s.observeOrder(&w, cell, line) {
			s.dates++
			return true
		}
	default:
		if _, ok := w.moment(""); ok {
			s.dates++
			return true
		}
	}
	s.other.keepFirst(cell, line)
	return false
}

func (s *dateStats) observeOrder(w *writtenDate, cell string, line int) (valid bool) {
	var first Moment
	isFirst := s.fits == [len(s.fits)]int{}
	for i, order := range tensor.DateOrders {
		m, ok := w.moment(order)
		if !ok {
			continue
		}
		if s.fits[i]++; !valid {
			first, valid = m, true
		} else if m != first {
			s.open.keepFirst(cell, line)
			s.swappable = s.swappable || order == tensor.MonthFirst
		}
	}
	for i, n := range [2]int{w.numbers[0], w.numbers[2]} {
		if isFirst {
			s.least[i], s.greatest[i] = n, n
		}
		s.least[i], s.greatest[i] = min(s.least[i], n), max(s.greatest[i], n)
	}
	return valid
}

// possibleOrders are those that fit the most dates. It is nil if no date needs an order.
func (s *dateStats) possibleOrders() (orders []string) {
	most := slices.Max(s.fits[:])
	for i, order := range tensor.DateOrders {
		if s.fits[i] == most && most > 0 {
			orders = append(orders, order)
		}
	}
	return orders
}

// likelyOrders leaves out a short year in front, which is rare, where the last numbers vary no more than the first.
func (s *dateStats) likelyOrders() []string {
	orders := s.possibleOrders()
	if len(orders) > 1 && s.greatest[1]-s.least[1] <= s.greatest[0]-s.least[0] {
		return slices.DeleteFunc(orders, func(order string) bool { return order == tensor.YearFirst })
	}
	return orders
}

func (c *Column) holds(count int) bool {
	return count > 0 && 10*count >= 9*(c.Numbers+c.Texts-c.dates.blanks)
}

// HoldsDates reports whether nine in ten of the column's values are dates. The others are then mistakes.
func (c *Column) HoldsDates() bool { return c.holds(c.dates.dates) }

// HoldsClocks is HoldsDates for times of day without a date.
func (c *Column) HoldsClocks() bool { return c.holds(c.dates.clocks) }

// WhyNotDates names the first value that is no date in a column where most are, and is otherwise empty.
func (t *Table) WhyNotDates(column int) string {
	c := &t.Columns[column]
	if other := c.dates.other; other.cell != "" && 2*c.dates.dates > c.Numbers+c.Texts {
		return fmt.Sprintf("%s:%d: %.80q", t.Name, other.line, other.cell)
	}
	return ""
}

// MayHoldCodes reports whether the column's dates are three short numbers, as version 1.2.10 is, under a name that suggests none.
func (c *Column) MayHoldCodes() bool {
	return c.dates.possibleOrders() != nil && c.dates.greatest[1] < 100 && !timeName.MatchString(SplitWords(c.Name))
}

var orderNames = map[string]string{tensor.DayFirst: "day", tensor.MonthFirst: "month", tensor.YearFirst: "year"}

// DateOrder returns the order of a column's day, month and year: the given one, or else the expected one if the dates
// allow it, or else what they show, or the table's other dates do. It is empty if none of those says and none is needed.
func (t *Table) DateOrder(column int, given, expected string) (string, error) {
	c := &t.Columns[column]
	possible, likely := c.dates.possibleOrders(), c.dates.likelyOrders()
	switch {
	case given != "":
		return given, nil
	case possible == nil || slices.Contains(possible, expected):
		return expected, nil
	case len(likely) == 1:
		return likely[0], nil
	}
	var shown []string
	for i := range t.Columns {
		if other := &t.Columns[i]; other.HoldsDates() && len(other.dates.likelyOrders()) == 1 {
			shown = append(shown, other.dates.likelyOrders()[0])
		}
	}
	if shown = slices.Compact(shown); len(shown) == 1 && slices.Contains(likely, shown[0]) {
		return shown[0], nil
	}
	if c.dates.open.cell == "" || !c.dates.swappable && !slices.Contains(likely, tensor.YearFirst) {
		return "", nil // such as 05/05/2024
	}
	var firsts, flags []string
	for _, order := range likely {
		firsts, flags = append(firsts, "the "+orderNames[order]), append(flags, "--date-order "+order)
	}
	return "", fmt.Errorf("%s:%d: %q in column %.80q is ambiguous, as %s may come first: say which with %s",
		t.Name, c.dates.open.line, c.dates.open.cell, c.Name, words.Or(firsts), words.Or(flags))
}

var (
	// timeName matches the names of columns whose numbers may be times, once camelCase has been taken apart.
	timeName = regexp.MustCompile(`(?i)date|time|stamp|epoch|unix|datum|fecha|zeit|created|updated|modified|` +
		`(^|[^a-z])(t|ts|dt|at|on|utc|day|dob|when|start|end|since|seen|born)([^a-z]|$)`)
	dateName  = regexp.MustCompile(`(?i)(^|[^a-z])(date|datetime|timestamp|dob|day)([^a-z]|$)|datum|fecha`)
	camelCase = regexp.MustCompile(`([a-z])([A-Z])`)
)

// SplitWords puts a space between the words of a name in camelCase.
func SplitWords(name string) string { return camelCase.ReplaceAllString(name, "$1 $2") }

// DateUnit returns the tensor.Column.DateUnit of a column whose numbers are dates, or "". Their size alone would take
// amounts for dates, so the column's name must suggest them too, unless they are many and all spell one as 20240131 does.
func (t *Table) DateUnit(column int) (string, error) {
	const sampled, many = 1000, 20
	c := &t.Columns[column]
	compact := c.narrowest == 8 && c.widest == 8 && !c.HasFractions()
	if !c.IsNumeric() || c.padded > 0 || c.widest < 5 && !c.HasFractions() {
		return "", nil
	}
	name := SplitWords(c.Name)
	named := timeName.MatchString(name)
	if !named && (!compact || c.Numbers < many) {
		return "", nil
	}
	var cursor Cursor
	least, greatest := math.Inf(1), math.Inf(-1)
	for i := range min(t.Len(), sampled) {
		cell, err := cursor.Cell(t, i*t.Len()/min(t.Len(), sampled), column)
		if err != nil {
			return "", err
		}
		if value, ok := c.Parse(cell); ok {
			_, valid := numberAsDate(value, tensor.CompactDate)
			least, greatest, compact = min(least, value), max(greatest, value), compact && valid
		}
	}
	within := func(low, high float64) bool { return low <= least && least <= greatest && greatest <= high }
	switch {
	case compact && within(1900_00_00, 2100_00_00):
		return tensor.CompactDate, nil
	case !named:
		return "", nil
	case dateName.MatchString(name) && within(10_000, 73_000) && greatest > spelling.ExcelEpoch: // 1927 to 2099
		return tensor.ExcelDays, nil
	}
	for unit, perSecond := range spelling.UnixUnits {
		if within(3e8*perSecond, 4.1e9*perSecond) { // 1979 to 2099
			return unit, nil
		}
	}
	return "", nil
}

func numberAsDate(value float64, unit string) (Moment, bool) {
	var seconds float64
	switch unit {
	case tensor.CompactMonth:
		return numberAsDate(100*value+1, tensor.CompactDate)
	case tensor.CompactDate:
		date, ok := civil(int(value)/10000, int(value)/100%100, int(value)%100)
		return Moment{Wall: float64(date.Unix())}, ok && value == math.Trunc(value)
	case tensor.ExcelDays:
		seconds = math.Round((value - spelling.ExcelEpoch) * Day)
	default:
		seconds = value / spelling.UnixUnits[unit]
	}
	return Moment{Wall: seconds, Zoned: unit != tensor.ExcelDays}, math.Abs(seconds) < spelling.FarthestTime
}

// Date reads a cell of the column as a date, or as a time of day on 1 January 1970 if onlyClock is set.
func (c *Column) Date(cell, order, unit string, onlyClock bool) (Moment, error) {
	if unit != "" {
		if value, isNumber := c.Parse(cell); isNumber {
			if m, ok := numberAsDate(value, unit); ok {
				return m, nil
			}
			return Moment{}, fmt.Errorf("%.80q in column %.80q is not a date in the column's unit, %s", cell, c.Name, unit)
		}
	}
	var w writtenDate
	switch shaped := w.scan(cell); {
	case onlyClock && shaped && w.timed:
		return Moment{Wall: w.clock}, nil
	case onlyClock:
		return Moment{}, fmt.Errorf("%.80q in column %.80q is not a time of day; %w", cell, c.Name, ErrOtherKind)
	case shaped && order == "" && w.needsOrder() && w.numbers[0] == w.numbers[1]:
		order = tensor.DayFirst
		fallthrough
	case shaped:
		if m, ok := w.moment(order); ok {
			return m, nil
		}
		if w.needsOrder() && order != "" && strings.ContainsRune("-/.", w.separator) {
			return Moment{}, fmt.Errorf("%.80q in column %.80q is not a date with the %s first (--date-order); %w",
				cell, c.Name, orderNames[order], ErrOtherKind)
		}
	}
	return Moment{}, fmt.Errorf("%.80q in column %.80q is not a date; %w", cell, c.Name, ErrOtherKind)
}
