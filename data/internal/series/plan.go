package series

import (
	"cmp"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

const (
	// Past mostWindows, training takes a sample. Each series still gives fewestOfSeries.
	mostWindows, fewestOfSeries = 300_000, 16
	mostContext                 = 2100
)

// Backtests says where they lie. Fold k's model learns from the steps before Starts[k], and then forecasts Each horizons in turn.
type Backtests struct {
	Starts []int
	Each   int
}

// PlanBacktests goes by the series' times alone. It gives fewer folds than it is asked for if the data is too short.
func (p *Panel) PlanBacktests(folds int) (b Backtests) {
	const enoughForecasts = 40
	end := p.usualEnd()
	var lengths []int
	for _, s := range p.Series {
		if s.end() >= end && s.Start < end {
			lengths = append(lengths, end-s.Start)
		}
	}
	longest := slices.Max(lengths)
	if folds = min(folds, max(longest/2/p.Horizon, min((longest-2)/p.Horizon, 1))); folds <= 0 {
		return b
	}
	b.Each = max(min(enoughForecasts/(folds*len(lengths)), longest/4/(folds*p.Horizon)), 1)
	for fold := range folds {
		b.Starts = append(b.Starts, end-(folds-fold)*b.Each*p.Horizon)
	}
	return b
}

// usualEnd is the step after the latest. A few series that run on do not decide it, nor do those that have just begun.
func (p *Panel) usualEnd() int {
	longest := slices.MaxFunc(p.Series, func(a, b Series) int { return len(a.Values) - len(b.Values) })
	var ends []int
	for _, s := range p.Series {
		if len(s.Values) >= min(len(longest.Values), 4*p.Horizon) {
			ends = append(ends, s.end())
		}
	}
	slices.Sort(ends)
	return ends[len(ends)-1-len(ends)/20]
}

// Fit chooses the seasons, the context and the covariates' categories. Of the backtests' period it reads only the times.
func (p *Panel) Fit(b Backtests) {
	p.End = math.MinInt
	for i := range p.Series {
		p.End = max(p.End, p.Series[i].end())
	}
	before, longest := append(slices.Clone(b.Starts), p.End)[0], 0
	for _, s := range p.Series {
		longest = max(longest, len(s.Values))
	}
	if p.calendar.dated {
		p.Seasons = p.calendar.seasons()
		for _, cycle := range []float64{day, week, year / 12, year / 2, year} {
			span := p.calendar.time(p.End) - p.calendar.time(p.End-longest)
			if cycle > 2.5*p.Calendar.Every && span >= 2*cycle && (cycle < year/12 || span >= 2*year) {
				p.Cycles = append(p.Cycles, cycle)
			}
		}
	} else {
		p.Seasons = p.measureSeasons(before)
	}
	p.Seasons = slices.DeleteFunc(p.Seasons, func(season int) bool { return 5*season > 4*longest || 2*season > mostContext })
	if len(p.Seasons) == 0 {
		p.Seasons = []int{1}
	}
	p.Context = max(min(max(3*slices.Max(p.Seasons)+p.Seasons[0], 10*p.Seasons[0], 6*p.Horizon, 64), mostContext), 2*p.Horizon)
	for column := range p.Covariates {
		p.fitCovariate(column, before)
	}
}

// measureSeasons finds the lag at which the series' changes repeat most, where time is only a count.
func (p *Panel) measureSeasons(before int) []int {
	const longestLag, mostSeries, mostSteps, weakest = 170, 100, 1000, 0.25
	var sums [longestLag + 1]float64
	count := 0.0
	for i := 0; i < len(p.Series); i += 1 + len(p.Series)/mostSeries {
		s := &p.Series[i]
		end := min(before, s.end()) - s.Start
		var changes []float64
		var mean float64
		for t := max(end-mostSteps, 1); t < end; t++ {
			changes = append(changes, s.Values[t]-s.Values[t-1])
			if change := &changes[len(changes)-1]; math.IsNaN(*change) {
				*change = 0
			}
			mean += (changes[len(changes)-1] - mean) / float64(len(changes))
		}
		var products [longestLag + 1]float64
		for lag := range products {
			for t := lag; t < len(changes); t++ {
				products[lag] += (changes[t] - mean) * (changes[t-lag] - mean)
			}
			if products[0] > 0 {
				sums[lag] += products[lag] / products[0]
			}
		}
		count++
	}
	best := 0.0
	isPeak := func(lag int) bool { return sums[lag] > sums[lag-1] && sums[lag] >= sums[lag+1] }
	for lag := 2; lag < longestLag; lag++ {
		if isPeak(lag) {
			best = max(best, sums[lag])
		}
	}
	for lag := 2; lag < longestLag && best > weakest*count; lag++ {
		if isPeak(lag) && sums[lag] >= 0.8*best { // its multiples repeat as well
			if lag == 24 {
				return []int{24, 7 * 24}
			}
			return []int{lag}
		}
	}
	return nil
}

// fitCovariate keeps a column's commonest categories, and notes whether it comes with future values.
func (p *Panel) fitCovariate(column, before int) {
	const mostCategories = 12
	c := &p.Covariates[column]
	counts := make([]int, len(c.Categories))
	for _, s := range p.Series {
		values := s.Covariates[column]
		for t := 0; c.Categories != nil && t < min(before, s.end())-s.Start; t++ {
			if !isMissing(values[t]) {
				counts[int(values[t])]++
			}
		}
	}
	if p.isSupplied(column) {
		p.Known = append(p.Known, c.Name)
	}
	if c.Categories == nil {
		return
	}
	all := c.Categories
	kept := slices.DeleteFunc(sequence(len(all)), func(i int) bool { return counts[i] == 0 })
	slices.SortFunc(kept, func(a, b int) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(all[a], all[b])) })
	kept, c.Categories = kept[:min(len(kept), mostCategories)], []string{}
	for _, i := range kept {
		c.Categories = append(c.Categories, all[i])
	}
	if len(kept) == 0 { // nil would stand for a number
		c.Categories = []string{""}
	}
	for _, s := range p.Series {
		for t, code := range s.Covariates[column] {
			if !isMissing(code) {
				s.Covariates[column][t] = float32(slices.Index(kept, int(code)))
			}
		}
	}
}

