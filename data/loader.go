package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"iter"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

// batchesInFlight counts the batch in use and those being read ahead.
const batchesInFlight = 3

// LoaderConfig says how a Loader makes batches.
type LoaderConfig struct {
	// BatchSize is the size of the global batch, before sharding.
	BatchSize int
	// Shuffle gives every epoch an order of its own.
	Shuffle bool
	Seed    uint64
	Augment Augment
	// Even spreads the examples over the epoch's batches, whose sizes then differ by one at most. Without it the last
	// batch has what is left, and a training step on one or two examples can undo much of the epoch.
	Even bool
	// GroupByLength puts examples of like length into one batch, so that little is padded. Without Shuffle, they are simply
	// sorted. It changes nothing unless a field is ragged.
	GroupByLength bool
	// Shard, from 0, picks this loader's part of every batch out of Shards parts. 0 Shards means 1.
	Shard, Shards int
	// Workers is the number of goroutines that read. 0 picks one for each processor.
	Workers int
}

// Loader turns a source into batches, reading ahead in parallel. Order and augmentation depend only on the
// seed, the epoch, the batch and the position in the global batch: never on Workers or Shards.
type Loader struct {
	source  Source
	schema  Schema
	length  int
	config  LoaderConfig
	image   int   // the field to augment, or -1
	masks   []int // the fields that move with it
	spare   atomic.Pointer[[batchesInFlight]slot]
	lengths atomic.Pointer[[]int32]
}

// NewLoader checks the source's schema and the configuration.
func NewLoader(source Source, config LoaderConfig) (*Loader, error) {
	if source == nil {
		return nil, errors.New("there is no data source")
	}
	config.Shards = cmp.Or(config.Shards, 1)
	l := &Loader{source: source, schema: source.Schema(), length: source.Len(), config: config, image: -1}
	switch {
	case l.length <= 0:
		return nil, errors.New("the data set is empty")
	case l.length > math.MaxInt32:
		return nil, fmt.Errorf("the data set has %d examples; the limit is %d", l.length, math.MaxInt32)
	case config.BatchSize < 1:
		return nil, fmt.Errorf("the batch size is %d; it must be at least 1", config.BatchSize)
	case config.Shard < 0 || config.Shard >= config.Shards:
		return nil, fmt.Errorf("there is no shard %d of %d", config.Shard, config.Shards)
	case config.Workers < 0:
		return nil, fmt.Errorf("the number of workers is %d; it must not be negative", config.Workers)
	case config.Augment.Shift < 0 || config.Augment.Shift > math.MaxInt16:
		return nil, fmt.Errorf("the shift is %d; it must be 0 to %d", config.Augment.Shift, math.MaxInt16)
	case !(config.Augment.Crop >= 0 && config.Augment.Crop <= 1):
		return nil, fmt.Errorf("the crop is %v; it must be a share of the area, from 0 to 1", config.Augment.Crop)
	case !(config.Augment.Jitter >= 0 && config.Augment.Jitter <= 1):
		return nil, fmt.Errorf("the jitter is %v; it must be from 0 to 1", config.Augment.Jitter)
	}
	if err := tensor.CheckSchema(l.schema); err != nil {
		return nil, err
	}
	l.config.BatchSize = min(config.BatchSize, l.length)
	l.config.Augment.Flip = config.Augment.Flip && !l.schema.NoFlip
	for i, f := range l.schema.Fields {
		if f.Name != tensor.ImageField || l.config.Augment == (Augment{}) {
			continue
		}
		if len(f.Shape) != 2 && len(f.Shape) != 3 || tensor.IsRagged(f) {
			return nil, fmt.Errorf("cannot augment an image of shape %v: it must be height × width × channels",
				words.Shape(f.Shape))
		}
		masks, err := masksOf(l.schema.Fields, i, config.Augment)
		if err != nil {
			return nil, err
		}
		l.image, l.masks = i, masks
	}
	if config.Workers == 0 {
		l.config.Workers = runtime.GOMAXPROCS(0)
		// Waking a second goroutine costs more than copying a small batch.
		if s := asBuiltin(source); s != nil && s.InMemory() && config.Augment.Crop+config.Augment.Jitter == 0 {
			l.config.Workers = min(l.config.Workers, 1+l.config.BatchSize*tensor.Size(l.schema.Fields[0])>>20)
		}
	}
	return l, nil
}

