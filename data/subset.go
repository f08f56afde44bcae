package data

import (
	"encoding/binary"
	"fmt"

	"github.com/graphtrain/graphtrain/data/internal/picture"
)

// Subset returns the examples of source at the indices, in their order. It shares source's memory and files.
func Subset(source Source, indices []int) Source {
	return newView(source, len(indices), func(index int) int { return indices[index] })
}

// Repeat returns a source of the given length that goes round source: its first examples if the length is
// shorter, and the same ones again if it is longer. It shares source's memory and files.
func Repeat(source Source, length int) Source {
	period := source.Len()
	if period <= 0 {
		return source
	}
	return newView(source, length, func(index int) int { return index % period })
}

// view shows some examples of a source under other indices.
type view struct {
	source Source
	length int
	at     func(index int) int
}

func newView(source Source, length int, at func(int) int) Source {
	v := &view{source, length, at}
	if b := asBuiltin(source); b != nil {
		return viewBuiltin{v, b}
	}
	return v
}

func (v *view) Len() int       { return v.length }
func (v *view) Schema() Schema { return v.source.Schema() }

func (v *view) Read(index int, into Batch) error {
	if index < 0 || index >= v.length {
		return fmt.Errorf("there is no example %d of %d", index, v.length)
	}
	return v.source.Read(v.at(index), into)
}

// viewBuiltin keeps the quick way of reading that this package's own sources have.
type viewBuiltin struct {
	*view
	inner builtin
}

func (v viewBuiltin) ReadInto(index int, memory [][]byte) error {
	return v.inner.ReadInto(v.at(index), memory)
}

func (v viewBuiltin) ReadView(index int, memory [][]byte, frame picture.Framing) error {
	return asViewer(v.inner).ReadView(v.at(index), memory, frame)
}

func (v viewBuiltin) ReadLabel(index int, f Field, dst []byte) {
	v.inner.ReadLabel(v.at(index), f, dst)
}

// Digest is the source's own where the view only goes round it.
func (v viewBuiltin) Digest() ([]byte, error) {
	digest, err := v.inner.Digest()
	for i := range v.length {
		if v.at(i) != i%v.inner.Len() {
			digest = binary.AppendUvarint(binary.AppendUvarint(digest, uint64(i)), uint64(v.at(i)))
		}
	}
	return digest, err
}

func (v viewBuiltin) InMemory() bool { return v.inner.InMemory() }
