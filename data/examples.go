package data

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Every example is checked on opening while that takes seconds; in more data, each is checked when it is read.
const (
	screenImageBytes = 64 << 20
	screenArrayBytes = 1 << 30
)

// piece is the examples of one file or one folder tree. It has an array, pictures or a table.
type piece struct {
	name  string
	count int
	place func(index int) string

	array    *array.Array
	planar   bool // the array's rows are channels × height × width
	pictures *pictures
	table    *table.Table

	labels               labels
	inputName, labelName string
	dropped              map[int]bool
	digest               func() ([]byte, error)

	// These are set when the piece is bound to a schema. A nil cache means that decode only copies memory.
	decode func(index int, dst []byte) error
	cache  *store.Cache
}

// at puts an example's place before an error.
func (p *piece) at(index int, err error) error {
	return fmt.Errorf("%s: %w", words.Printable(p.place(index)), err)
}

// drop leaves out a bad example, or fails if bad examples are not to be skipped.
func (o *opener) drop(p *piece, index int, err error) error {
	if p.dropped[index] {
		return nil
	}
	if p.dropped == nil {
		p.dropped = map[int]bool{}
	}
	p.dropped[index] = true
	return o.reject(p.at(index, err))
}

func (p *piece) read(index int, dst []byte) error {
	if p.cache != nil && p.cache.Get(index, dst) {
		return nil
	}
	err := p.decode(index, dst)
	if err == nil && p.cache != nil {
		p.cache.Put(index, dst)
	}
	return err
}

// entry is one example of a source.
type entry struct {
	piece, index int32
	label        float32 // a class index is exact, as there are at most maxClasses
}

// examples is the Source that files become.
type examples struct {
	schema  Schema
	pool    *store.Pool
	pieces  []*piece
	entries []entry
}

func (e *examples) Len() int                         { return len(e.entries) }
func (e *examples) Schema() Schema                   { return e.schema }
func (e *examples) Read(index int, into Batch) error { return readBuiltin(e, index, into) }

func (e *examples) inMemory() bool {
	return !slices.ContainsFunc(e.pieces, func(p *piece) bool { return p.cache != nil })
}

func (e *examples) locate(index int) (*piece, int) {
	return e.pieces[e.entries[index].piece], int(e.entries[index].index)
}

func (e *examples) readInto(index int, memory [][]byte) error {
	if err := e.pool.Acquire(); err != nil {
		return err
	}
	defer e.pool.Release()
	for i, dst := range memory {
		if f := &e.schema.Fields[i]; f.Name == tensor.LabelField {
			putLabel(dst, f.DType, e.entries[index].label)
			continue
		}
		p, at := e.locate(index)
		if err := p.read(at, dst); err != nil {
			return p.at(at, err)
		}
	}
	return nil
}

// putLabel writes any type, as the schema may come from a run that was fed from Go.
func putLabel(dst []byte, dt DType, label float32) {
	switch dt {
	case Int32:
		rawmem.As[int32](dst)[0] = int32(label)
	case Float32:
		rawmem.As[float32](dst)[0] = label
	default:
		copy(dst, Scalar(label).Convert(dt).Bytes())
	}
}

func (e *examples) fingerprint() ([]byte, error) {
	if err := e.pool.Acquire(); err != nil {
		return nil, err
	}
	defer e.pool.Release()
	var digest store.Digest
	for _, p := range e.pieces {
		contents, err := p.digest()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		digest.Add(contents)
	}
	var encoded []byte
	for entries := range slices.Chunk(e.entries, 4096) {
		encoded = encoded[:0]
		for _, x := range entries {
			encoded = binary.LittleEndian.AppendUint64(encoded, uint64(x.piece)<<32|uint64(x.index))
			encoded = binary.LittleEndian.AppendUint32(encoded, math.Float32bits(x.label))
		}
		digest.Add(encoded)
	}
	return digest.Sum(), nil
}