// Len returns the number of batches in an epoch. Some may be short.
func (l *Loader) Len() int { return (l.length + l.config.BatchSize - 1) / l.config.BatchSize }

// firstOf returns the position in the epoch at which a batch starts.
func (l *Loader) firstOf(batch int) int {
	if l.config.Even {
		return batch*(l.length/l.Len()) + min(batch, l.length%l.Len())
	}
	return min(batch*l.config.BatchSize, l.length)
}

// Epoch yields the batches of an epoch, which counts from 1, starting with firstBatch, which counts from 0.
// An error, the context's included, is the last thing yielded. No Read is under way once the loop has ended.
func (l *Loader) Epoch(ctx context.Context, epoch, firstBatch int) iter.Seq2[Shard, error] {
	return func(yield func(Shard, error) bool) {
		if firstBatch < 0 || firstBatch > l.Len() {
			yield(Shard{}, fmt.Errorf("an epoch has %d batches, so it cannot start at %d", l.Len(), firstBatch))
			return
		}
		lengths, err := l.groupingLengths(ctx)
		if err != nil {
			yield(Shard{}, err)
			return
		}
		p := l.start(epoch, lengths)
		defer p.finish()
		scheduled := firstBatch
		for batch := firstBatch; batch < l.Len(); batch++ {
			for ; scheduled < min(batch+batchesInFlight, l.Len()); scheduled++ {
				p.schedule(scheduled)
			}
			shard, err := p.slots[batch%batchesInFlight].wait(ctx)
			if !yield(shard, err) || err != nil {
				return
			}
		}
	}
}

// pass is one walk through an epoch.
type pass struct {
	*Loader
	epoch      int
	order      []int32 // nil for the source's own order
	batchOrder []int32 // which run of order each batch takes; nil for one after another
	slots      *[batchesInFlight]slot
	jobs       chan job
	stopped    atomic.Bool
	workers    sync.WaitGroup
}

// slot is the memory of one batch, used again and again.
type slot struct {
	whole   []Tensor   // by field, with room for the largest shard
	ragged  [][][]byte // by field and row, for the ragged fields
	shard   Shard
	rows    int
	batch   int
	pending atomic.Int32
	errs    []error // by job, so that the error reported does not depend on timing
	done    chan struct{}
}

// job is a range of rows for one worker to fill.
type job struct {
	slot             *slot
	number, from, to int
}

func (l *Loader) start(epoch int, lengths []int32) *pass {
	p := &pass{Loader: l, epoch: epoch, slots: l.spare.Swap(nil), jobs: make(chan job, batchesInFlight*l.config.Workers)}
	if p.slots == nil {
		p.slots = new([batchesInFlight]slot)
	}
	stream := random.New(random.ForOrder, l.config.Seed, uint64(epoch))
	if l.config.Shuffle {
		p.order = random.Sequence(l.length)
		stream.Shuffle(p.order)
	}
	if lengths != nil {
		p.groupByLength(lengths, &stream)
	}
	for range l.config.Workers {
		p.workers.Go(p.work)
	}
	return p
}

func (p *pass) finish() {
	p.stopped.Store(true)
	close(p.jobs)
	p.workers.Wait()
	for i := range p.slots {
		select {
		case <-p.slots[i].done:
		default:
		}
	}
	p.spare.Store(p.slots)
}

func (p *pass) schedule(batch int) {
	c, s := p.config, &p.slots[batch%batchesInFlight]
	if s.whole == nil {
		s.allocate(p.schema.Fields, c)
	}
	run := batch
	if p.batchOrder != nil {
		run = int(p.batchOrder[batch])
	}
	total := p.firstOf(run+1) - p.firstOf(run)
	offset := total * c.Shard / c.Shards
	count := total*(c.Shard+1)/c.Shards - offset
	s.batch, s.rows = batch, max(count, 1)
	s.shard.Offset, s.shard.Count, s.shard.Total = offset, count, total
	s.shard.Indices = s.shard.Indices[:0]
	for row := range s.rows {
		index := p.firstOf(run) + offset + row
		if p.order != nil {
			index = int(p.order[index])
		}
		s.shard.Indices = append(s.shard.Indices, index)
	}
	clear(s.shard.Batch)
	for i, f := range p.schema.Fields {
		if tensor.IsRagged(f) {
			continue
		}
		t := s.whole[i]
		if len(t.Bytes()) != s.rows*tensor.Size(f) {
			t = t.Rows(0, s.rows)
		}
		s.shard.Batch[f.Name] = t
	}
	clear(s.errs)
	jobs := min(c.Workers, s.rows)
	s.pending.Store(int32(jobs))
	for i := range jobs {
		p.jobs <- job{s, i, s.rows * i / jobs, s.rows * (i + 1) / jobs}
	}
}

