package engine

import (
	"fmt"
	"path"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// alignByName rearranges the source's weights for this data's order of features and classes.
// A new feature starts with no effect, and a new class with its initial weights.
func (r *Run) alignByName(weights map[string]data.Tensor, source data.Schema) error {
	schema := *r.config.Schema
	if from := matchFeatures(schema, source); from != nil {
		if err := r.align(weights, "features", r.featureAxes(schema, source)...); err != nil {
			return err
		}
	} else if schema.Columns != nil && source.Columns != nil {
		return fmt.Errorf("no column has the name of one in %s (%s): rename the columns, or leave out --init-from",
			r.config.InitFrom, words.List(featureNames(source)))
	}
	if len(schema.Classes) == 0 || len(source.Classes) == 0 {
		return nil
	}
	if unrelated := len(missingFrom(source.Classes, schema.Classes)) == len(schema.Classes); unrelated {
		numbered := func(classes []string) bool { return slices.Equal(classes, classNames(nil, len(classes))) }
		if len(schema.Classes) != len(source.Classes) { // the whole head starts new
			return nil
		} else if numbered(schema.Classes) || numbered(source.Classes) {
			r.notef("the classes are only numbered on one side, so they are matched by position")
			return nil
		}
	}
	wider := r.modelSetting()
	wider.Classes++
	axes := []namedAxis{{wider, source.Classes, schema.Classes}}
	if task.Of(&schema) == task.Tagging {
		axes = append(axes, namedAxis{wider, rawlabel.TagsOf(source.Classes), rawlabel.TagsOf(schema.Classes)})
	}
	return r.align(weights, "classes", axes...)
}

// namedAxis is a list of names in the source and here, and the model's setting in which that list is longer.
type namedAxis struct {
	wider        program.Setting
	theirs, ours []string
}

// featureAxes lists what a variable's axis may follow: all features, the numbers, those that are neither numbers nor
// indices, or an index's categories.
func (r *Run) featureAxes(schema, source data.Schema) []namedAxis {
	among := func(more program.Feature, keep func(tensor.Feature) bool) (a namedAxis) {
		a.wider = r.modelSetting()
		a.wider.Features = append(a.wider.Features, more)
		for i, f := range a.wider.Fields {
			if f.Name == "features" {
				a.wider.Fields[i] = program.Field{Name: f.Name, DType: f.DType, Shape: []int{f.Shape[0] + 1}}
			}
		}
		a.theirs, a.ours = namesWhere(source, keep), namesWhere(schema, keep)
		return a
	}
	axes := []namedAxis{
		among(program.Feature{}, func(tensor.Feature) bool { return true }),
		among(program.Feature{}, func(f tensor.Feature) bool { return f.Quantiles == nil && f.Categories == 0 }),
		among(program.Feature{Quantiles: []float32{0, 1}}, func(f tensor.Feature) bool { return f.Quantiles != nil }),
	}
	for _, c := range schema.Columns {
		i := slices.IndexFunc(source.Columns, func(its data.Column) bool { return its.Name == c.Name && its.Indexed })
		if i < 0 || !c.Indexed {
			continue
		}
		const unseen = "\x00"
		a := namedAxis{r.modelSetting(), append([]string{unseen}, source.Columns[i].Categories...), append([]string{unseen}, c.Categories...)}
		for j, f := range a.wider.Features {
			if f.Column == c.Name {
				a.wider.Features[j].Categories++
			}
		}
		axes = append(axes, a)
	}
	return axes
}

// align finds the variables' axes that follow each list, by building the model for a longer one. It reports on the first.
func (r *Run) align(weights map[string]data.Tensor, what string, lists ...namedAxis) error {
	type place struct {
		variable string
		axis     int
	}
	aligned := map[place]bool{}
	for _, list := range lists {
		if slices.Equal(list.theirs, list.ours) {
			continue
		}
		grown := map[string][]int{}
		if probe, err := r.definition.Compile(list.wider); err == nil { // a model of one fixed size is reported below
			for _, v := range probe.Variables {
				grown[v.Name] = v.Shape
			}
		}
		for _, v := range r.model.Variables {
			for axis, size := range v.Shape {
				value, offered := weights[v.Name]
				shape := slices.Clone(value.Shape())
				if !offered || aligned[place{v.Name, axis}] || len(grown[v.Name]) != len(v.Shape) || len(shape) != len(v.Shape) ||
					size != len(list.ours) || grown[v.Name][axis] <= size || shape[axis] != len(list.theirs) {
					continue
				}
				shape[axis] = size
				weights[v.Name], aligned[place{v.Name, axis}] = data.Zeros(data.Float32, shape...), true
				// No kernel reads a new feature until training says so. All else about it must be usable, such as a variance.
				isKernel := v.Kind != program.State && len(shape) > 1 && (len(shape) == 2 || path.Base(v.Name) == "kernel")
				if v.Init != nil && slices.Equal(shape, v.Shape) && (what == "classes" || !isKernel) {
					if err := v.Init(data.Values[float32](weights[v.Name])); err != nil {
						return err
					}
				}
				copyAlong(axis, weights[v.Name], value, positionsIn(list.theirs, list.ours))
			}
		}
	}
	from := positionsIn(lists[0].theirs, lists[0].ours)
	if len(lists[0].theirs) != len(from) || !slices.IsSorted(from) || from[0] != 0 {
		r.noteAlignment(len(aligned) > 0, what, lists[0].theirs, lists[0].ours)
	}
	return nil
}

// copyAlong sets each slice i of to along an axis to the slice from[i] of source, unless that is negative.
func copyAlong(axis int, to, source data.Tensor, from []int) {
	inner, theirs := program.Size(to.Shape()[axis+1:]), source.Shape()[axis]
	dst, src := data.Values[float32](to), data.Values[float32](source)
	for outer := range program.Size(to.Shape()[:axis]) {
		for i, j := range from {
			if j >= 0 {
				copy(dst[(outer*len(from)+i)*inner:][:inner], src[(outer*theirs+j)*inner:])
			}
		}
	}
}

func (r *Run) noteAlignment(aligned bool, what string, theirs, ours []string) {
	if !aligned {
		r.notef("warning: the %s differ from those of %s, and no weight could be matched by their names; there they are %s",
			what, r.config.InitFrom, words.List(theirs))
		return
	}
	added, dropped := missingFrom(theirs, ours), missingFrom(ours, theirs)
	note := "matched " + words.Thousands(len(ours)-len(added)) + " of " + words.Thousands(len(ours)) + " " + what + " by name"
	if len(added) > 0 {
		note += "; new: " + words.List(added)
	}
	if len(dropped) > 0 {
		note += "; not in this data: " + words.List(dropped)
	}
	r.notef("%s", note)
}

func missingFrom(among, names []string) (missing []string) {
	for i, j := range positionsIn(among, names) {
		if j < 0 {
			missing = append(missing, names[i])
		}
	}
	return missing
}
