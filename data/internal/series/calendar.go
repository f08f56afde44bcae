// Package series turns the rows of a table into series with even steps, and cuts a forecast's windows out of them.
package series

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	hour = 3600
	day  = 24 * hour
	week = 7 * day
	year = tensor.DaysInYear * day
)

// calendar converts between times and steps.
type calendar struct {
	tensor.Calendar
	dated bool
	// zone is nil unless the steps are instants.
	zone *time.Location
}

func calendarOf(f *tensor.Forecast) (c calendar, err error) {
	if c = (calendar{Calendar: f.Calendar, dated: f.Time.Part != ""}); c.Instants {
		// Of a fixed offset and a zone with summer time that both fit, only the first is sure.
		c.zone, err = spelling.Location(append(slices.Clone(f.Time.Zones), "UTC")[0])
	}
	return c, err
}

func date(seconds float64) time.Time { return time.UnixMilli(int64(math.Round(seconds * 1000))).UTC() }

func monthOf(seconds float64) int {
	y, m, _ := date(seconds).Date()
	return 12*y + int(m) - 1
}

func floorDivide(a, b int) (quotient, rest int) {
	rest = (a%b + b) % b
	return (a - rest) / b, rest
}

// step returns the step nearest to a row's time, and whether that one counts.
func (c calendar) step(r *Row) (int, bool) {
	if c.Months > 0 {
		step, _ := floorDivide(monthOf(r.Clock)-monthOf(c.Origin)+c.Months/2, c.Months)
		return step, true
	}
	step := int(math.Round((c.timeOf(r) - c.Origin) / c.Every))
	if c.Open == nil {
		return step, true
	}
	weeks, slot := floorDivide(step, int(week/c.Every))
	place, open := slices.BinarySearch(c.Open, slot)
	return weeks*len(c.Open) + place, open
}

func (c calendar) timeOf(r *Row) float64 {
	if c.Instants {
		return r.Clock - float64(r.Offset)
	}
	return r.Clock
}

// time is the inverse of step.
func (c calendar) time(step int) float64 {
	switch {
	case c.Months > 0:
		origin := date(c.Origin)
		first := origin.AddDate(0, step*c.Months, 1-origin.Day())
		last := first.AddDate(0, 1, -1)
		if c.MonthEnd {
			return float64(last.Unix())
		}
		return float64(first.AddDate(0, 0, min(origin.Day(), last.Day())-1).Unix())
	case c.Open != nil:
		weeks, place := floorDivide(step, len(c.Open))
		return c.Origin + float64(weeks)*week + float64(c.Open[place])*c.Every
	}
	return c.Origin + float64(step)*c.Every
}

// clock is the time as the people behind the data see it.
func (c calendar) clock(step int) float64 {
	t := c.time(step)
	if c.Instants {
		_, offset := date(t).In(c.zone).Zone()
		t += float64(offset)
	}
	return t
}

// spell writes a step's time as ISO 8601 does, or as a number.
func (c calendar) spell(step int) string {
	switch t := c.time(step); {
	case !c.dated:
		return strconv.FormatFloat(math.Round(t*1e6)/1e6, 'f', -1, 64)
	case c.Instants:
		return date(t).In(c.zone).Format(time.RFC3339Nano)
	case c.Every >= day && math.Mod(t, day) == 0:
		return date(t).Format(time.DateOnly)
	default:
		return date(t).Format(time.DateTime + ".999")
	}
}

// String names the step.
func (c calendar) String() string {
	text := strconv.FormatFloat(c.Every, 'f', -1, 64)
	if !c.dated {
		return text
	} else if c.Months > 0 {
		return words.Count(c.Months, "month")
	}
	text += " seconds"
	for i, unit := range []float64{60, hour, day, week} {
		if math.Mod(c.Every, unit) == 0 {
			text = words.Count(int(c.Every/unit), []string{"minute", "hour", "day", "week"}[i])
		}
	}
	if c.Open != nil {
		text += ", of which a week has " + strconv.Itoa(len(c.Open))
	}
	return text
}

// fitCalendar takes the commonest distance between a series' times for the step. The rows are sorted by series and time.
func fitCalendar(rows []Row, dated, zoned bool) (c calendar) {
	gaps, commonest := map[float64]int{}, 0
	c.dated, c.Instants, c.Origin, c.Every = dated, zoned, rows[0].Clock, 1
	for i := 1; i < len(rows); i++ {
		if gap := rows[i].Clock - rows[i-1].Clock; rows[i].Series == rows[i-1].Series && gap > 0 {
			if months := math.Round(gap / year * 12); dated && months > 0 && math.Abs(gap-months*year/12) < 3.5*day {
				gaps[-months]++
			}
			gaps[math.Round(gap*1e6)/1e6]++
		}
	}
	// A negative gap counts months. In a tie the shorter wins, and a month over 31 days.
	length := func(gap float64) float64 { return max(gap, -gap*27*day) }
	for _, gap := range slices.SortedFunc(maps.Keys(gaps), func(a, b float64) int { return cmp.Compare(length(a), length(b)) }) {
		if gaps[gap] > commonest && gap != 0 {
			c.Every, commonest = gap, gaps[gap]
		}
	}
	if months := int(-c.Every); months == 1 && gaps[4*week] == commonest && commonest > 1 {
		c.Every = 4 * week
	} else if months > 0 {
		c.Months, c.Every = months, float64(months)*year/12
		c.MonthEnd = !slices.ContainsFunc(rows, func(r Row) bool { return date(r.Clock).Day() < 26 }) &&
			slices.ContainsFunc(rows, func(r Row) bool { return date(r.Clock).Day() != date(c.Origin).Day() })
	}
	if c.Instants = zoned && c.Every < day; c.Instants {
		c.Origin = c.timeOf(&rows[0])
	} else if dated && c.Every >= 60 && math.Mod(day, c.Every) == 0 {
		c.Open = openSteps(rows, c)
	}
	return c
}

// openSteps finds business days and opening hours: some steps of the week never occur, and the others nearly always.
func openSteps(rows []Row, c calendar) []int {
	steps, open, perWeek := map[int]bool{}, map[int]bool{}, int(week/c.Every)
	first, last := 0, 0
	for i := range rows {
		step, _ := c.step(&rows[i])
		_, slot := floorDivide(step, perWeek)
		steps[step], open[slot], first, last = true, true, min(first, step), max(last, step)
	}
	weeks := float64(last-first+1) / float64(perWeek)
	if len(open) == perWeek || weeks < 1.5 || float64(len(steps)) < 0.7*weeks*float64(len(open)) {
		return nil
	}
	return slices.Sorted(maps.Keys(open))
}

// seasons gives those that people's lives have at this step, however long the data is.
func (c calendar) seasons() (seasons []int) {
	perWeek, days := week/c.Every, 7
	if c.Open != nil {
		weekdays := map[time.Weekday]bool{}
		for step := range c.Open {
			weekdays[date(c.time(step)).Weekday()] = true
		}
		perWeek, days = float64(len(c.Open)), len(weekdays)
	}
	lengths := []float64{perWeek / float64(days), perWeek, 52 * perWeek}
	if c.Months > 0 {
		lengths = []float64{12 / float64(c.Months)}
	} else if c.Every < 5*60 {
		lengths = []float64{hour / c.Every, day / c.Every}
	}
	for _, steps := range lengths {
		if whole := math.Round(steps); whole >= 2 && math.Abs(steps-whole) < 1e-6 && len(seasons) < 2 {
			seasons = append(seasons, int(whole))
		}
	}
	return seasons
}
