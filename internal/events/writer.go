// Package events writes what TensorBoard reads: event files, and the values and side files of its tabs.
package events

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/record"
)

const (
	flushAfter = time.Second
	flushSize  = 256 << 10
)

// Field numbers of pb.Event. Events are encoded by hand, so that a summary or a graph that TensorFlow has
// serialized need not be parsed again.
const (
	wallTimeField    protowire.Number = 1
	stepField        protowire.Number = 2
	fileVersionField protowire.Number = 3
	graphField       protowire.Number = 4
	summaryField     protowire.Number = 5
	sessionLogField  protowire.Number = 7
	runMetadataField protowire.Number = 8
)

// Writer appends to one event file. Events reach the file within about a second. After a write fails, every
// call returns that error. A Writer is safe for concurrent use.
type Writer struct {
	mu      sync.Mutex
	file    *os.File // nil after Close
	pending []byte   // whole records
	event   []byte   // scratch
	timer   *time.Timer
	err     error
}

// Create makes dir if need be, and starts a new event file in it. TensorBoard then forgets whatever earlier
// files in dir hold at firstX and beyond. A directory must have only one Writer at a time.
func Create(dir string, firstX int64) (*Writer, error) {
	file, err := createLastFile(dir)
	if err != nil {
		return nil, fmt.Errorf("create an event file: %w", err)
	}
	w := &Writer{file: file}
	w.timer = time.AfterFunc(flushAfter, func() { _ = w.Flush() }) // the next call returns the error

	// The Python loader ignores the first START that it sees, so even the first file needs one. It is synced
	// now, so that no crash can leave points that do not follow a START.
	start := &pb.SessionLog{Status: pb.SessionLog_START}
	err = errors.Join(w.add(0, fileVersionField, []byte(fileVersion)), w.addMessage(firstX, sessionLogField, start))
	if err == nil {
		err = w.Sync()
	}
	if err != nil {
		_ = w.Close()
		_ = os.Remove(file.Name())
		return nil, err
	}
	_ = durable.Sync(dir) // not every file system can
	return w, nil
}

// Summary writes a serialized pb.Summary, such as the output of a MergeSummary op.
func (w *Writer) Summary(x int64, serializedSummary []byte) error {
	return w.add(x, summaryField, serializedSummary)
}

// Values writes values as one event.
func (w *Writer) Values(x int64, values ...*pb.Summary_Value) error {
	return w.addMessage(x, summaryField, &pb.Summary{Value: values})
}

// Graph writes a serialized pb.GraphDef. TensorBoard shows the last one in a directory.
func (w *Writer) Graph(graphDef []byte) error { return w.add(0, graphField, graphDef) }

// RunMetadata writes a serialized pb.RunMetadata, which the Graphs tab offers as an overlay named tag.
func (w *Writer) RunMetadata(x int64, tag string, runMetadata []byte) error {
	return w.addMessage(x, runMetadataField, &pb.TaggedRunMetadata{Tag: tag, RunMetadata: runMetadata})
}

// Flush hands all events to the operating system, so that readers see them.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flush()
}

// Sync returns once all events are on the disk.
func (w *Writer) Sync() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sync()
}

// Close syncs and closes the file. Closing again does nothing.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil {
		return nil
	}
	w.timer.Stop()
	err := errors.Join(w.sync(), w.file.Close())
	w.fail(&os.PathError{Op: "write", Path: w.file.Name(), Err: os.ErrClosed})
	w.file = nil
	return err
}

func (w *Writer) addMessage(x int64, field protowire.Number, message proto.Message) error {
	body, err := proto.Marshal(message)
	if err != nil {
		return fmt.Errorf("encode an event: %w", err)
	}
	return w.add(x, field, body)
}

func (w *Writer) add(x int64, field protowire.Number, body []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	if len(w.pending) == 0 {
		w.timer.Reset(flushAfter)
	}
	w.event = appendEvent(w.event[:0], x, field, body)
	w.pending = record.Append(w.pending, w.event)
	if len(w.pending) >= flushSize {
		return w.flush()
	}
	return nil
}

func (w *Writer) flush() error {
	if w.err == nil && len(w.pending) > 0 {
		_, err := w.file.Write(w.pending)
		w.fail(err)
		w.pending = w.pending[:0]
	}
	return w.err
}

func (w *Writer) sync() error {
	if w.flush() == nil {
		w.fail(w.file.Sync())
	}
	return w.err
}

// fail keeps the first error. Writing on after a partial write would turn a torn tail into corruption.
func (w *Writer) fail(err error) {
	if w.err == nil && err != nil {
		w.err = fmt.Errorf("write events: %w", err)
	}
}

func appendEvent(dst []byte, x int64, field protowire.Number, body []byte) []byte {
	dst = protowire.AppendTag(dst, wallTimeField, protowire.Fixed64Type)
	dst = protowire.AppendFixed64(dst, math.Float64bits(wallTime()))
	if x != 0 {
		dst = protowire.AppendTag(dst, stepField, protowire.VarintType)
		dst = protowire.AppendVarint(dst, uint64(x))
	}
	dst = protowire.AppendTag(dst, field, protowire.BytesType)
	return protowire.AppendBytes(dst, body)
}

func wallTime() float64 { return float64(time.Now().UnixMicro()) / 1e6 }
