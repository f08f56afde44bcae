package input

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/series"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// DescribeSeries chooses the columns of a forecast.
func DescribeSeries(r *dataset.Request, parts []*dataset.Part) (*tensor.Forecast, error) {
	t, ok := parts[0].Inputs.(Table)
	if !ok || len(parts[0].LabelColumns) != 1 {
		return nil, fmt.Errorf("%s: --horizon needs a table with a column of times, and one --label", parts[0].Name)
	}
	f, taken := &tensor.Forecast{Horizon: r.Horizon}, map[int]bool{parts[0].LabelColumns[0]: true}
	for i, name := range slices.Concat(r.Series, r.Ignore) {
		place, err := t.findGiven(name)
		if err != nil {
			return nil, err
		} else if i < len(r.Series) && taken[place] {
			return nil, fmt.Errorf("--series names %.80q, which is the label or is named twice", name)
		} else if taken[place] = true; i < len(r.Series) {
			f.Series = append(f.Series, t.Columns[place].Name)
		}
	}
	var dates, counts []tensor.Column
	var leftOut []string
	for place := range t.Columns {
		c := t.mergedCounts(place, parts)
		if taken[place] || c.Numbers+c.Texts == 0 {
			continue
		}
		column, err := t.splitColumn(r, c.Name, parts)
		switch isAsked := r.SplitColumn() != "" && t.Find(r.SplitColumn()) == place; {
		case err != nil:
			return nil, errors.New(strings.Replace(err.Error(), ", so --split-by cannot order the rows", "", 1))
		case isAsked && column.Part != tensor.Trend && c.IsNumeric():
			f.Time = tensor.Column{Name: c.Name}
		case isAsked && column.Part == tensor.Trend:
			f.Time = column
		case column.Part == tensor.Trend:
			dates = append(dates, column)
		case column.Part != "" || IDColumn.MatchString(c.Name):
			leftOut = append(leftOut, c.Name)
		case column.Categories == nil || strings.EqualFold(c.Name, "ds") && c.IsNumeric():
			counts = append(counts, tensor.Column{Name: c.Name})
			fallthrough
		case c.IsNumeric() && !c.Categorical && !t.isCategorical(r, c.Name):
			f.Covariates = append(f.Covariates, tensor.Column{Name: c.Name, DecimalComma: t.Columns[place].HasDecimalComma()})
		default:
			f.Covariates = append(f.Covariates, column)
		}
	}
	if dates == nil {
		dates = counts
	}
	if f.Time.Name == "" && (len(dates) != 1 || r.SplitColumn() != "") {
		found := "it has no column of dates"
		if len(dates) > 1 {
			found = words.Or(tensor.ColumnNames(dates)) + " could be the time"
		}
		return nil, fmt.Errorf("%s: %s; name the column of dates, or of numbers that count the steps, with --split-by", t.Name, found)
	} else if f.Time.Name == "" {
		f.Time = dates[0]
	}
	if f.Time.Part == "" && t.holdsMonths(t.Find(f.Time.Name)) {
		f.Time.Part, f.Time.DateUnit = tensor.Trend, tensor.CompactMonth
	}
	f.Covariates = slices.DeleteFunc(f.Covariates, func(c tensor.Column) bool { return c.Name == f.Time.Name })
	r.NoteList("left out, as identifiers or times of day: %s", leftOut)
	return f, nil
}

var compactMonth = regexp.MustCompile(`^(19|20)\d\d(0[1-9]|1[0-2])$`)

// holdsMonths reports whether a column's numbers all spell a month as 202401 does.
func (t Table) holdsMonths(place int) bool {
	var cursor table.Cursor
	for row := range t.Len() {
		if cell, _ := cursor.Cell(t.Table, row, place); !compactMonth.MatchString(cell) { // reading the rows reports an error
			return false
		}
	}
	return true
}

// ReadSeries reads the rows of the tables. Without a run's schema, it adds the time zones and all categories to f.
func ReadSeries(r *dataset.Request, parts []*dataset.Part, f *tensor.Forecast) (*series.Table, error) {
	s := seriesReader{r: r, f: f, keys: map[string]int32{}, offsets: offsetSample{}}
	s.Name, s.Covariates, s.ClockChanges = parts[0].Name, make([][]float32, len(f.Covariates)), clockChanges
	s.Place = func(index int) string {
		for _, p := range parts {
			if index < p.Count {
				return words.Printable(p.Place(index))
			}
			index -= p.Count
		}
		return ""
	}
	for i := range f.Covariates {
		if s.codes = append(s.codes, map[string]int{}); r.Schema == nil && f.Covariates[i].Categories != nil {
			f.Covariates[i].Categories = []string{}
		}
		for code, category := range f.Covariates[i].Categories {
			s.codes[i][category] = code
		}
	}
	for _, p := range parts {
		if err := s.readPart(p); err != nil {
			return nil, err
		}
	}
	if len(s.Rows) == 0 {
		return nil, fmt.Errorf("%s has no rows to forecast from", s.Name)
	}
	if t, _ := parts[0].Inputs.(Table); r.Schema == nil && s.Zoned {
		f.Time.Zones = s.offsets.zones(t.Columns[t.Find(f.Time.Name)].Zone)
	}
	return &s.Table, nil
}

