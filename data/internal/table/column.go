package table

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Column is what one pass over a column found.
type Column struct {
	Name string
	// Numbers and Texts count the cells that are neither empty nor stand for a missing value.
	Numbers, Texts int
	// Categorical is set where the file itself says so.
	Categorical bool
	// Zone is the time zone that the file gives for the column.
	Zone string
	// Classes names the numbers 0, 1, 2 and so on, if the file does.
	Classes []string

	seen      [readings]int
	texts     []string // the first few different ones
	ambiguous sighting // the first cell that reads as two different numbers
	mark      byte     // 0 if it cannot be told
	typed     bool     // its numbers were not stored as text, so they have a point
	unchecked bool     // it has a number that may not be a finite float32

	// markAssumed is set if neither its numbers nor a delimiter show the mark.
	markAssumed bool

	// Of the numbers that are only digits: how many start with a needless zero, and their least and greatest length.
	padded, narrowest, widest int
	dates                     dateStats
}

// ColumnOf is a column that has only one cell. preferComma settles the mark of a number such as 1,250.
func ColumnOf(name, cell string, preferComma bool) Column {
	if r := readingOf(cell); r == commaOnly || r == ambiguous && preferComma {
		return Column{Name: name, mark: comma}
	}
	return Column{Name: name, mark: point}
}

// sighting is a cell, and its line.
type sighting struct {
	cell string
	line int
}

func (s *sighting) keepFirst(cell string, line int) {
	if s.cell == "" {
		s.cell, s.line = strings.Clone(cell), line
	}
}

// observe counts a cell, which it does not keep, and reports whether it is text other than a date.
func (c *Column) observe(cell string, line int) (isText bool) {
	r, digits := quickReading(cell)
	if r == notNumber {
		if IsMissing(cell) {
			return false
		}
		if isDate := c.dates.observe(cell, line); isDate {
			c.observeText(cell)
			return false
		}
		if r = readingOf(cell); r == notNumber {
			c.observeText(cell)
			return true
		}
		c.unchecked = true
		cell := Unwrap(cell)
		if _, digits = quickReading(cell); digits {
			c.observeDigits(cell)
		}
	} else if digits {
		c.observeDigits(cell)
	}
	c.Numbers++
	if c.seen[r]++; r == ambiguous {
		c.ambiguous.keepFirst(cell, line)
	}
	return false
}

func (c *Column) observeText(cell string) {
	if c.Texts++; len(c.texts) < manyTexts && !slices.Contains(c.texts, cell) {
		c.texts = append(c.texts, strings.Clone(cell))
	}
}

func (c *Column) observeDigits(cell string) {
	if cell[0] == '0' && len(cell) > 1 {
		c.padded++
	}
	if c.widest == 0 || len(cell) < c.narrowest {
		c.narrowest = len(cell)
	}
	c.widest = max(c.widest, len(cell))
}

// Merged returns the counts of two files' columns together. It reads no cell.
func (c Column) Merged(other *Column) Column {
	c.Numbers, c.Texts, c.padded = c.Numbers+other.Numbers, c.Texts+other.Texts, c.padded+other.padded
	if c.widest == 0 || other.widest > 0 && other.narrowest < c.narrowest {
		c.narrowest = other.narrowest
	}
	c.widest, c.Categorical = max(c.widest, other.widest), c.Categorical || other.Categorical
	for r := range c.seen {
		c.seen[r] += other.seen[r]
	}
	c.dates.dates, c.dates.clocks = c.dates.dates+other.dates.dates, c.dates.clocks+other.dates.clocks
	c.dates.blanks += other.dates.blanks
	return c
}

// IsNumeric reports whether most of the column's values are numbers. The others are then mistakes.
func (c *Column) IsNumeric() bool { return c.Numbers > c.Texts }

const manyTexts = 10

// HoldsCodes reports whether the column's texts are too common and too varied to be mistakes, as in ticket numbers.
func (c *Column) HoldsCodes() bool { return len(c.texts) == manyTexts && 10*c.Texts > c.Numbers }

// IsPadded reports whether the column's numbers are codes with leading zeros: they have one length, as postal codes
// do, or the zeros are too common to be slips.
func (c *Column) IsPadded() bool {
	return c.padded > 0 && !c.HasFractions() && (c.narrowest == c.widest || 20*c.padded >= c.Numbers)
}

// HasLongNumbers reports whether a whole number may have more digits than a float64 keeps.
func (c *Column) HasLongNumbers() bool { return c.widest > 15 }

// HasFractions reports whether any number has a point or a comma in it.
func (c *Column) HasFractions() bool {
	return c.seen[pointOnly]+c.seen[commaOnly]+c.seen[ambiguous] > 0
}

// OnlyNumbers reports whether Number is known to succeed on every cell that is not missing.
func (c *Column) OnlyNumbers() bool {
	other := commaOnly
	if c.mark == comma {
		other = pointOnly
	}
	return c.Texts == 0 && !c.unchecked && c.seen[other] == 0
}

// HasDecimalComma reports whether that is the mark of the column's numbers.
func (c *Column) HasDecimalComma() bool { return c.mark == comma }

// Parse reads a cell of the column as a number, which may not be finite.
func (c *Column) Parse(cell string) (float64, bool) { return parseNumber(cell, c.mark) }

// WithPoint returns a cell that is a plain decimal number, with a point as its mark and its digits as they are.
func (c *Column) WithPoint(cell string) (string, bool) {
	if c.mark == comma {
		cell = strings.Map(swapMarks, cell)
	}
	return cell, isPlain(cell)
}

// ErrOtherKind marks a cell that is not of its column's kind, such as a word among numbers.
var ErrOtherKind = errors.New("correct it")

// Number reads a cell of the column as a finite number.
func (c *Column) Number(cell string) (float64, error) {
	value, ok := c.Parse(cell)
	if ok && fitsFloat32(value) {
		return value, nil
	}
	switch {
	case ok:
		return 0, fmt.Errorf("%.80q in column %.80q is not a finite float32; leave a cell empty if its value is missing",
			cell, c.Name)
	case isNumber(cell):
		return 0, fmt.Errorf("%.80q in column %.80q does not have the column's decimal mark, %q", cell, c.Name, c.mark)
	}
	return 0, fmt.Errorf("%.80q in column %.80q is not a number; %w", cell, c.Name, ErrOtherKind)
}

// CheckAsOlder fails for a cell of numbers that was refused before tensor.WholeTables. A run that left such rows out
// must go on doing so, or it would have other data.
func (c *Column) CheckAsOlder(cell string) error {
	_, isNumber := c.Parse(cell)
	hasDigits := strings.ContainsFunc(cell, unicode.IsDigit) // NaN and the accounting zero have none
	if isNumber && hasDigits && !strings.ContainsAny(cell, "kKmMBb") || !isNumber && IsMissing(cell) {
		return nil
	}
	return fmt.Errorf("%.80q in column %.80q is not a number to this run", cell, c.Name)
}

// Unwrap takes digits out of ="007" and '007, which keep a spreadsheet from dropping their zeros.
func Unwrap(cell string) string {
	inner := strings.TrimPrefix(cell, "'")
	if quoted, ok := strings.CutPrefix(cell, `="`); ok {
		inner = strings.TrimSuffix(quoted, `"`)
	}
	if len(inner) < len(cell) && isPlain(inner) {
		return inner
	}
	return cell
}
