package data

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// FromTensors makes a source of tensors whose first dimension counts the examples. It keeps their memory.
// A [Ragged] tensor makes a ragged field.
//
// An integer "label" holds class indices; without names, the classes are "0" up to the largest label.
// A float "label" is a regression target, and one value per example gets the shape [1]. Fields have no
// mean or deviation, so values reach the model as they are.
func FromTensors(tensors Batch, classes ...string) (Source, error) {
	s := &tensorSource{schema: Schema{Classes: slices.Clone(classes)}}
	for i, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		if err := t.Err(); err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		if len(t.Shape()) == 0 {
			return nil, fmt.Errorf("%q is a scalar: its first dimension must count the examples", name)
		}
		if i > 0 && t.Shape()[0] != s.length {
			return nil, fmt.Errorf("%q has %d examples, but %q has %d", name, t.Shape()[0], s.schema.Fields[0].Name, s.length)
		}
		field := Field{Name: name, DType: t.DType(), Shape: t.Shape()[1:]}
		if name == tensor.LabelField && t.DType().IsFloat() && len(field.Shape) == 0 {
			field.Shape = []int{1}
		}
		s.length, s.tensors, s.schema.Fields = t.Shape()[0], append(s.tensors, t), append(s.schema.Fields, field)
	}
	if s.length == 0 {
		return nil, errors.New("the data set is empty")
	}
	if err := tensor.CheckSchema(s.schema); err != nil {
		return nil, err
	}
	if labels, ok := tensors[tensor.LabelField]; ok && len(classes) == 0 && !labels.DType().IsFloat() {
		var largest int64
		for _, label := range Values[int64](labels.Convert(Int64)) {
			largest = max(largest, label)
		}
		if largest >= rawlabel.MaxClasses {
			return nil, fmt.Errorf("label %d is out of range: the limit is %d classes", largest, rawlabel.MaxClasses)
		}
		s.schema.Classes = words.Numbered(int(largest) + 1)
	}
	for i, f := range s.schema.Fields {
		for index := range s.length {
			row := tensor.View(f, tensor.Row(s.tensors[i], index))
			if err := tensor.CheckValues(f.Name, row, len(s.schema.Classes)); err != nil {
				return nil, fmt.Errorf("example %d: %w", index, err)
			}
		}
	}
	return s, nil
}

type tensorSource struct {
	schema  Schema
	length  int
	tensors []Tensor // by field
}

func (s *tensorSource) Len() int                         { return s.length }
func (s *tensorSource) Schema() Schema                   { return s.schema }
func (s *tensorSource) Read(index int, into Batch) error { return readBuiltin(s, index, into) }
func (s *tensorSource) InMemory() bool                   { return true }

func (s *tensorSource) ReadInto(index int, memory [][]byte) error {
	for i, dst := range memory {
		if tensor.IsRagged(s.schema.Fields[i]) {
			memory[i] = tensor.Row(s.tensors[i], index)
		} else {
			copy(dst, s.tensors[i].Bytes()[index*len(dst):])
		}
	}
	return nil
}

func (s *tensorSource) ReadLabel(index int, f Field, dst []byte) {
	field := slices.IndexFunc(s.schema.Fields, func(g Field) bool { return g.Name == f.Name })
	copy(dst, s.tensors[field].Bytes()[index*len(dst):])
}

func (s *tensorSource) Digest() ([]byte, error) {
	var digest store.Digest
	for i, t := range s.tensors {
		if digest.Add(t.Bytes()); tensor.IsRagged(s.schema.Fields[i]) {
			digest.Add(fmt.Append(nil, t.Lengths()))
		}
	}
	return digest.Sum(), nil
}
