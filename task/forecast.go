package task

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// Forecast continues series. A model's outputs are "values", the median at each step of the horizon, and "q10" and "q90" around it.
var Forecast Task = forecast{}

type forecast struct{}

func (forecast) Name() string { return "forecast" }

// Claims nothing: a horizon asks for this task, and its windows come with their labels.
func (forecast) Claims(*tensor.Schema, *rawlabel.Set) (bool, string) { return false, "" }

func (forecast) Describe(*tensor.Schema, *rawlabel.Set) error { return nil }

func (forecast) Encoder(*tensor.Schema, bool) rawlabel.Encoder { return nil }

func (forecast) Fit(*tensor.Schema, tensor.Tensor) {}

// bandTail is the share of values that should lie on each side of the band.
const bandTail = 0.1

// AdjustmentVariable holds a forecast's [Adjustment] in its model.
const AdjustmentVariable = "forecast/adjustment"

// Head takes features of shape [Batch, horizon, width]. They weigh the window's simple forecasts, and add a correction.
func (forecast) Head(features gb.Tensor, o HeadOptions) gb.Spec {
	g := features.Graph()
	if features.Rank() != 3 {
		g.Failf("a forecast needs features for each step of the horizon; use the model forecast")
	}
	horizon := features.Dim(1)
	defer g.Enter("forecast").Leave()
	output := func(name string, units int) gb.Tensor {
		return nn.Dense{Units: units, Init: gb.Zeros}.Apply(name, features)
	}
	mix := output("weights", tensor.Guides).Mul(g.Data(tensor.AheadField).Slice(2, 0, tensor.Guides)).Sum(2)
	own := output("quantiles", 3).Transpose(0, 2, 1)
	part := func(i int) gb.Tensor { return own.Slice(1, i, i+1).Reshape(gb.Batch, horizon) }
	scale := g.Data(tensor.ScaleField)
	unit, divisor, least := scale.Slice(1, 0, 1), scale.Slice(1, 1, 2), scale.Slice(1, 2, 3)
	middle := g.Data(tensor.BaseField).Add(mix.Add(part(0)).Mul(unit))
	below, above := part(1).AddScalar(0.5).Softplus().Mul(unit), part(2).AddScalar(0.5).Softplus().Mul(unit)

	// The quantile loss is in the units of MASE, but no window may count many times as much as the others.
	const mostWeight = 4
	labels, observed := g.Data(tensor.LabelField), g.Data(tensor.ObservedField)
	pinball := func(guess gb.Tensor, quantile float64) gb.Tensor {
		miss := labels.Sub(guess)
		return miss.Relu().Add(miss.Scale(quantile - 1))
	}
	fixed, divisor := middle.StopGradient(), divisor.Maximum(unit.Scale(1.0/mostWeight))
	weights := unit.Greater(g.Float(1e-30)).Where(observed.Div(divisor), g.Float(0))
	loss := pinball(middle, 0.5).Scale(2).Add(pinball(fixed.Sub(below), bandTail)).Add(pinball(fixed.Add(above), 1-bandTail)).Mul(weights).Mean()

	adjustment := g.State("adjustment", gb.Zeros, 2)
	adjustment.Freeze()
	naive, band := adjustment.Value().Slice(0, 0, 1), adjustment.Value().Slice(0, 1, 2).AddScalar(1)
	middle = naive.Greater(g.Float(0)).Where(g.Data(tensor.NaiveField), middle).Maximum(least)
	return gb.Spec{Loss: loss, Optimizer: o.Optimizer, ClipNorm: 1, Outputs: gb.Named{
		"values": middle, "q10": middle.Sub(below.Mul(band)).Maximum(least), "q90": middle.Add(above.Mul(band)),
	}}
}

func (forecast) Tags(s *tensor.Schema, gives func(string, int) bool) []string {
	if s.Forecast == nil || !gives("values", s.Forecast.Horizon) {
		return nil
	}
	return []string{"mase", "mae", "rmse", "coverage", "naive_mase", "naive_mae"}
}

// A forecast's outcome holds its MASE and that one's divisor, and then these for each step. A missing truth is NaN.
const (
	stepTruth = iota
	stepNaive
	stepLow
	stepMiddle
	stepHigh
	stepSize
)

