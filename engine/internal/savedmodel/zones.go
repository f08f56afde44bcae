package savedmodel

import (
	"cmp"
	"time"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/spelling"
)

// inZones puts times on the run's clock, as tensor.Column.Zones says.
func (b *builder) inZones(d dateValues, zones []string) dateValues {
	if len(zones) == 0 {
		return d
	}
	instant, first := b.apply("Sub", d.wall, d.zone), b.offsetsIn(zones[0])
	zone := first(instant)
	for _, other := range zones[1:] {
		zone = b.apply("SelectV2", b.apply("Equal", b.offsetsIn(other)(instant), d.zone), d.zone, zone)
	}
	converted := b.apply("AddV2", d.wall, b.apply("Sub", zone, d.zone))
	d.zone = b.apply("SelectV2", d.zoned, zone, first(b.apply("Sub", d.wall, first(d.wall))))
	d.wall = b.apply("SelectV2", d.zoned, converted, d.wall)
	return d
}

// offsetsIn returns a function that gives the seconds by which a zone is ahead of UTC at each of some instants.
func (b *builder) offsetsIn(name string) func(instants ir.Value) ir.Value {
	zone, err := spelling.Location(name)
	if b.err = cmp.Or(b.err, err); err != nil {
		zone = time.UTC
	}
	const beyond = spelling.FarthestTime + 2*366*secondsInDay
	var starts, offsets []float64
	for t := time.Unix(-beyond, 0).In(zone); t.Unix() < beyond; {
		if _, offset := t.Zone(); len(offsets) == 0 || float64(offset) != offsets[len(offsets)-1] {
			starts, offsets = append(starts, float64(t.Unix())), append(offsets, float64(offset))
		}
		_, end := t.ZoneBounds()
		if end.IsZero() {
			break
		} else if !end.After(t) { // as on the last day of a leap year, once only a rule is left
			end = t.Add(secondsInDay * time.Second)
		}
		t = end
	}
	changes, table := b.apply("ExpandDims", starts, 0), b.apply("Identity", append(offsets[:1:1], offsets...))
	return func(instants ir.Value) ir.Value {
		return b.at(table, b.at(b.apply("UpperBound", changes, b.apply("ExpandDims", instants, 0)), 0))
	}
}
