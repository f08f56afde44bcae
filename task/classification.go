package task

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Classification gives each example one of some classes. A model's outputs are "classes", "probabilities" or "logits".
var Classification Task = classification{}

type classification struct{}

const (
	// Beyond these numbers of classes, the confusion matrix is left out and one PR curve stands for all.
	maxConfusionClasses = 1000
	maxCurveClasses     = 20
	// Of more classes than this, an outcome keeps only the likelier ones.
	mostClassesKept = 128
)

func (classification) Name() string { return "classification" }

func (classification) Claims(s *tensor.Schema, labels *rawlabel.Set) (bool, string) {
	switch first := labels.First(); {
	case len(labels.Classes) > 0 || first.Classes != nil || first.Texts != nil && s.Columns == nil,
		first.Indices && tensor.Input(*s).Name == tensor.ImageField:
		return true, ""
	case first.Texts != nil:
		return true, "text"
	}
	return true, words.Count(len(labels.Counts()), "whole number")
}

func (classification) Describe(s *tensor.Schema, labels *rawlabel.Set) error {
	first, names := labels.First(), sortedClasses(slices.Collect(maps.Keys(labels.Counts())))
	switch {
	case len(labels.Classes) > 0:
		names = slices.Clone(labels.Classes)
	case first.Classes != nil:
		names = first.Classes
	case first.Indices && !slices.Equal(names, []string{"-1", "1"}):
		names = classesOfIndices(labels, names)
	}
	if len(names) > rawlabel.MaxClasses {
		return fmt.Errorf("there are more than %s classes, the limit: check --label, or use --task regression",
			words.Thousands(rawlabel.MaxClasses))
	}
	if len(names) < 2 {
		return fmt.Errorf("classification needs two classes or more, but the labels give only [%s]", words.List(names))
	}
	s.Classes, s.Fields = names, append(s.Fields, tensor.Field{Name: tensor.LabelField, DType: dtype.Int32, Shape: []int{}})
	return nil
}

func (classification) Encoder(s *tensor.Schema, renamed bool) rawlabel.Encoder {
	classes := newClassMap(s, renamed)
	return func(c *rawlabel.Column, row int) (float32, []float32, error) {
		class, err := classes.find(c, row)
		return float32(class), nil, err // exact, as there are at most MaxClasses
	}
}

func (classification) Fit(*tensor.Schema, tensor.Tensor) {}

func (classification) Head(features gb.Tensor, o HeadOptions) gb.Spec {
	g := features.Graph()
	logits, labels := classLogits(features, o)
	judged, truth, smoothing := logits, labels, o.Smoothing
	if members := logits; features.Rank() == 3 {
		scope := g.Enter("ensemble")
		features, logits = features.Mean(1), ensembleLogits(members, smoothing)
		if g.Training() {
			truth = forEachMember(labels, members)
		} else {
			judged, smoothing = logits, 0
		}
		scope.Leave()
	}
	loss := nn.CrossEntropyLoss{Smoothing: smoothing, ClassWeights: g.ClassWeights()}.Apply(judged, truth)
	return gb.Spec{Loss: loss, Optimizer: o.Optimizer, Outputs: reportClasses(g, features, logits, labels)}
}

// ensembleLogits takes off the share that smoothing gives every class, but gently, so that what lies below it keeps its order.
func ensembleLogits(members gb.Tensor, smoothing float64) gb.Tensor {
	const sharpness = 8
	mean := members.Softmax().Mean(1)
	if smoothing > 0 {
		mean = mean.Scale(sharpness * float64(members.Dim(2)) / smoothing).AddScalar(-sharpness).Softplus()
	}
	return mean.AddScalar(1e-30).Log() // the floor keeps a loss finite
}

func classLogits(features gb.Tensor, o HeadOptions) (logits, labels gb.Tensor) {
	g := features.Graph()
	if g.Classes() < 2 {
		g.Failf("a classifier needs at least 2 classes, but the data has %d", g.Classes())
	}
	labels = g.Data("label").Cast(gb.Int32)
	if labels.Rank() == 2 && labels.Dim(1) == 1 {
		labels = labels.Reshape(gb.Batch)
	}
	return o.lastLayer(features, g.Classes()), labels
}

// reportClasses declares a classifier's metrics, and returns its outputs.
func reportClasses(g *gb.Graph, features, logits, labels gb.Tensor) gb.Named {
	defer g.Enter("metrics").Leave()
	probabilities := logits.Softmax()
	g.Scalar("accuracy", nn.Accuracy(logits, labels))
	if g.Classes() >= 100 {
		g.Scalar("top5_accuracy", nn.TopKAccuracy(logits, labels, 5))
	}
	if g.Mode() == gb.Eval {
		g.Embedding("features", features, labels)
		if g.Classes() <= maxConfusionClasses {
			nn.RecordConfusionMatrix("confusion_matrix", logits, labels)
		}
		truth := labels.OneHot(g.Classes())
		nn.RecordPRCurve("pr_curve/all", probabilities, truth)
		if g.Classes() <= maxCurveClasses {
			for c := range g.Classes() {
				nn.RecordPRCurve(fmt.Sprintf("pr_curve/class_%d", c), probabilities.Slice(1, c, c+1), truth.Slice(1, c, c+1))
			}
		}
	}
	return gb.Named{"classes": logits.ArgMax(-1), "probabilities": probabilities}
}

