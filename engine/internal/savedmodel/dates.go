package savedmodel

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

const secondsInDay = 86400

// dateValues are vectors: the seconds from 1970 on the clock as written, the seconds by which that is ahead of UTC,
// whether the cell said so, and the gaps.
type dateValues struct{ wall, zone, zoned, missing ir.Value }

// encodePart gives the features of one tensor.Column.Part.
func (b *builder) encodePart(d dateValues, c tensor.Column) ir.Value {
	days := b.apply("RealDiv", d.wall, b.double(secondsInDay))
	day, clock := b.cast(b.apply("Floor", days), dtype.Int32), b.apply("FloorMod", d.wall, b.double(secondsInDay))
	yearSine := func(phase float64) ir.Value {
		turns := b.apply("AddV2", b.apply("RealDiv", days, b.double(tensor.DaysInYear)), b.double(phase))
		return b.apply("Sin", b.apply("Mul", turns, b.double(2*math.Pi)))
	}
	var value ir.Value
	switch c.Part {
	case tensor.Trend:
		value = b.apply("Sub", d.wall, d.zone)
	case tensor.Weekday:
		value = b.apply("AddV2", b.apply("FloorMod", b.apply("AddV2", day, 3), 7), 1) // 1970 began on a Thursday
	case tensor.Month:
		value, _ = b.monthAndDay(day)
	case tensor.DayOfMonth:
		_, value = b.monthAndDay(day)
	case tensor.YearSine:
		value = yearSine(0)
	case tensor.YearCosine:
		value = yearSine(0.25)
	case tensor.Hour:
		value = b.apply("FloorDiv", b.cast(clock, dtype.Int32), 3600)
	case tensor.Clock:
		value = b.apply("RealDiv", clock, b.double(3600))
	default:
		b.err = fmt.Errorf("the run takes the %.40q of column %.80q, which is no part of a date", c.Part, c.Name)
	}
	if c.Categories != nil {
		places := slices.Repeat([]int32{-1}, 32)
		for i := range places {
			places[i] = int32(slices.Index(c.Categories, strconv.Itoa(i)))
		}
		return b.encodeCategory(b.apply("SelectV2", d.missing, -1, b.at(places, value)), c)
	}
	missing := b.apply("ExpandDims", d.missing, 1)
	features := b.fillGaps(b.apply("ExpandDims", b.cast(value, dtype.Float64), 1), missing, []tensor.Column{c})
	if c.MarkEmpty {
		return b.apply("ConcatV2", features, b.cast(missing, dtype.Float32), 1)
	}
	return features
}

// The calendar is counted in years that start in March, so that a leap day is its year's last.
const marchOfYear0To1970 = 719468

var monthStarts = []int32{0, 31, 61, 92, 122, 153, 184, 214, 245, 275, 306, 337}

func (b *builder) yearStart(year ir.Value) ir.Value {
	every := func(years int) ir.Value { return b.apply("FloorDiv", year, years) }
	leapDays := b.apply("AddV2", b.apply("Sub", every(4), every(100)), every(400))
	return b.apply("Sub", b.apply("AddV2", b.apply("Mul", year, 365), leapDays), marchOfYear0To1970)
}

// dayNumber counts the days from 1970.
func (b *builder) dayNumber(year, month, day ir.Value) ir.Value {
	months := b.apply("AddV2", b.apply("Mul", year, 12), b.apply("Sub", month, 3))
	start := b.apply("AddV2", b.yearStart(b.apply("FloorDiv", months, 12)), b.at(monthStarts, b.apply("FloorMod", months, 12)))
	return b.apply("AddV2", start, b.apply("Sub", day, 1))
}

func (b *builder) monthAndDay(dayNumber ir.Value) (month, day ir.Value) {
	const daysIn400Years = 146097
	// This is the year or the next.
	year := b.apply("FloorDiv", b.apply("Mul", b.apply("AddV2", dayNumber, marchOfYear0To1970+2), 400), daysIn400Years)
	year = b.apply("Sub", year, b.cast(b.apply("Less", dayNumber, b.yearStart(year)), dtype.Int32))
	day = b.apply("Sub", dayNumber, b.yearStart(year))
	passed := b.apply("Sum", b.cast(b.apply("GreaterEqual", b.apply("ExpandDims", day, 1), monthStarts[1:]), dtype.Int32), 1)
	month = b.apply("AddV2", b.apply("FloorMod", b.apply("AddV2", passed, 2), 12), 1)
	return month, b.apply("AddV2", b.apply("Sub", day, b.at(monthStarts, passed)), 1)
}

