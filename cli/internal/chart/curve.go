package chart

import (
	"math"

	"gonum.org/v1/plot/plotter"
)

// mostBuckets is several times the width of a panel in pixels.
const mostBuckets = 2048

// Curve collects points in order of x, in bounded memory. A long curve keeps the lowest and the highest point of
// each stretch, so no spike is lost. The zero value is an empty curve.
type Curve struct {
	Look

	buckets   []bucket
	doublings int // a full bucket holds 1<<doublings points
	last      plotter.XY
}

type bucket struct {
	low, high plotter.XY
	points    int
	finite    bool // low and high are set
	gap       bool // some point was NaN or infinite
}

// Add appends a point. NaN and the infinities leave a gap in the line.
func (c *Curve) Add(x, y float64) {
	point := plotter.XY{X: x, Y: y}
	finite := !math.IsNaN(y) && !math.IsInf(y, 0)
	if finite {
		c.last = point
	}
	next := bucket{low: point, high: point, points: 1, finite: finite, gap: !finite}
	if n := len(c.buckets); n > 0 && c.buckets[n-1].points < 1<<c.doublings {
		c.buckets[n-1] = merge(c.buckets[n-1], next)
		return
	}
	if len(c.buckets) == mostBuckets {
		for i := range mostBuckets / 2 {
			c.buckets[i] = merge(c.buckets[2*i], c.buckets[2*i+1])
		}
		c.buckets = c.buckets[:mostBuckets/2]
		c.doublings++
	}
	c.buckets = append(c.buckets, next)
}

func merge(a, b bucket) bucket {
	if b.finite && (!a.finite || b.low.Y < a.low.Y) {
		a.low = b.low
	}
	if b.finite && (!a.finite || b.high.Y > a.high.Y) {
		a.high = b.high
	}
	a.points, a.finite, a.gap = a.points+b.points, a.finite || b.finite, a.gap || b.gap
	return a
}

// stretches returns the unbroken parts of the line. It ends at the curve's last finite point.
func (c *Curve) stretches() (all []plotter.XYs) {
	broken := true
	add := func(point plotter.XY) {
		if line := &all[len(all)-1]; len(*line) == 0 || (*line)[len(*line)-1] != point {
			*line = append(*line, point)
		}
	}
	for _, b := range c.buckets {
		if b.finite {
			if broken {
				all = append(all, nil)
			}
			if b.low.X > b.high.X {
				b.low, b.high = b.high, b.low
			}
			add(b.low)
			add(b.high)
		}
		broken = b.gap
	}
	if len(all) > 0 {
		add(c.last)
	}
	return all
}
