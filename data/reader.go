package data

import (
	"fmt"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

// builtin is a source of this package. It checks its own values, and is read without a map.
type builtin interface {
	Source
	// ReadInto fills memory, which has an entry of the right size for each field.
	// It replaces the entry of a ragged field with memory of its own, which must not be changed.
	ReadInto(index int, memory [][]byte) error
	// ReadLabel fills dst with the field f, which is the label, and decodes nothing.
	ReadLabel(index int, f Field, dst []byte)
	Digest() ([]byte, error)
	// InMemory reports whether reading an example is no more than a copy.
	InMemory() bool
}

// viewer is a source that has the whole pictures behind its images.
type viewer interface {
	// ReadView is ReadInto with another view of the picture than its centre.
	ReadView(index int, memory [][]byte, frame picture.Framing) error
}

// asViewer returns nil unless the source is files that are read with a Preprocessing.
func asViewer(source builtin) viewer {
	switch s := source.(type) {
	case *fileSource:
		if s.Schema().Preprocessing != nil {
			return s
		}
	case viewBuiltin:
		if asViewer(s.inner) != nil {
			return s
		}
	}
	return nil
}

// reader reads checked examples from any source, for one goroutine.
type reader struct {
	source  Source
	builtin builtin
	viewer  viewer
	schema  Schema
	sizes   []int
	memory  [][]byte // where read puts each field
	into    Batch
}

func newReader(source Source, schema Schema) *reader {
	r := &reader{source: source, builtin: asBuiltin(source), schema: schema, into: Batch{}}
	r.viewer = asViewer(r.builtin)
	for _, f := range schema.Fields {
		r.sizes = append(r.sizes, tensor.Size(f))
	}
	r.memory = make([][]byte, len(r.sizes))
	return r
}

// asBuiltin goes by the concrete type: a user's type that embeds one of ours may have its own Read.
func asBuiltin(source Source) builtin {
	switch s := source.(type) {
	case *tensorSource:
		return s
	case *Inputs:
		return s.examples
	case *fileSource:
		return s
	case viewBuiltin:
		return s
	}
	return nil
}

// allocate gives a field memory of its own.
func (r *reader) allocate(field int) []byte {
	r.memory[field] = rawmem.Alloc(r.sizes[field])
	return r.memory[field]
}

func (r *reader) read(index int) error { return r.readView(index, nil) }

// readView frames the image in its own way, which needs a viewer, unless frame is nil.
func (r *reader) readView(index int, frame picture.Framing) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("example %d: the data source panicked: %v", index, cause)
		}
	}()
	if frame != nil {
		return r.viewer.ReadView(index, r.memory, frame)
	}
	if r.builtin != nil {
		return r.builtin.ReadInto(index, r.memory)
	}
	if err := r.readForeign(index); err != nil {
		return fmt.Errorf("example %d: %w", index, err)
	}
	return nil
}

func (r *reader) readForeign(index int) error {
	for i, f := range r.schema.Fields {
		if tensor.IsRagged(f) {
			delete(r.into, f.Name)
			continue
		}
		clear(r.memory[i])
		r.into[f.Name] = tensor.View(f, r.memory[i])
	}
	if err := r.source.Read(index, r.into); err != nil {
		return err
	}
	for i, f := range r.schema.Fields {
		// A source may replace a tensor instead of filling it.
		t, set := r.into[f.Name]
		if !set && tensor.IsRagged(f) {
			return fmt.Errorf("%q is ragged, so Read must set into[%q] to a tensor of the example's length", f.Name, f.Name)
		}
		if err := tensor.CheckExample(f, t); err != nil {
			return err
		}
		if tensor.IsRagged(f) {
			r.memory[i] = t.Bytes()
		} else {
			copy(r.memory[i], t.Bytes())
		}
		if err := tensor.CheckValues(f.Name, t, len(r.schema.Classes)); err != nil {
			return err
		}
	}
	if len(r.into) > len(r.schema.Fields) {
		for name := range r.into {
			if _, ok := r.schema.Field(name); !ok {
				return fmt.Errorf("the source set %q, which is not a field of its schema", name)
			}
		}
	}
	return nil
}

// readBuiltin is Source.Read for the sources of this package.
func readBuiltin(s builtin, index int, into Batch) error {
	if index < 0 || index >= s.Len() {
		return fmt.Errorf("there is no example %d of %d", index, s.Len())
	}
	fields := s.Schema().Fields
	memory := make([][]byte, len(fields))
	for i, f := range fields {
		if tensor.IsRagged(f) {
			continue
		}
		if err := tensor.CheckExample(f, into[f.Name]); err != nil {
			return err
		}
		memory[i] = into[f.Name].Bytes()
	}
	if err := s.ReadInto(index, memory); err != nil {
		return err
	}
	for i, f := range fields {
		if tensor.IsRagged(f) {
			own := rawmem.Alloc(len(memory[i]))
			copy(own, memory[i])
			into[f.Name] = tensor.View(f, own)
		}
	}
	return nil
}
