package data

import (
	"errors"

	"github.com/graphtrain/graphtrain/data/internal/picture"
)

// Repeat returns a source of the given length that goes round source: its first examples if the length is
// shorter, and the same ones again if it is longer. It shares source's memory and files.
func Repeat(source Source, length int) Source {
	if source.Len() <= 0 {
		return source
	}
	r := repeated{source, length, source.Len()}
	if b := asBuiltin(source); b != nil {
		return repeatedBuiltin{r, b}
	}
	return r
}

type repeated struct {
	source         Source
	length, period int
}

func (r repeated) Len() int       { return r.length }
func (r repeated) Schema() Schema { return r.source.Schema() }

func (r repeated) Read(index int, into Batch) error {
	if index < 0 || index >= r.length {
		return errors.New("the index is outside the repeated source")
	}
	return r.source.Read(index%r.period, into)
}

// repeatedBuiltin keeps the quick way of reading that this package's own sources have.
type repeatedBuiltin struct {
	repeated
	inner builtin
}

func (r repeatedBuiltin) ReadInto(index int, memory [][]byte) error {
	return r.inner.ReadInto(index%r.period, memory)
}

func (r repeatedBuiltin) ReadView(index int, memory [][]byte, frame picture.Framing) error {
	return asViewer(r.inner).ReadView(index%r.period, memory, frame)
}

func (r repeatedBuiltin) ReadLabel(index int, f Field, dst []byte) {
	r.inner.ReadLabel(index%r.period, f, dst)
}

func (r repeatedBuiltin) Digest() ([]byte, error) { return r.inner.Digest() }
func (r repeatedBuiltin) InMemory() bool          { return r.inner.InMemory() }