type seriesReader struct {
	series.Table
	rowReader
	r       *dataset.Request
	f       *tensor.Forecast
	keys    map[string]int32
	codes   []map[string]int
	offsets offsetSample
	count   int
}

func (s *seriesReader) readPart(p *dataset.Part) error {
	columns := []tensor.Column{s.f.Time}
	for _, name := range s.f.Series {
		columns = append(columns, tensor.Column{Name: name, Categories: []string{""}, Verbatim: true})
	}
	t, _ := p.Inputs.(Table)
	// The rows of the future may lack the label, and any file a covariate.
	label, places := -1, make([]int, len(s.f.Covariates))
	if p.LabelColumns != nil {
		label, columns = len(columns), append(columns, tensor.Column{Name: p.LabelName})
	}
	for i, c := range s.f.Covariates {
		if places[i] = -1; t.Table != nil && t.Find(c.Name) >= 0 {
			places[i], columns = len(columns), append(columns, c)
		} else if s.r.Schema != nil {
			s.r.Notef("%s has no column %.80q, so the forecast does without it", p.Name, c.Name)
		}
	}
	bound, err := bindColumns(s.r, p, columns)
	if err != nil {
		return err
	}
	s.Rows = slices.Grow(s.Rows, p.Count)
	values, key := make([]value, len(bound)), []byte(nil)
	for index := range p.Count {
		cells, err := s.Row(t.Table, index)
		if err = cmp.Or(err, s.r.Ctx.Err()); err != nil {
			return err
		}
		for i := 0; i < len(bound) && err == nil; i++ {
			values[i], err = s.read(&bound[i], cells[bound[i].place])
		}
		if err == nil && values[0].missing {
			err = fmt.Errorf("the time in column %.80q is empty; fill it in", s.f.Time.Name)
		}
		for i, place := range places {
			cell := math.NaN()
			if err == nil && place >= 0 {
				cell = s.covariate(i, values[place], label >= 0 && !values[label].missing)
			}
			s.Covariates[i] = append(s.Covariates[i], float32(cell))
		}
		if s.count++; err != nil {
			if err = s.r.Drop(p, index, err); err != nil {
				return err
			}
			continue
		}
		row := series.Row{Clock: values[0].number, Value: math.NaN(), Index: s.count - 1}
		if m := values[0].moment; s.f.Time.Part != "" {
			row.Clock, row.Offset, s.Zoned = m.Wall, int32(m.Zone), s.Zoned || m.Zoned
			s.offsets.add(m)
		}
		if label >= 0 && !values[label].missing {
			row.Value = values[label].number
		}
		key = key[:0]
		for _, v := range values[1 : 1+len(s.f.Series)] {
			key = append(append(key, v.category...), 0)
		}
		var known bool
		if row.Series, known = s.keys[string(key)]; !known {
			row.Series = int32(len(s.Keys))
			s.keys[string(key)], s.Keys = row.Series, append(s.Keys, strings.Split(string(key), "\x00")[:len(s.f.Series)])
		}
		s.Rows = append(s.Rows, row)
	}
	return nil
}

// covariate gives a number, or a category's place, which is -1 for one that the run does not have.
// An empty category is one of its own, as for a day without a holiday, but only in a row of the past.
func (s *seriesReader) covariate(column int, v value, isPast bool) float64 {
	c := &s.f.Covariates[column]
	switch code, known := s.codes[column][v.category]; {
	case v.missing || c.Categories != nil && v.category == "" && !isPast:
		return math.NaN()
	case c.Categories == nil:
		return v.number
	case known:
		return float64(code)
	case s.r.Schema != nil:
		return -1
	}
	c.Categories = append(c.Categories, strings.Clone(v.category))
	s.codes[column][c.Categories[len(c.Categories)-1]] = len(c.Categories) - 1
	return float64(len(c.Categories) - 1)
}

var summerTimeLocations = sync.OnceValue(func() (zones []*time.Location) {
	for _, name := range summerTimeZones {
		if zone, err := spelling.Location(name); err == nil {
			zones = append(zones, zone)
		}
	}
	return zones
})

// clockChanges implements series.Table.ClockChanges.
func clockChanges(clock float64) int {
	for _, zone := range summerTimeLocations() {
		before, after, occurs := offsetAt(zone, clock-table.Day), offsetAt(zone, clock+table.Day), 0
		for _, offset := range []int{before, after} {
			if offsetAt(zone, clock-float64(offset)) == offset {
				occurs++
			}
		}
		if before != after && occurs != 1 {
			return occurs
		}
	}
	return 1
}
