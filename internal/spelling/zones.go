package spelling

import (
	"fmt"
	"sync"
	"time"
	_ "time/tzdata" // a small container has no zones of its own
)

// OffsetLayout is how package time writes a zone that is only an offset from UTC.
const OffsetLayout = "-07:00"

var locations sync.Map

// Location returns the time zone with a name such as Asia/Tokyo, or an offset such as +09:00.
func Location(name string) (*time.Location, error) {
	if known, ok := locations.Load(name); ok {
		return known.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if fixed, notOffset := time.Parse(OffsetLayout, name); notOffset == nil {
		_, offset := fixed.Zone()
		zone = time.FixedZone(name, offset)
	} else if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf("%.80q is not a time zone", name)
	}
	locations.Store(name, zone)
	return zone, nil
}
