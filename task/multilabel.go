package task

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strings"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

// MultiLabel gives each example any number of some classes. The label has a 0 or a 1 for each class,
// and so has a model's output "labels", beside its "probabilities".
var MultiLabel Task = multiLabel{}

type multiLabel struct{}

// mostLabelCells limits the examples times the labels, each of which takes four bytes.
const mostLabelCells = 1 << 29

func (multiLabel) Name() string { return "multilabel" }

// Claims only columns of 0 and 1. Lists in a cell are recognised as they are read, since an empty one is a label too.
func (multiLabel) Claims(_ *tensor.Schema, labels *rawlabel.Set) (bool, string) {
	first := labels.First()
	return first.Names != nil && !slices.ContainsFunc(first.Numbers, isNotFlag), "only 0 and 1"
}

func isNotFlag(value float64) bool { return value != 0 && value != 1 }

func (multiLabel) Describe(s *tensor.Schema, labels *rawlabel.Set) error {
	names := labels.First().Names
	if names == nil {
		names = sortedClasses(labels.Tags())
	} else if len(labels.Classes) > 0 && len(labels.Classes) != len(names) {
		return fmt.Errorf("--class-names has %s, but the label has %d columns", words.Count(len(labels.Classes), "name"), len(names))
	}
	if len(labels.Classes) > 0 {
		names = labels.Classes
	}
	switch {
	case len(names) == 0:
		return fmt.Errorf("no example has a label in column %.80q", s.LabelName)
	case len(names) > rawlabel.MaxClasses || len(names)*labels.Len > mostLabelCells:
		return fmt.Errorf("there are %s different labels, more than the limit for %s; keep the commoner ones",
			words.Thousands(len(names)), words.Count(labels.Len, "example"))
	}
	s.Classes = slices.Clone(names)
	s.Fields = append(s.Fields, tensor.Field{Name: tensor.LabelField, DType: dtype.Float32, Shape: []int{len(names)}})
	return nil
}

// Encoder gives examples with the same labels the same key.
func (multiLabel) Encoder(s *tensor.Schema, renamed bool) rawlabel.Encoder {
	classes := newClassMap(s, renamed)
	find := func(tag string) (int, error) { return classes.find(&rawlabel.Column{Texts: []string{tag}}, 0) }
	return func(c *rawlabel.Column, row int) (float32, []float32, error) {
		flags := make([]float32, len(s.Classes))
		if c.Names != nil && len(c.Names) != len(flags) {
			return 0, nil, fmt.Errorf("the label has %d columns, but the run has %d labels", len(c.Names), len(flags))
		}
		for i, name := range c.Names {
			if flags[i] = float32(c.Row(row)[i]); isNotFlag(c.Row(row)[i]) {
				return 0, nil, fmt.Errorf("the label %.80q is %v, and must be 0 or 1", name, flags[i])
			}
		}
		if c.Names == nil {
			for _, tag := range rawlabel.SplitInto(c.Text(row), func(tag string) bool { _, err := find(tag); return err == nil }) {
				class, err := find(tag)
				if err != nil {
					return 0, nil, err
				}
				flags[class] = 1
			}
		}
		hash := fnv.New32a()
		_, _ = hash.Write(rawmem.Bytes(flags)) // never fails
		return float32(hash.Sum32() >> 8), flags, nil
	}
}

func (multiLabel) Fit(*tensor.Schema, tensor.Tensor) {}