// prepare binds pieces to a schema, checks their inputs, and lists the examples that remain.
func (o *opener) prepare(name string, pieces []*piece, schema Schema) (*examples, error) {
	e := &examples{schema: schema, pool: o.pool, pieces: pieces}
	if err := o.bind(e); err != nil {
		return nil, err
	}
	total := 0
	for _, p := range pieces {
		total += p.count
	}
	if total > math.MaxInt32 {
		return nil, fmt.Errorf("%s: %d examples; the limit is %d", name, total, math.MaxInt32)
	}
	e.entries = make([]entry, 0, total)
	for number, p := range pieces {
		for index := range p.count {
			e.entries = append(e.entries, entry{piece: int32(number), index: int32(index)})
		}
	}
	e.compact()
	if o.shouldScreen(pieces) {
		size := tensor.Size(tensor.Input(schema))
		err := o.inParallel("checking "+name, e.Len(), func() func(int) error {
			dst := rawmem.Alloc(size)
			return func(i int) error {
				p, index := e.locate(i)
				if p.pictures != nil {
					if err := p.pictures.use(index, picture.Check); err != nil {
						return err
					}
				}
				return p.read(index, dst)
			}
		}, func(i int, err error) error {
			p, index := e.locate(i)
			return o.drop(p, index, err)
		})
		if err != nil {
			return nil, err
		}
		e.compact()
	}
	if e.Len() == 0 {
		return nil, o.emptyError(name)
	}
	return e, nil
}

// compact forgets the examples that were dropped.
func (e *examples) compact() {
	e.entries = slices.DeleteFunc(e.entries, func(x entry) bool { return e.pieces[x.piece].dropped[int(x.index)] })
}

func (o *opener) bind(e *examples) (err error) {
	for _, p := range e.pieces {
		copies := false
		switch {
		case p.table != nil:
			p.decode, err = o.tableDecoder(p, e.schema)
		case p.array != nil:
			p.decode, copies, err = o.arrayDecoder(p, e.schema)
		default:
			p.decode, err = pictureDecoder(p, e.schema)
		}
		if err != nil {
			return err
		}
		// A table's encoding is final only once it has been fitted.
		if !copies && (p.table == nil || tensor.Input(e.schema).Mean != nil || o.Like != nil) {
			p.cache = o.pool.NewCache(p.count)
		}
	}
	return nil
}

func (o *opener) shouldScreen(pieces []*piece) bool {
	var images, arrays int64
	for _, p := range pieces {
		switch {
		case p.table != nil:
			return true
		case p.pictures != nil:
			images += p.pictures.bytes
		case p.array.Type != array.Uint8: // any byte is a valid pixel
			arrays += p.array.Blob.Size()
		}
	}
	return images+arrays > 0 && (o.SkipBad || o.CheckAll || images <= screenImageBytes && arrays <= screenArrayBytes)
}

// inParallel runs 0 to count-1 through workers made by newWorker, then passes the failures to failed, in order.
// Unless bad examples are skipped it stops early, but never before the first failure.
func (o *opener) inParallel(what string, count int, newWorker func() func(int) error, failed func(int, error) error) error {
	const block = 16
	var (
		next     atomic.Int64
		stop     atomic.Bool
		workers  sync.WaitGroup
		mu       sync.Mutex
		done     int
		failures = map[int]error{}
	)
	for range min(runtime.GOMAXPROCS(0), (count+block-1)/block) {
		workers.Go(func() {
			work := newWorker()
			for !stop.Load() && o.ctx.Err() == nil {
				from := int(next.Add(block)) - block
				if from >= count {
					return
				}
				to := min(from+block, count)
				for i := from; i < to; i++ {
					if err := work(i); err != nil {
						stop.Store(!o.SkipBad)
						mu.Lock()
						failures[i] = err
						mu.Unlock()
					}
				}
				mu.Lock()
				done += to - from
				o.progress(what, int64(done), int64(count))
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	for _, i := range slices.Sorted(maps.Keys(failures)) {
		if err := failed(i, failures[i]); err != nil {
			return err
		}
	}
	return o.ctx.Err()
}
