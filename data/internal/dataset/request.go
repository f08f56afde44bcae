// Package dataset turns the parts that formats read into examples with one schema: it chooses the task and the
// classes, checks the examples and holds out a test set. It knows no format, and no kind of input.
package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	defaultEvalSplit = 0.1
	defaultCacheMB   = 1024
	// reasonsShown is how many skipped examples the notes name.
	reasonsShown = 10
)

// The values of Options.Tokenizer.
const (
	CharacterTokens = "characters"
	ByteTokens      = "bytes"
)

// Options is data.Options, which documents the fields and converts to this type.
type Options struct {
	EvalData                          string
	EvalSplit                         float64
	SplitBy                           string
	Folds, FoldsUpTo                  int
	Seed                              uint64
	Label, Input, Images, Task        string
	Classes                           []string
	Horizon                           int
	Series                            []string
	ImageHeight, ImageWidth, Channels int
	Preprocessing                     *tensor.Preprocessing
	Text                              []string
	MaxLength                         int
	QuickText                         bool
	Tokenizer                         string
	Tokenization                      *tensor.Tokenization
	Raw                               bool
	Ignore, Include, Categorical      []string
	Decimal, DateOrder                string
	Header                            *bool
	Sheet                             string
	SkipBad, CheckAll                 bool
	CacheMB                           int
	Schema                            *tensor.Schema
	Progress                          func(what string, done, total int64)
}

// Request is one opening of data: what was asked for, and the notes so far.
type Request struct {
	Options
	Ctx context.Context
	// Pool owns the open files and the memory.
	Pool *store.Pool
	// NoLabels is set when reading inputs to predict for.
	NoLabels bool
	// LabelColumn is that of the first table read.
	LabelColumn string
	// Joined is that of the Tokenization, going by the files of tokens read so far.
	Joined []string
	// KeepSpace keeps the white space around a table's cells.
	KeepSpace bool
	// HasPhotos is set where the tables came with photos, which they must then name.
	HasPhotos bool
	// ReadsTables is set once a table is being read, and MostRows, unless it is 0, limits the rows of each.
	ReadsTables bool
	MostRows    int

	notes   []string
	skipped int
	reasons []string // for the first few examples skipped
}

// NewRequest starts a request. The caller closes its Pool.
func NewRequest(ctx context.Context, options Options) *Request {
	return &Request{Options: options, Ctx: ctx, Pool: store.NewPool(cmp.Or(options.CacheMB, defaultCacheMB))}
}

// Version is the Schema.Version to read by: a stored run's, or else the latest.
func (r *Request) Version() int {
	if r.Schema != nil {
		return r.Schema.Version
	}
	return tensor.WholeTables
}

// IsForecast reports whether the data is read as series.
func (r *Request) IsForecast() bool {
	return r.Horizon > 0 || r.Schema != nil && r.Schema.Forecast != nil
}

// Notes returns the lines for the user. The last tell of the examples that were skipped.
func (r *Request) Notes() []string {
	if r.skipped > 0 {
		r.Notef("skipped %s", words.Count(r.skipped, "bad example"))
		for _, reason := range r.reasons {
			r.Notef("  %s", reason)
		}
		if more := r.skipped - len(r.reasons); more > 0 {
			r.Notef("  and %s more", words.Thousands(more))
		}
	}
	return r.notes
}

// Notef adds a line for the user, once.
func (r *Request) Notef(format string, args ...any) {
	if note := words.Printable(fmt.Sprintf(format, args...)); !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}

// NoteList adds a line that lists names, if there are any.
func (r *Request) NoteList(format string, names []string) {
	if len(names) > 0 {
		r.Notef(format, words.List(names))
	}
}

// NoteLookalikes warns of names that differ only in case, width, spaces or a final stop: one is likely a slip.
func (r *Request) NoteLookalikes(names []string, what string) {
	seen := map[string]string{}
	for _, name := range names {
		if other, ok := seen[Look(name)]; ok {
			r.Notef("%.80q and %.80q look alike, but are two %s", other, name, what)
			return
		}
		seen[Look(name)] = name
	}
}

// Look is what is left of a name without its case, width, spaces and final stop.
func Look(name string) string {
	return strings.TrimRight(strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(name))), ""), ".,;:!")
}

// headline puts a note before the others.
func (r *Request) headline(format string, args ...any) {
	r.notes = slices.Insert(r.notes, 0, fmt.Sprintf(format, args...))
}

// trainingFlags names flags in brackets, unless a run supplies the schema: the commands that use one lack them.
func (r *Request) trainingFlags(flags string) string {
	if r.Schema != nil {
		return ""
	}
	return " (" + flags + ")"
}

// ReportProgress tells of slow work.
func (r *Request) ReportProgress(what string, done, total int64) {
	if r.Progress != nil {
		r.Progress(what, done, total)
	}
}

// SkippableError is a bad example that --skip-bad would leave out.
type SkippableError struct{ Cause error }

func (e SkippableError) Error() string {
	return e.Cause.Error() + " (--skip-bad leaves such examples out)"
}

func (e SkippableError) Unwrap() error { return e.Cause }

// ErrAllSkipped reports that every example was bad.
var ErrAllSkipped = errors.New("no examples are left")

// Reject decides about a bad example: it returns nil if the example is to be skipped.
func (r *Request) Reject(err error) error {
	switch {
	case r.Ctx.Err() != nil:
		return r.Ctx.Err()
	case errors.Is(err, picture.ErrDecoder):
		return err
	case !r.SkipBad:
		return SkippableError{err}
	}
	if r.skipped++; r.skipped <= reasonsShown {
		r.reasons = append(r.reasons, err.Error())
	}
	return nil
}

// Drop leaves out a bad example, or fails if bad examples are not to be skipped.
func (r *Request) Drop(p *Part, index int, err error) error {
	if p.dropped[index] {
		return nil
	}
	if p.dropped == nil {
		p.dropped = map[int]bool{}
	}
	p.dropped[index] = true
	return r.Reject(p.At(index, err))
}

func (r *Request) emptyError(name string) error {
	if r.skipped > 0 {
		return fmt.Errorf("%s: %w after skipping %s; the first was %s",
			name, ErrAllSkipped, words.Thousands(r.skipped), r.reasons[0])
	}
	return fmt.Errorf("%s: the data set is empty", name)
}

// InParallel runs 0 to count-1 through workers made by newWorker, then passes the failures to failed, in order.
// Unless bad examples are skipped it stops early, but never before the first failure.
func (r *Request) InParallel(what string, count int, newWorker func() func(int) error, failed func(int, error) error) error {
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
			for !stop.Load() && r.Ctx.Err() == nil {
				from := int(next.Add(block)) - block
				if from >= count {
					return
				}
				to := min(from+block, count)
				for i := from; i < to; i++ {
					if err := work(i); err != nil {
						stop.Store(!r.SkipBad)
						mu.Lock()
						failures[i] = err
						mu.Unlock()
					}
				}
				mu.Lock()
				done += to - from
				r.ReportProgress(what, int64(done), int64(count))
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
	return r.Ctx.Err()
}
