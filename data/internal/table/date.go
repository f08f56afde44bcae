package table

import (
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/internal/spelling"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// Moment is a date and a time of day.
type Moment struct {
	// Wall is the seconds from 1970 on the clock as written, and Zone the seconds by which that is ahead of UTC.
	Wall float64
	Zone int
	// Zoned is set if the cell says so. Otherwise Zone is 0.
	Zoned bool
}

// Instant returns the Unix time.
func (m Moment) Instant() float64 { return m.Wall - float64(m.Zone) }

// Day is the seconds in a day.
const Day = 86400

// writtenDate is the pieces of a date, before their order is known. A layout for package time cannot stand in: it
// takes one spelling, in English, and cannot tell that a cell has two readings.
type writtenDate struct {
	numbers, digits [3]int
	count           int
	// month is set by a name or a quarter, and week by an ISO week. monthFirst says that the name came before any number.
	month, week  int
	monthFirst   bool
	separator    rune // the first
	clock        float64
	zone         int
	timed, zoned bool
}

// scan reports whether a cell has the shape of a date, a time of day, or both.
func (w *writtenDate) scan(cell string) bool {
	*w = writtenDate{}
	if len(cell) < 4 || len(cell) > 80 || !strings.ContainsAny(cell, "0123456789") {
		return false
	}
	if len(cell) >= 15 && cell[8] == 'T' && isDigits(cell[:8]) && isDigits(cell[9:15]) { // ISO 8601's basic form
		cell = cell[:4] + "-" + cell[4:6] + "-" + cell[6:11] + ":" + cell[11:13] + ":" + cell[13:]
	}
	for rest := cell; rest != ""; {
		var ok bool
		switch r, size := utf8.DecodeRuneInString(rest); {
		case r >= '0' && r <= '9':
			rest, ok = w.scanNumber(rest)
		case strings.ContainsRune("-/., :'\u00a0\u202f–年月日년월일", r):
			if ok = len(rest) < len(cell); w.separator == 0 && (w.count > 0 || w.month > 0) {
				w.separator = r
			}
			rest = rest[size:]
		default:
			rest, ok = w.scanWord(rest)
		}
		if !ok {
			return false
		}
	}
	return true
}

func isDigits(text string) bool {
	_, digits, _ := cutNumber(text)
	return digits == len(text)
}

func cutNumber(text string) (value, digits int, rest string) {
	for ; digits < len(text) && text[digits]-'0' <= 9; digits++ {
		value = value*10 + int(text[digits]-'0')
	}
	return value, digits, text[digits:]
}

func cutWord(text string) (word, rest string) {
	end := strings.IndexFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsMark(r) })
	if end < 0 {
		end = len(text)
	}
	return text[:end], text[end:]
}

func (w *writtenDate) scanNumber(text string) (string, bool) {
	value, digits, rest := cutNumber(text)
	if digits <= 2 && !w.timed && (strings.HasPrefix(rest, ":") || w.count >= 2 && meridiem(rest) != "") {
		return w.scanClock(value, rest)
	}
	if w.count == len(w.numbers) || digits == 3 || digits > 4 {
		return "", false
	}
	w.numbers[w.count], w.digits[w.count] = value, digits
	w.count++
	return rest, true
}

func (w *writtenDate) scanWord(text string) (string, bool) {
	word, rest := cutWord(text)
	if word == "T" {
		return rest, w.count == 3
	}
	if word == "Q" || word == "q" || word == "W" {
		value, digits, rest := cutNumber(rest)
		if word == "W" {
			w.week = value
			return rest, digits == 2 && value >= 1 && value <= 53
		}
		w.month = 3*value - 2
		return rest, digits == 1 && value >= 1 && value <= 4
	}
	month, known := spelling.DateWords[strings.ToLower(word)]
	if month > 0 {
		known = w.month == 0
		w.month, w.monthFirst = month, w.count == 0
	}
	return rest, known
}

// meridiem returns the start of text that says AM or PM, or "".
func meridiem(text string) string {
	word := strings.TrimLeft(text, " \u00a0\u202f")
	for _, half := range [...]string{"am", "pm", "a.m.", "p.m."} {
		if len(word) >= len(half) && strings.EqualFold(word[:len(half)], half) {
			return text[:len(text)-len(word)+len(half)]
		}
	}
	return ""
}

// scanClock reads what follows the hour: minutes, seconds, AM or PM, and a zone.
func (w *writtenDate) scanClock(hour int, rest string) (string, bool) {
	for unit := 60.0; unit >= 1 && strings.HasPrefix(rest, ":"); unit /= 60 {
		value, digits, after := cutNumber(rest[1:])
		if digits != 2 || value > 60 {
			return "", false
		}
		w.clock, rest = w.clock+unit*float64(value), after
		if unit == 1 && len(rest) > 1 && (rest[0] == point || rest[0] == comma) && rest[1]-'0' <= 9 {
			if value, digits, rest = cutNumber(rest[1:]); digits > 12 {
				return "", false
			}
			w.clock += float64(value) / exactPowers[digits]
		}
	}
	if half := meridiem(rest); half != "" {
		if rest = rest[len(half):]; hour > 12 {
			return "", false
		}
		if hour %= 12; strings.ContainsAny(half, "pP") {
			hour += 12
		}
	}
	w.clock, w.timed = w.clock+3600*float64(hour), true
	return w.scanZone(rest), w.clock <= Day
}

