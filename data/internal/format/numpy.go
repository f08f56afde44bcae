package format

import (
	"bytes"
	"path/filepath"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/words"
)

// npyFiles reads NumPy's files of one array.
type npyFiles struct{}

func (npyFiles) recognises(start fileStart) bool { return array.IsNpy(start.head) }

func (f npyFiles) add(r *dataset.Request, found *collection, paths []string) error {
	return addArrayFiles(r, found, paths, f, array.ReadNpy)
}

// npzFiles reads NumPy's zip files of named arrays.
type npzFiles struct{}

func (npzFiles) recognises(start fileStart) bool {
	return bytes.HasPrefix(start.head, []byte("PK\x03\x04"))
}

func (npzFiles) add(r *dataset.Request, found *collection, paths []string) error {
	for _, path := range paths {
		file, size, err := r.Pool.OpenFile(path)
		if err != nil {
			return err
		}
		members, err := array.ListNpz(r.Ctx, r.Pool, words.Printable(path), file, size)
		if err != nil {
			return err
		}
		var arrays []namedArray
		for _, m := range members {
			arrays = append(arrays, newNamedArray(m.Key, m.Read))
		}
		fallback := noSplit
		if len(paths) > 1 {
			fallback = parseName(filepath.Base(path)).split
		}
		addArrays(r, found, words.Printable(path), arrays, fallback)
	}
	if found.splits[trainSplit] != nil && found.splits[noSplit] != nil {
		r.Notef("%s: not used: the files whose names do not say train, validation or test", found.Name)
	}
	return nil
}
