package input

import (
	"math"
	"slices"
	"time"

	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/spelling"
)

// summerTimeZones has one zone for each rule of daylight saving time. A text file gives only offsets.
var summerTimeZones = []string{
	"Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago", "America/Denver",
	"America/Los_Angeles", "America/Anchorage", "America/Halifax", "America/St_Johns", "America/Santiago",
	"Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem", "Africa/Cairo", "America/Mexico_City",
	"America/Sao_Paulo", "Europe/Moscow", "Asia/Tehran", "Asia/Beirut", "Asia/Amman", "Asia/Damascus", "Asia/Gaza", "Europe/Istanbul",
	"Europe/Chisinau", "Africa/Casablanca", "Atlantic/Azores", "America/Asuncion", "America/Havana", "America/Mazatlan", "America/Nuuk",
	"America/Adak", "America/Miquelon", "Australia/Lord_Howe", "Pacific/Chatham", "Pacific/Easter", "Pacific/Fiji", "Pacific/Norfolk",
}

// offsetSample keeps one instant for each day and offset from UTC.
type offsetSample map[offsetDay]int64

type offsetDay struct{ offset, day int }

func (s offsetSample) add(m table.Moment) {
	const most = 1 << 16
	if m.Zoned && len(s) < most {
		s[offsetDay{m.Zone, int(m.Wall / table.Day)}] = int64(math.Floor(m.Instant()))
	}
}

func (s offsetSample) agreesWith(name string) bool {
	zone, err := spelling.Location(name)
	if err != nil {
		return false
	}
	for seen, instant := range s {
		if offsetAt(zone, float64(instant)) != seen.offset {
			return false
		}
	}
	return len(s) > 0
}

// zones gives tensor.Column.Zones. stated is the zone that the file names, if any.
func (s offsetSample) zones(stated string) (zones []string) {
	if s.agreesWith(stated) {
		return []string{stated}
	}
	var offset int
	for seen := range s {
		offset = seen.offset
	}
	if fixed := time.Unix(0, 0).In(time.FixedZone("", offset)).Format(spelling.OffsetLayout); s.agreesWith(fixed) {
		if zones = []string{fixed}; offset == 0 {
			return []string{"UTC"}
		}
	}
	if i := slices.IndexFunc(summerTimeZones, s.agreesWith); i >= 0 {
		zones = append(zones, summerTimeZones[i])
	}
	return zones
}

func offsetAt(zone *time.Location, instant float64) int {
	_, offset := time.Unix(int64(math.Floor(instant)), 0).In(zone).Zone()
	return offset
}

// inZones puts a moment on the run's clock, as tensor.Column.Zones says.
func inZones(m table.Moment, zones []*time.Location) table.Moment {
	if len(zones) == 0 {
		return m
	}
	if !m.Zoned {
		m.Zone = offsetAt(zones[0], m.Wall-float64(offsetAt(zones[0], m.Wall)))
		return m
	}
	for _, zone := range zones {
		if offsetAt(zone, m.Instant()) == m.Zone {
			return m
		}
	}
	offset := offsetAt(zones[0], m.Instant())
	return table.Moment{Wall: m.Instant() + float64(offset), Zone: offset, Zoned: true}
}
