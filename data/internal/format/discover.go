package format

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

func discover(r *dataset.Request, source string) (found *collection, err error) {
	info, statErr := os.Stat(source)
	switch named, isNamed := NamedSets[source]; {
	case source == "":
		found, err = discoverSample(r)
	case statErr == nil && info.IsDir():
		found, err = discoverDir(r, source, 0, false)
	case statErr == nil:
		found, err = discoverMatches(r, source, []string{source})
	case isNamed:
		found, err = discoverNamed(r, source, named)
	default:
		found, err = discoverPattern(r, source, statErr)
	}
	if err == nil {
		found.splitCount = len(found.splits)
	}
	return found, err
}

func discoverPattern(r *dataset.Request, pattern string, statErr error) (*collection, error) {
	paths, _ := filepath.Glob(pattern)
	paths = slices.DeleteFunc(paths, func(path string) bool { return isClutter(filepath.Base(path)) })
	if len(paths) == 0 {
		if errors.Is(statErr, fs.ErrNotExist) && !strings.ContainsRune(pattern, filepath.Separator) && !r.NoLabels {
			return nil, fmt.Errorf("%s: no such file or directory, and not one of %s",
				words.Printable(pattern), strings.Join(slices.Sorted(maps.Keys(NamedSets)), ", "))
		}
		return nil, fmt.Errorf("%s: %w", words.Printable(pattern), store.Cause(statErr))
	}
	return discoverMatches(r, pattern, paths)
}

// discoverMatches takes files that the user named, so each must be readable.
func discoverMatches(r *dataset.Request, pattern string, paths []string) (*collection, error) {
	byFormat := map[*format][]string{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return nil, fmt.Errorf("%s matches the folder %s: give a pattern of files, or one directory",
				words.Printable(pattern), words.Printable(path))
		}
		f, err := sniff(r, path)
		if err == nil && len(byFormat) == 0 && !r.IsLanguage() && r.Label == "" && r.Schema == nil {
			err = checkAnnotationFile(path)
		}
		if err != nil {
			return nil, err
		}
		byFormat[f] = append(byFormat[f], path)
	}
	return discoverOneFormat(r, pattern, byFormat)
}

// maxDescent is how many levels of folders are searched for the data.
const maxDescent = 4

// discoverDir searches a directory. inSplit is set within a folder that is a split.
func discoverDir(r *dataset.Request, dir string, depth int, inSplit bool) (*collection, error) {
	l, err := list(dir)
	if err != nil {
		return nil, err
	}
	if found, err := discoverPhotoTables(r, dir, l); found != nil || err != nil {
		return found, err
	}
	if err := checkAnnotations(r, dir, l); err != nil {
		return nil, err
	}
	if depth < maxDescent && !inSplit {
		if areSplits(r, l.dirs) {
			return discoverSplitDirs(r, dir, l, depth, splitOfWord)
		}
		if splits := pairedSplits(r, l.dirs); splits != nil {
			return discoverSplitDirs(r, dir, l, depth, func(name string) split { return splits[name] })
		}
	}
	if byFormat, err := partitionedFiles(r, dir, l); err != nil {
		return nil, err
	} else if len(byFormat) > 0 {
		return discoverOneFormat(r, dir, byFormat)
	}
	classes := 0
	for _, sub := range l.dirs {
		if classes < 2 && holdsImages(r, sub, maxDescent) {
			classes++
		}
	}
	if classes < 2 {
		if byFormat := dataFiles(r, l.files); len(byFormat) > 0 {
			r.HasPhotos = r.HasPhotos || r.Schema == nil && classes > 0 && hasClassFolders(r, dir, 0)
			return discoverOneFormat(r, dir, byFormat)
		}
	}
	if r.IsLanguage() || r.NoLabels && r.Schema.Tokenization != nil { // all the text counts, at any depth
		if found, err := discoverTexts(r, dir, l); found != nil || err != nil {
			return found, err
		}
	}
	var notFound error = noDataError{dir}
	switch {
	case len(l.dirs) == 1 && depth < maxDescent && !holdsImages(r, l.dirs[0], 0) && !holdsImages(r, dir, 0) &&
		(classes == 0 || !inSplit || parseName(filepath.Base(l.dirs[0])).split != noSplit): // else it is a split's only class
		found, err := discoverDir(r, l.dirs[0], depth+1, inSplit)
		if _, empty := errors.AsType[noDataError](err); !empty {
			return found, err
		}
		notFound = err
	case classes > 0:
		found := newCollection(dir, "image folders")
		found.splits[noSplit] = func() ([]*dataset.Part, error) { return readClassFolders(r, dir, l) }
		return found, nil
	case holdsImages(r, dir, 0):
		return nil, unlabelledf("%s: the images have no labels: put them in one folder for each class, or list them in a table", words.Printable(dir))
	}
	if found, err := discoverTexts(r, dir, l); found != nil || err != nil {
		return found, err
	}
	if byFormat := lastResorts(r, l.files); len(byFormat) > 0 {
		return discoverOneFormat(r, dir, byFormat)
	}
	return nil, notFound
}

