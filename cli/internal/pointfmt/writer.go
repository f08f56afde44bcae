// Package pointfmt streams scalar points as a table, CSV or JSON.
package pointfmt

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"sync"

	"github.com/graphtrain/graphtrain/summaries"
)

// format appends the text of points to dst.
type format interface {
	// points is first called with what may be no points at all, which is where a header goes.
	points(dst []byte, points []summaries.Point, first bool) []byte
	end(dst []byte) []byte
}

// batchSize is how many points are formatted together, and so how far a table looks ahead for its column widths.
const batchSize = 4096

// Writer formats points. Nothing reaches the output before a full batch, Flush or Close.
type Writer struct {
	batch, spare []summaries.Point
	background   sync.WaitGroup // owns the fields below while it runs

	out     io.Writer
	format  format
	text    []byte
	started bool
	err     error
}

// NewWriter returns a Writer for the format "table", "csv" or "json".
func NewWriter(out io.Writer, name string) (*Writer, error) {
	f, ok := map[string]format{"table": &tableFormat{}, "csv": &csvFormat{}, "json": &jsonFormat{}}[name]
	if !ok {
		return nil, fmt.Errorf("unknown format %q; use table, csv or json", name)
	}
	batch, spare := make([]summaries.Point, 0, batchSize), make([]summaries.Point, batchSize)
	return &Writer{out: out, format: f, batch: batch, spare: spare}, nil
}

// Write adds a point. An error may be that of an earlier batch.
func (w *Writer) Write(point *summaries.Point) error {
	// Field by field, as copying the whole struct stalls on the stores that have just made it.
	w.batch = w.batch[:len(w.batch)+1]
	p := &w.batch[len(w.batch)-1]
	p.Run, p.Tag, p.Step, p.WallTime, p.Value = point.Run, point.Tag, point.Step, point.WallTime, point.Value
	if len(w.batch) < batchSize {
		return nil
	}
	// Formatting costs more than reading, so it goes on while the next batch is gathered.
	if w.background.Wait(); w.err != nil {
		w.batch = w.batch[:0]
		return w.err
	}
	full := w.batch
	w.batch, w.spare = w.spare[:0], full
	w.background.Go(func() { w.write(full, false) })
	return nil
}

// Flush writes the points so far.
func (w *Writer) Flush() error { return w.finish(false) }

// Close writes the remaining points, and whatever ends the format.
func (w *Writer) Close() error { return w.finish(true) }

func (w *Writer) finish(last bool) error {
	if w.background.Wait(); w.err == nil && (last || len(w.batch) > 0) {
		w.write(w.batch, last)
	}
	w.batch = w.batch[:0]
	return w.err
}

func (w *Writer) write(points []summaries.Point, last bool) {
	if w.text = w.format.points(w.text[:0], points, !w.started); last {
		w.text = w.format.end(w.text)
	}
	w.started = true
	_, w.err = w.out.Write(w.text)
}

func appendInt(dst []byte, n int64) []byte { return strconv.AppendInt(dst, n, 10) }

// lastText remembers how a value was last written, because a step's points often share their step and time.
type lastText[T comparable] struct {
	value T
	text  []byte
}

func (l *lastText[T]) of(value T, format func([]byte, T) []byte) []byte {
	if value != l.value || l.text == nil {
		l.value, l.text = value, format(l.text[:0], value)
	}
	return l.text
}

// moment is what the points of one record share.
type moment struct {
	step     int64
	wallTime uint64 // its bits, so that 0 and -0 differ
}

func momentOf(p *summaries.Point) moment { return moment{p.Step, math.Float64bits(p.WallTime)} }

// seriesTexts remembers how each run and tag are written, since escaping costs more than all else in a row.
type seriesTexts[T any] struct {
	run      string
	byTag    map[string]*seriesText[T]
	previous *seriesText[T]
}

type seriesText[T any] struct {
	tag       string
	text      T
	successor *seriesText[T] // tags mostly come round in the same order, which saves hashing them
}

func (t *seriesTexts[T]) of(p *summaries.Point, write func(run, tag string) T) T {
	if t.byTag == nil || p.Run != t.run {
		t.run, t.byTag, t.previous = p.Run, map[string]*seriesText[T]{}, &seriesText[T]{}
	}
	s := t.previous.successor
	if s == nil || s.tag != p.Tag {
		if s = t.byTag[p.Tag]; s == nil {
			s = &seriesText[T]{tag: p.Tag, text: write(p.Run, p.Tag)}
			t.byTag[p.Tag] = s
		}
		t.previous.successor = s
	}
	t.previous = s
	return s.text
}