func (multiLabel) Head(features gb.Tensor, o HeadOptions) gb.Spec {
	g := features.Graph()
	labels := g.Data(tensor.LabelField).Cast(gb.Float32)
	if labels.Rank() != 2 || labels.Dim(1) != g.Classes() {
		g.Failf("with several labels, the data's label needs a 0 or a 1 for each of its %d classes, but it is %v", g.Classes(), labels)
	}
	logits := features
	if !o.Direct {
		logits = labelLogits(features, g.Classes())
	}
	features, logits, judged, truth := averageMembers(features, logits, labels)
	if o.Smoothing > 0 && g.Training() { // towards the example's own share of labels, so that rare ones stay rare
		truth = truth.Scale(1 - o.Smoothing).Add(truth.Mean(-1).Expand(truth.Rank() - 1).Scale(o.Smoothing))
	}
	loss := nn.BinaryCrossEntropy(judged, truth)
	probabilities := logits.Sigmoid()
	chosen, counts := chooseLabels(probabilities.StopGradient(), labels)

	defer g.Enter("metrics").Leave()
	g.Metric("micro_f1", counts.Sum(1), f1Of)
	if g.Mode() == gb.Eval {
		g.Embedding("features", features, gb.Tensor{})
		nn.RecordPRCurve("pr_curve/all", probabilities, labels)
	}
	return gb.Spec{Loss: loss, Optimizer: o.Optimizer, Outputs: gb.Named{"labels": chosen.Cast(gb.Int32), "probabilities": probabilities}}
}

// labelLogits is a dense layer that starts by expecting one label for each example. From an even chance for each,
// the first steps would only learn that labels are rare.
func labelLogits(features gb.Tensor, labels int) gb.Tensor {
	g, shape := features.Graph(), features.Shape()
	defer g.Enter("logits").Leave()
	width := shape[len(shape)-1]
	kernel, bias := g.Param("kernel", nn.FanInUniform, width, labels), g.Param("bias", nn.Constant(-math.Log(float64(labels))), labels)
	return features.Reshape(gb.Batch, width).MatMul(kernel.Value()).Add(bias.Value()).Reshape(append(shape[:len(shape)-1:len(shape)-1], labels)...)
}

// chooseLabels keeps a threshold for each label. True probabilities give their highest F1 at a threshold of half that F1
// (Lipton et al., 2014), which is a label's own for the macro F1, and that of all labels for the micro F1. This takes the mean of both,
// on the recent training batches, and a share below a half, since those batches flatter a model.
// counts has the numerator and the denominator of each label's F1 on this batch.
func chooseLabels(probabilities, labels gb.Tensor) (chosen, counts gb.Tensor) {
	const memory, share, lowest = 0.999, 0.4, 0.1
	g := labels.Graph()
	defer g.Enter("labels").Leave()
	thresholds, seen := g.State("thresholds", nn.Constant(0.5), labels.Dim(1)), g.State("counts", gb.Zeros, 2, labels.Dim(1))
	chosen = probabilities.Greater(thresholds.Value()).Cast(gb.Float32)
	counts = chosen.Mul(labels).Sum(0).Scale(2).Expand(0).Concat(0, chosen.Add(labels).Sum(0).Expand(0))
	sums := seen.Value().Scale(memory).Add(counts)
	seen.Update(sums)
	thresholds.Update(f1Of(sums).Add(f1Of(sums.Sum(1))).Scale(share / 2).Maximum(g.Float(lowest)))
	return chosen, counts
}

func f1Of(counts gb.Tensor) gb.Tensor {
	return counts.Slice(0, 0, 1).Div(counts.Slice(0, 1, 2).AddScalar(1e-9)).Sum(0)
}

func (multiLabel) Tags(s *tensor.Schema, gives func(string, int) bool) []string {
	if gives("labels", len(s.Classes)) {
		return []string{"micro_f1", "macro_f1"}
	}
	return nil
}

// An outcome lists the labels that are true, chosen or both, each as its class times labelStates, plus these.
const (
	isTrue, isChosen = 1, 2
	labelStates      = 4
)

func (c *Counts) add(state int) {
	truth, chosen := state&isTrue, state&isChosen/isChosen
	*c = Counts{c.Support + truth, c.Predicted + chosen, c.Right + truth*chosen}
}

