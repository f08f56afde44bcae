package data

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// FromTensors makes a source of tensors whose first dimension counts the examples. It keeps their memory.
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
		s.length, s.memory, s.schema.Fields = t.Shape()[0], append(s.memory, t.Bytes()), append(s.schema.Fields, field)
	}
	if s.length == 0 {
		return nil, errors.New("the data set is empty")
	}
	if err := tensor.CheckSchema(s.schema); err != nil {
		return nil, err
	}
	if labels, ok := tensors[tensor.LabelField]; ok && len(classes) == 0 && !labels.DType().IsFloat() {
		largest := max(slices.Max(Values[int64](labels.Convert(Int64))), 0)
		if largest >= dataset.MaxClasses {
			return nil, fmt.Errorf("label %d is out of range: the limit is %d classes", largest, dataset.MaxClasses)
		}
		s.schema.Classes = words.Numbered(int(largest) + 1)
	}
	for i, f := range s.schema.Fields {
		size := tensor.Size(f)
		for index := range s.length {
			row := tensor.View(f, s.memory[i][index*size:(index+1)*size])
			if err := tensor.CheckValues(f.Name, row, len(s.schema.Classes)); err != nil {
				return nil, fmt.Errorf("example %d: %w", index, err)
			}
		}
	}
	return s, nil
}

type tensorSource struct {
	schema Schema
	length int
	memory [][]byte // by field
}

func (s *tensorSource) Len() int                         { return s.length }
func (s *tensorSource) Schema() Schema                   { return s.schema }
func (s *tensorSource) Read(index int, into Batch) error { return readBuiltin(s, index, into) }
func (s *tensorSource) InMemory() bool                   { return true }

func (s *tensorSource) ReadInto(index int, memory [][]byte) error {
	for i, dst := range memory {
		copy(dst, s.memory[i][index*len(dst):])
	}
	return nil
}

func (s *tensorSource) ReadLabel(index int, f Field, dst []byte) {
	field := slices.IndexFunc(s.schema.Fields, func(g Field) bool { return g.Name == f.Name })
	copy(dst, s.memory[field][index*len(dst):])
}

func (s *tensorSource) Digest() ([]byte, error) {
	var digest store.Digest
	digest.Add(s.memory...)
	return digest.Sum(), nil
}
