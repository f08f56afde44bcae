package task

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Regression gives each example one number or several. A model's output is "values", in the label's units.
var Regression Task = regression{}

type regression struct{}

func (regression) Name() string { return "regression" }

var classColumn = regexp.MustCompile(`(?i)^(label|class|category)(_?id)?$`)

func (regression) Claims(s *tensor.Schema, labels *rawlabel.Set) (bool, string) {
	first := labels.First()
	if first.Names != nil {
		return true, "several numbers"
	} else if len(labels.Classes) > 0 || first.Classes != nil || first.Texts != nil {
		return false, ""
	}
	largest := math.Inf(-1)
	for i := range labels.Len {
		if c, row := labels.At(i); c.Texts == nil && c.IsFinite(row) {
			if largest = max(largest, c.Numbers[row]); c.Numbers[row] != math.Trunc(c.Numbers[row]) {
				return true, "fractions"
			}
		}
	}
	kinds := len(labels.Counts())
	few, repeated := kinds <= rawlabel.MostGuessedClasses, 2*kinds <= labels.Len
	areIndices := first.Indices && (tensor.Input(*s).Name == tensor.ImageField || few || repeated && largest <= float64(kinds))
	areClasses := areIndices || kinds <= 2 || few && repeated || (few || repeated) && classColumn.MatchString(s.LabelName)
	return !areClasses, "many different numbers"
}

func (regression) Describe(s *tensor.Schema, labels *rawlabel.Set) error {
	first := labels.First()
	if len(labels.Classes) > 0 && first.Names != nil {
		return errors.New("--class-names does not go with a label of several numbers")
	}
	width := max(len(first.Names), 1)
	s.ValueNames, s.Fields = first.Names, append(s.Fields, tensor.Field{Name: tensor.LabelField, DType: dtype.Float32, Shape: []int{width}})
	rounding := make([]float64, width)
	for i, target := range first.Numbers {
		if lost := math.Abs(float64(float32(target)) - target); lost > rounding[i%width] {
			rounding[i%width] = lost
		}
	}
	const mostRounding = 0.05 // of the standard deviation
	for i, m := range momentsOf(first.Numbers, width) {
		if m.TooFineForFloat32() && rounding[i] > mostRounding*float64(m.Std(m.Count)) {
			return fmt.Errorf("the labels lie near %.7g and differ by about %.2g, so a float32 would lose their last digits; "+
				"subtract a constant from them, and add it to the predictions", m.Mean(), m.Std(m.Count))
		}
	}
	return nil
}

// Encoder sorts examples with several numbers by the first.
func (regression) Encoder(s *tensor.Schema, _ bool) rawlabel.Encoder {
	return func(c *rawlabel.Column, row int) (key float32, values []float32, err error) {
		if s.ValueNames != nil && len(c.Names) != len(s.ValueNames) {
			return 0, nil, fmt.Errorf("the run predicts %s, so --label needs a column for each", words.List(s.ValueNames))
		} else if c.Names == nil {
			key, err = targetOf(c, row)
			return key, nil, err
		}
		values = make([]float32, len(c.Names))
		for i := 0; i < len(values) && err == nil; i++ {
			values[i], err = targetOf(c, row*len(values)+i)
		}
		return values[0], values, err
	}
}

func targetOf(l *rawlabel.Column, index int) (float32, error) {
	var value float64
	if l.Texts == nil {
		value = l.Numbers[index]
	} else if values := numbersOf(l.Texts[index : index+1]); values != nil {
		value = values[0]
	} else {
		return 0, fmt.Errorf("label %.80q is not a number, as regression needs", l.Texts[index])
	}
	if !(math.Abs(value) <= math.MaxFloat32) {
		return 0, fmt.Errorf("label %v is not a finite float32", value)
	}
	return float32(value), nil
}

// momentsOf returns those of each column of values.
func momentsOf(values []float64, columns int) []tensor.Moments {
	moments := make([]tensor.Moments, columns)
	for i, v := range values {
		moments[i%columns].Add(v)
	}
	return moments
}

func (regression) Fit(s *tensor.Schema, labels tensor.Tensor) {
	f := &s.Fields[slices.IndexFunc(s.Fields, func(f tensor.Field) bool { return f.Name == tensor.LabelField })]
	for _, m := range momentsOf(floats(labels), tensor.LastAxis(*f)) {
		f.Mean, f.Std = append(f.Mean, m.Mean()), append(f.Std, m.Std(m.Count))
	}
	f.NonNegative = !slices.ContainsFunc(floats(labels), func(label float64) bool { return label < 0 })
}

func (regression) Head(features gb.Tensor, o HeadOptions) gb.Spec {
	g := features.Graph()
	targets := g.Data("label")
	if targets.Rank() == 1 {
		targets = targets.Expand(1)
	}
	if targets.DType() != gb.Float32 || targets.Rank() != 2 {
		g.Failf("the data names no classes, so its label must be a float or a vector of floats, but it is %v", targets)
	}
	if o.Smoothing != 0 {
		g.Failf("label smoothing needs classes, but the data's label is a number")
	}
	predictions := o.lastLayer(features, targets.Dim(1))
	scale := scaleOfLabel(g)
	if o.Adjust != nil {
		predictions = o.Adjust(predictions, func(own gb.Tensor) gb.Tensor { return scale.loss(own, targets) })
	}
	features, predictions, judged, truth := averageMembers(features, predictions, targets)
	loss := scale.loss(judged, truth)

	defer g.Enter("metrics").Leave()
	values := scale.values(predictions)
	misses := values.Sub(g.Denormalize("label", targets))
	g.Scalar("mae", misses.Abs().Mean())
	count := g.Op("Size", nil, misses)[0].Cast(gb.Float32)
	g.Metric("rmse", g.Op("Pack", nil, misses.Square().Sum(), count)[0], func(sums gb.Tensor) gb.Tensor {
		return sums.Slice(0, 0, 1).Div(sums.Slice(0, 1, 2)).Sum().Sqrt()
	})
	if g.Mode() == gb.Eval {
		g.Embedding("features", features, gb.Tensor{})
	}
	// A squared error's gradient has no bound, so one bad step would feed the next.
	return gb.Spec{Loss: loss, Optimizer: o.Optimizer, ClipNorm: 1, Outputs: gb.Named{"values": values}}
}

