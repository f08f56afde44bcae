package program

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Setting is what a model is built for.
type Setting struct {
	// Fields is empty when the data is not known in advance.
	Fields     []Field
	Task       string
	Classes    int
	TotalSteps int
	Seed       uint64
	// Features describes each value of the field "features", if it comes from a table.
	Features []Feature
	// Vocabulary and MaxLength describe the field "tokens", if the data has a Tokenization.
	Vocabulary, MaxLength int
	// Tokens, unless it is nil, lists that vocabulary. It reads the tokenizer, which few models need.
	Tokens func() ([]tensor.Token, error)
	// ClassWeights is nil unless the run balances its classes.
	ClassWeights []float64
	// Plan is zero without a training set.
	Plan Plan
	// Options overrides the defaults of the model's hyperparameters.
	Options map[string]string
	// NoDefaults makes an option that Options lacks zero: the run was begun before the model had it.
	NoDefaults bool
	// Freeze lists patterns for variables that training leaves alone.
	Freeze []string
	// ClipNorm limits the global norm of the gradients; 0 leaves that to the model, and +Inf is no limit.
	ClipNorm float64
	// EMA is the decay of a moving average of the weights, which eval and predict then read; 0 is none.
	EMA float64
}

// Plan is a run as it was begun.
type Plan struct{ Examples, BatchSize, Epochs int }

// Field describes one named tensor of an example. Mean and Std run along its last axis.
type Field struct {
	Name        string
	DType       dtype.DType
	Shape       []int
	Mean, Std   []float32
	NonNegative bool
	LogUpTo     float32
}

// Feature is graphbuild.Feature, with Quantiles in the data's own units.
type Feature struct {
	Name, Column string
	Quantiles    []float32
	Categories   int
	Trend        bool
}

// Model is a model function's graphs, and what they share.
type Model struct {
	Train, Eval, Predict *Program
	// Variables is in order of declaration, and is what a checkpoint holds.
	Variables []Variable
	// Options holds every hyperparameter that was read, with the value used.
	Options map[string]string
	// Layers lists the named scopes of the training graph, in order of entry.
	Layers []Layer
	// ClipNorm is the limit in force on the gradients' global norm, or 0.
	ClipNorm float64
	// Tags holds the tags that training records.
	Tags map[string]bool
	// Structure is a hash of what the model function built for training.
	Structure string
	// Warnings tells of what is right, but needlessly slow.
	Warnings []string
	// UseAfterBuild returns an error once the model's code has used a graph after the build.
	UseAfterBuild func() error
}

// ErrNoData is wrapped by the error of a model that asked about its data, and was built without any.
var ErrNoData = errors.New("the model needs to know its data")

// SettingsTag is the tag of the text that lists a run's settings.
const SettingsTag = "settings"

// StepVariable is the name of the int64 variable that counts finished steps.
const StepVariable = "global_step"

// VariableKind says who changes a variable.
type VariableKind string

// The kinds of variable.
const (
	Param VariableKind = "param"
	State VariableKind = "state"
	// Slot is for the bookkeeping of the optimizer and the engine.
	Slot VariableKind = "slot"
)

// Variable is a tensor that lasts from step to step.
type Variable struct {
	Name   string
	Kind   VariableKind
	DType  dtype.DType
	Shape  []int
	Frozen bool
	// Required is set if a run must be given the first value.
	Required bool
	// Init fills a float32 variable, which starts as zeros. It may be nil.
	Init func(values []float32) error
	// AverageOf names the variable of which this is the moving average, and so its first value.
	AverageOf string
}

// Layer is a named scope and the shape of the last tensor made in it.
type Layer struct {
	Path  string
	Shape []int
}

// Size returns the number of elements in a static shape.
func Size(shape []int) int {
	size := 1
	for _, d := range shape {
		size *= d
	}
	return size
}

// Parameters counts the elements of all parameters, frozen or not.
func (m *Model) Parameters() int {
	count := 0
	for _, v := range m.Variables {
		if v.Kind == Param {
			count += Size(v.Shape)
		}
	}
	return count
}

// OptionError reports a setting that the person who started the run must change.
type OptionError = setting.Error

// ValidTag reports whether tag is text on one line, as an event file and its readers need.
func ValidTag(tag string) bool {
	return strings.TrimSpace(tag) != "" && utf8.ValidString(tag) && !strings.ContainsFunc(tag, unicode.IsControl)
}

// BadOption returns an OptionError.
func BadOption(name string, value any, reason string) error {
	return &OptionError{Name: name, Value: fmt.Sprint(value), Reason: reason}
}
