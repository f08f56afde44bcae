package dataset

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/task"
)

// chooseTask gives the schema its task, and the label as that task takes it.
func chooseTask(r *Request, found *Contents, train *Examples) error {
	schema, first := &train.schema, train.parts[0]
	labels := &rawlabel.Set{Len: train.Len(), Classes: r.Classes, Notef: r.Notef, At: func(example int) (*rawlabel.Column, int) {
		p, index := train.Locate(example)
		return &p.Labels, index
	}}
	if !r.IsLanguage() && !slices.ContainsFunc(train.entries, func(x entry) bool { return train.parts[x.part].Labels.IsFinite(int(x.index)) }) {
		p, index := train.Locate(0)
		return p.At(index, errors.New("no label is a finite number"))
	}
	chosen := task.Named(r.Task)
	if chosen == nil {
		chosen = task.Guess(schema, labels)
	}
	schema.Task = chosen.Name()
	if err := chosen.Describe(schema, labels); err != nil {
		return fmt.Errorf("%s: %w", found.Name, err)
	}
	r.NoteLookalikes(schema.Classes, "classes")
	if tensor.Input(*schema).Name == tensor.ImageField && len(schema.Classes) > 0 &&
		(found.Digits || !found.Objects && mayBeDigits(schema.Classes, found.grey, &first.Labels)) {
		schema.NoFlip = true
		if !found.Digits {
			r.Notef("the classes may be digits, so images are never flipped (--class-names says otherwise)")
		}
	}
	return nil
}

// assignLabels has the task encode every example's label. A class with no count in trained, if given, is an error.
func assignLabels(r *Request, name string, e *Examples, trained []int) error {
	if r.IsLanguage() {
		return readCorpus(r, name, e)
	}
	f, labelled := e.schema.Field(tensor.LabelField)
	encode := task.Of(&e.schema).Encoder(&e.schema, len(r.Classes) > 0)
	for i := range e.entries {
		p, index := e.Locate(i)
		key, values, err := encode(&p.Labels, index)
		if !labelled || err == nil && !tensor.IsRagged(f) && max(len(values), 1)*f.DType.Size() != tensor.Size(f) {
			return errors.New(`files give one "label" for each example, but this run takes other fields: feed it from Go`)
		}
		if e.entries[i].key = key; values != nil {
			p.keepLabel(index, values)
		}
		if err == nil && trained != nil && trained[int(key)] == 0 {
			err = fmt.Errorf("class %.80q is missing from the training set", e.schema.Classes[int(key)])
		}
		if err != nil && p.Labels.Origin != "" && p.Labels.Origin != p.Name {
			err = fmt.Errorf("in %s, %w", p.Labels.Origin, err)
		}
		if err != nil {
			if err := r.Drop(p, index, err); err != nil {
				return err
			}
		}
	}
	for _, p := range e.parts {
		p.Labels = rawlabel.Column{}
	}
	if e.compact(); e.Len() == 0 {
		return r.emptyError(name)
	}
	return nil
}

// encodedLabels returns those of all examples, one after another.
func (e *Examples) encodedLabels() tensor.Tensor {
	var all []float32
	for i := range e.entries {
		all = append(all, e.label(i)...)
	}
	return tensor.Of(all)
}

var (
	digitName = regexp.MustCompile(`(?i)^(digit[-_ ]?)?(0?\d|10|zero|one|two|three|four|five|six|seven|eight|nine)$`)
	// Fashion-MNIST's first labels tell it from MNIST, whose files look the same.
	fashionStart = []float64{9, 0, 0, 3, 0, 2, 7, 2, 5, 5}
)

// mayBeDigits errs on the side of not flipping: bare numbers do not say what the images show.
func mayBeDigits(classes []string, grey bool, l *rawlabel.Column) bool {
	if slices.Equal(l.Numbers[:min(len(l.Numbers), len(fashionStart))], fashionStart) {
		return false
	}
	isNoNumber := func(name string) bool {
		_, err := strconv.ParseFloat(name, 64)
		return err != nil
	}
	return grey && !slices.ContainsFunc(classes, isNoNumber) ||
		!slices.ContainsFunc(classes, func(name string) bool { return !digitName.MatchString(name) })
}
