package summaries

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/graphtrain/graphtrain/internal/record"
	"github.com/graphtrain/graphtrain/internal/words"
)

// blockSize is the number of entries, 32 bytes each, that are held and settled together. Tests shrink it.
var blockSize = 1 << 15

// run is how far a run has been read.
type run struct {
	decoder  *decoder
	progress map[string]progress // by file path
}

type progress struct {
	file   fs.FileInfo
	offset int64
}

// span is the part of a file that is to be read. A scan moves end back to where it had to stop, so that a second
// scan sees the same records, however the file has grown.
type span struct {
	eventFile
	start, end int64
	scanned    bool
	fault      error
}

func (r *run) unread(files []eventFile) []*span {
	var spans []*span
	for _, file := range files {
		done := r.progress[file.path]
		if !os.SameFile(done.file, file.info) || file.info.Size() < done.offset { // new, or replaced
			done.offset = 0
		}
		if done.offset < file.info.Size() {
			spans = append(spans, &span{eventFile: file, start: done.offset, end: file.info.Size()})
		}
	}
	return spans
}

// markRead records that spans have been read, and returns what went wrong in them.
func (r *run) markRead(spans []*span) (faults []error) {
	for _, s := range spans {
		r.progress[s.path] = progress{s.info, s.end}
		if s.fault != nil {
			faults = append(faults, s.fault)
		}
	}
	return faults
}

// scanner turns files into blocks of entries. It owns the buffers, which all runs share.
type scanner struct {
	records *record.Reader
	free    chan []entry
}

const blocksInFlight = 3

func newScanner() *scanner {
	s := &scanner{records: record.NewReader(nil, largeRecord), free: make(chan []entry, blocksInFlight)}
	for range blocksInFlight {
		s.free <- nil
	}
	return s
}

// scan calls use with each block in turn, while another goroutine decodes the next.
func (s *scanner) scan(ctx context.Context, d *decoder, spans []*span, use func(number int, block []entry) error) error {
	ctx, cancel := context.WithCancel(ctx)
	full := make(chan []entry, blocksInFlight)
	go func() {
		defer close(full)
		d.block = <-s.free
		for _, span := range spans {
			s.scanFile(ctx, d, span, full)
		}
		full <- d.block
		d.block = nil
	}()
	defer func() { // use may panic, since it runs the caller's loop
		cancel()
		for block := range full {
			s.free <- block[:0]
		}
	}()
	number := 0
	for block := range full {
		err := ctx.Err()
		if err == nil {
			err = use(number, block)
		}
		s.free <- block[:0]
		if err != nil {
			return err
		}
		number++
	}
	return nil
}

func (s *scanner) scanFile(ctx context.Context, d *decoder, span *span, full chan<- []entry) {
	file, err := os.Open(span.path)
	if err != nil {
		span.end, span.fault = span.start, err
		return
	}
	defer file.Close()
	contents := io.NewSectionReader(file, 0, span.end)
	offset := span.start
	s.records.Reset(io.NewSectionReader(contents, offset, span.end-offset), offset)
	for count := 0; ; count++ {
		if count%1024 == 0 && ctx.Err() != nil {
			return
		}
		var payload []byte
		payload, err = s.records.Next()
		if err != nil && errors.Is(err, record.ErrTooLarge) {
			var next int64
			if payload, next, err = shrinkRecord(contents, offset); err == nil {
				s.records.Reset(io.NewSectionReader(contents, next, span.end-next), next)
			}
		}
		if err == nil {
			err = d.decode(payload)
		}
		if err != nil {
			break
		}
		offset = s.records.Offset()
		if len(d.block) >= blockSize {
			full <- d.block
			d.block = <-s.free
		}
	}
	if fault := diagnose(contents, span.path, offset, err); fault != nil {
		span.fault = fault
	} else if span.scanned && offset < span.end {
		span.fault = fmt.Errorf("%s was overwritten while it was being read; try again", words.Printable(span.path))
	}
	span.end, span.scanned = offset, true
}
