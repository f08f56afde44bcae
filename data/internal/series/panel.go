package series

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Row is a table's row. Its Value is NaN if the cell is empty.
type Row struct {
	// Clock is the time as it is written, and Offset the seconds by which that is ahead of UTC.
	Clock, Value   float64
	Offset, Series int32
	// Index is the row's place in the Table's Covariates.
	Index int
}

// Table is the rows as they were read, in any order.
type Table struct {
	Name string
	Rows []Row
	// Keys holds each series' cells in the columns that tell them apart.
	Keys [][]string
	// Covariates has a value for each column and row: a number, a category's place, or NaN.
	Covariates [][]float32
	// Zoned is set if the times have offsets from UTC.
	Zoned bool
	// Place names a row by its Index.
	Place func(index int) string
	// ClockChanges tells how often a time without an offset occurs in places that have summer time: 0 or 2, and else 1.
	ClockChanges func(clock float64) int
}

// Series has a value for each step from Start, which is NaN where it is missing. The first and the last are not.
// Runs store the exported fields by their names.
type Series struct {
	Key    []string
	Start  int
	Values []float64
	// Covariates also start at Start, and go on for a horizon after the values.
	Covariates [][]float32

	// filled has estimates for the missing values, made from earlier ones alone. logs are its logarithms.
	filled, logs []float64
	// naiveErrors holds, for each step, the divisor of the MASE of a forecast that follows it.
	naiveErrors []float32
}

func (s *Series) end() int { return s.Start + len(s.Values) }

// Panel is series that share a calendar.
type Panel struct {
	*tensor.Forecast
	Series []Series
	// Missing counts the steps within the series that have no value, and Empty names the series that have none at all.
	Missing int
	Empty   []string

	calendar calendar
}

// NameOf names a series for a person.
func NameOf(key []string) string { return cmp.Or(strings.Join(key, ", "), "the series") }

// Spell writes the time of a step.
func (p *Panel) Spell(step int) string { return p.calendar.spell(step) }

// Step says how long one is.
func (p *Panel) Step() string { return p.calendar.String() }

// Arrange puts the rows on the forecast's calendar, which it first works out if there is none.
// A series goes on from its namesake in earlier, if its rows begin within that, or so soon after it that a forecast reads both.
func Arrange(t *Table, f *tensor.Forecast, earlier []Series) (p *Panel, err error) {
	slices.SortFunc(t.Rows, func(a, b Row) int {
		if a.Series != b.Series {
			return int(a.Series - b.Series)
		}
		return cmp.Or(cmp.Compare(a.Clock-float64(a.Offset), b.Clock-float64(b.Offset)), a.Index-b.Index)
	})
	if f.Calendar.Every == 0 {
		first := slices.MinFunc(t.Rows, func(a, b Row) int { return cmp.Compare(a.Clock, b.Clock) })
		f.Calendar = fitCalendar(slices.Concat([]Row{{Clock: first.Clock, Offset: first.Offset, Series: -1}}, t.Rows), f.Time.Part != "", t.Zoned).Calendar
	}
	p = &Panel{Forecast: f}
	if p.calendar, err = calendarOf(f); err != nil {
		return nil, err
	}
	known := map[string]*Series{}
	for i := range earlier {
		known[fmt.Sprintf("%q", earlier[i].Key)] = &earlier[i]
	}
	const stepsForEachRow, spareSteps = 100, 100_000
	room := stepsForEachRow*len(t.Rows) + spareSteps
	for rows := t.Rows; len(rows) > 0; {
		count := 1
		for count < len(rows) && rows[count].Series == rows[0].Series {
			count++
		}
		key := t.Keys[rows[0].Series]
		s, err := p.arrangeOne(t, rows[:count], known[fmt.Sprintf("%q", key)], &room)
		if err != nil {
			return nil, err
		}
		if s.Key, rows = key, rows[count:]; len(s.Values) == 0 {
			p.Empty = append(p.Empty, NameOf(key))
		} else {
			p.Series = append(p.Series, s)
		}
	}
	if p.Series == nil {
		return nil, fmt.Errorf("%s has no value to forecast from; give rows in which the label is filled in", t.Name)
	}
	slices.SortFunc(p.Series, func(a, b Series) int { return slices.CompareFunc(a.Key, b.Key, compareCells) })
	return p, nil
}

// compareCells puts store 9 before store 10.
func compareCells(a, b string) int {
	stemA, stemB := strings.TrimRight(a, "0123456789"), strings.TrimRight(b, "0123456789")
	return cmp.Or(cmp.Compare(stemA, stemB), len(a)-len(b), cmp.Compare(a, b))
}

