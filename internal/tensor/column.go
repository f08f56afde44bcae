package tensor

import (
	"math"
	"slices"
	"strconv"
)

// Column says how one column of a table becomes features. A cell is first trimmed of spaces.
//
// A column of dates is several Columns in a row, which have the same Name and each a Part.
type Column struct {
	Name string `json:"name"`
	// Categories has one feature for each value, which is 1 in the rows that hold it. It is nil for a number.
	// A cell is compared in Unicode's NFC, with a space for a no-break space and with true and false in lower case.
	// Unless Verbatim is set, a number is first given its shortest spelling as a float32, so 007 and 7.0 are 7.
	// A cell that is none of them may be another spelling of one, as 1 is of true.
	Categories []string `json:"categories,omitempty"`
	// Verbatim compares numbers as they are written, so 007 is not 7, nor 1.10 1.1. Only a point and zeros after a
	// whole number that has no leading zero are dropped, so 7.0 is still 7.
	Verbatim bool `json:"verbatim,omitempty"`
	// Indexed gives one feature instead: the value's place in Categories, from 1, or 0 if it is not there.
	Indexed bool `json:"indexed,omitempty"`
	// Offset is subtracted from a number, in float64, where a float32 could not tell its values apart.
	// Quantiles, Fill and the field's Mean are those of the difference.
	Offset float64 `json:"offset,omitempty"`
	// Quantiles of a number are evenly spaced, from the training split's least value to its greatest.
	Quantiles []float32 `json:"quantiles,omitempty"`
	// DecimalComma is set if the training file had such marks. The signature raw then reads 1,250 as a fraction.
	DecimalComma bool `json:"decimal_comma,omitempty"`
	// Fill stands in for an empty cell of a number.
	Fill float32 `json:"fill,omitempty"`
	// MarkEmpty adds a feature after the number, which is 1 where the cell was empty.
	MarkEmpty bool `json:"mark_empty,omitempty"`

	// Part takes a number or a category out of a date, which then stands for the cell. An empty date sets no category.
	//
	//	trend               the Unix time in seconds
	//	weekday             a category, from 1 for Monday to 7
	//	month               a category, from 1 to 12
	//	day                 of the month, from 1
	//	year_sin, year_cos  of 2π × the days since 1970 / 365.2425, fractions of a day included
	//	hour                a category, from 0 to 23
	//	clock               the hours since midnight, with their fraction
	//
	// All but the trend go by the clock, as Zones sets it. A column without a trend holds times of day.
	Part string `json:"part,omitempty"`
	// Zones are time zones that agree with training's times, such as +09:00 or Europe/Berlin. Several offsets allow one
	// with summer time; a single offset comes first, and such a zone may follow it. A time keeps its clock if its offset
	// is that of any of them at its instant, and is otherwise converted to the first. One without an offset is in the first.
	// Without Zones, the clock is taken as it is written, and a time without an offset is in UTC.
	Zones []string `json:"zones,omitempty"`
	// DateOrder is "dmy", "mdy" or "ymd", for dates in numbers that do not start with a year of four digits.
	// It is empty if training met none. A year of two digits lies from 1940 to 2039.
	DateOrder string `json:"date_order,omitempty"`
	// DateUnit is set if a number is a date: "s", "ms", "us" or "ns" since 1970, "excel" for days with 25569 as
	// 1 January 1970, or "yyyymmdd".
	DateUnit string `json:"date_unit,omitempty"`
}

// The values of Column.Part.
const (
	Trend      = "trend"
	Weekday    = "weekday"
	Month      = "month"
	DayOfMonth = "day"
	YearSine   = "year_sin"
	YearCosine = "year_cos"
	Hour       = "hour"
	Clock      = "clock"
)

// The values of Column.DateOrder.
const (
	DayFirst   = "dmy"
	MonthFirst = "mdy"
	YearFirst  = "ymd"
)

// DateOrders lists them.
var DateOrders = [...]string{DayFirst, MonthFirst, YearFirst}

// The values of Column.DateUnit, besides those of Unix times.
const (
	ExcelDays   = "excel"
	CompactDate = "yyyymmdd"
	// CompactMonth is only for the time of a forecast.
	CompactMonth = "yyyymm"
)

// Width is the number of features that the column gives.
func Width(c *Column) int {
	switch {
	case c.Indexed:
		return 1
	case c.Categories != nil:
		return len(c.Categories)
	case c.MarkEmpty:
		return 2
	}
	return 1
}

// IsYesOrNo reports whether training's numbers were only 0 and 1, so that a word such as true may stand for one.
func IsYesOrNo(c *Column) bool {
	return c.Part == "" && c.Offset == 0 && len(c.Quantiles) > 0 &&
		!slices.ContainsFunc(c.Quantiles, func(q float32) bool { return q != 0 && q != 1 })
}

// DaysInYear is the period of YearSine and YearCosine.
const DaysInYear = 365.2425

// FormatNumber spells a number as the name of a class or category.
func FormatNumber(value float64) string {
	if value == math.Trunc(value) && math.Abs(value) < 1<<62 {
		return strconv.FormatInt(int64(value), 10)
	}
	return strconv.FormatFloat(value, 'g', -1, 32)
}

// Title is the column's name, with its Part.
func Title(c Column) string {
	if c.Part == "" {
		return c.Name
	}
	return c.Name + " (" + c.Part + ")"
}

// ColumnNames returns the names of the table's own columns, each once.
func ColumnNames(columns []Column) (names []string) {
	for i, c := range columns {
		if i == 0 || c.Name != columns[i-1].Name {
			names = append(names, c.Name)
		}
	}
	return names
}
