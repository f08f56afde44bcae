package graphbuild

import (
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/setting"
)

// Option is a hyperparameter of a model. The engine's settings or the command line can override it,
// and the value used is saved in run.json. An override that no option reads is an error.
type Option[T int | float64 | bool | string] struct {
	// Name is also the name of the flag, such as "depth".
	Name    string
	Default T
	Usage   string
}

// Get returns the option's value for this run. It is zero in a run that an earlier release began without the option.
func (o Option[T]) Get(g *Graph) T {
	if g.setting.NoDefaults && !o.Given(g) {
		return *new(T)
	}
	value := o.Default
	if text, given := g.setting.Options[o.givenAs(g)]; given {
		parsed, err := setting.ParseLike(value, text)
		if err != nil {
			o.Refuse(g, err.Error())
		}
		value = parsed.(T)
	}
	g.noteUse()
	g.options[o.ownName(g)] = fmt.Sprint(value)
	if text, given := g.setting.Options[o.Name]; o.givenAs(g) == o.Name && given {
		g.options[o.Name] = fmt.Sprint(value)
	} else if given && g.options[o.Name] == "" {
		g.options[o.Name] = text
	}
	return value
}

// ownName is the option's name for the objective whose optimizer reads it.
func (o Option[T]) ownName(g *Graph) string {
	if g.objective == nil || g.objective.Name == "" {
		return o.Name
	}
	return g.objective.Name + "-" + o.Name
}

// givenAs prefers an override for one objective to that for all.
func (o Option[T]) givenAs(g *Graph) string {
	if _, given := g.setting.Options[o.ownName(g)]; given || g.objective != nil && g.objective.OwnOptions {
		return o.ownName(g)
	}
	return o.Name
}

// Given reports whether the run overrides the option's default.
func (o Option[T]) Given(g *Graph) bool {
	_, given := g.setting.Options[o.givenAs(g)]
	return given
}

// Refuse stops the build because the option's value cannot be used. The reason says what it must be.
// The command line reports this as wrong usage.
func (o Option[T]) Refuse(g *Graph, reason string) {
	text, given := g.setting.Options[o.givenAs(g)]
	if !given {
		g.Failf("%s is %v: %s", o.ownName(g), o.Default, reason)
	}
	panic(&program.OptionError{Name: o.givenAs(g), Value: text, Reason: reason})
}

// Flag returns the option's name, default value and usage.
func (o Option[T]) Flag() (name string, defaultValue any, usage string) {
	return o.Name, o.Default, o.Usage
}

// ClassWeights returns a weight for each class if the run balances them, and else nil. Pass it to the loss:
// a run that balances its classes is refused if the model never asks.
func (g *Graph) ClassWeights() []float64 {
	g.noteUse()
	g.weighsClasses = true
	return slices.Clone(g.setting.ClassWeights)
}

// Flag is an [Option] of any type.
type Flag interface {
	Flag() (name string, defaultValue any, usage string)
}

// Definition gives a model a name, flags and a default recipe, for the command line.
// The optimizer's part of the recipe is in the Spec that Build returns.
type Definition struct {
	Name string
	// About describes the model in one line.
	About string
	Build Model
	// Head, in place of Build, ends the pretrained model that --pretrained names. It takes that model's features,
	// of shape [Batch, width]. If its Spec has no Optimizer, it gets the one that suits the way of tuning.
	Head func(features Tensor) Spec
	// Options lists the options that Build reads, to be offered as flags.
	Options []Flag
	// Language marks a language model, for which the data is read with the task "language".
	Language bool
	// BatchSize is the default batch size; 0 follows the size of the data, up to 128.
	BatchSize int
	// BatchSizeFor, if set, gives the default batch size for that many training examples instead.
	BatchSizeFor func(examples int) int
	// Flip and Shift are the default augmentation: mirror images at random, and move them by up to Shift pixels.
	Flip  bool
	Shift int
	// Crop and Jitter are the defaults for those fields of data.Augment.
	Crop, Jitter float64
	// Epochs, if set, gives the default length of a run on that many training examples. It is otherwise 10.
	Epochs func(examples int) int
}
