package data

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

// collection is the data at one path, found but not yet read.
type collection struct {
	name   string
	format format
	splits map[split]func() ([]*piece, error)
	size   int // the number of splits found
	sample bool
	// What the images are known to show.
	digits, objects bool
}

func newCollection(path string, f format) *collection {
	return &collection{name: words.Printable(path), format: f, splits: map[split]func() ([]*piece, error){}}
}

func (c *collection) title() string {
	if c.format == "" {
		return c.name
	}
	return fmt.Sprintf("%s (%s)", c.name, c.format)
}

func (o *opener) discover(source string) (found *collection, err error) {
	info, statErr := os.Stat(source)
	switch named, isNamed := namedSets[source]; {
	case source == "":
		found, err = o.discoverSample()
	case statErr == nil && info.IsDir():
		found, err = o.discoverDir(source, 0)
	case statErr == nil:
		found, err = o.discoverFile(source)
	case isNamed:
		found, err = o.discoverNamed(source, named)
	default:
		found, err = o.discoverPattern(source, statErr)
	}
	if err == nil {
		found.size = len(found.splits)
	}
	return found, err
}

func (o *opener) discoverPattern(pattern string, statErr error) (*collection, error) {
	paths, _ := filepath.Glob(pattern)
	paths = slices.DeleteFunc(paths, func(path string) bool { return isClutter(filepath.Base(path)) })
	if len(paths) == 0 {
		if errors.Is(statErr, fs.ErrNotExist) && !strings.ContainsRune(pattern, filepath.Separator) && !o.noLabels {
			return nil, fmt.Errorf("%s: no such file or directory, and not one of %s",
				words.Printable(pattern), strings.Join(slices.Sorted(maps.Keys(namedSets)), ", "))
		}
		return nil, fmt.Errorf("%s: %w", words.Printable(pattern), store.Cause(statErr))
	}
	byFormat := map[format][]string{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return nil, fmt.Errorf("%s matches the folder %s: give a pattern of files, or one directory", words.Printable(pattern), words.Printable(path))
		}
		f, err := o.sniff(path)
		if err != nil {
			return nil, err
		}
		byFormat[f] = append(byFormat[f], path)
	}
	return o.discoverOneFormat(pattern, byFormat)
}

func (o *opener) discoverFile(path string) (*collection, error) {
	f, err := o.sniff(path)
	if err != nil {
		return nil, err
	}
	if f == formatIDX || f == formatNpy {
		return o.discoverArrayFile(path, f)
	}
	return o.discoverFiles(path, f, []string{path})
}

// listing is a directory's contents, without the clutter, in order of name.
type listing struct{ dirs, files []string }

func list(dir string) (listing, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return listing{}, fmt.Errorf("%s: %w", words.Printable(dir), store.Cause(err))
	}
	var l listing
	for _, entry := range entries {
		path, isDir := filepath.Join(dir, entry.Name()), entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			info, err := os.Stat(path)
			isDir = err == nil && info.IsDir()
		}
		switch {
		case isClutter(entry.Name()):
		case isDir:
			l.dirs = append(l.dirs, path)
		default:
			l.files = append(l.files, path)
		}
	}
	return l, nil
}

// isClutter recognises what operating systems leave in folders.
func isClutter(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"thumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir"}, strings.ToLower(name))
}

// maxDescent is how many levels of folders are searched for the data.
const maxDescent = 4

