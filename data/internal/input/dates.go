package input

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// date is a cell that has been read once for all its Parts.
type date struct {
	table.Moment
	missing bool
	err     error
}

func calendar(seconds float64) time.Time { return time.Unix(int64(math.Floor(seconds)), 0).UTC() }

func (rr *rowReader) readPart(b *boundColumn, cell string) (value, error) {
	d := &rr.date
	if !b.continues {
		if *d = (date{missing: table.IsMissingDate(cell)}); !d.missing {
			d.Moment, d.err = b.from.Date(cell, b.order, b.DateUnit, b.onlyClock)
			d.Moment = inZones(d.Moment, b.zones)
		}
	}
	if d.missing || d.err != nil {
		return value{missing: true}, d.err
	}
	switch day := calendar(d.Wall); b.Part {
	case tensor.Trend:
		return value{number: d.Instant() - b.Offset, moment: d.Moment}, nil
	case tensor.Weekday:
		return value{category: strconv.Itoa((int(day.Weekday())+6)%7 + 1)}, nil
	case tensor.Month:
		return value{category: strconv.Itoa(int(day.Month()))}, nil
	case tensor.DayOfMonth:
		return value{number: float64(day.Day())}, nil
	case tensor.YearSine:
		return value{number: turnSine(d.Wall / table.Day / tensor.DaysInYear)}, nil
	case tensor.YearCosine:
		return value{number: turnSine(d.Wall/table.Day/tensor.DaysInYear + 0.25)}, nil
	case tensor.Hour:
		return value{category: strconv.Itoa(day.Hour())}, nil
	case tensor.Clock:
		return value{number: (d.Wall - float64(table.Day*math.Floor(d.Wall/table.Day))) / 3600}, nil
	}
	return value{}, fmt.Errorf("the run takes the %.40q of column %.80q, which is no part of a date", b.Part, b.Name)
}

// turnSine is rounded, since math.Sin differs in its last bits between processors and a run compares its statistics.
func turnSine(turns float64) float64 { return float64(float32(math.Sin(2 * math.Pi * turns))) }

// dateColumns gives every Part of a column of dates or times, or nil for any other column. Fit keeps the useful ones.
// counts are those of all the training files.
func (t Table) dateColumns(r *dataset.Request, place int, counts *table.Column, parts []*dataset.Part) ([]tensor.Column, error) {
	first := tensor.Column{Name: counts.Name}
	names := []string{tensor.Clock, tensor.Hour}
	var err error
	if !counts.HoldsClocks() {
		if first.DateUnit, err = t.DateUnit(place); err != nil || first.DateUnit == "" && !counts.HoldsDates() {
			return nil, err
		}
		names = append([]string{
			tensor.Trend, tensor.Weekday, tensor.Month, tensor.DayOfMonth, tensor.YearSine, tensor.YearCosine,
		}, names...)
	}
	for _, p := range parts {
		if other, ok := p.Inputs.(Table); ok && first.DateOrder == "" && other.Find(first.Name) >= 0 {
			// If no file shows the order, bindColumns asks for it.
			first.DateOrder, _ = other.DateOrder(other.Find(first.Name), r.DateOrder, "")
		}
	}
	columns := slices.Repeat([]tensor.Column{first}, len(names))
	for i, name := range names {
		if columns[i].Part = name; name == tensor.Weekday || name == tensor.Month || name == tensor.Hour {
			columns[i].Categories = []string{""}
		}
	}
	return columns, nil
}

// usefulParts says which Parts to keep of the date that the columns start with, and notes them. A cycle must come
// round more than once, or else it would stand in for the trend, which alone goes on past the training set.
func usefulParts(r *dataset.Request, columns []tensor.Column, stats []columnStats) map[string]bool {
	first, of := columns[0], map[string]*columnStats{}
	for i := 0; i < len(columns) && columns[i].Name == first.Name; i++ {
		of[columns[i].Part] = &stats[i]
	}
	varies := func(part string) bool { return len(of[part].categories) > 1 || of[part].least < of[part].greatest }
	if first.Part != tensor.Trend {
		r.Notef("column %.80q holds times of day", first.Name)
		return map[string]bool{tensor.Clock: true, tensor.Hour: varies(tensor.Hour)}
	}
	trend := of[tensor.Trend]
	days := (trend.greatest - trend.least) / table.Day
	daily := varies(tensor.DayOfMonth) && of[tensor.DayOfMonth].least < 28 // not one day of each month, nor its last
	yearly := days >= 1.5*tensor.DaysInYear && varies(tensor.Month)
	useful := map[string]bool{
		tensor.Trend: true, tensor.Weekday: days >= 13 && daily && varies(tensor.Weekday), tensor.DayOfMonth: days >= 90 && daily,
		tensor.Month: yearly, tensor.YearSine: yearly, tensor.YearCosine: yearly,
		tensor.Hour: days >= 1.5 && varies(tensor.Hour), tensor.Clock: days >= 1.5 && varies(tensor.Clock),
	}
	var kept []string
	for _, c := range columns[:len(of)] {
		if useful[c.Part] {
			kept = append(kept, c.Part)
		}
	}
	if trend.Count > 0 {
		from, to := spellDate(first.Offset+trend.least), spellDate(first.Offset+trend.greatest)
		if first.Zones != nil {
			to += " UTC"
			kept[len(kept)-1] += ", by the clock of " + first.Zones[0]
		}
		r.Notef("column %.80q holds dates%s, in training from %s to %s, which become: %s",
			first.Name, dateSpelling(first), from, to, strings.Join(kept, ", "))
	}
	return useful
}

func dateSpelling(c tensor.Column) string {
	switch c.DateUnit {
	case "":
		return map[string]string{
			tensor.DayFirst: " with the day first", tensor.MonthFirst: " with the month first", tensor.YearFirst: " with the year first",
		}[c.DateOrder]
	case tensor.ExcelDays:
		return " as a spreadsheet's day numbers"
	case tensor.CompactDate:
		return " as yyyymmdd"
	}
	return " as Unix times in " + c.DateUnit
}

func spellDate(seconds float64) string {
	return strings.TrimSuffix(calendar(seconds).Format(time.DateTime), " 00:00:00")
}
