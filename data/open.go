package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/format"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Set is a data set opened from files.
type Set struct {
	Train, Eval Source
	// Folds take the place of Eval, if Options asks for them. They go into engine.Config.
	Folds []Fold
	// Groups has the same number for examples that are not independent, such as copies or the rows of one period.
	// It runs over Eval, or with Folds over Train, and is nil if there are none.
	Groups []int
	// Notes are lines for the user: what was found, guessed, held out and skipped.
	Notes []string

	pool *store.Pool
}

// Close frees the set's files and memory. Reading afterwards is an error.
func (s *Set) Close() error {
	if s == nil || s.pool == nil {
		return nil
	}
	return s.pool.Close()
}

// Open reads a data set, and works out its format from the contents. source is a file, a directory, a
// pattern such as "shards/train-*", one of the names "fashion-mnist", "mnist" and "cifar10", or "" for the
// embedded sample of Fashion-MNIST.
//
// Eval, the test set, is the data's validation split, or else its test split, or else a share held out from
// Train. It is nil if the data has neither split and Options.EvalSplit is negative.
// Errors name options as the command line does: --eval-split is Options.EvalSplit.
func Open(ctx context.Context, source string, options Options) (*Set, error) {
	return openForTraining(ctx, options, func(r *dataset.Request) (*dataset.Contents, error) { return format.ReadForTraining(r, source) })
}

// OpenRows is Open for a table in memory: a slice of structs, or of maps with string keys. Its values are those of [EncodeRows].
// A struct's columns are its exported fields, by their json tags if they have any.
func OpenRows(ctx context.Context, rows any, options Options) (*Set, error) {
	return openForTraining(ctx, options, func(r *dataset.Request) (*dataset.Contents, error) { return format.ReadRows(r, rows) })
}

func openForTraining(ctx context.Context, options Options, read func(*dataset.Request) (*dataset.Contents, error)) (*Set, error) {
	return openWith(ctx, options, func(r *dataset.Request, set *Set) error {
		found, err := read(r)
		if err != nil {
			return err
		}
		if r.IsForecast() {
			return openSeries(r, found, set)
		}
		train, split, err := dataset.ForTraining(r, found)
		set.Train, set.Folds, set.Groups = &fileSource{train}, split.Folds, split.Groups
		if err == nil && split.Test.Len() > 0 {
			set.Eval = &fileSource{split.Test}
		}
		return err
	})
}

// OpenEval reads examples to evaluate a trained run on, with the classes and preprocessing in its schema:
// the test split where the source has one, and otherwise all of it. The set has no Train.
func OpenEval(ctx context.Context, source string, like Schema, options Options) (*Set, error) {
	options.Schema = &like
	return openWith(ctx, options, func(r *dataset.Request, set *Set) error {
		found, err := format.ReadForEvaluation(r, source)
		if err != nil {
			return err
		}
		if r.IsForecast() {
			return openSeriesTests(r, found, set)
		}
		test, err := dataset.ForEvaluation(r, found)
		set.Eval = &fileSource{test}
		return err
	})
}

// openWith checks the options, and lets fill give a set its sources.
func openWith(ctx context.Context, options Options, fill func(*dataset.Request, *Set) error) (*Set, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	if like := options.Schema; like != nil {
		if err := checkReadable(*like); err != nil {
			return nil, err
		}
	}
	r := dataset.NewRequest(ctx, dataset.Options(options))
	set := &Set{pool: r.Pool}
	if err := fill(r, set); err != nil || ctx.Err() != nil {
		closing := set.Close()
		if bad, ok := errors.AsType[dataset.SkippableError](err); ok && r.ReadsTables && skipsEveryRow(ctx, options, fill) {
			err = fmt.Errorf("%w (the other rows have faults too)", bad.Cause)
		}
		return nil, errors.Join(cmp.Or(ctx.Err(), err), closing)
	}
	set.Notes = r.Notes()
	return set, nil
}

// skipsEveryRow tries --skip-bad on the first rows of the tables, so that it is not advised where it would leave none.
func skipsEveryRow(ctx context.Context, options Options, fill func(*dataset.Request, *Set) error) bool {
	options.SkipBad, options.Progress = true, nil
	r := dataset.NewRequest(ctx, dataset.Options(options))
	defer r.Pool.Close()
	r.MostRows = 10_000
	return errors.Is(fill(r, &Set{}), dataset.ErrAllSkipped)
}

// checkReadable checks that files can be read into the schema: one input, and at most a label and a text.
func checkReadable(s Schema) error {
	if err := tensor.CheckSchema(s); err != nil || s.Forecast != nil {
		return err
	}
	if t := s.Tokenization; t != nil {
		s.Fields = slices.DeleteFunc(slices.Clone(s.Fields), func(f Field) bool { return f.Name == tensor.TokensField })
		if _, err := tensor.TokenizerOf(t); err != nil || t.Language || tensor.Input(s).Name == "" {
			return err
		}
	}
	input := tensor.Input(s)
	_, labelled := s.Field(tensor.LabelField)
	isImage := input.Name == tensor.ImageField && len(input.Shape) == 3 && (input.DType == Uint8 || input.DType == Float32)
	if len(s.Fields) > 2 || len(s.Fields) == 2 && !labelled || !isImage && input.DType != Float32 {
		return errors.New(`files give an "image" (uint8 or float32, height × width × channels) or float32 "features", ` +
			`and a "label", but this run takes other fields: feed it from Go`)
	}
	if p := s.Preprocessing; p != nil {
		if !isImage || input.DType != Uint8 || !slices.Equal(input.Shape, []int{p.Size, p.Size, 3}) {
			return fmt.Errorf(`the run's preprocessing gives a uint8 "image" of %d×%[1]d×3, but it takes %v %q of shape %v`,
				p.Size, input.DType, input.Name, words.Shape(input.Shape))
		}
		return tensor.CheckPreprocessing(*p)
	}
	return nil
}

// fileSource is the Source that files become.
type fileSource struct{ *dataset.Examples }

func (s *fileSource) Read(index int, into Batch) error { return readBuiltin(s, index, into) }
