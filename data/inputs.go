package data

import (
	"context"
	"errors"
	"fmt"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/format"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Inputs is a Source of examples without labels, to make predictions for.
type Inputs struct {
	// Notes are lines for the user: what was guessed, passed over and skipped.
	Notes []string

	examples *fileSource
	pool     *store.Pool
}

// OpenInputs reads files and directories in any format, with the preprocessing in a trained run's schema.
// Labels are ignored. Of a directory of images it takes all, and of other data with splits the test split.
func OpenInputs(ctx context.Context, paths []string, like Schema, options Options) (*Inputs, error) {
	if t := like.Tokenization; t != nil && t.Language {
		return nil, errors.New("a language model takes no inputs to predict for; generate text with it, or evaluate it on a file")
	}
	options.Schema = &like
	var examples *dataset.Examples
	set, err := openWith(ctx, options, func(r *dataset.Request, _ *Set) error {
		r.NoLabels = true
		parts, err := format.ReadForPrediction(r, paths)
		if err == nil {
			examples, err = dataset.ForPrediction(r, words.List(paths), parts)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Inputs{Notes: set.Notes, examples: &fileSource{examples}, pool: set.pool}, nil
}

// Len returns the number of examples.
func (in *Inputs) Len() int { return in.examples.Len() }

// Schema is the run's, without the field "label".
func (in *Inputs) Schema() Schema { return in.examples.Schema() }

// Read implements Source.
func (in *Inputs) Read(index int, into Batch) error { return in.examples.Read(index, into) }

// Name says where an example came from: an image's path, file:N for a table's line or a record,
// counted from 1, or file[N] for an array's row, counted from 0.
func (in *Inputs) Name(index int) string { return Name(in, index) }

// Text returns the text that a model of text reads for an example.
func (in *Inputs) Text(index int) (string, error) { return in.examples.Text(index) }

// Name says where an example of a [Set] came from, as [Inputs.Name] does. For other sources it is "example N".
func Name(source Source, index int) string {
	if v, ok := source.(viewBuiltin); ok {
		return Name(v.source, v.at(index))
	}
	if window, ok := WindowAt(source, index); ok {
		return window.Name() + " from " + window.Time(0)
	}
	if files, ok := asBuiltin(source).(*fileSource); ok {
		p, i := files.Locate(index)
		return p.Place(i)
	}
	return fmt.Sprint("example ", index)
}

// Text returns the text of an example of a [Set], as [Inputs.Text] does. It is an error if the example has none.
func Text(source Source, index int) (string, error) {
	if v, ok := source.(viewBuiltin); ok {
		return Text(v.source, v.at(index))
	} else if files, ok := asBuiltin(source).(*fileSource); ok {
		return files.Text(index)
	}
	return "", errors.New("the source keeps no text")
}

// Close frees the files and memory. Reading afterwards is an error.
func (in *Inputs) Close() error { return in.pool.Close() }

// DecodeImages prepares encoded image files, such as JPEGs and PNGs, for a run with the schema like, exactly as
// [OpenInputs] would from disk. The batch has an "image" with a row for each file. Errors count the files from 1.
func DecodeImages(like Schema, files ...[]byte) (Batch, error) {
	if err := checkReadable(like); err != nil {
		return nil, err
	}
	f := tensor.Input(like)
	if f.Name != tensor.ImageField {
		return nil, fmt.Errorf("this run takes %q of shape %v, not images", f.Name, words.Shape(f.Shape))
	}
	if len(files) == 0 {
		return nil, errors.New("there are no images")
	}
	images, size := Zeros(f.DType, append([]int{len(files)}, f.Shape...)...), tensor.Size(f)
	if err := images.Err(); err != nil {
		return nil, err
	}
	for i, file := range files {
		name := fmt.Sprintf("image %d", i+1)
		if err := input.DecodeFile(name, file, like, images.Bytes()[i*size:][:size]); err != nil {
			return nil, err
		}
	}
	return Batch{f.Name: images}, nil
}
