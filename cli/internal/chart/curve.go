package chart

import (
	"math"
	"slices"

	"gonum.org/v1/plot/plotter"
)

// mostBuckets is several times the width of a panel in pixels.
const mostBuckets = 2048

// Curve collects points in order of x, in bounded memory. A long curve keeps the lowest and the highest point of
// each stretch, so no spike is lost. The zero value is an empty curve.
type Curve struct {
	Look
	// Smoothing, from 0 to below 1, is the share of a moving average that each point keeps, as in TensorBoard.
	Smoothing float64
	// BestX is the x of the point to ring, or 0. Like Smoothing, it is set before the first point is added.
	BestX float64

	buckets   []bucket
	doublings int // a full bucket holds 1<<doublings points
	points    int
	firstX    float64
	last      plotter.XY
	best      *plotter.XY

	smoothed    *Curve
	sum, weight float64 // their ratio is the moving average, free of any bias towards 0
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
	if c.points++; c.points == 1 {
		c.firstX = x
	}
	if finite {
		c.last = point
	}
	if finite && x == c.BestX && x != 0 {
		c.best = &point
	}
	if c.Smoothing > 0 {
		c.smooth(x, y, finite)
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

func (c *Curve) smooth(x, y float64, finite bool) {
	if c.smoothed == nil {
		c.smoothed = &Curve{}
	}
	if finite {
		c.sum, c.weight = c.Smoothing*c.sum+y, c.Smoothing*c.weight+1
		y = c.sum / c.weight
	}
	c.smoothed.Add(x, y)
}

// spacing is the mean distance along x from one point to the next, or NaN.
func (c *Curve) spacing() float64 { return (c.last.X - c.firstX) / float64(c.points-1) }

// extremes returns the lowest and the highest point, if there are any.
func (c *Curve) extremes() []plotter.XY {
	var all bucket
	for _, b := range c.buckets {
		all = merge(all, b)
	}
	if !all.finite {
		return nil
	}
	return slices.Compact([]plotter.XY{all.low, all.high})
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
