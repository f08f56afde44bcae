package store

import (
	"path/filepath"
	"sort"
	"strings"
)

// Paths is a list of file paths that holds a folder's name once for all its files. The zero value is empty.
type Paths struct {
	runs  []pathRun
	count int
}

// pathRun is consecutive files of one folder.
type pathRun struct {
	first      int
	dir, names string
	ends       []uint32 // of each name in names
}

// maxRun keeps a run's names far below the 4 GiB that its ends can address.
const maxRun = 1 << 16

// PathsOf returns a list of the given paths.
func PathsOf(paths []string) *Paths {
	p := &Paths{}
	p.Append(paths...)
	return p
}

// Append adds paths to the end of the list.
func (p *Paths) Append(paths ...string) {
	for len(paths) > 0 {
		dir, _ := filepath.Split(paths[0])
		var names []byte
		var ends []uint32
		for _, path := range paths[:min(len(paths), maxRun)] {
			its, name := filepath.Split(path)
			if its != dir {
				break
			}
			names = append(names, name...)
			ends = append(ends, uint32(len(names)))
		}
		p.runs = append(p.runs, pathRun{p.count, strings.Clone(dir), string(names), ends})
		p.count, paths = p.count+len(ends), paths[len(ends):]
	}
}

// Len returns the number of paths.
func (p *Paths) Len() int { return p.count }

// At returns a path exactly as it was appended.
func (p *Paths) At(index int) string {
	run := &p.runs[sort.Search(len(p.runs), func(i int) bool { return p.runs[i].first > index })-1]
	var start uint32
	if index -= run.first; index > 0 {
		start = run.ends[index-1]
	}
	return run.dir + run.names[start:run.ends[index]]
}
