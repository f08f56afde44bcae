package series

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

// A window's use decides which covariates it sees ahead.
type use uint8

const (
	training use = iota
	testing
	forecasting
)

// window forecasts a series from origin on. Nothing of it is read from end on, but a forecast's covariates.
type window struct {
	series, origin, end int32
	use                 use
}

// Windows is a data source. It cuts each window as it is read.
type Windows struct {
	*Panel
	// Label is the name of the column that is forecast.
	Label   string
	windows []window
}

func (p *Panel) newWindows() *Windows {
	for i := range p.Series {
		p.Series[i].prepare(p.Seasons[0])
	}
	return &Windows{Panel: p}
}

// Len returns the number of windows.
func (w *Windows) Len() int { return len(w.windows) }

// At returns a window's series, and the place in it of the first step to forecast.
func (w *Windows) At(index int) (series, origin int) {
	return int(w.windows[index].series), int(w.windows[index].origin)
}

// Fingerprint identifies the series, in whatever order their rows came.
func (w *Windows) Fingerprint() string {
	var digest store.Digest
	for _, s := range w.Series {
		digest.Add(fmt.Appendf(nil, "%q %d", s.Key, s.Start))
		digest.Add(rawmem.Bytes(s.Values))
		for _, values := range s.Covariates {
			digest.Add(rawmem.Bytes(values))
		}
	}
	return hex.EncodeToString(digest.Sum())
}

const (
	// A window's past starts with this many figures that sum it up.
	summaries = 8
	// Of each covariate, it holds the latest values.
	covariateLags = 4
	// A scaled value goes no further from 0.
	farthest = 12
)

// lags are the numbers of the latest values, and of their changes over a season, that a network sees one by one.
func (w *Windows) lags() (values, changes int) {
	return min(max(2*w.Seasons[0], w.Horizon, 16), 96), min(max(2*w.Seasons[0], 3*w.Horizon, 16), 192)
}

func widthOf(c *tensor.Column) int { return max(len(c.Categories), 1) }

// Schema describes a window.
func (w *Windows) Schema() tensor.Schema {
	values, changes := w.lags()
	past, ahead := summaries+values+changes+2*len(w.Cycles), tensor.Guides+2+2*len(w.Cycles)
	for i := range w.Covariates {
		width := widthOf(&w.Covariates[i])
		past, ahead = past+covariateLags*width, ahead+2*width+1
	}
	field := func(name string, shape ...int) tensor.Field {
		return tensor.Field{Name: name, DType: dtype.Float32, Shape: shape}
	}
	return tensor.Schema{Task: "forecast", LabelName: w.Label, Forecast: w.Forecast, Version: tensor.WholeTables, Fields: []tensor.Field{
		field(tensor.PastField, past), field(tensor.AheadField, w.Horizon, ahead), field(tensor.BaseField, w.Horizon),
		field(tensor.NaiveField, w.Horizon), field(tensor.ScaleField, 3), field(tensor.ObservedField, w.Horizon), field(tensor.LabelField, w.Horizon),
	}}
}

// cutter cuts one window. Its past and the rows of ahead are filled by appending.
type cutter struct {
	*Windows
	window
	smoother
	of *Series
	// history is the filled values that the window reads, and unit about the size of a forecast's error.
	history []float64
	unit    float64
	past    []float32
	ahead   [][]float32
}

var cutters = sync.Pool{New: func() any { return new(cutter) }}

// Read cuts a window.
func (w *Windows) Read(index int, into tensor.Batch) error {
	c := cutters.Get().(*cutter)
	defer cutters.Put(c)
	field := func(name string) []float32 { return tensor.Values[float32](into[name]) }
	c.Windows, c.window, c.of = w, w.windows[index], &w.Series[w.windows[index].series]
	origin, ahead := int(c.origin), field(tensor.AheadField)
	c.history, c.past, c.ahead = c.of.filled[c.of.contextStart(origin, w.Context):origin], field(tensor.PastField)[:0], c.ahead[:0]
	for row := range slices.Chunk(ahead, len(ahead)/w.Horizon) {
		c.ahead = append(c.ahead, row[:0])
	}
	least := floats.Min(c.history)
	c.measureUnit()
	c.addGuides(least, field(tensor.BaseField), field(tensor.NaiveField))
	c.addPast()
	c.addCalendar()
	for column := range w.Covariates {
		c.addCovariate(column)
	}
	scale, labels, observed := field(tensor.ScaleField), field(tensor.LabelField), field(tensor.ObservedField)
	if scale[0], scale[1], scale[2] = float32(c.unit), c.of.naiveErrors[origin-1], 0; least < 0 {
		scale[2] = -math.MaxFloat32
	}
	clear(labels)
	clear(observed)
	for step, value := range c.of.Values[origin:min(origin+w.Horizon, int(c.end))] {
		if !math.IsNaN(value) {
			labels[step], observed[step] = float32(value), 1
		}
	}
	return nil
}

// measureUnit leaves it 0 for a constant history, whose forecast is then that constant.
func (c *cutter) measureUnit() {
	_, changes := c.lags()
	season := c.Seasons[0]
	for _, values := range [][]float64{last(c.history, 2*changes+season), c.history} {
		walk := meanChange(values, 1) * math.Sqrt(float64(c.Horizon+1)/2)
		if c.unit = min(cmp.Or(meanChange(values, season), walk), walk); c.unit > 0 {
			return
		}
	}
}