func (w *writtenDate) scanZone(text string) string {
	word, rest := cutWord(strings.TrimLeft(text, " "))
	hours, named := spelling.Zones[word]
	if word != "" && !named {
		return text
	}
	w.zone, w.zoned = int(3600*hours), named && word != "Uhr"
	if len(rest) < 2 || rest[0] != '+' && rest[0] != '-' || w.count == 0 { // 10:00-11:00 is no time with a zone
		return rest
	}
	offset, digits, after := cutNumber(rest[1:])
	if digits <= 2 {
		if offset *= 100; strings.HasPrefix(after, ":") {
			var minutes int
			minutes, _, after = cutNumber(after[1:])
			offset += minutes
		}
	}
	if digits == 0 || digits > 4 || offset > 1400 {
		return rest
	}
	if w.zone, w.zoned = offset/100*3600+offset%100*60, true; rest[0] == '-' {
		w.zone = -w.zone
	}
	// Go, Java and JavaScript name the zone after its offset.
	name := strings.TrimLeft(after, " ")
	if _, named := spelling.Zones[name]; named || strings.HasPrefix(name, "(") || strings.HasPrefix(name, "[") {
		return ""
	}
	return after
}

// onlyClock reports a time of day without a date.
func (w *writtenDate) onlyClock() bool { return w.timed && w.count+w.month+w.week == 0 }

// needsOrder reports three numbers that do not start with a full year.
func (w *writtenDate) needsOrder() bool { return w.count == 3 && w.digits[0] < 4 }

// moment puts the pieces together. order is one of tensor.DateOrders, and matters only to a date that leaves it open.
func (w *writtenDate) moment(order string) (Moment, bool) {
	yearAt, month, day := -1, w.month, 1
	n := w.numbers
	switch {
	case w.week > 0:
		if day = max(n[1], 1); w.month > 0 || w.count > 2 || w.digits[0] != 4 || day > 7 {
			return Moment{}, false
		}
		fourth := time.Date(n[0], 1, 4, 0, 0, 0, 0, time.UTC) // which is always in week 1
		return w.on(fourth.AddDate(0, 0, 7*(w.week-1)+day-1-(int(fourth.Weekday())+6)%7)), true
	case month > 0 && w.count == 1 && (w.digits[0] == 4 || w.monthFirst && w.separator == '-'): // Excel's Jan-24
		yearAt = 0
	case month > 0 && w.count == 2 && (w.digits[0] == 4 || w.digits[1] == 2 && order == tensor.YearFirst && !w.monthFirst):
		yearAt, day = 0, n[1]
	case month > 0 && w.count == 2:
		yearAt, day = 1, n[0]
	case month > 0:
	case w.count == 2 && w.digits[0] == 4 && strings.ContainsRune("-/年년", w.separator) && (w.digits[1] == 2 || w.separator > 127):
		yearAt, month = 0, n[1]
	case w.count == 2 && w.digits[1] == 4 && (w.separator == '/' || w.separator == '-' && w.digits[0] == 2):
		yearAt, month = 1, n[0]
	case w.count < 3 || strings.ContainsRune(", :'\u00a0\u202f", w.separator): // a list, or a number in groups
	case w.digits[0] == 4, order == tensor.YearFirst && w.digits[2] <= 2:
		yearAt, month, day = 0, n[1], n[2]
	case order == tensor.DayFirst:
		yearAt, month, day = 2, n[1], n[0]
	case order == tensor.MonthFirst:
		yearAt, month, day = 2, n[0], n[1]
	}
	if yearAt < 0 || w.digits[yearAt] < 2 || w.digits[0]+w.digits[1]+w.digits[2]-w.digits[yearAt] > 2*(w.count-1) {
		return Moment{}, false
	}
	year := n[yearAt]
	if w.digits[yearAt] == 2 {
		year = spelling.FirstShortYear + (year+100-spelling.FirstShortYear%100)%100
	}
	date, ok := civil(year, month, day)
	return w.on(date), ok
}

func (w *writtenDate) on(date time.Time) Moment {
	return Moment{float64(date.Unix()) + w.clock, w.zone, w.zoned}
}

// civil refuses years that are likelier to be codes.
func civil(year, month, day int) (time.Time, bool) {
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return date, year >= spelling.FirstYear && year <= spelling.LastYear &&
		month >= 1 && month <= 12 && day >= 1 && (day <= 28 || date.Day() == day)
}

// IsMissingDate reports whether a cell among dates stands for no value, as pandas and databases write that.
func IsMissingDate(cell string) bool {
	return slices.Contains(spelling.MissingDates, cell[:min(len(cell), len("0000-00-00"))]) || IsMissing(cell)
}
