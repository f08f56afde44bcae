package format

import (
	"errors"
	"fmt"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// collection is the data at one path, found but not yet read.
type collection struct {
	dataset.Contents
	path       string
	splits     map[split]func() ([]*dataset.Part, error)
	splitCount int // before any is taken for training
}

func newCollection(path, formatName string) *collection {
	return &collection{
		Contents: dataset.Contents{Name: words.Printable(path), Format: formatName},
		path:     path, splits: map[split]func() ([]*dataset.Part, error){},
	}
}

// ReadForTraining reads the training set of a source, and its test set if it has one or the request names one.
func ReadForTraining(r *dataset.Request, source string) (*dataset.Contents, error) {
	found, err := discover(r, source)
	if err != nil {
		return nil, err
	}
	if found.Train, err = readTrain(found); err != nil {
		return nil, err
	}
	found.Test, found.TestOrigin, err = readTest(r, found)
	return &found.Contents, err
}

// ReadForEvaluation reads the test split of a source, or else all of it, as the test set.
func ReadForEvaluation(r *dataset.Request, source string) (*dataset.Contents, error) {
	found, err := discover(r, source)
	if err != nil {
		return nil, err
	}
	found.Test, found.TestOrigin, err = readTestOrAll(r, found)
	return &found.Contents, err
}

// ReadForPrediction reads the inputs at paths, in order.
func ReadForPrediction(r *dataset.Request, paths []string) (parts []*dataset.Part, err error) {
	if len(paths) == 0 {
		return nil, errors.New("there are no files to read")
	}
	var images []string // a run of image files becomes one part
	flush := func() error {
		if len(images) == 0 {
			return nil
		}
		more, err := readImageFiles(r, "the images", store.PathsOf(images), nil)
		parts, images = append(parts, more...), nil
		return err
	}
	for _, path := range paths {
		if isImageFile(r, path) {
			images = append(images, path)
			continue
		}
		if err := flush(); err != nil {
			return nil, err
		}
		more, err := readInput(r, path)
		if err != nil {
			return nil, err
		}
		parts = append(parts, more...)
	}
	err = flush()
	return parts, err
}

func readInput(r *dataset.Request, path string) ([]*dataset.Part, error) {
	if path == "" {
		return nil, errors.New("an input's path is empty")
	}
	if tensor.Input(*r.Schema).Name == tensor.ImageField && holdsImages(r, path, maxDescent) {
		files := &store.Paths{}
		if err := walk(path, files, nil); err != nil {
			return nil, err
		}
		return readImageFiles(r, words.Printable(path), files, nil)
	}
	found, err := discover(r, path)
	if err != nil {
		return nil, err
	}
	parts, origin, err := readTestOrAll(r, found)
	if found.splitCount > 1 {
		r.Notef("%s: using %s", found.Name, origin)
	}
	return parts, err
}

func readTrain(found *collection) ([]*dataset.Part, error) {
	for _, s := range []split{trainSplit, noSplit, validationSplit, testSplit} {
		if read := found.splits[s]; read != nil {
			delete(found.splits, s)
			return read()
		}
	}
	return nil, fmt.Errorf("%s: the data set is empty", found.Name)
}

// readTest returns no parts if a share has to be held out.
func readTest(r *dataset.Request, found *collection) (parts []*dataset.Part, origin string, err error) {
	if r.EvalData != "" {
		other, err := discover(r, r.EvalData)
		if err != nil {
			return nil, "", err
		}
		parts, _, err = readTestOrAll(r, other)
		return parts, "from " + other.Name, err
	}
	parts, used, err := readFirstLabelled(r, found, validationSplit, testSplit)
	if used == validationSplit && found.splits[testSplit] != nil {
		r.Notef("the validation split serves as the test set; the files' own test split is left for `train eval --data`")
	} else if used == validationSplit {
		r.Notef("the validation split serves as the test set")
	}
	return parts, "the " + used.String(), err
}

func readTestOrAll(r *dataset.Request, found *collection) (parts []*dataset.Part, origin string, err error) {
	parts, used, err := readFirstLabelled(r, found, testSplit, validationSplit)
	if parts != nil || err != nil {
		return parts, "the " + used.String(), err
	}
	if origin = "all of it"; found.splitCount > 1 {
		origin = "the " + trainSplit.String()
	}
	parts, err = readTrain(found)
	return parts, origin, err
}

// readFirstLabelled passes over a split without labels, as a competition's test set is, if there is another.
func readFirstLabelled(r *dataset.Request, found *collection, splits ...split) ([]*dataset.Part, split, error) {
	for _, s := range splits {
		read := found.splits[s]
		if read == nil {
			continue
		}
		parts, err := read()
		if _, ok := errors.AsType[unlabelledError](err); !ok || r.Schema != nil && found.splitCount == 1 {
			return parts, s, err
		}
		cause, _, _ := strings.Cut(err.Error(), "; its columns are")
		r.Notef("the %v has no labels, so it is not used: %s", s, cause)
	}
	return nil, noSplit, nil
}

// unlabelledError reports examples that have no labels.
type unlabelledError struct{ error }

func unlabelledf(format string, args ...any) error {
	return unlabelledError{fmt.Errorf(format, args...)}
}

func (e unlabelledError) Unwrap() error { return e.error }

// addFiles makes a split of each group of files. A lone file is not a split, whatever its name.
func addFiles[F any](
	r *dataset.Request, found *collection, files []F,
	nameOf func(F) string, read func(*dataset.Request, F) (*dataset.Part, error),
) {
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
		noteUnused(r, found.Name, unused)
		delete(groups, noSplit)
	}
	for s, group := range groups {
		found.splits[s] = func() ([]*dataset.Part, error) {
			parts := []*dataset.Part{}
			for i, file := range group {
				p, err := read(r, file)
				if err != nil {
					return nil, err
				}
				if p.Count > 0 {
					parts = append(parts, p)
				}
				r.ReportProgress("reading "+found.Name, int64(i+1), int64(len(group)))
			}
			return parts, nil
		}
	}
}

func noteUnused(r *dataset.Request, where string, names []string) {
	if len(names) > 0 {
		r.Notef("%s: not used: %s", where, words.List(names))
	}
}