func (o *opener) discoverDir(dir string, depth int) (*collection, error) {
	l, err := list(dir)
	if err != nil {
		return nil, err
	}
	if depth < maxDescent && o.splitDirs == 0 {
		if o.areSplits(l.dirs) {
			return o.discoverSplitDirs(dir, l, depth, splitOfWord)
		}
		if splits := o.pairedSplits(l.dirs); splits != nil {
			return o.discoverSplitDirs(dir, l, depth, func(name string) split { return splits[name] })
		}
	}
	classes := 0
	for _, sub := range l.dirs {
		if classes < 2 && o.holdsImages(sub, maxDescent) {
			classes++
		}
	}
	if classes < 2 {
		if byFormat := o.dataFiles(l.files); len(byFormat) > 0 {
			if byFormat[formatTable] != nil && len(byFormat) == 1 && (classes > 0 || slices.ContainsFunc(l.files, picture.Extension.MatchString)) {
				o.notef("%s: the images are not used, only the table; to train on them, put them in one folder for each class", dir)
			}
			return o.discoverOneFormat(dir, byFormat)
		}
	}
	switch {
	case len(l.dirs) == 1 && depth < maxDescent && !o.holdsImages(l.dirs[0], 0) && !o.holdsImages(dir, 0) &&
		(classes == 0 || o.splitDirs == 0 || parseName(filepath.Base(l.dirs[0])).split != noSplit): // else it is a split's only class
		return o.discoverDir(l.dirs[0], depth+1)
	case classes > 0:
		found := newCollection(dir, formatFolders)
		found.splits[noSplit] = func() ([]*piece, error) { return o.readClassFolders(dir, l) }
		return found, nil
	case o.holdsImages(dir, 0):
		return nil, unlabelledError{fmt.Errorf("%s: the images have no labels: put them in one folder for each class", words.Printable(dir))}
	}
	return nil, fmt.Errorf("%s: no data found; what can be read is %s", words.Printable(dir), readableFormats)
}

// areSplits reports whether folders are splits. A lone train that holds images itself is a class, as among vehicles.
func (o *opener) areSplits(dirs []string) bool {
	named := slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return splitOfWord(filepath.Base(dir)) == noSplit })
	return len(named) > 1 && len(dirs) < 2*len(named) || slices.ContainsFunc(named, func(dir string) bool { return !o.holdsImages(dir, 0) })
}