type noDataError struct{ dir string }

func (e noDataError) Error() string {
	return fmt.Sprintf("%s: no data found; what can be read is %s", words.Printable(e.dir), readableFormats)
}

// areSplits reports whether folders are splits. A lone train that holds examples itself is a class, as among vehicles.
func areSplits(r *dataset.Request, dirs []string) bool {
	named := slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return splitOfWord(filepath.Base(dir)) == noSplit })
	return len(named) > 1 && len(dirs) < 2*len(named) ||
		slices.ContainsFunc(named, func(dir string) bool { return !holdsImages(r, dir, 0) && !isClassOfTexts(r, dir) })
}

// pairedSplits finds folders whose names differ only in the split, as fruit_train and fruit_test do, or returns nil.
func pairedSplits(r *dataset.Request, dirs []string) map[string]split {
	for _, dir := range dirs {
		train := parseName(filepath.Base(dir))
		if train.split != trainSplit || holdsImages(r, dir, 0) {
			continue
		}
		splits := map[string]split{filepath.Base(dir): trainSplit}
		for _, other := range dirs {
			if m := parseName(filepath.Base(other)); m.split > trainSplit && m.unsplit == train.unsplit {
				splits[filepath.Base(other)] = m.split
			}
		}
		if len(splits) > 1 {
			return splits
		}
	}
	return nil
}

func discoverSplitDirs(r *dataset.Request, dir string, l listing, depth int, splitOf func(string) split) (*collection, error) {
	found := newCollection(dir, "")
	var unused []string
	for _, sub := range l.dirs {
		s := splitOf(filepath.Base(sub))
		if s == noSplit || found.splits[s] != nil {
			unused = append(unused, filepath.Base(sub))
			continue
		}
		found.splits[s] = func() ([]*dataset.Part, error) {
			inner, err := discoverDir(r, sub, depth+1, true)
			if err != nil {
				return nil, err
			}
			found.Format, found.Objects = inner.Format, inner.Objects
			var all []*dataset.Part
			for _, s := range slices.Sorted(maps.Keys(inner.splits)) {
				parts, err := inner.splits[s]()
				if err != nil {
					return nil, err
				}
				all = append(all, parts...)
			}
			return all, nil
		}
	}
	noteUnused(r, dir, unused)
	return found, nil
}

func discoverOneFormat(r *dataset.Request, name string, byFormat map[*format][]string) (*collection, error) {
	if tables := formatOf(csvFiles{}); len(byFormat) == 2 && byFormat[tables] != nil {
		noteUnused(r, name, byFormat[tables]) // a list of classes, or a sample submission
		delete(byFormat, tables)
	}
	held := slices.SortedFunc(maps.Keys(byFormat), func(a, b *format) int { return strings.Compare(a.name, b.name) })
	if len(held) > 1 {
		return nil, fmt.Errorf("%s holds both %s and %s files: name a file, or a pattern such as 'DIR/*%s'",
			words.Printable(name), held[0].name, held[1].name, words.Printable(filepath.Ext(byFormat[held[0]][0])))
	}
	return discoverFiles(r, name, held[0], byFormat[held[0]])
}

func discoverFiles(r *dataset.Request, name string, f *format, paths []string) (*collection, error) {
	found := newCollection(name, f.name)
	return found, f.reader.add(r, found, paths)
}
