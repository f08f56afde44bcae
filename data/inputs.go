package data

import (
	"context"
	"errors"
	"slices"

	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Inputs is a Source of examples without labels, to make predictions for.
type Inputs struct {
	// Notes are lines for the user: what was guessed, passed over and skipped.
	Notes []string

	examples *examples
}

// OpenInputs reads files and directories in any format, with the preprocessing in a trained run's schema.
// Labels are ignored. Of a directory of images it takes all, and of other data with splits the test split.
func OpenInputs(ctx context.Context, paths []string, like Schema, options Options) (*Inputs, error) {
	options.Like = &like
	unlabelled := like
	unlabelled.Fields = slices.DeleteFunc(slices.Clone(like.Fields), func(f Field) bool { return f.Name == tensor.LabelField })
	var inputs *examples
	set, err := openWith(ctx, options, func(o *opener) (*Set, error) {
		o.noLabels = true
		pieces, err := o.readInputs(paths)
		if err == nil {
			inputs, err = o.prepare(words.List(paths), pieces, unlabelled)
		}
		if err != nil {
			return nil, err
		}
		o.noteUnseen(inputs)
		return &Set{}, nil
	})
	if err != nil {
		return nil, err
	}
	return &Inputs{Notes: set.Notes, examples: inputs}, nil
}

// Len returns the number of examples.
func (in *Inputs) Len() int { return in.examples.Len() }

// Schema is the run's, without the field "label".
func (in *Inputs) Schema() Schema { return in.examples.Schema() }

// Read implements Source.
func (in *Inputs) Read(index int, into Batch) error { return in.examples.Read(index, into) }

// Name says where an example came from: an image's path, file:N for a table's line or a record,
// counted from 1, or file[N] for an array's row, counted from 0.
func (in *Inputs) Name(index int) string {
	p, i := in.examples.locate(index)
	return p.place(i)
}

// Close frees the files and memory. Reading afterwards is an error.
func (in *Inputs) Close() error { return in.examples.pool.Close() }

// readInputs reads the paths given for prediction, in order.
func (o *opener) readInputs(paths []string) (pieces []*piece, err error) {
	if len(paths) == 0 {
		return nil, errors.New("there are no files to read")
	}
	var images []string // a run of image files becomes one piece
	flush := func() error {
		if len(images) == 0 {
			return nil
		}
		more, err := o.readImageFiles("the images", store.PathsOf(images), nil)
		pieces, images = append(pieces, more...), nil
		return err
	}
	for _, path := range paths {
		if f, _ := o.sniff(path); f == formatImage {
			images = append(images, path)
			continue
		}
		if err := flush(); err != nil {
			return nil, err
		}
		more, err := o.readInput(path)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, more...)
	}
	err = flush()
	return pieces, err
}

func (o *opener) readInput(path string) ([]*piece, error) {
	if path == "" {
		return nil, errors.New("an input's path is empty")
	}
	if tensor.Input(*o.Like).Name == tensor.ImageField && o.holdsImages(path, maxDescent) {
		files := &store.Paths{}
		if err := walk(path, files, nil); err != nil {
			return nil, err
		}
		return o.readImageFiles(words.Printable(path), files, nil)
	}
	found, err := o.discover(path)
	if err != nil {
		return nil, err
	}
	pieces, origin, err := o.readForTesting(found)
	if found.size > 1 {
		o.notef("%s: using %s", found.name, origin)
	}
	return pieces, err
}