// pairedSplits finds folders whose names differ only in the split, as fruit_train and fruit_test do, or returns nil.
func (o *opener) pairedSplits(dirs []string) map[string]split {
	for _, dir := range dirs {
		train := parseName(filepath.Base(dir))
		if train.split != trainSplit || o.holdsImages(dir, 0) {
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

func (o *opener) discoverSplitDirs(dir string, l listing, depth int, splitOf func(name string) split) (*collection, error) {
	found := newCollection(dir, "")
	var unused []string
	for _, sub := range l.dirs {
		s := splitOf(filepath.Base(sub))
		if s == noSplit || found.splits[s] != nil {
			unused = append(unused, filepath.Base(sub))
			continue
		}
		found.splits[s] = func() ([]*piece, error) {
			o.splitDirs++
			defer func() { o.splitDirs-- }()
			inner, err := o.discoverDir(sub, depth+1)
			if err != nil {
				return nil, err
			}
			found.format, found.objects = inner.format, inner.objects
			var all []*piece
			for _, s := range slices.Sorted(maps.Keys(inner.splits)) {
				pieces, err := inner.splits[s]()
				if err != nil {
					return nil, err
				}
				all = append(all, pieces...)
			}
			return all, nil
		}
	}
	o.noteUnused(dir, unused)
	return found, nil
}

func (o *opener) noteUnused(where string, names []string) {
	if len(names) > 0 {
		o.notef("%s: not used: %s", where, words.List(names))
	}
}

// dataFiles picks the data out of a directory's files.
func (o *opener) dataFiles(paths []string) map[format][]string {
	byFormat := map[format][]string{}
	for _, path := range paths {
		// Downloads often leave a file beside its unpacked copy.
		if _, unpacked := slices.BinarySearch(paths, strings.TrimSuffix(path, ".gz")); unpacked && strings.HasSuffix(path, ".gz") {
			continue
		}
		if picture.Extension.MatchString(path) {
			continue
		}
		f, err := o.sniff(path)
		if err != nil || f == formatTable || f == formatNpz {
			// Any text and any zip would pass, so these go by name; and a reader should report what sniff could not open.
			f = ""
			for candidate, pattern := range formatByName {
				if pattern.MatchString(path) {
					f = candidate
				}
			}
		}
		if f == "" && shardName.MatchString(path) {
			f = formatTFRecord
		}
		if f != "" && f != formatImage && (f != formatTar || strings.Contains(filepath.Base(path), "cifar")) {
			byFormat[f] = append(byFormat[f], path)
		}
	}
	if len(byFormat) > 1 {
		delete(byFormat, formatTar)
	}
	return byFormat
}

var shardName = regexp.MustCompile(`-\d+-of-\d+(\.gz)?$`)

func (o *opener) discoverOneFormat(name string, byFormat map[format][]string) (*collection, error) {
	if len(byFormat) == 2 && byFormat[formatTable] != nil {
		o.noteUnused(name, byFormat[formatTable]) // a list of classes, or a sample submission
		delete(byFormat, formatTable)
	}
	formats := slices.Sorted(maps.Keys(byFormat))
	if len(formats) > 1 {
		return nil, fmt.Errorf("%s holds both %s and %s files: name a file, or a pattern such as 'DIR/*%s'",
			words.Printable(name), formats[0], formats[1], words.Printable(filepath.Ext(byFormat[formats[0]][0])))
	}
	return o.discoverFiles(name, formats[0], byFormat[formats[0]])
}

// discoverFiles sorts files of one format into splits, by their names.
func (o *opener) discoverFiles(name string, f format, paths []string) (*collection, error) {
	found := newCollection(name, f)
	var read func(path string) (*piece, error)
	switch f {
	case formatImage:
		if !o.noLabels {
			return nil, unlabelledError{fmt.Errorf("%s: images have no labels of their own: name a directory with one folder for each class", found.name)}
		}
		found.splits[noSplit] = func() ([]*piece, error) { return o.readImageFiles(found.name, store.PathsOf(paths), nil) }
		return found, nil
	case formatIDX, formatNpy, formatNpz:
		return found, o.discoverArrays(found, paths)
	case formatTar:
		if len(paths) > 1 {
			return nil, fmt.Errorf("%s holds several archives: name one", found.name)
		}
		return found, o.discoverCIFARArchive(found, paths[0])
	case formatCIFAR:
		found.objects, read = true, o.readCIFARFile
	case formatTFRecord:
		read = o.readRecords
	default:
		if inputs, labels := splitTable(paths); labels != "" && o.Like == nil {
			return nil, fmt.Errorf("%s seems to hold the labels of %s: join them into one table, or name one file", words.Printable(labels), words.Printable(inputs))
		}
		read = o.readTable
	}
	addFiles(o, found, paths, filepath.Base, read)
	return found, nil
}

// splitTable finds training tables named as X_train.csv and y_train.csv are.
func splitTable(paths []string) (inputs, labels string) {
	byRole := map[role]string{}
	for _, path := range paths {
		if m := parseName(filepath.Base(path)); m.split == trainSplit && m.rest == "csv" {
			byRole[m.role] = path
		}
	}
	if byRole[inputRole] == "" {
		return "", ""
	}
	return byRole[inputRole], byRole[labelRole]
}

// addFiles makes a split of each group of files. A lone file is not a split, whatever its name.
func addFiles[F any](o *opener, found *collection, files []F, nameOf func(F) string, read func(F) (*piece, error)) {
	groups := map[split][]F{}
	for _, file := range files {
		s := parseName(nameOf(file)).split
		if len(files) == 1 {
			s = noSplit
		}
		groups[s] = append(groups[s], file)
	}
	if groups[trainSplit] != nil {
		var unused []string
		for _, file := range groups[noSplit] {
			unused = append(unused, nameOf(file))
		}
		o.noteUnused(found.name, unused)
		delete(groups, noSplit)
	}
	for s, group := range groups {
		found.splits[s] = func() ([]*piece, error) {
			pieces := []*piece{}
			for i, file := range group {
				p, err := read(file)
				if err != nil {
					return nil, err
				}
				if p.count > 0 {
					pieces = append(pieces, p)
				}
				o.progress("reading "+found.name, int64(i+1), int64(len(group)))
			}
			return pieces, nil
		}
	}
}
