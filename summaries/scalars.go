// Package summaries reads and writes TensorBoard's event files. It is pure Go, and needs no libtensorflow.
//
// [Scalars] streams the numbers in a log directory, whichever framework wrote them. [Create] starts an event
// file for numbers and text of your own.
package summaries

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/graphtrain/graphtrain/internal/words"
)

// Point is one value of a scalar series.
type Point struct {
	Run      string  // the event file's directory, relative to the one being read, with "/" separators
	Tag      string  // the series' name within the run
	Step     int64   // the position on the x axis; for the "epoch/" tags, the epoch
	WallTime float64 // seconds since the Unix epoch, as recorded
	Value    float32
}

// Query selects points. The zero Query selects all that TensorBoard would show if it did not sample.
type Query struct {
	// Runs and Tags list the names to read, or are empty for all. In a name, "*" stands for any text.
	// A name that matches nothing is an error, which lists the names that are present.
	Runs, Tags []string

	// Raw keeps every record. Otherwise a restart supersedes what it goes back over: a point drops its tag's
	// earlier points at or beyond its step, and a session start after the first does that to every tag of its run.
	Raw bool

	// Follow goes on with new points, files and runs as they appear, until the context is done. It waits for
	// names that match nothing yet. A restart cannot take back points already yielded, so their steps repeat.
	Follow bool

	// CaughtUp, if set, is called whenever Follow has yielded all that there is so far, on the goroutine of the
	// loop. While something asked for has not appeared, notFound says what.
	CaughtUp func(notFound error)
}

// ErrNoMatch is wrapped by the error for a run or a tag in a [Query] that matches nothing.
var ErrNoMatch = errors.New("no match")

// CorruptError reports damage in an event file. A last record that is incomplete is not damage: it is normal
// while a file is being written, and after a crash.
type CorruptError struct {
	File   string
	Offset int64 // where the first bad record starts
	reason string
}

// Error names the file, the offset and what is wrong there.
func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s: offset %d: %s", words.Printable(e.File), e.Offset, e.reason)
}

const pollInterval = 250 * time.Millisecond

// Scalars yields the points in the event files under path, or in the one file that path names. Runs come in
// name order, and a run's points in the order in which they were written. Memory does not grow with the number
// of points.
//
// An error, if there is one, is yielded last. A damaged or unreadable file gives the points before the fault and
// does not keep the other files from being read; errors.As finds its [*CorruptError].
func Scalars(ctx context.Context, path string, query Query) iter.Seq2[Point, error] {
	return func(yield func(Point, error) bool) {
		r := newReading(path, query, yield)
		if err := r.read(ctx); err != nil && !errors.Is(err, errStopped) {
			yield(Point{}, err)
		}
	}
}

// errStopped unwinds a reading after the caller has left its loop.
var errStopped = errors.New("stopped")

// reading is the state of one loop over Scalars.
type reading struct {
	path      string
	query     Query
	yield     func(Point, error) bool
	runFilter *filter
	tagFilter *filter
	runs      map[string]*run // the ones being followed
	scanner   *scanner
}

func newReading(path string, query Query, yield func(Point, error) bool) *reading {
	return &reading{
		path: path, query: query, yield: yield,
		runFilter: newFilter("run", query.Runs), tagFilter: newFilter("scalar tag", query.Tags),
		runs: map[string]*run{}, scanner: newScanner(),
	}
}

func (r *reading) read(ctx context.Context) error {
	for {
		found, faults, err := findRuns(r.path)
		if err != nil {
			return err
		}
		for _, dir := range found {
			if !r.runFilter.selects(dir.name) {
				continue
			}
			runFaults, err := r.readRun(ctx, dir)
			if err != nil {
				return err
			}
			faults = append(faults, runFaults...)
		}
		if len(faults) > 0 {
			return errors.Join(faults...)
		}
		if !r.query.Follow {
			return r.notFound()
		}
		if r.query.CaughtUp != nil {
			r.query.CaughtUp(r.notFound())
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// readRun yields what has not been yielded of a run. Faults are its files' problems; err ends the reading.
func (r *reading) readRun(ctx context.Context, dir runDir) (faults []error, err error) {
	current, followed := r.runs[dir.name]
	if !followed {
		current = &run{decoder: newDecoder(r.tagFilter), progress: map[string]progress{}}
	}
	if r.query.Follow {
		r.runs[dir.name] = current
	}
	spans := current.unread(dir.files)
	applyRestarts := !r.query.Raw && !followed
	if applyRestarts {
		// Whether a point stands depends on what follows it, so a first pass finds the restarts.
		if err := r.scanner.scan(ctx, current.decoder, spans, noteRestarts); err != nil {
			return nil, err
		}
		current.decoder.rewind()
	}
	err = r.scanner.scan(ctx, current.decoder, spans, func(number int, block []entry) error {
		if applyRestarts {
			block = dropSuperseded(number, block)
		}
		for _, e := range block {
			if !e.series.isStart() && !r.yield(Point{dir.name, e.series.tag, e.step, e.wallTime, e.value}, nil) {
				return errStopped
			}
		}
		return nil
	})
	return current.markRead(spans), err
}

func (r *reading) notFound() error {
	if len(r.runFilter.seen) == 0 {
		return fmt.Errorf(`no event files in %s: their names contain "tfevents"`, words.Printable(r.path))
	}
	if err := r.runFilter.unmatched(r.path); err != nil {
		return err
	}
	return r.tagFilter.unmatched(r.path)
}
