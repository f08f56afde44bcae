// Package pointfmt streams scalar points as a table, CSV or JSON.
package pointfmt

import (
	"fmt"
	"io"
	"math"
	"strconv"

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
	out     io.Writer
	format  format
	batch   []summaries.Point
	text    []byte
	started bool
}

// NewWriter returns a Writer for the format "table", "csv" or "json".
func NewWriter(out io.Writer, name string) (*Writer, error) {
	f, ok := map[string]format{"table": newTable(), "csv": newCSV(), "json": newJSON()}[name]
	if !ok {
		return nil, fmt.Errorf("unknown format %q; use table, csv or json", name)
	}
	return &Writer{out: out, format: f}, nil
}

// Write adds a point.
func (w *Writer) Write(point summaries.Point) error {
	w.batch = append(w.batch, point)
	if len(w.batch) == batchSize {
		return w.Flush()
	}
	return nil
}

// Flush writes the points so far.
func (w *Writer) Flush() error {
	if len(w.batch) == 0 {
		return nil
	}
	return w.write(w.formatBatch())
}

// Close writes the remaining points, and whatever ends the format.
func (w *Writer) Close() error { return w.write(w.format.end(w.formatBatch())) }

func (w *Writer) formatBatch() []byte {
	w.text = w.format.points(w.text[:0], w.batch, !w.started)
	w.batch, w.started = w.batch[:0], true
	return w.text
}

func (w *Writer) write(text []byte) error {
	_, err := w.out.Write(text)
	return err
}

// appendNumber writes the shortest text that reads back as the same float of that many bits, or NaN, +Inf or -Inf.
func appendNumber(dst []byte, v float64, bits int) []byte {
	if size := math.Abs(v); size != 0 && (size < 1e-4 || size >= 1e15) {
		return strconv.AppendFloat(dst, v, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, v, 'f', -1, bits)
}

// lastText remembers how a value was last written, because a step's points often share their step and time.
type lastText[T comparable] struct {
	format func([]byte, T) []byte
	value  T
	text   []byte
}

func (l *lastText[T]) of(value T) []byte {
	if value != l.value || l.text == nil {
		l.value, l.text = value, l.format(l.text[:0], value)
	}
	return l.text
}

// tagTexts remembers how each tag is written, since escaping costs more than all else in a row.
type tagTexts[T any] struct {
	escape func(string) T
	texts  map[string]T
}

func (t *tagTexts[T]) of(tag string) T {
	text, ok := t.texts[tag]
	if !ok {
		if t.texts == nil {
			t.texts = map[string]T{}
		}
		text = t.escape(tag)
		t.texts[tag] = text
	}
	return text
}
