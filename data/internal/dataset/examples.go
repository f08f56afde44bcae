package dataset

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/task"
)

// entry is one example of a source.
type entry struct {
	part, index int32
	key         float32 // see rawlabel.Encoder
}

// Examples is what files become: a list of examples of some parts, with one schema.
type Examples struct {
	schema  tensor.Schema
	pool    *store.Pool
	parts   []*Part
	entries []entry
	// tokens has the ids of the examples' texts, and spans says where each is.
	tokens    storedIDs
	spans     []span
	readTexts func(index int) ([]string, error)
}

// Len returns the number of examples.
func (e *Examples) Len() int { return len(e.entries) }

// Schema describes one example.
func (e *Examples) Schema() tensor.Schema { return e.schema }

// InMemory reports whether reading an example is no more than a copy.
func (e *Examples) InMemory() bool {
	return !slices.ContainsFunc(e.parts, func(p *Part) bool { return !p.decoder.OnlyCopies })
}

// Locate returns the part that holds an example, and its index there.
func (e *Examples) Locate(index int) (*Part, int) {
	return e.parts[e.entries[index].part], int(e.entries[index].index)
}

// Parts returns the parts that the examples come from.
func (e *Examples) Parts() []*Part { return e.parts }

// Label returns an example's class or target, or the key that stands for a label of several values.
func (e *Examples) Label(index int) float32 { return e.entries[index].key }

func (e *Examples) label(index int) []float32 {
	if p, at := e.Locate(index); p.labels != nil {
		return p.labels[at]
	}
	return []float32{e.entries[index].key}
}

// ReadInto fills memory, which has an entry of the right size for each field. That of the tokens is replaced.
func (e *Examples) ReadInto(index int, memory [][]byte) error { return e.ReadView(index, memory, nil) }

// ReadView is ReadInto with the image framed in another way, which needs a Preprocessing. frame may be nil.
func (e *Examples) ReadView(index int, memory [][]byte, frame picture.Framing) error {
	if err := e.pool.Acquire(); err != nil {
		return err
	}
	defer e.pool.Release()
	for i, dst := range memory {
		if f := &e.schema.Fields[i]; f.Name == tensor.LabelField {
			if tensor.IsRagged(*f) {
				memory[i] = rawmem.Alloc(len(e.label(index)) * f.DType.Size())
			}
			e.ReadLabel(index, *f, memory[i])
			continue
		}
		p, at := e.Locate(index)
		var err error
		switch name := e.schema.Fields[i].Name; {
		case e.spans != nil && (name == tensor.TokensField || name == tensor.NextTokensField):
			memory[i], err = e.readTokens(index, name == tensor.NextTokensField)
		case frame != nil:
			err = p.decoder.DecodeView(at, dst, frame)
		default:
			err = p.Read(at, dst)
		}
		if err != nil {
			return p.At(at, err)
		}
	}
	return nil
}

// ReadLabel is ReadInto for the label alone. It writes any type, as the schema may come from a run that was fed from Go.
func (e *Examples) ReadLabel(index int, f tensor.Field, dst []byte) {
	switch x := e.entries[index]; {
	case e.parts[x.part].labels == nil && f.DType == dtype.Int32:
		rawmem.As[int32](dst)[0] = int32(x.key)
	case e.parts[x.part].labels == nil && f.DType == dtype.Float32:
		rawmem.As[float32](dst)[0] = x.key
	default:
		copy(dst, tensor.Of(e.label(index)).Convert(f.DType).Bytes())
	}
}

// Digest identifies the inputs and labels.
func (e *Examples) Digest() ([]byte, error) {
	if err := e.pool.Acquire(); err != nil {
		return nil, err
	}
	defer e.pool.Release()
	if task.Of(&e.schema) == task.Language {
		return e.corpusDigest()
	}
	var digest store.Digest
	for _, p := range e.parts {
		contents, err := p.Digest()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.Name, err)
		}
		digest.Add(contents)
	}
	var encoded []byte
	for entries := range slices.Chunk(e.entries, 4096) {
		encoded = encoded[:0]
		for _, x := range entries {
			encoded = binary.LittleEndian.AppendUint64(encoded, uint64(x.part)<<32|uint64(x.index))
			encoded = binary.LittleEndian.AppendUint32(encoded, math.Float32bits(x.key))
			if labels := e.parts[x.part].labels; labels != nil {
				encoded = append(encoded, rawmem.Bytes(labels[x.index])...)
			}
		}
		digest.Add(encoded)
	}
	return digest.Sum(), nil
}

// prepare binds parts to a schema, checks their inputs, and lists the examples that remain.
func prepare(r *Request, name string, parts []*Part, schema tensor.Schema) (*Examples, error) {
	e := &Examples{schema: schema, pool: r.Pool, parts: parts}
	if err := bind(r, e); err != nil {
		return nil, err
	}
	total := 0
	for _, p := range parts {
		total += p.Count
	}
	if total > math.MaxInt32 {
		return nil, fmt.Errorf("%s: %d examples; the limit is %d", name, total, math.MaxInt32)
	}
	e.entries = make([]entry, 0, total)
	for number, p := range parts {
		for index := range p.Count {
			e.entries = append(e.entries, entry{part: int32(number), index: int32(index)})
		}
	}
	e.compact()
	if checksOnOpening(r.Options, parts) {
		size := tensor.Size(tensor.Input(schema))
		err := r.InParallel("checking "+name, e.Len(), func() func(int) error {
			dst := rawmem.Alloc(size)
			return func(i int) error {
				p, index := e.Locate(i)
				if p.decoder.Verify != nil {
					if err := p.decoder.Verify(index); err != nil || p.decoder.Uncached {
						return err
					}
				}
				return p.Read(index, dst)
			}
		}, func(i int, err error) error {
			p, index := e.Locate(i)
			return r.Drop(p, index, err)
		})
		if err != nil {
			return nil, err
		}
		e.compact()
	}
	if e.Len() == 0 {
		return nil, r.emptyError(name)
	}
	return e, nil
}

// compact forgets the examples that were dropped.
func (e *Examples) compact() {
	if !slices.ContainsFunc(e.parts, func(p *Part) bool { return p.dropped != nil }) {
		return
	}
	e.entries = slices.DeleteFunc(e.entries, func(x entry) bool { return e.parts[x.part].dropped[int(x.index)] })
}

// bind gives every part its decoder for the schema.
func bind(r *Request, e *Examples) (err error) {
	if tensor.Input(e.schema).Name == tensor.TokensField { // there is nothing else to decode
		for _, p := range e.parts {
			p.decoder = Decoder{OnlyCopies: true}
		}
		return nil
	}
	for _, p := range e.parts {
		if p.decoder, err = p.Inputs.Decoder(r, p, e.schema); err != nil {
			return err
		}
		if !p.decoder.OnlyCopies && !p.decoder.Uncached && !p.decoder.Provisional {
			p.cache = r.Pool.NewCache(p.Count)
		}
	}
	return nil
}

func checksOnOpening(options Options, parts []*Part) bool {
	needed, cost := false, 0.0
	for _, p := range parts {
		needed, cost = needed || p.decoder.NeedsCheck, cost+p.decoder.CheckCost
	}
	return needed && (options.SkipBad || options.CheckAll || cost <= 1)
}