// readDates takes the first Column of a date.
func (b *builder) readDates(cells cells, c tensor.Column) dateValues {
	gaps := anyOf(spelling.Missing)
	for _, gap := range spelling.MissingDates {
		if gaps += "|" + regexp.QuoteMeta(gap); len(gap) == len(time.DateOnly) {
			gaps += "(?s:.*)"
		}
	}
	missing := b.matches(cells.text, gaps)
	text := cells.text
	if c.DateUnit == tensor.CompactDate {
		text = b.replace(text, `^(\d{4})(\d\d)(\d\d)(\.0*)?$`, `\1-\2-\3`)
	}
	// These bring the usual forms of a time to the end, after a space.
	text = b.replace(text, `^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(Z|[-+]\d{4})?$`, `\1-\2-\3 \4:\5:\6\7`)
	text = b.replace(text, `^(\d{4}-\d\d-\d\d)T(\d\d:)`, `\1 \2`)
	text = b.replace(text, `^(\D+\d\d?) (\d\d:\d\d:\d\d(?: [A-Z]+| [-+]\d{4})?) (\d{4})$`, `\1 \3 \2`)
	d, rest, ok := b.readClock(text)
	ok = b.and(ok, b.matches(cells.text, `[\pL\d]\C{3,76}`))
	want := "a time of day"
	if c.Part == tensor.Trend {
		day, isDate := b.readDay(rest, c.DateOrder)
		d.wall = b.apply("AddV2", d.wall, b.apply("Mul", b.cast(day, dtype.Float64), b.double(secondsInDay)))
		ok, want = b.and(ok, isDate), "a date as in training or as 2024-01-31"
	} else {
		ok = b.and(ok, b.and(b.apply("Equal", rest, ""), b.matches(text, `[^-+]*`)))
	}
	if c.DateUnit != "" && c.DateUnit != tensor.CompactDate {
		var seconds ir.Value
		if c.DateUnit == tensor.ExcelDays {
			seconds = b.apply("Mul", b.apply("Sub", cells.value, b.double(spelling.ExcelEpoch)), b.double(secondsInDay))
			seconds = b.apply("Round", seconds)
		} else {
			seconds, d.zoned = b.apply("RealDiv", cells.value, b.double(spelling.UnixUnits[c.DateUnit])), b.or(d.zoned, cells.isNumber)
		}
		d.wall = b.apply("SelectV2", cells.isNumber, seconds, d.wall)
		ok = b.apply("SelectV2", cells.isNumber, b.apply("Less", b.apply("Abs", seconds), b.double(spelling.FarthestTime)), ok)
	}
	d.wall, d.missing = b.require(d.wall, b.or(ok, missing), cells.text, []string{c.Name}, want), missing
	return b.inZones(d, c.Zones)
}