// Judge counts each wrong label as 1, and more if the model was sure.
func (multiLabel) Judge(s *tensor.Schema, batch, outputs tensor.Batch) (outcomes []Outcome) {
	label, width := batch[tensor.LabelField], len(s.Classes)
	if label.Err() != nil || !slices.Equal(label.Shape(), outputs["labels"].Shape()) || !slices.Equal(label.Shape()[1:], []int{width}) {
		return nil
	}
	truths, chosen := floats(label), floats(outputs["labels"])
	probabilities := chosen
	if slices.Equal(label.Shape(), outputs["probabilities"].Shape()) {
		probabilities = floats(outputs["probabilities"])
	}
	for first := 0; first < len(truths); first += width {
		o := Outcome{0}
		for i := first; i < first+width; i++ {
			if truths[i] != chosen[i] {
				o[0] += 1 + math.Abs(truths[i]-probabilities[i])
			}
			if state := isTrue*math.Round(truths[i]) + isChosen*chosen[i]; state > 0 {
				o = append(o, float64((i-first)*labelStates)+state)
			}
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

func (multiLabel) Score(s *tensor.Schema, outcomes []Outcome) Scores {
	counts := make(ByClass, len(s.Classes))
	for _, o := range outcomes {
		for _, entry := range o[1:] {
			counts[int(entry)/labelStates].add(int(entry))
		}
	}
	return Scores{ByClass: counts, Values: map[string]float64{"micro_f1": counts.Total().F1(), "macro_f1": counts.Macro(Counts.F1)}}
}

func (multiLabel) Headline(bool) string { return "micro_f1" }

// Baseline takes the commonest labels, for as long as each raises the micro F1.
func (multiLabel) Baseline(s *tensor.Schema, labels tensor.Tensor) (tensor.Batch, string) {
	values, width := floats(labels), len(s.Classes)
	support, best := make([]float64, width), Counts{}
	for i, flag := range values {
		support[i%width] += flag
		best.Support += int(flag)
	}
	chosen, names := make([]int32, width), []string{}
	for _, class := range byFalling(support) {
		next := Counts{best.Support, best.Predicted + len(values)/width, best.Right + int(support[class])}
		if next.F1() <= best.F1() {
			break
		}
		best, chosen[class], names = next, 1, append(names, s.Classes[class])
	}
	return tensor.Batch{"labels": tensor.Of(chosen, 1, width)}, "[" + words.List(names) + "]"
}

// byFalling returns the places of values, the largest first.
func byFalling[T cmp.Ordered](values []T) []int {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(values[b], values[a]) })
	return order
}

func (multiLabel) Mistake(s *tensor.Schema, o Outcome, _ Format) Record {
	having := func(state int) (names []string) {
		for _, entry := range o[1:] {
			if int(entry)&state != 0 {
				names = append(names, s.Classes[int(entry)/labelStates])
			}
		}
		return names
	}
	return Record{{"true", having(isTrue)}, {"predicted", having(isChosen)}}
}

func (multiLabel) Decode(s *tensor.Schema, outputs tensor.Batch, rows int) []Prediction {
	width := len(s.Classes)
	if shape := []int{rows, width}; !slices.Equal(outputs["labels"].Shape(), shape) || !slices.Equal(outputs["probabilities"].Shape(), shape) {
		return withOutputs(outputs, rows)
	}
	chosen, probabilities := floats(outputs["labels"]), tensor.Values[float32](outputs["probabilities"].Convert(dtype.Float32))
	predictions := withOutputs(outputs, rows, "labels", "probabilities")
	describe := func(p *Prediction, format Format, top int) Record {
		record := Record{{"labels", p.Labels}}
		if top > 1 && format == Table { // the other formats have every probability
			var likeliest []string
			for _, class := range byFalling(p.Probabilities)[:min(top, width)] {
				likeliest = append(likeliest, fmt.Sprintf("%s %.4f", s.Classes[class], p.Probabilities[class]))
			}
			record = record.With("likeliest", strings.Join(likeliest, ", "))
		}
		return append(record, describeProbabilities(p, s.Classes, format)...)
	}
	for row := range predictions {
		p := &predictions[row]
		p.Probabilities, p.describe = probabilities[row*width:][:width:width], describe
		for _, class := range byFalling(p.Probabilities) {
			if chosen[row*width+class] != 0 {
				p.Labels = append(p.Labels, s.Classes[class])
			}
		}
	}
	return predictions
}