func (s *slot) allocate(fields []Field, c LoaderConfig) {
	rows := (c.BatchSize + c.Shards - 1) / c.Shards
	s.whole, s.ragged = make([]Tensor, len(fields)), make([][][]byte, len(fields))
	for i, f := range fields {
		if tensor.IsRagged(f) {
			s.ragged[i] = make([][]byte, rows)
		} else {
			s.whole[i] = Zeros(f.DType, append([]int{rows}, f.Shape...)...)
		}
	}
	s.shard.Batch, s.errs, s.done = Batch{}, make([]error, c.Workers), make(chan struct{}, 1)
}

func (s *slot) wait(ctx context.Context) (Shard, error) {
	select {
	case <-s.done:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return Shard{}, err
	}
	if err := cmp.Or(s.errs...); err != nil {
		return Shard{}, err
	}
	return s.shard, nil
}

func (p *pass) work() {
	r := newReader(p.source, p.schema)
	var scratch []byte
	if p.image >= 0 {
		size := r.sizes[p.image]
		for _, i := range p.masks {
			size = max(size, r.sizes[i])
		}
		scratch = rawmem.Alloc(size)
	}
	for j := range p.jobs {
		s := j.slot
		for row := j.from; row < j.to && s.errs[j.number] == nil && !p.stopped.Load(); row++ {
			s.errs[j.number] = p.fill(r, s, row, scratch)
			for i, examples := range s.ragged {
				if examples != nil {
					examples[row] = append(examples[row][:0], r.memory[i]...)
				}
			}
		}
		if s.pending.Add(-1) == 0 {
			for i, examples := range s.ragged {
				if f := p.schema.Fields[i]; examples != nil {
					s.shard.Batch[f.Name] = tensor.Join(f, examples[:s.rows])
				}
			}
			s.done <- struct{}{}
		}
	}
}

// fill reads one row of a batch. An image goes through scratch on its way to being augmented.
func (p *pass) fill(r *reader, s *slot, row int, scratch []byte) error {
	position, index := s.shard.Offset+row, s.shard.Indices[row]
	for i, size := range r.sizes {
		r.memory[i] = s.whole[i].Bytes()[row*size : (row+1)*size : (row+1)*size]
	}
	if p.image < 0 {
		return r.read(index)
	}
	return p.readVaried(r, index, scratch, func(purpose uint64) random.Stream {
		return random.New(purpose, p.config.Seed, uint64(p.epoch), uint64(s.batch), uint64(position))
	})
}

// readVaried reads an example and augments its image. Each kind of change draws from a stream of its own.
func (l *Loader) readVaried(r *reader, index int, scratch []byte, draws func(purpose uint64) random.Stream) error {
	a, f, varied := l.config.Augment, l.schema.Fields[l.image], r.memory[l.image]
	original := scratch[:len(varied):len(varied)]
	var frame picture.Framing
	var box image.Rectangle
	switch {
	case a.Crop == 0:
		r.memory[l.image] = original
	case r.viewer != nil:
		r.memory[l.image], frame = original, randomFraming(l.schema.Preprocessing, a.Crop, draws(random.ForCrop))
	}
	if err := r.readView(index, frame); err != nil {
		return err
	}
	if a.Crop > 0 && frame == nil { // it was read into varied
		box = randomBox(f.Shape[0], f.Shape[1], a.Crop, draws(random.ForCrop))
		crop(original, varied, f, box)
	}
	if a.Jitter > 0 {
		jitter(original, f, l.schema.White, a.Jitter, draws(random.ForJitter))
	}
	clear(varied)
	if a.Shift > 0 && f.DType == Float32 && l.schema.White == picture.DeepWhite {
		fillWithMean(Values[float32](tensor.View(f, varied)), f.Mean)
	}
	a.apply(varied, original, f.Shape[0], f.Shape[1], draws(random.ForAugment))
	for _, i := range l.masks {
		a.moveMask(r.memory[i], scratch, l.schema.Fields[i], box, draws(random.ForAugment))
	}
	return nil
}