func (regression) Tags(s *tensor.Schema, gives func(string, int) bool) (tags []string) {
	if label, _ := s.Field(tensor.LabelField); label.DType.IsFloat() && !tensor.IsRagged(label) && gives("values", program.Size(label.Shape)) {
		tags = []string{"r2"}
		for _, name := range scoredApart(s) {
			tags = append(tags, "r2/"+name, "mae/"+name)
		}
	}
	return tags
}

// scoredApart names the label's numbers if they are few. Their units may differ, and an error over all then says little.
func scoredApart(s *tensor.Schema) []string {
	if len(s.ValueNames) > 10 {
		return nil
	}
	return s.ValueNames
}

// Judge gives outcomes that hold the true values, and then the predicted ones.
func (regression) Judge(_ *tensor.Schema, batch, outputs tensor.Batch) (outcomes []Outcome) {
	label := batch[tensor.LabelField]
	if label.Err() != nil || outputs["values"].Err() != nil || program.Size(outputs["values"].Shape()) != program.Size(label.Shape()) {
		return nil
	}
	truths, guesses, width := floats(label), floats(outputs["values"]), program.Size(label.Shape()[1:])
	for i := 0; i < len(truths); i += width {
		o := slices.Concat(Outcome{0}, truths[i:i+width], guesses[i:i+width])
		for j := i; j < i+width; j++ {
			o[0] += math.Abs(guesses[j] - truths[j])
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

func truthAndGuess(o Outcome) (truth, guess []float64) { return o[1 : 1+len(o)/2], o[1+len(o)/2:] }

// Score averages R² over the label's columns.
func (regression) Score(s *tensor.Schema, outcomes []Outcome) Scores {
	var absolute, squared, explained float64
	width, values := len(outcomes[0])/2, map[string]float64{}
	for column := range width {
		var mean, spread, missed, off float64
		for i, o := range outcomes { // Welford's method, as labels may lie far from 0
			truth, guess := truthAndGuess(o)
			offset, miss := truth[column]-mean, guess[column]-truth[column]
			mean += offset / float64(i+1)
			spread, missed, off = spread+offset*(truth[column]-mean), missed+miss*miss, off+math.Abs(miss)
		}
		absolute, squared, explained = absolute+off, squared+missed, explained+(1-missed/spread)/float64(width)
		if names := scoredApart(s); len(names) == width {
			values["r2/"+names[column]], values["mae/"+names[column]] = 1-missed/spread, off/float64(len(outcomes))
		}
	}
	count := float64(len(outcomes) * width)
	values["mae"], values["rmse"], values["r2"] = absolute/count, math.Sqrt(squared/count), explained
	return Scores{Values: values}
}

func (regression) Headline(bool) string { return "rmse" }

func (regression) Baseline(_ *tensor.Schema, labels tensor.Tensor) (tensor.Batch, string) {
	var means []float32
	for _, m := range momentsOf(floats(labels), program.Size(labels.Shape()[1:])) {
		means = append(means, m.Mean())
	}
	return tensor.Batch{"values": tensor.Of(means, 1, len(means))}, "the mean"
}

func (regression) Mistake(s *tensor.Schema, o Outcome, format Format) (record Record) {
	truth, guess := truthAndGuess(o)
	if len(s.ValueNames) == len(truth) && format != JSON {
		for i, name := range s.ValueNames {
			record = record.With("true "+name, float32(truth[i]), "predicted "+name, float32(guess[i]))
		}
		return record
	} else if len(truth) > 1 {
		narrow := func(values []float64) tensor.Tensor { return tensor.Of(values).Convert(dtype.Float32) }
		return Record{{"true", narrow(truth)}, {"predicted", narrow(guess)}, {"miss", float32(o.Badness())}}
	}
	return Record{{"true", float32(truth[0])}, {"predicted", float32(guess[0])}, {"miss", float32(guess[0] - truth[0])}}
}

func (regression) Decode(s *tensor.Schema, outputs tensor.Batch, rows int) []Prediction {
	values, ok := outputs["values"]
	if !ok {
		return Classification.Decode(s, outputs, rows)
	}
	predictions := withOutputs(outputs, rows)
	describe := func(p *Prediction, format Format, _ int) (record Record) {
		for i, name := range s.ValueNames {
			record = record.With(name, p.Values[i])
		}
		if format == JSON { // where a label's name could be taken for one of the other keys
			return Record{{"predicted", record}}
		}
		return record
	}
	for row := range predictions {
		if slices.Equal(values.Shape()[1:], []int{len(s.ValueNames)}) {
			predictions[row].describe = describe
		}
		predictions[row].Values = tensor.Values[float32](values.Rows(row, row+1).Convert(dtype.Float32))
	}
	return predictions
}
