package summaries

import (
	"fmt"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/pb"
)

// Writer records numbers and text for TensorBoard. It buffers, and flushes on its own within about a second.
// After a write to the file fails, as on a full disk, every call returns that error. It is safe for concurrent use.
type Writer struct{ events *events.Writer }

// Create starts a new event file in dir, and makes dir if need be. firstStep is the first step that will be
// written: whatever earlier Writers recorded in dir from that step on is superseded, so a resumed run's curves
// do not double back. A directory must have only one Writer at a time.
func Create(dir string, firstStep int64) (*Writer, error) {
	w, err := events.Create(dir, firstStep)
	if err != nil {
		return nil, err
	}
	return &Writer{w}, nil
}

// Scalar records a point of the curve named tag.
func (w *Writer) Scalar(tag string, step int64, value float32) error {
	return w.write(step, events.Scalar(tag, value))
}

// Text records Markdown for the Text tab.
func (w *Writer) Text(tag string, step int64, markdown string) error {
	return w.write(step, events.Text(tag, markdown))
}

// Flush makes all that has been recorded visible to readers now.
func (w *Writer) Flush() error { return w.events.Flush() }

// Close writes what is left to the disk and closes the file.
func (w *Writer) Close() error { return w.events.Close() }

func (w *Writer) write(step int64, value *pb.Summary_Value) error {
	if tag := value.GetTag(); tag == "" || !utf8.ValidString(tag) {
		return fmt.Errorf("tag %q: want a name of at least one character, in UTF-8", tag)
	}
	return w.events.Values(step, value)
}
