// Package task has what a model can be trained to do, such as classification or regression.
//
// A task is one file. It recognises and encodes its labels, ends a network with its head and loss, scores the outputs,
// and turns them into a [Prediction]. Package job puts tasks to work, so a program needs only the results' types.
package task

import (
	"fmt"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// all lists the tasks in the order in which they may claim labels. The last claims any.
var all = []Task{Forecast, Language, Tagging, MultiLabel, Regression, Classification}

// Task is one kind of problem.
type Task interface {
	// Name is the value of --task, and what a run stores.
	Name() string

	// Claims reports whether labels look like this task's, for examples with that schema. A reason is told to the user.
	Claims(s *tensor.Schema, labels *rawlabel.Set) (claimed bool, reason string)
	// Describe adds the label's field, and any classes, to the schema.
	Describe(s *tensor.Schema, labels *rawlabel.Set) error
	// Encoder reads labels for the schema. renamed is set if the user has named the classes.
	Encoder(s *tensor.Schema, renamed bool) rawlabel.Encoder
	// Fit completes the schema from the training set's encoded labels.
	Fit(s *tensor.Schema, labels tensor.Tensor)

	// Head ends a network with the task's last layer, loss, metrics and outputs.
	Head(features gb.Tensor, o HeadOptions) gb.Spec

	// Tags lists the scores that an evaluation adds for a model. gives reports an output with that many values for each example.
	Tags(s *tensor.Schema, gives func(output string, width int) bool) []string
	// Judge compares a batch's labels with a model's outputs. It returns nil if those are not the outputs of this task.
	Judge(s *tensor.Schema, batch, outputs tensor.Batch) []Outcome
	// Score sums up outcomes.
	Score(s *tensor.Schema, outcomes []Outcome) Scores
	// Headline names the score by which a model is judged. balanced is set if rare classes count as much as common ones.
	Headline(balanced bool) string
	// Baseline gives, for one example, the outputs of the best answer that ignores the input. They are nil if there is none.
	Baseline(s *tensor.Schema, labels tensor.Tensor) (outputs tensor.Batch, answer string)
	// Mistake describes an outcome. In a table, the truth and the guess come first.
	Mistake(s *tensor.Schema, o Outcome, format Format) Record

	// Decode turns the outputs for a number of examples into their predictions.
	Decode(s *tensor.Schema, outputs tensor.Batch, rows int) []Prediction
}

// HeadOptions are the choices that a model leaves to its head.
type HeadOptions struct {
	Optimizer gb.Optimizer
	// Smoothing is the label smoothing, for classes only.
	Smoothing float64
	// Direct says that the features are what the last layer would give: a value for each class or number. There is then none.
	Direct bool
	// Vocabulary has a row for each token, which a language model compares its features with.
	Vocabulary gb.Tensor
	// Tags, for a tagger that was trained with tags of its own, has the one of [Tagging] that each of those counts as.
	Tags []int
	// Adjust, if set, changes what a regression's last layer gives. It may ask for the loss of predictions of its own,
	// of shape [Batch, outputs].
	Adjust func(predictions gb.Tensor, loss func(gb.Tensor) gb.Tensor) gb.Tensor
}

// lastLayer is the dense layer "logits", if there is to be one.
func (o HeadOptions) lastLayer(features gb.Tensor, units int) gb.Tensor {
	if o.Direct {
		return features
	}
	return nn.Dense{Units: units, Init: nn.FanInUniform}.Apply("logits", features)
}

// Names lists the tasks.
func Names() (names []string) {
	for _, t := range slices.Backward(all) {
		names = append(names, t.Name())
	}
	return names
}

// Named returns the task of that name, or nil.
func Named(name string) Task {
	if i := slices.IndexFunc(all, func(t Task) bool { return t.Name() == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// Guess returns the first task that claims the labels, and tells the user why.
func Guess(s *tensor.Schema, labels *rawlabel.Set) Task {
	subject := "the labels hold"
	if s.LabelName != "" {
		subject = fmt.Sprintf("%.80q holds", s.LabelName)
	}
	for _, t := range all {
		if claimed, reason := t.Claims(s, labels); claimed {
			if reason != "" {
				labels.Notef("guessed %s, as %s %s (--task)", t.Name(), subject, reason)
			}
			return t
		}
	}
	return nil
}

// Of returns a schema's task. One that names none, as a program's own source or an earlier release's run, goes by its fields.
// Without a label or a schema, a model's outputs are read as a classifier's.
func Of(s *tensor.Schema) Task {
	if s == nil {
		return Classification
	}
	_, labelled := s.Field(tensor.LabelField)
	switch {
	case Named(s.Task) != nil:
		return Named(s.Task)
	case s.Tokenization != nil && s.Tokenization.Language:
		return Language
	case labelled && len(s.Classes) == 0:
		return Regression
	}
	return Classification
}

// averageMembers gives the mean of an ensemble's features and outputs, and what the loss compares: in training, each member by itself.
// The tensors of a single network stay as they are.
func averageMembers(features, outputs, labels gb.Tensor) (meanFeatures, meanOutputs, judged, truth gb.Tensor) {
	if features.Rank() != 3 {
		return features, outputs, outputs, labels
	}
	g := features.Graph()
	defer g.Enter("ensemble").Leave()
	meanFeatures, meanOutputs = features.Mean(1), outputs.Mean(1)
	if g.Training() {
		return meanFeatures, meanOutputs, outputs, forEachMember(labels, outputs)
	}
	return meanFeatures, meanOutputs, meanOutputs, labels
}

// forEachMember repeats labels along the second axis of an ensemble's members.
func forEachMember(labels, members gb.Tensor) gb.Tensor {
	g := labels.Graph()
	times := slices.Repeat([]int32{1}, labels.Rank()+1)
	times[1] = int32(members.Dim(1))
	return g.Op("Tile", nil, labels.Expand(1), gb.Const(g, times))[0]
}

func floats(t tensor.Tensor) []float64 { return tensor.Values[float64](t.Convert(dtype.Float64)) }