// capture gives a group of the pattern's first match, or "".
func (b *builder) capture(text ir.Value, pattern string, group int) ir.Value {
	return b.replace(text, `(?s)^(?:.*?`+pattern+`.*|.*)$`, `\`+strconv.Itoa(group))
}

// digitsToNumber reads "" as 0.
func (b *builder) digitsToNumber(text ir.Value) ir.Value {
	return b.toNumber(b.apply("Add", "0", text))
}

// readClock takes any time of day and zone off the end of text, and gives both in seconds.
func (b *builder) readClock(text ir.Value) (d dateValues, rest, ok ir.Value) {
	offsets := map[string]int32{"": 0}
	for name, hours := range spelling.Zones {
		offsets[name] = int32(3600 * hours)
	}
	names := anyOf(slices.Sorted(maps.Keys(spelling.Zones)))
	const hour, minute, second, half, name, sign, zoneHour, zoneMinute = 1, 2, 3, 4, 5, 6, 7, 8
	pattern := `(?:^| )(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d{1,12})?))?(?:[ \x{a0}\x{202f}]?((?i:[ap]m|[ap]\.m\.)))?` +
		`(?: ?(` + names + `)?(?:([-+])(\d\d?)(?::?(\d\d))?(?: ` + names + `| ?[(\[].*)?)?)$`
	group := func(i int) ir.Value { return b.capture(text, pattern, i) }
	number := func(i int) ir.Value { return b.digitsToNumber(b.replace(group(i), ",", ".")) }
	sexagesimal := func(high, low ir.Value) ir.Value { return b.apply("AddV2", b.apply("Mul", high, b.double(60)), low) }
	atMost := func(x ir.Value, limit float64) ir.Value { return b.apply("LessEqual", x, b.double(limit)) }

	hours, minutes, seconds, meridiem := number(hour), number(minute), number(second), group(half)
	twelveHours := b.apply("NotEqual", meridiem, "")
	ok = b.and(b.or(b.not(twelveHours), atMost(hours, 12)), atMost(b.apply("Floor", b.apply("Maximum", minutes, seconds)), 60))
	afternoon := b.apply("SelectV2", b.matches(meridiem, `[pP].*`), b.double(12), b.double(0))
	hours = b.apply("SelectV2", twelveHours, b.apply("AddV2", b.apply("FloorMod", hours, b.double(12)), afternoon), hours)
	d.wall = sexagesimal(sexagesimal(hours, minutes), seconds)

	signs, zoneName, ahead := group(sign), group(name), sexagesimal(number(zoneHour), number(zoneMinute))
	signed := b.apply("NotEqual", signs, "")
	d.zone = b.apply("Mul", ahead, b.apply("SelectV2", b.apply("Equal", signs, "-"), b.double(-60), b.double(60)))
	d.zone = b.apply("SelectV2", signed, d.zone, b.cast(lookUp(b, offsets, zoneName), dtype.Float64))
	d.zoned = b.or(signed, b.not(b.matches(zoneName, `|Uhr`)))
	return d, b.replace(text, pattern, ""), b.and(ok, b.and(atMost(d.wall, secondsInDay), atMost(ahead, 14*60)))
}

// readDay reads a date without its time as days from 1970.
func (b *builder) readDay(text ir.Value, order string) (days, ok ir.Value) {
	words := make([][]string, 13)
	for _, word := range slices.Sorted(maps.Keys(spelling.DateWords)) {
		words[spelling.DateWords[word]] = append(words[spelling.DateWords[word]], word)
	}
	// Capitals are free to mark what has been read: a month's name or a quarter becomes M1; to M12;.
	text = b.replace(b.lower(text), `^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]$`, `\1-\2-\3`)
	text = b.replace(b.replace(text, `q\d+|[\pL\pM]+`, `W\0W`), "W"+anyOf(words[0])+"W", " ")
	for month := 1; month <= 12; month++ {
		if month%3 == 1 {
			words[month] = append(words[month], fmt.Sprint("q", month/3+1))
		}
		text = b.replace(text, "W"+anyOf(words[month])+"W", fmt.Sprintf("M%d;", month))
	}

	// Each rule gives Dyear/month/day, which no later rule matches.
	const (
		long, short, year = `(\d{4})`, `(\d\d?)`, `(\d{4}|\d\d)`
		mark, gap         = `[-/.] ?`, `[-/.,' ]`
		named             = gap + `*M(\d\d?);` + gap + `*`
	)
	type rule struct{ pattern, rewrite string }
	rules := []rule{
		{long + mark + short + mark + short, `\1/\2/\3`}, {long + `[-/](\d\d)`, `\1/\2/1`}, {`(\d\d)[-/]` + long, `\2/\1/1`},
		{long + named + short, `\1/\2/\3`}, {long + named, `\1/\2/1`}, {named + long, `\2/\1/1`},
		{named + short + gap + `+` + year, `\3/\1/\2`}, {`M(\d\d?);-(\d\d)`, `\2/\1/1`},
	}
	rules = append(rules, map[string][]rule{
		tensor.YearFirst:  {{`(\d\d)` + mark + short + mark + short, `\1/\2/\3`}, {short + named + `(\d\d)`, `\1/\2/\3`}},
		tensor.DayFirst:   {{short + mark + short + mark + year, `\3/\2/\1`}},
		tensor.MonthFirst: {{short + mark + short + mark + year, `\3/\1/\2`}},
	}[order]...)
	for _, r := range append(rules, rule{short + named + year, `\3/\2/\1`}) {
		text = b.replace(text, `^[., ]*`+r.pattern+`[., ]*$`, "D"+r.rewrite)
	}
	field := func(i int) ir.Value {
		return b.cast(b.digitsToNumber(b.capture(text, `^D(\d{2,4})/(\d\d?)/(\d\d?)$`, i)), dtype.Int32)
	}
	years, month, day := field(1), field(2), field(3)
	full := b.apply("AddV2", b.apply("FloorMod", b.apply("Sub", years, spelling.FirstShortYear), 100), spelling.FirstShortYear)
	years = b.apply("SelectV2", b.matches(text, `D\d\d/.*`), full, years)
	days = b.dayNumber(years, month, day)
	actualMonth, actualDay := b.monthAndDay(days)
	exists := b.and(b.apply("Equal", month, actualMonth), b.apply("Equal", day, actualDay))
	likely := b.and(b.apply("GreaterEqual", years, spelling.FirstYear), b.apply("LessEqual", years, spelling.LastYear))
	return days, b.and(exists, likely)
}
