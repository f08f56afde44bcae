package series

import (
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// seesAhead reports whether the window gets a covariate's future values. A backtest gets those that came with the training data.
// Some training windows get others, so that a later forecast can use whichever the user has.
func (c *cutter) seesAhead(column int) bool {
	known := slices.Contains(c.Known, c.Covariates[column].Name)
	if c.use != training {
		return known || c.use == forecasting
	}
	draws := random.New(random.ForAugment, uint64(c.series), uint64(c.origin))
	switch draw := draws.Next(); draw % 8 {
	case 0:
		return !known
	case 1, 2:
		return draw>>(3+column%60)&1 == 0
	}
	return known
}

// addCovariate scales a number by the window's own history. A category becomes a 0 or 1 for each of its values.
func (c *cutter) addCovariate(column int) {
	cells, origin, season := c.of.Covariates[column], int(c.origin), c.Seasons[0]
	end := origin
	if c.seesAhead(column) {
		if end += c.Horizon; int(c.end) < len(c.of.Values) {
			end = min(end, int(c.end))
		}
	}
	const mostSteps = 400
	from, isNumber := origin-min(len(c.history), mostSteps), c.Covariates[column].Categories == nil
	for step := range c.ahead {
		var given float32
		if origin+step < end && !isMissing(cells[origin+step]) {
			given = 1
		}
		c.ahead[step] = append(c.ahead[step], given)
	}
	for category := range widthOf(&c.Covariates[column]) {
		at := func(t int) float64 {
			switch {
			case t < from || t >= end:
				return math.NaN()
			case isNumber || isMissing(cells[t]):
				return float64(cells[t])
			case int(cells[t]) == category:
				return 1
			}
			return 0
		}
		var count, sum, squares, together, changes, own float64
		first, isFlag := math.NaN(), true
		for t := from; t < origin; t++ {
			x := at(t)
			if math.IsNaN(x) {
				continue
			} else if count == 0 {
				first = x
			}
			count, sum, squares, isFlag = count+1, sum+x-first, squares+(x-first)*(x-first), isFlag && (x == 0 || x == 1)
			if change := x - at(t-season); !math.IsNaN(change) {
				effect := c.of.filled[t] - c.of.filled[t-season]
				together, changes, own = together+change*effect, changes+change*change, own+effect*effect
			}
		}
		usual := first + sum/count
		centre, spread := usual, max(math.Sqrt(max(squares/count-sum*sum/count/count, 0)), 0.01*math.Abs(usual))*2
		if isFlag {
			centre, spread = 0, 1
		}
		for lag := range covariateLags {
			c.past = append(c.past, bounded((at(origin-1-lag)-centre)/spread))
		}
		// The slope of the label's changes on the covariate's, shrunk by its t statistic.
		explained := together * together / (changes * own) * count
		slope := together / changes * explained / (explained + 4)
		for step, row := range c.ahead {
			x := at(origin + step)
			row[tensor.Guides-1] = bounded(float64(row[tensor.Guides-1] + bounded(slope*(x-usual)/c.unit)))
			c.ahead[step] = append(row, bounded((x-centre)/spread), bounded((at(c.seasonsBack(step, season))-centre)/spread))
		}
	}
}

// Unsupplied names the covariates that training knew ahead, and whose future values most of these series lack.
func (p *Panel) Unsupplied() (names []string) {
	for column, c := range p.Covariates {
		if slices.Contains(p.Known, c.Name) && !p.isSupplied(column) {
			names = append(names, c.Name)
		}
	}
	return names
}

// isSupplied reports whether most of the series that run to the end have a covariate's future values.
func (p *Panel) isSupplied(column int) bool {
	end, votes := p.usualEnd(), 0
	for _, s := range p.Series {
		if slices.ContainsFunc(s.Covariates[column][len(s.Values):], func(v float32) bool { return !isMissing(v) }) {
			votes++
		} else if s.end() >= end {
			votes--
		}
	}
	return votes > 0
}
