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
	f, ok := map[string]format{"table": &tableFormat{}, "csv": &csvFormat{}, "json": &jsonFormat{}}[name]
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

// wallTimes writes the same text as appendNumber, at a fraction of the cost for times from 2004 to 2106.
type wallTimes struct{ second lastText[int64] }

func (w *wallTimes) append(dst []byte, seconds float64) []byte {
	if !(seconds >= 1<<30 && seconds < 1<<32) {
		return appendNumber(dst, seconds, 64)
	}
	// In that range seven decimals always read back exactly, and six often do.
	whole := int64(seconds)
	part := seconds - float64(whole)
	micros := int64(part*1e6 + 0.5)
	decimals := 10 * micros
	if float64(whole*1e6+micros)/1e6 != seconds {
		decimals = int64(math.RoundToEven(part * 1e7))
	}
	dst = append(dst, w.second.of(whole, appendInt)...)
	if decimals == 0 {
		return dst
	}
	point := len(dst)
	dst = appendInt(dst, 1e7+decimals) // the 1 keeps the leading zeros, and gives way to the point
	dst[point] = '.'
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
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

// tagTexts remembers how each tag is written, since escaping costs more than all else in a row.
type tagTexts[T any] struct {
	texts map[string]T
}

func (t *tagTexts[T]) of(tag string, escape func(string) T) T {
	text, ok := t.texts[tag]
	if !ok {
		if t.texts == nil {
			t.texts = map[string]T{}
		}
		text = escape(tag)
		t.texts[tag] = text
	}
	return text
}
