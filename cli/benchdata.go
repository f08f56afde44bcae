package cli

import (
	"math/rand/v2"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// The sizes of Fashion-MNIST, which a benchmark without data of its own imitates.
const (
	fullSetExamples  = 60000
	fullTestExamples = 10000
)

// randomSource has random bytes for inputs. Its examples are windows on one buffer, so it needs little memory.
type randomSource struct {
	schema data.Schema
	length int
	noise  []byte
}

func newRandomSource(schema data.Schema, length int) randomSource {
	noise := make([]byte, length+program.Size(schema.Fields[0].Shape))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	return randomSource{schema, length, noise}
}

func (s randomSource) Len() int            { return s.length }
func (s randomSource) Schema() data.Schema { return s.schema }

func (s randomSource) Read(index int, into data.Batch) error {
	input, noise := into[s.schema.Fields[0].Name], s.noise[index:]
	copy(data.Values[uint8](input), noise)
	features := data.Values[float32](input)
	for i := range features {
		features[i] = float32(noise[i])
	}
	if classes := len(s.schema.Classes); classes > 0 {
		data.Values[int32](into["label"])[0] = int32(index % classes)
	} else {
		data.Values[float32](into["label"])[0] = float32(noise[0]) / 255
	}
	return nil
}
