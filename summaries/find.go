package summaries

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/words"
)

// runDir is a directory that holds event files.
type runDir struct {
	name  string
	files []eventFile // in name order, as TensorBoard loads them
}

type eventFile struct {
	path string
	info fs.FileInfo
}

// findRuns lists the runs under root, in name order. Faults are the places that could not be looked at.
func findRuns(root string) (runs []runDir, faults []error, err error) {
	info, err := os.Stat(root)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("read scalars: %w", err)
	case info.Mode().IsRegular():
		return []runDir{{".", []eventFile{{root, info}}}}, nil, nil
	case !info.IsDir():
		return nil, nil, fmt.Errorf("read scalars: %s is neither a directory nor a regular file", words.Printable(root))
	}
	var w walker
	w.walk(root, ".", []fs.FileInfo{info})
	slices.SortFunc(w.runs, func(a, b runDir) int { return cmp.Compare(a.name, b.name) })
	return w.runs, w.faults, nil
}

type walker struct {
	runs   []runDir
	faults []error
}

// walk follows symbolic links, since people link runs into one directory to compare them, but not in circles.
func (w *walker) walk(dir, name string, parents []fs.FileInfo) {
	entries, err := os.ReadDir(dir)
	w.noteError(err)
	var files []eventFile
	for _, entry := range entries {
		if entry.Type().IsRegular() && !isEventFileName(entry.Name()) || entry.Name() == "lost+found" {
			continue
		}
		child := filepath.Join(dir, entry.Name())
		info, err := os.Stat(child)
		switch {
		case err != nil:
			w.noteError(err)
		case info.IsDir():
			if !slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
				w.walk(child, path.Join(name, entry.Name()), append(parents, info))
			}
		case info.Mode().IsRegular() && isEventFileName(entry.Name()):
			files = append(files, eventFile{child, info})
		}
	}
	if len(files) > 0 {
		w.runs = append(w.runs, runDir{name, files})
	}
}

// noteError passes over what has vanished, as a live run's temporary files and old checkpoints do.
func (w *walker) noteError(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.faults = append(w.faults, err)
	}
}

// isEventFileName is TensorBoard's rule, less the companions that macOS, Windows, Hadoop and rsync put beside a file.
func isEventFileName(name string) bool {
	return strings.Contains(name, "tfevents") && !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, "Zone.Identifier")
}