func bounded(x float64) float32 {
	if x > -farthest && x < farthest {
		return float32(x)
	} else if math.IsNaN(x) { // 0 over 0
		return 0
	}
	return float32(math.Copysign(farthest, x))
}

// seasonsBack is the place of the latest step before the origin that has the same phase as a step after it. It may be negative.
func (c *cutter) seasonsBack(step, season int) int { return int(c.origin) - season + step%season }

// addGuides gives each step the simple forecasts among which a network chooses. Seasons multiply if the values are well above 0.
func (c *cutter) addGuides(least float64, bases, naives []float32) {
	origin, short, long := int(c.origin), c.Seasons[0], c.Seasons[len(c.Seasons)-1]
	from, y, back := origin-len(c.history), c.of.filled, func(x float64) float64 { return x }
	if least > mean(c.history)/20 && least > 0 {
		ceiling := math.Log(floats.Max(c.history)) + 2
		y, back = c.of.logs, func(x float64) float64 { return math.Exp(min(x, ceiling)) }
	}
	c.fit(y[from:origin], c.Seasons)
	growth := func(season, over int) float64 {
		if over = min(over, origin-from-season); over < 1 {
			return 0
		}
		return mean(y[origin-over:origin]) - mean(y[origin-season-over:origin-season])
	}
	span := max(short, c.Horizon)
	shortGrowth, longGrowth, latest := growth(short, short), growth(long, span), c.adjusted[len(c.adjusted)-1]
	usual, recentSlope := mean(last(c.adjusted, 4*span)), slopeOf(last(c.adjusted, 2*span))
	for step := range c.ahead {
		naive := c.of.filled[origin-1]
		for t := c.seasonsBack(step, short); t >= from; t -= short {
			if !math.IsNaN(c.of.Values[t]) {
				naive = c.of.Values[t]
				break
			}
		}
		steps, seasonal := float64(step+1), c.seasonal(step)
		smooth := c.level + seasonal + c.slope/2*steps
		repeat := func(season int, growth float64) float64 {
			if t := c.seasonsBack(step, season); t >= from {
				return y[t] + growth*float64(1+step/season)
			}
			return smooth
		}
		base := back(smooth)
		if bases[step], naives[step] = float32(base), float32(naive); c.unit == 0 {
			bases[step] = naives[step]
		}
		row := append(c.ahead[step], bounded((naive-base)/c.unit))
		for _, guide := range [...]float64{
			repeat(short, shortGrowth), repeat(long, longGrowth), smooth + c.slope/2*steps, latest + seasonal, usual + seasonal,
			smooth + recentSlope*steps/2,
		} {
			row = append(row, bounded((back(guide)-base)/c.unit))
		}
		// The last guide is the covariates' effect.
		c.ahead[step] = append(row, 0, float32(steps)/float32(c.Horizon), float32(1/steps))
	}
}

func (c *cutter) addPast() {
	values, changes := c.lags()
	y, season := c.history, c.Seasons[0]
	recent := last(y, values)
	level, spread, zeros, missing := mean(recent), 0.0, 0.0, 0.0
	for i, value := range recent {
		if spread += math.Abs(value-level) / float64(len(recent)); value == 0 {
			zeros++
		}
		if math.IsNaN(c.of.Values[int(c.origin)-len(recent)+i]) {
			missing++
		}
	}
	c.past = append(c.past, float32(c.strengths[0]), float32(c.strengths[1]), float32(c.rate), float32(zeros/float64(values)),
		float32(missing/float64(values)), float32(len(y))/float32(c.Context), bounded(math.Log(spread/c.unit))/2, bounded(c.unit/math.Abs(level))/2)
	c.past = c.past[:summaries+values+changes]
	clear(c.past[summaries:])
	for lag := range len(recent) {
		c.past[summaries+lag] = bounded((y[len(y)-1-lag]-level)/max(spread, c.unit)) / 2
	}
	for lag := range max(min(changes, len(y)-season), 0) {
		c.past[summaries+values+lag] = bounded((y[len(y)-1-lag]-y[len(y)-1-lag-season])/c.unit) / 2
	}
}

// sines spares a window hundreds of calls of math.Sin.
var sines = func() (table [1024]float32) {
	for i := range table {
		table[i] = float32(math.Sin(2 * math.Pi * float64(i) / float64(len(table))))
	}
	return table
}()

func (c *cutter) addCalendar() {
	for step := 0; step < c.Horizon && c.Cycles != nil; step++ {
		clock := c.calendar.clock(c.of.Start + int(c.origin) + step)
		for _, cycle := range c.Cycles {
			phase := uint(int(clock / cycle * float64(len(sines))))
			sine, cosine := sines[phase%uint(len(sines))], sines[(phase+uint(len(sines))/4)%uint(len(sines))]
			if c.ahead[step] = append(c.ahead[step], sine, cosine); step == 0 {
				c.past = append(c.past, sine, cosine)
			}
		}
	}
}