func (classification) Tags(s *tensor.Schema, gives func(string, int) bool) []string {
	label, labelled := s.Field(tensor.LabelField)
	ranks := gives("probabilities", len(s.Classes)) || gives("logits", len(s.Classes))
	switch {
	case !labelled || label.DType.IsFloat() || program.Size(label.Shape) != 1:
	case len(s.Classes) == 2 && ranks:
		return []string{"balanced_accuracy", "macro_f1", "auc"}
	case ranks || gives("classes", 1):
		return []string{"balanced_accuracy", "macro_f1"}
	}
	return nil
}

// chosenClasses returns the model's own choice for each label, or else the class with the highest score. It may be nil.
func chosenClasses(outputs tensor.Batch, scores []float64, classes int) (chosen []float64) {
	if t, ok := outputs["classes"]; ok && !t.DType().IsFloat() {
		return floats(t)
	}
	for row := range slices.Chunk(scores, max(classes, 1)) {
		chosen = append(chosen, float64(max(0, slices.Index(row, slices.Max(row)))))
	}
	return chosen
}

// logProbabilities come from the logits if there are any, since a probability would round a rare class's away.
func logProbabilities(outputs tensor.Batch, classes int) []float64 {
	for _, name := range []string{"logits", "probabilities"} {
		if shape := outputs[name].Shape(); len(shape) < 2 || shape[len(shape)-1] != classes {
			continue
		}
		values := slices.Clone(floats(outputs[name]))
		for row := range slices.Chunk(values, classes) {
			top, sum := slices.Max(row), 0.0
			for _, v := range row {
				sum += math.Exp(v - top)
			}
			for i, v := range row {
				if row[i] = math.Log(v); name == "logits" {
					row[i] = v - top - math.Log(sum)
				}
			}
		}
		return values
	}
	return nil
}

// The places in an outcome. The probabilities and the margin are NaN for a model that gives no probabilities.
const (
	trueClass = 1 + iota
	chosenClass
	trueProbability
	chosenProbability
	// margin is how far the last class leads the first.
	margin
	// From allLogs on follow the logarithms of all probabilities, or of very many classes those that are not tiny.
	allLogs
)

