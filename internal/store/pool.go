// Package store gives random access to the bytes of data files, within a budget of memory.
// Plain files are read in place. What cannot seek is unpacked, to memory while the budget lasts and then to disk.
package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/graphtrain/graphtrain/internal/download"
)

const chunkSize = 1 << 20

// ErrClosed reports a read after Close.
var ErrClosed = errors.New("the data set is closed")

// Pool owns the files and the memory of one data set.
//
// It is one append-only space: the first chunks are memory, and the rest is a nameless file in the cache
// directory. The memory is mapped outside Go's heap, where the collector would let it double.
type Pool struct {
	inUse  sync.RWMutex
	closed bool
	files  []*os.File

	appending sync.Mutex
	chunks    [][]byte
	size      int64
	overflow  *os.File
}

// NewPool returns a pool that takes at most the given number of MiB, as it needs them.
func NewPool(budgetMB int) *Pool { return &Pool{chunks: make([][]byte, max(budgetMB, 0))} }

// Acquire keeps the pool open until Release. Readers that may race with Close need it.
func (p *Pool) Acquire() error {
	p.inUse.RLock()
	if p.closed {
		p.inUse.RUnlock()
		return ErrClosed
	}
	return nil
}

// Release undoes Acquire.
func (p *Pool) Release() { p.inUse.RUnlock() }

// Close frees everything. A second call does nothing.
func (p *Pool) Close() error {
	p.inUse.Lock()
	defer p.inUse.Unlock()
	var errs []error
	for _, f := range p.files {
		errs = append(errs, f.Close())
	}
	for _, chunk := range p.chunks {
		if chunk != nil {
			errs = append(errs, unix.Munmap(chunk))
		}
	}
	p.closed, p.files, p.chunks = true, nil, nil
	return errors.Join(errs...)
}

// Held returns the bytes of memory in use.
func (p *Pool) Held() int64 {
	p.appending.Lock()
	defer p.appending.Unlock()
	return min(p.size, p.memorySize())
}

func (p *Pool) memorySize() int64 { return int64(len(p.chunks)) * chunkSize }

// Spool runs write, and returns what it wrote. One Spool runs at a time, and before any Cache is filled.
func (p *Pool) Spool(write func(io.Writer) error) (Blob, error) {
	start := p.size
	err := write((*appender)(p))
	return Blob{from: (*appender)(p), offset: start, size: p.size - start, inMemory: p.size <= p.memorySize()}, err
}

// appender is the pool's space, as a writer and a reader.
type appender Pool

func (a *appender) Write(data []byte) (int, error) {
	p, written := (*Pool)(a), 0
	for written < len(data) && p.size < p.memorySize() {
		chunk := &p.chunks[p.size/chunkSize]
		if *chunk == nil {
			mem, err := unix.Mmap(-1, 0, chunkSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
			if err != nil {
				return written, fmt.Errorf("no memory for the data (%w): lower --cache-mb", err)
			}
			*chunk = mem
		}
		n := copy((*chunk)[p.size%chunkSize:], data[written:])
		p.size, written = p.size+int64(n), written+n
	}
	if written == len(data) {
		return written, nil
	}
	n, err := p.writeOverflow(data[written:])
	p.size += int64(n)
	if err != nil {
		err = fmt.Errorf("cannot unpack to the cache directory (%w): set %s to one with room", err, download.CacheEnvVar)
	}
	return written + n, err
}

func (p *Pool) writeOverflow(data []byte) (int, error) {
	if p.overflow == nil {
		dir, err := download.CacheDir()
		if err != nil {
			return 0, err
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return 0, err
		}
		f, err := os.CreateTemp(dir, "unpacked-")
		if err != nil {
			return 0, err
		}
		p.overflow, p.files = f, append(p.files, f)
		// Without a name, the file goes when the process does, however that ends.
		if err := os.Remove(f.Name()); err != nil {
			return 0, err
		}
	}
	return p.overflow.Write(data)
}

func (a *appender) ReadAt(dst []byte, offset int64) (int, error) {
	p, read := (*Pool)(a), 0
	for read < len(dst) && offset < p.memorySize() {
		n := copy(dst[read:], p.chunks[offset/chunkSize][offset%chunkSize:])
		read, offset = read+n, offset+int64(n)
	}
	if read == len(dst) {
		return read, nil
	}
	n, err := p.overflow.ReadAt(dst[read:], offset-p.memorySize())
	return read + n, err
}

// Cache keeps decoded examples in what is left of a pool's memory. It never evicts: every epoch reads
// each example once, in a new order, so no policy could hit more often.
type Cache struct {
	pool *Pool
	ends []atomic.Int64 // where each example ends, or 0
}

// NewCache returns a cache for the examples 0 to count-1.
func (p *Pool) NewCache(count int) *Cache { return &Cache{pool: p, ends: make([]atomic.Int64, count)} }

// Get fills dst with an example, if it was kept.
func (c *Cache) Get(index int, dst []byte) bool {
	end := c.ends[index].Load()
	if end == 0 {
		return false
	}
	_, err := (*appender)(c.pool).ReadAt(dst, end-int64(len(dst)))
	return err == nil
}

// Put keeps an example, if there is room.
func (c *Cache) Put(index int, example []byte) {
	p := c.pool
	p.appending.Lock()
	defer p.appending.Unlock()
	if p.size+int64(len(example)) > p.memorySize() || c.ends[index].Load() != 0 {
		return
	}
	if _, err := (*appender)(p).Write(example); err == nil {
		c.ends[index].Store(p.size)
	}
}

// Blob is a range of bytes with random access.
type Blob struct {
	from         io.ReaderAt
	offset, size int64
	inMemory     bool
}

// Size returns the number of bytes.
func (b Blob) Size() int64 { return b.size }

// InMemory reports whether reading needs no system call.
func (b Blob) InMemory() bool { return b.inMemory }

// Read fills dst from offset.
func (b Blob) Read(dst []byte, offset int64) error {
	if offset < 0 || offset+int64(len(dst)) > b.size {
		return io.ErrUnexpectedEOF
	}
	n, err := b.from.ReadAt(dst, b.offset+offset)
	if n == len(dst) {
		return nil
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the file has shrunk since it was opened")
	}
	return err
}

// Digest identifies the contents. Past 1 GiB it reads that much, in evenly spaced blocks.
func (b Blob) Digest() ([]byte, error) {
	var d Digest
	step := max(digestBlock, b.size/(1<<30/digestBlock))
	block := make([]byte, digestBlock)
	for offset := int64(0); offset < b.size; offset += step {
		chunk := block[:min(digestBlock, b.size-offset)]
		if err := b.Read(chunk, offset); err != nil {
			return nil, err
		}
		d.Add(chunk)
	}
	return d.Sum(), nil
}
