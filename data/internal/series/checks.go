package series

import (
	"fmt"
	"math"
)

// checkOnSteps refuses a series whose forecast would be given for other days than its own. A few rows may move, as they do for a holiday.
func (p *Panel) checkOnSteps(t *Table, rows []Row, steps []int) error {
	if !p.calendar.dated || p.calendar.Months > 0 {
		return nil
	}
	var off []int
	for i := range rows {
		if math.Abs(rows[i].Clock-p.calendar.clock(steps[i])) >= day {
			off = append(off, i)
		}
	}
	if 2*len(off) <= len(rows) {
		return nil
	}
	return fmt.Errorf("%s is not on a step of %s (the nearest is %s), nor are most rows of its series; "+
		"give all series evenly spaced times, such as each week's Monday, or sum the rows up by month",
		t.Place(rows[off[0]].Index), p.calendar, p.Spell(steps[off[0]]))
}

// checkPrecision refuses a series whose changes would drown in the rounding of a forecast to float32.
func checkPrecision(t *Table, rows []Row) error {
	var rounding, change float64
	var before *Row
	for i := range rows {
		if r := &rows[i]; !math.IsNaN(r.Value) {
			if before != nil && r.Value != before.Value {
				rounding += math.Abs(r.Value - float64(float32(r.Value)))
				change += math.Abs(r.Value - before.Value)
			}
			before = r
		}
	}
	// A constant that was worked out in several ways changes in its last digits alone.
	const noise = 1e-13
	if before == nil || 10*rounding <= change || change <= noise*math.Abs(before.Value)*float64(len(rows)) {
		return nil
	}
	return fmt.Errorf("%s: the series changes by too little beside its level of %g, as a forecast keeps 7 digits; subtract a constant from its values",
		t.Place(before.Index), before.Value)
}