func stepsOf(o Outcome) [][]float64 { return slices.Collect(slices.Chunk([]float64(o[2:]), stepSize)) }

func (forecast) Judge(_ *tensor.Schema, batch, outputs tensor.Batch) (outcomes []Outcome) {
	var columns [stepSize][]float64
	for i, t := range []tensor.Tensor{batch[tensor.LabelField], batch[tensor.NaiveField], outputs["q10"], outputs["values"], outputs["q90"]} {
		if t.Err() != nil || !slices.Equal(t.Shape(), batch[tensor.LabelField].Shape()) {
			return nil
		}
		columns[i] = floats(t)
	}
	observed, horizon := floats(batch[tensor.ObservedField]), batch[tensor.LabelField].Shape()[1]
	for scale := range slices.Chunk(floats(batch[tensor.ScaleField]), 3) {
		o := append(make(Outcome, 0, 2+stepSize*horizon), 0, scale[1])
		for i := len(outcomes) * horizon; i < (len(outcomes)+1)*horizon; i++ {
			if observed[i] == 0 {
				columns[stepTruth][i] = math.NaN()
			}
			for _, column := range columns {
				o = append(o, column[i])
			}
		}
		outcomes = append(outcomes, withBadness(o))
	}
	return outcomes
}

func withBadness(o Outcome) Outcome {
	if o[1] > 0 {
		o[0] = Forecast.Score(nil, []Outcome{o}).Values["mase"]
	}
	return o
}

// Score averages MASE over the forecasts, but for those whose history is constant, and the others over their values.
func (forecast) Score(_ *tensor.Schema, outcomes []Outcome) Scores {
	var absolute, naive, squared, inside, count, scaled, naiveScaled, forecasts float64
	for _, o := range outcomes {
		var missed, naiveMissed, steps float64
		for step := range slices.Chunk(o[2:], stepSize) {
			if truth := step[stepTruth]; !math.IsNaN(truth) {
				miss := step[stepMiddle] - truth
				missed, naiveMissed, squared, steps = missed+math.Abs(miss), naiveMissed+math.Abs(step[stepNaive]-truth), squared+miss*miss, steps+1
				if step[stepLow] <= truth && truth <= step[stepHigh] {
					inside++
				}
			}
		}
		if absolute, naive, count = absolute+missed, naive+naiveMissed, count+steps; o[1] > 0 {
			scaled, naiveScaled, forecasts = scaled+missed/steps/o[1], naiveScaled+naiveMissed/steps/o[1], forecasts+1
		}
	}
	return Scores{Values: map[string]float64{
		"mase": scaled / forecasts, "mae": absolute / count, "rmse": math.Sqrt(squared / count), "coverage": inside / count,
		"naive_mase": naiveScaled / forecasts, "naive_mae": naive / count,
	}}
}

func (forecast) Headline(bool) string { return "mase" }

// Baseline is nil, as the naive forecast does not ignore its input. Score has it.
func (forecast) Baseline(*tensor.Schema, tensor.Tensor) (tensor.Batch, string) { return nil, "" }

func (forecast) Mistake(_ *tensor.Schema, o Outcome, _ Format) Record {
	scores := Forecast.Score(nil, []Outcome{o}).Values
	return NewRecord("mase", float32(scores["mase"]), "naive_mase", float32(scores["naive_mase"]), "mae", float32(scores["mae"]))
}

// Decode gives a window's whole horizon. [Window.Steps] takes it apart.
func (forecast) Decode(_ *tensor.Schema, outputs tensor.Batch, rows int) []Prediction {
	return withOutputs(outputs, rows)
}

// Adjustment is what the backtests say to change about a network's forecasts.
type Adjustment struct {
	// Naive puts the seasonal naive forecast in their place.
	Naive bool
	// Band multiplies the band's width.
	Band float64
}

// Values are those of the [AdjustmentVariable], where zeros change nothing.
func (a Adjustment) Values() []float32 {
	return []float32{map[bool]float32{true: 1}[a.Naive], float32(a.Band - 1)}
}

