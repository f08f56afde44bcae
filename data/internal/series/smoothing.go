package series

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// smoother takes a window's seasons out, and smooths what is left. With little data a network cannot learn as much,
// so it starts from this forecast. It keeps its memory from one window to the next.
type smoother struct {
	// adjusted is the window without its seasons.
	adjusted []float64
	// profiles has each season's effects, starting with the step after the window.
	profiles [2][]float64
	// level is the exponentially smoothed last value, and slope the trend over the window.
	level, slope float64
	// strengths say from 0 to 1 how well each season repeats, and rate how quickly the level follows the values.
	strengths [2]float64
	rate      float64

	detrended []float64
}

func resized(values []float64, length int) []float64 {
	if cap(values) < length {
		return make([]float64, length)
	}
	clear(values[:length])
	return values[:length]
}

func mean(values []float64) float64 { return floats.Sum(values) / float64(max(len(values), 1)) }

func last(values []float64, count int) []float64 { return values[max(len(values)-count, 0):] }

func (s *smoother) fit(values []float64, seasons []int) {
	s.adjusted, s.strengths = append(s.adjusted[:0], values...), [2]float64{}
	for i := range s.profiles {
		if s.profiles[i] = s.profiles[i][:0]; i < len(seasons) && seasons[i] > 1 && 2*len(values) >= 3*seasons[i] {
			s.removeSeason(i, seasons[i])
		}
	}
	const smoothed = 150
	recent := last(s.adjusted, smoothed)
	rates := [...]float64{0.03, 0.1, 0.2, 0.35, 0.6, 1}
	var levels, misses [len(rates)]float64
	for i, rate := range rates {
		levels[i] = mean(recent[:min(int(1/rate), (len(recent)+1)/2)])
	}
	for _, value := range recent {
		for i, rate := range rates {
			miss := value - levels[i]
			levels[i], misses[i] = levels[i]+rate*miss, misses[i]+miss*miss
		}
	}
	best := floats.MinIdx(misses[:])
	s.level, s.rate, s.slope = levels[best], rates[best], slopeOf(s.adjusted)
}

// slopeOf compares the halves of the values.
func slopeOf(values []float64) float64 {
	half := len(values) / 2
	if half < 2 {
		return 0
	}
	return (mean(last(values, half)) - mean(values[:half])) / float64(len(values)-half)
}

// removeSeason averages each phase's distance from a moving average, the latest most. It trusts that as far as the seasons agree.
func (s *smoother) removeSeason(which, season int) {
	const fading = 0.85
	y, n := s.adjusted, len(s.adjusted)
	d := resized(s.detrended, n)
	sum, half, edge := floats.Sum(y[:season]), season/2, min(season, n-season)
	for t := half; ; t++ {
		if d[t] = sum / float64(season); t-half+season == n {
			break
		}
		sum += y[t-half+season] - y[t-half]
	}
	end := n - season + half
	before, after := (d[half+edge]-d[half])/float64(edge), (d[end]-d[end-edge])/float64(edge)
	for t := range half {
		d[t] = d[half] - before*float64(half-t)
	}
	for t := end + 1; t < n; t++ {
		d[t] = d[end] + after*float64(t-end)
	}
	floats.SubTo(d, y, d)
	floats.AddConst(-mean(d), d)
	agreement := 0.0
	if spread := floats.Dot(d[season:], d[season:]) + floats.Dot(d[:n-season], d[:n-season]); spread > 0 {
		agreement = max(2*floats.Dot(d[season:], d[:n-season])/spread, 0)
	}
	profile := resized(s.profiles[which], season)
	for phase := range profile {
		weight, weights, count := 1.0, 0.0, 0.0
		for t := n - season + phase; t >= 0; t -= season {
			profile[phase], weights, weight, count = profile[phase]+weight*d[t], weights+weight, weight*fading, count+1
		}
		// Spearman and Brown's reliability of a mean
		profile[phase] *= count * agreement / (1 + (count-1)*agreement) / weights
	}
	for to := n; to > 0; to -= season {
		floats.Sub(y[max(to-season, 0):to], last(profile, to))
	}
	s.detrended, s.profiles[which], s.strengths[which] = d, profile, agreement
}

// seasonal is the seasons' effect on a step after the window, counted from 0.
func (s *smoother) seasonal(step int) (effect float64) {
	for _, profile := range s.profiles {
		if len(profile) > 0 {
			effect += profile[step%len(profile)]
		}
	}
	return effect
}

// meanChange is the mean distance between values that lie lag apart.
func meanChange(values []float64, lag int) float64 {
	if len(values) <= lag {
		return 0
	}
	sum := 0.0
	for t, value := range values[lag:] {
		sum += math.Abs(value - values[t])
	}
	return sum / float64(len(values)-lag)
}