func (classification) Judge(s *tensor.Schema, batch, outputs tensor.Batch) (outcomes []Outcome) {
	label, classes := batch[tensor.LabelField], len(s.Classes)
	if classes == 0 || label.Err() != nil || label.DType().IsFloat() {
		return nil
	}
	truths, logs := floats(label), logProbabilities(outputs, classes)
	scores := logs
	if given := outputs["probabilities"]; given.Err() == nil && program.Size(given.Shape()) == len(logs) {
		scores = floats(given)
	}
	chosen := chosenClasses(outputs, scores, classes)
	isNoClass := func(class float64) bool { return class < 0 || class >= float64(classes) }
	if len(chosen) != len(truths) || slices.ContainsFunc(truths, isNoClass) || slices.ContainsFunc(chosen, isNoClass) {
		return nil
	}
	for i, truth := range truths {
		o := Outcome{1, truth, chosen[i], math.NaN(), math.NaN(), math.NaN()}
		if len(logs) == len(truths)*classes {
			row := logs[i*classes:][:classes]
			o[0], o[margin] = max(-row[int(truth)], math.SmallestNonzeroFloat64), row[classes-1]-row[0]
			o[trueProbability], o[chosenProbability] = math.Exp(row[int(truth)]), math.Exp(row[int(chosen[i])])
			for class, log := range row {
				if classes <= mostClassesKept || log > -7 || class == int(truth) {
					o = append(o, log)
				}
			}
		}
		if truth == chosen[i] {
			o[0] = 0
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

func (classification) Score(s *tensor.Schema, outcomes []Outcome) Scores {
	confusion := map[[2]int]int{}
	var margins [2][]float64
	for _, o := range outcomes {
		confusion[[2]int{int(o[trueClass]), int(o[chosenClass])}]++
		if len(s.Classes) == 2 && !math.IsNaN(o[margin]) {
			margins[int(o[trueClass])] = append(margins[int(o[trueClass])], o[margin])
		}
	}
	counts := CountByClass(confusion, len(s.Classes))
	present := slices.DeleteFunc(slices.Clone(counts), func(c Counts) bool { return c.Support == 0 })
	return Scores{ByClass: counts, Confusion: confusion, Values: map[string]float64{
		"accuracy": counts.Total().Recall(), "balanced_accuracy": present.Macro(Counts.Recall),
		"macro_f1": counts.Macro(Counts.F1), "auc": areaUnderROC(margins[0], margins[1]),
	}}
}

// areaUnderROC is the chance that a positive example outscores a negative one. A tie counts half.
func areaUnderROC(negatives, positives []float64) float64 {
	slices.Sort(negatives)
	wins := 0.0
	for _, score := range positives {
		below, _ := slices.BinarySearch(negatives, score)
		notAbove, _ := slices.BinarySearchFunc(negatives, score, func(negative, score float64) int {
			if negative > score {
				return 1
			}
			return -1
		})
		wins += float64(below+notAbove) / 2
	}
	return wins / float64(len(negatives)) / float64(len(positives))
}

func (classification) Headline(balanced bool) string {
	if balanced {
		return "balanced_accuracy"
	}
	return "accuracy"
}

func (classification) Baseline(s *tensor.Schema, labels tensor.Tensor) (tensor.Batch, string) {
	if len(s.Classes) == 0 || labels.DType().IsFloat() {
		return nil, ""
	}
	counts := make([]int, len(s.Classes))
	for _, class := range floats(labels) {
		counts[int(class)]++
	}
	commonest := slices.Index(counts, slices.Max(counts))
	return tensor.Batch{"classes": tensor.Of([]int32{int32(commonest)})}, fmt.Sprintf("%.80q", s.Classes[commonest])
}

func (classification) Mistake(s *tensor.Schema, o Outcome, format Format) Record {
	names, truth, chosen := DistinctNames(s.Classes), int(o[trueClass]), int(o[chosenClass])
	record := Record{{"true", names[truth]}, {"predicted", names[chosen]},
		{"p(predicted)", Probability(o[chosenProbability])}, {"p(true)", Probability(o[trueProbability])}}
	if format == JSON {
		record = Record{{"true", truth}, {"predicted", chosen}, {"true_class", names[truth]}, {"predicted_class", names[chosen]},
			{"true_probability", record[3].Value}, {"predicted_probability", record[2].Value}}
	}
	if math.IsNaN(o[trueProbability]) {
		return record[:len(record)-2]
	}
	return record
}

func (classification) Decode(s *tensor.Schema, outputs tensor.Batch, rows int) []Prediction {
	var probabilities []float32
	var scores []float64
	read, classes := []string{"classes"}, 0
	if t := outputs["probabilities"]; len(t.Shape()) == 2 && t.Shape()[1] > 1 && t.DType().IsFloat() {
		probabilities, scores = tensor.Values[float32](t.Convert(dtype.Float32)), floats(t)
		read, classes = append(read, "probabilities"), t.Shape()[1]
	}
	chosen := chosenClasses(outputs, scores, classes)
	if len(chosen) != rows {
		return withOutputs(outputs, rows)
	}
	names, predictions := DistinctNames(s.Classes), withOutputs(outputs, rows, read...)
	describe := func(p *Prediction, format Format, top int) Record { return describeClass(p, names, format, top) }
	for row := range predictions {
		p := &predictions[row]
		p.Index, p.Class, p.describe = int(chosen[row]), className(names, int(chosen[row])), describe
		if p.Index >= 0 && p.Index < classes {
			p.Probabilities = probabilities[row*classes:][:classes:classes]
			p.Probability = p.Probabilities[p.Index]
		}
	}
	return predictions
}

// likeliest returns the model's own choice, and then the next most probable classes.
func likeliest(p *Prediction, count int) []int {
	order := []int{p.Index}
	for class := 0; count > 1 && class < len(p.Probabilities); class++ {
		if class != p.Index {
			order = append(order, class)
		}
	}
	slices.SortStableFunc(order[1:], func(a, b int) int { return cmp.Compare(p.Probabilities[b], p.Probabilities[a]) })
	return order[:min(count, len(order))]
}

func describeClass(p *Prediction, names []string, format Format, top int) (record Record) {
	var ranks []Record
	for rank, class := range likeliest(p, top) {
		suffix := ""
		if rank > 0 && format != JSON {
			suffix = fmt.Sprint("_", rank+1)
		}
		fields := Record{{"class" + suffix, className(names, class)}}
		if format == JSON {
			fields = append(fields, Field{"index", class})
		}
		if p.Probabilities != nil {
			fields = append(fields, Field{"probability" + suffix, Probability(p.Probabilities[class])})
		}
		if ranks = append(ranks, fields); rank == 0 || format != JSON {
			record = append(record, fields...)
		}
	}
	if format == JSON && len(ranks) > 1 {
		record = append(record, Field{"top", ranks})
	}
	return append(record, describeProbabilities(p, names, format)...)
}

// describeProbabilities gives CSV a column for each class, and JSON an object.
func describeProbabilities(p *Prediction, names []string, format Format) (record Record) {
	if format == Table || p.Probabilities == nil {
		return nil
	}
	for class, probability := range p.Probabilities {
		name := className(names, class)
		if format == CSV {
			name = "p(" + name + ")"
		}
		record = append(record, Field{name, probability})
	}
	if format == JSON {
		return Record{{"probabilities", record}}
	}
	return record
}