// Adjust judges the backtests' outcomes. If the naive forecast is no worse, it changes them into that one's.
func Adjust(outcomes []Outcome) (a Adjustment) {
	scores := Forecast.Score(nil, outcomes).Values
	a.Naive = !(scores["mase"] < scores["naive_mase"])
	var distances []float64 // of each truth from the middle, in widths of its side of the band
	for _, o := range outcomes {
		for _, step := range stepsOf(o) {
			if shift := step[stepNaive] - step[stepMiddle]; a.Naive {
				step[stepLow], step[stepMiddle], step[stepHigh] = step[stepLow]+shift, step[stepNaive], step[stepHigh]+shift
			}
			if miss := step[stepTruth] - step[stepMiddle]; !math.IsNaN(miss) && step[stepHigh] > step[stepMiddle] {
				distances = append(distances, max(-miss/max(step[stepMiddle]-step[stepLow], 1e-30), miss/(step[stepHigh]-step[stepMiddle])))
			}
		}
		withBadness(o)
	}
	const narrowest, widest = 0.7, 4
	if a.Band = 1; distances != nil {
		slices.Sort(distances)
		trust := float64(len(outcomes)) / float64(len(outcomes)+1)
		a.Band = math.Pow(min(max(distances[int((1-2*bandTail)*float64(len(distances)))], narrowest), widest), trust)
	}
	return a
}

// Window says where in its series a forecast lies.
type Window struct {
	// Key has the series' cell in each of the columns that tell series apart.
	Key []string
	// History is the values before the forecast, with NaN for a missing one.
	History []float64
	// Time spells that of a step. The forecast's first is 0.
	Time func(step int) string
}

// Name is the series' name for a person.
func (w Window) Name() string { return cmp.Or(strings.Join(w.Key, ", "), "the series") }

// Step is a forecast for one series and time.
type Step struct {
	// Series has the cell in each column of --series. Time is as in ISO 8601, or a number if the data's times are.
	Series []string
	Time   string
	// Value is the median. One value in ten should be below Q10, and one above Q90.
	Value, Q10, Q90 float32

	schema *tensor.Schema
}

// Steps takes the prediction for a window apart.
func (w Window) Steps(s *tensor.Schema, p Prediction) (steps []Step) {
	low, high := tensor.Values[float32](p.Outputs["q10"]), tensor.Values[float32](p.Outputs["q90"])
	for i, value := range tensor.Values[float32](p.Outputs["values"]) {
		step := Step{Series: w.Key, Time: w.Time(i), Value: value, Q10: value, Q90: value, schema: s}
		if i < min(len(low), len(high)) {
			step.Q10, step.Q90 = low[i], high[i]
		}
		steps = append(steps, step)
	}
	return steps
}

// Record returns the step as `train predict` writes it, under the names of the data's columns.
func (s Step) Record() (record Record) {
	f, label := s.schema.Forecast, s.schema.LabelName
	for i, name := range f.Series {
		record = record.With(name, s.Series[i])
	}
	var time any = s.Time
	if f.Time.Part == "" {
		time = json.Number(s.Time)
	}
	return record.With(f.Time.Name, time, label, s.Value, label+"_q10", s.Q10, label+"_q90", s.Q90)
}

// MarshalJSON writes what `train predict --format json` does.
func (s Step) MarshalJSON() ([]byte, error) { return s.Record().MarshalJSON() }

// Chart draws a backtest's outcome after some of its history.
func (w Window) Chart(s *tensor.Schema, o Outcome) Chart {
	steps := stepsOf(o)
	history := w.History[max(len(w.History)-max(3*len(steps), 2*s.Forecast.Seasons[0]), 0):]
	chart := Chart{Title: w.Name(), XLabel: "steps from " + w.Time(0), YLabel: s.LabelName, Joined: true, Y: slices.Clone(history)}
	for _, step := range steps {
		chart.Y, chart.Forecast = append(chart.Y, step[stepTruth]), append(chart.Forecast, [3]float64(step[stepLow:]))
	}
	for i := range chart.Y {
		chart.X = append(chart.X, float64(i-len(history)))
	}
	return chart
}