func (p *Panel) arrangeOne(t *Table, rows []Row, earlier *Series, room *int) (s Series, err error) {
	steps := make([]int, len(rows))
	for i := range rows {
		var open bool
		if steps[i], open = p.calendar.step(&rows[i]); !open {
			return s, fmt.Errorf("%s: the training data had no row at this time of the week; leave it out, or train again", t.Place(rows[i].Index))
		} else if i > 0 && steps[i] <= steps[i-1] && (!p.repeatsWithClock(t, rows, i) || steps[i] < steps[i-1]) {
			return s, p.twiceError(t, &rows[i-1], &rows[i])
		}
	}
	if err := cmp.Or(p.checkOnSteps(t, rows, steps), checkPrecision(t, rows)); err != nil {
		return s, err
	}
	first, last := steps[0], steps[len(steps)-1]
	if *room -= last - first; *room < 0 || last < first {
		return s, fmt.Errorf("%s and %s are %s of %s apart, with hardly a row between; correct the time that is wrong",
			t.Place(rows[0].Index), t.Place(rows[len(rows)-1].Index), words.Count(last-first, "step"), p.calendar)
	}
	if earlier == nil || first < earlier.Start || first > earlier.end()+p.Context {
		earlier = &Series{Start: first, Covariates: make([][]float32, len(t.Covariates))}
	}
	s.Start = earlier.Start
	length := max(last+1, earlier.end()) - s.Start
	s.Values = slices.Repeat([]float64{math.NaN()}, length)
	copy(s.Values, earlier.Values[:min(first, earlier.end())-s.Start])
	for i, r := range rows {
		if value := &s.Values[steps[i]-s.Start]; math.IsNaN(*value) {
			*value = r.Value
		} else if !math.IsNaN(r.Value) { // the hour that the clock repeats
			*value = (*value + r.Value) / 2
		}
	}
	from, to := 0, length
	for ; from < to && math.IsNaN(s.Values[from]); from++ {
	}
	for ; from < to && math.IsNaN(s.Values[to-1]); to-- {
	}
	for column, cells := range t.Covariates {
		values := slices.Repeat([]float32{float32(math.NaN())}, length+p.Horizon)
		copy(values, earlier.Covariates[column])
		for i, r := range rows {
			if cell := cells[r.Index]; !isMissing(cell) {
				values[steps[i]-s.Start] = cell
			}
		}
		s.Covariates = append(s.Covariates, values[from:to+p.Horizon])
	}
	s.Start, s.Values = s.Start+from, s.Values[from:to]
	for i, value := range s.Values {
		// Only a short gap can be the hour that the clock skips.
		if math.IsNaN(value) && (!p.followsClock() || math.IsNaN(s.Values[max(i-int(hour/p.Calendar.Every), 0)]) ||
			t.ClockChanges(p.calendar.time(s.Start+i)) != 0) {
			p.Missing++
		}
	}
	return s, nil
}

func isMissing(value float32) bool { return math.IsNaN(float64(value)) }

func (p *Panel) followsClock() bool {
	return p.calendar.dated && !p.calendar.Instants && p.calendar.Every <= hour
}

func (p *Panel) repeatsWithClock(t *Table, rows []Row, i int) bool {
	return p.followsClock() && rows[i].Clock == rows[i-1].Clock && (i < 2 || rows[i-2].Clock != rows[i].Clock) && t.ClockChanges(rows[i].Clock) == 2
}

func (p *Panel) twiceError(t *Table, a, b *Row) error {
	where, fix := "", "if the table holds several series, name the columns that tell them apart with --series"
	if p.Forecast.Series != nil {
		where, fix = " for "+words.Printable(NameOf(t.Keys[a.Series])), "add the column that tells the two apart to --series"
	}
	step, _ := p.calendar.step(b)
	what := fmt.Sprintf("both have the time %s", p.Spell(step))
	if a.Clock != b.Clock {
		what = fmt.Sprintf("fall into the same step of %s, at %s", p.calendar, p.Spell(step))
	}
	return fmt.Errorf("%s and %s %s%s; %s, or else sum the rows up to one for each step", t.Place(a.Index), t.Place(b.Index), what, where, fix)
}

// Restore makes a panel of the series that Recent gave.
func Restore(f *tensor.Forecast, all []Series) (*Panel, error) {
	c, err := calendarOf(f)
	return &Panel{Forecast: f, Series: all, calendar: c}, err
}

// Recent returns as much of each series as its forecast reads.
func (p *Panel) Recent() (recent []Series) {
	for _, s := range p.Series {
		from := s.contextStart(len(s.Values), p.Context)
		kept := Series{Key: s.Key, Start: s.Start + from, Values: s.Values[from:]}
		for _, values := range s.Covariates {
			kept.Covariates = append(kept.Covariates, values[from:])
		}
		recent = append(recent, kept)
	}
	return recent
}

// contextStart is the place of the first value that a forecast from origin reads.
func (s *Series) contextStart(origin, context int) int {
	from := max(origin-context, 0)
	for from < origin-1 && math.IsNaN(s.Values[from]) {
		from++
	}
	return from
}

// prepare works out what windows share. What it gives a step follows from that step and earlier ones alone.
func (s *Series) prepare(season int) {
	s.filled, s.logs, s.naiveErrors = slices.Clone(s.Values), make([]float64, len(s.Values)), make([]float32, len(s.Values))
	var growth float64
	var seasonal, plain struct{ sum, count float64 }
	for t, value := range s.Values {
		switch {
		case math.IsNaN(value) && t >= season && season > 1:
			before := s.filled[t-season]
			s.filled[t] = max(before+growth, min(before, s.filled[t-1], 0))
			growth *= 0.9
		case math.IsNaN(value):
			s.filled[t] = s.filled[t-1]
		case t > 0:
			plain.sum, plain.count = plain.sum+math.Abs(value-s.filled[t-1]), plain.count+1
			if t >= season && !math.IsNaN(s.Values[t-season]) {
				change := value - s.Values[t-season]
				seasonal.sum, seasonal.count, growth = seasonal.sum+math.Abs(change), seasonal.count+1, 0.7*growth+0.3*change
			}
		}
		// A series that is too short for its season, or has repeated itself exactly, goes by single steps.
		if s.logs[t], s.naiveErrors[t] = math.Log(s.filled[t]), float32(plain.sum/max(plain.count, 1)); seasonal.sum > 0 {
			s.naiveErrors[t] = float32(seasonal.sum / seasonal.count)
		}
	}
}