func sequence(count int) []int {
	all := make([]int, count)
	for i := range all {
		all[i] = i
	}
	return all
}

// Training returns the windows to learn from, and the backtests' folds among them.
func (p *Panel) Training(b Backtests) (*Windows, []tensor.Fold) {
	w, folds, steps := p.newWindows(), make([]tensor.Fold, len(b.Starts)), 0
	for i := range p.Series {
		steps += len(p.Series[i].Values)
	}
	quota := max(mostWindows/len(p.Series), fewestOfSeries)
	for i := range p.Series {
		s := &p.Series[i]
		// Of a long series, the sample thins out towards the past. It has at least a part of a season to go on.
		length := len(s.Values)
		first := max(min(p.Seasons[0]+1, length/4), 1)
		count := length - first
		if steps > mostWindows {
			count = min(count, quota)
		}
		for k := range count {
			share := float64(k) / float64(count)
			origin := length - 1 - k - int(float64(length-first-count)*share*share)
			w.add(window{int32(i), int32(origin), int32(length), training})
			// A window that reaches into a backtest is cut short for that one's model.
			for _, start := range b.Starts {
				if cut := start - s.Start; origin < cut && cut < min(origin+p.Horizon, length) {
					w.add(window{int32(i), int32(origin), int32(cut), training})
				}
			}
		}
	}
	for fold, start := range b.Starts {
		for i, x := range w.windows {
			if x.use == training && p.Series[x.series].Start+min(int(x.origin)+p.Horizon, int(x.end)) <= start {
				folds[fold].Train = append(folds[fold].Train, i)
			}
		}
		first := w.Len()
		w.addTests(start, b.Each)
		for i := first; i < w.Len(); i++ {
			folds[fold].Test = append(folds[fold].Test, i)
		}
	}
	return w, slices.DeleteFunc(folds, func(f tensor.Fold) bool { return f.Train == nil || f.Test == nil })
}

// Tests returns the latest horizon, and as many before it as training has not seen. It also returns the step at which they start.
func (p *Panel) Tests() (*Windows, int) {
	w, b := p.newWindows(), p.PlanBacktests(1)
	if b.Starts == nil {
		return w, 0
	}
	end := b.Starts[0] + b.Each*p.Horizon
	count := max((end-p.End)/p.Horizon, 1)
	w.addTests(end-count*p.Horizon, count)
	return w, end - count*p.Horizon
}

// Next returns the window that follows each series.
func (p *Panel) Next() *Windows {
	w := p.newWindows()
	for i, s := range p.Series {
		w.windows = append(w.windows, window{int32(i), int32(len(s.Values)), int32(len(s.Values)), forecasting})
	}
	return w
}

func (w *Windows) addTests(start, count int) {
	for i, s := range w.Series {
		for k := range count {
			if origin := start + k*w.Horizon - s.Start; origin > 0 && origin < len(s.Values) {
				w.add(window{int32(i), int32(origin), int32(len(s.Values)), testing})
			}
		}
	}
}

// add passes over a window that has no value to forecast.
func (w *Windows) add(x window) {
	labels := w.Series[x.series].Values[x.origin:min(int(x.origin)+w.Horizon, int(x.end))]
	if slices.ContainsFunc(labels, func(v float64) bool { return !math.IsNaN(v) }) {
		w.windows = append(w.windows, x)
	}
}
