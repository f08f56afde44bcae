// Package rundir reads and writes a run directory: its manifest, stored graphs and checkpoints.
package rundir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/graphtrain/graphtrain/internal/checkpoint"
	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

const (
	manifestFile = "run.json"
	lockFile     = ".lock"
)

// Dir is a run directory. Reading one takes no lock, so it works while the run trains.
type Dir struct {
	Path string
	// Manifest is nil until a new run's first WriteManifest.
	Manifest *Manifest
	lock     *flock.Flock
	writer   checkpoint.Writer
}

// Open reads an existing run.
func Open(path string) (*Dir, error) {
	manifest, err := readManifest(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("%w; give the directory of a run", err)
		}
		return nil, fmt.Errorf("%s is not a run directory: it has no %s; give the directory that training wrote to",
			path, manifestFile)
	}
	if err != nil {
		return nil, err
	}
	return &Dir{Path: path, Manifest: manifest}, nil
}

// IsRun reports whether dir seems to hold a run, though perhaps one that Open refuses, saying why.
func IsRun(dir string) bool {
	for _, name := range []string{manifestFile, graphFile(program.Eval)} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil || os.IsPermission(err) {
			return true
		}
	}
	return false
}

// Inspect looks at where a run is to be written, and touches nothing.
// The place must hold a run, or be empty or missing.
func Inspect(path string) (*Dir, error) {
	d := &Dir{Path: path}
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as a run directory: %w; choose another", path, err)
	}
	if d.Manifest, err = readManifest(path); !errors.Is(err, fs.ErrNotExist) {
		return d, err
	}
	for _, entry := range entries {
		// A start that was cut short, a mounted volume, or a file browser leaves these.
		if !slices.Contains([]string{lockFile, durable.TempName, "lost+found", ".DS_Store", "Thumbs.db"}, entry.Name()) {
			return nil, fmt.Errorf("%s holds files that are not a graphtrain run, such as %q; choose a new or empty directory",
				path, entry.Name())
		}
	}
	return d, nil
}

// Lock creates the directory if need be, and makes this process its one writer until Unlock.
// The kernel drops the lock when the process dies.
func (d *Dir) Lock() error {
	unwritable := func(err error) error {
		return fmt.Errorf("cannot write to the run directory %s: %w; choose another, or change its permissions", d.Path, err)
	}
	if err := os.MkdirAll(d.Path, 0o777); err != nil {
		return unwritable(err)
	}
	lock := flock.New(filepath.Join(d.Path, lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	wait, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond) // IsTraining holds it for an instant
	defer cancel()
	if locked, err := lock.TryLockContext(wait, 5*time.Millisecond); err != nil && wait.Err() == nil {
		return unwritable(err)
	} else if !locked {
		return fmt.Errorf("another process is training in %s; wait for it, stop it, or choose another directory", d.Path)
	}
	current, err := Inspect(d.Path) // another process may have come and gone since the first look
	if err != nil {
		return errors.Join(err, lock.Unlock())
	}
	d.Manifest, d.lock = current.Manifest, lock
	d.removeUnfinishedFrozen()
	return nil
}

// IsTraining reports whether a process holds the run's lock. It writes nothing.
func (d *Dir) IsTraining() bool {
	lock := flock.New(filepath.Join(d.Path, lockFile), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Unlock() }()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// Unlock lets another process write.
func (d *Dir) Unlock() error {
	if d.lock == nil {
		return nil
	}
	return errors.Join(d.writer.Close(), d.lock.Unlock())
}

// WriteManifest replaces run.json.
func (d *Dir) WriteManifest(m *Manifest) error {
	if err := d.writeJSON(manifestFile, m); err != nil {
		return err
	}
	d.Manifest = m
	return nil
}

func readManifest(dir string) (*Manifest, error) {
	path := filepath.Join(dir, manifestFile)
	_, noGraph := os.Stat(filepath.Join(dir, graphFile(program.Eval))) // written after run.json, so looked at before it
	text, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) && noGraph == nil {
		return nil, fmt.Errorf("%s is a run that has lost its %s; restore that file from a copy, "+
			"or from a new run of the same command", dir, manifestFile)
	}
	if err != nil {
		return nil, err
	}
	var header struct {
		FormatVersion int `json:"format_version"`
	}
	m := &Manifest{}
	switch err = json.Unmarshal(text, &header); {
	case err != nil:
	case header.FormatVersion > FormatVersion:
		return nil, fmt.Errorf("%s has format version %d, but this graphtrain reads up to version %d; upgrade graphtrain",
			path, header.FormatVersion, FormatVersion)
	case header.FormatVersion < 1:
		return nil, fmt.Errorf("%s was not written by graphtrain: it has no format_version; choose another directory", path)
	default:
		err = json.Unmarshal(text, m)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged%s: %w; restore it from a copy, or choose another directory", path,
			jsonLine(text, err), err)
	}
	if o := m.Data.Origin; o != nil && len(o.Paths) == 2 {
		o.Source = string(o.Paths[0])
	}
	tensor.RestoreTokenizer(m.Data.Schema, dir)
	return m, nil
}

func jsonLine(text []byte, err error) string {
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mismatch.Offset
	} else {
		return ""
	}
	return fmt.Sprintf(" at line %d", 1+strings.Count(string(text[:min(int(offset), len(text))]), "\n"))
}

func (d *Dir) writeJSON(name string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return d.WriteFile(name, append(text, '\n'))
}
