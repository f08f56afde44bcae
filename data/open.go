package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Set is a data set opened from files.
type Set struct {
	Train, Eval Source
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
	return openWith(ctx, options, func(o *opener) (*Set, error) {
		found, err := o.discover(source)
		if err != nil {
			return nil, err
		}
		train, err := o.readTrain(found)
		if err != nil {
			return nil, err
		}
		eval, origin, err := o.readEval(found)
		if err != nil {
			return nil, err
		}
		return o.assemble(found, train, eval, origin)
	})
}

// OpenEval reads examples to evaluate a trained run on, with the classes and preprocessing in its schema:
// the test split where the source has one, and otherwise all of it. The set has no Train.
func OpenEval(ctx context.Context, source string, like Schema, options Options) (*Set, error) {
	options.Like = &like
	return openWith(ctx, options, func(o *opener) (*Set, error) {
		found, err := o.discover(source)
		if err != nil {
			return nil, err
		}
		pieces, origin, err := o.readForTesting(found)
		if err != nil {
			return nil, err
		}
		eval, err := o.prepare(found.name, pieces, like)
		if err != nil {
			return nil, err
		}
		if err := o.label(found.name, eval, nil); err != nil {
			return nil, err
		}
		o.noteUnseen(eval)
		o.headline("%s: %s (%s), %s", found.title(), words.Count(eval.Len(), "example"), origin, describeSchema(like))
		return &Set{Eval: eval}, nil
	})
}

// opener is the state of one call of Open, OpenEval or OpenInputs.
type opener struct {
	Options
	ctx         context.Context
	pool        *store.Pool
	noLabels    bool
	labelColumn string // that of the first table read
	splitDirs   int    // above 0 inside a folder that is a split
	notes       []string
	skipped     int
	reasons     []string // for the first few examples skipped
}

func openWith(ctx context.Context, options Options, open func(*opener) (*Set, error)) (*Set, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	if like := options.Like; like != nil {
		if err := checkReadable(*like); err != nil {
			return nil, err
		}
	}
	o := &opener{Options: options, ctx: ctx, pool: store.NewPool(cmp.Or(options.CacheMB, defaultCacheMB))}
	set, err := open(o)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, errors.Join(err, o.pool.Close())
	}
	if o.skipped > 0 {
		o.notef("skipped %s", words.Count(o.skipped, "bad example"))
		for _, reason := range o.reasons {
			o.notef("  %s", reason)
		}
		if more := o.skipped - len(o.reasons); more > 0 {
			o.notef("  and %s more", words.Thousands(more))
		}
	}
	set.Notes, set.pool = o.notes, o.pool
	return set, nil
}

// checkReadable checks that files can be read into the schema: one input, and at most a label.
func checkReadable(s Schema) error {
	if err := tensor.CheckSchema(s); err != nil {
		return err
	}
	input := tensor.Input(s)
	_, labelled := s.Field(tensor.LabelField)
	isImage := input.Name == tensor.ImageField && len(input.Shape) == 3 && (input.DType == Uint8 || input.DType == Float32)
	if len(s.Fields) > 2 || len(s.Fields) == 2 && !labelled || !isImage && input.DType != Float32 {
		return errors.New(`files give an "image" (uint8 or float32, height × width × channels) or float32 "features", ` +
			`and a "label", but this run takes other fields: feed it from Go`)
	}
	return nil
}

func (o *opener) readTrain(found *collection) ([]*piece, error) {
	for _, s := range []split{trainSplit, noSplit, validationSplit, testSplit} {
		if read := found.splits[s]; read != nil {
			delete(found.splits, s)
			return read()
		}
	}
	return nil, fmt.Errorf("%s: the data set is empty", found.name)
}

// readEval returns no pieces if a share has to be held out.
func (o *opener) readEval(found *collection) (pieces []*piece, origin string, err error) {
	if o.EvalData != "" {
		other, err := o.discover(o.EvalData)
		if err != nil {
			return nil, "", err
		}
		pieces, _, err = o.readForTesting(other)
		return pieces, "from " + other.name, err
	}
	pieces, used, err := o.readFirstLabelled(found, validationSplit, testSplit)
	if used == validationSplit && found.splits[testSplit] != nil {
		o.notef("the validation split serves as the test set; the files' own test split is left for `train eval --data`")
	} else if used == validationSplit {
		o.notef("the validation split serves as the test set")
	}
	return pieces, "the " + used.String(), err
}

func (o *opener) readForTesting(found *collection) (pieces []*piece, origin string, err error) {
	pieces, used, err := o.readFirstLabelled(found, testSplit, validationSplit)
	if pieces != nil || err != nil {
		return pieces, "the " + used.String(), err
	}
	if origin = "all of it"; found.size > 1 {
		origin = "the " + trainSplit.String()
	}
	pieces, err = o.readTrain(found)
	return pieces, origin, err
}

// readFirstLabelled passes over a split without labels, as a competition's test set is, if there is another.
func (o *opener) readFirstLabelled(found *collection, splits ...split) ([]*piece, split, error) {
	for _, s := range splits {
		read := found.splits[s]
		if read == nil {
			continue
		}
		pieces, err := read()
		if _, ok := errors.AsType[unlabelledError](err); !ok || o.Like != nil && found.size == 1 {
			return pieces, s, err
		}
		cause, _, _ := strings.Cut(err.Error(), "; its columns are")
		o.notef("the %v has no labels, so it is not used: %s", s, cause)
	}
	return nil, noSplit, nil
}

// unlabelledError reports examples that have no labels.
type unlabelledError struct{ error }

func (e unlabelledError) Unwrap() error { return e.error }

// assemble turns the pieces into two sources with one schema.
func (o *opener) assemble(found *collection, trainPieces, evalPieces []*piece, origin string) (*Set, error) {
	schema, err := o.describe(found.name, trainPieces, evalPieces)
	if err != nil {
		return nil, err
	}
	train, err := o.prepare(found.name, trainPieces, schema)
	if err != nil {
		return nil, err
	}
	if o.Like == nil {
		if err := o.chooseTask(found, train); err != nil {
			return nil, err
		}
	}
	if err := o.label(found.name, train, nil); err != nil {
		return nil, err
	}
	var eval *examples
	switch {
	case evalPieces != nil:
		name := found.name + ", " + origin
		if eval, err = o.prepare(name, evalPieces, train.schema); err != nil {
			return nil, err
		}
		if err := o.label(name, eval, train.classCounts()); err != nil {
			return nil, err
		}
		if o.EvalSplit > 0 {
			o.notef("there is a test set, so --eval-split is not used")
		}
	case o.EvalSplit < 0:
		eval = &examples{}
	default:
		share := cmp.Or(o.EvalSplit, defaultEvalSplit)
		if eval, err = train.holdOut(share, o.Seed); err != nil {
			return nil, fmt.Errorf("%s: %w", found.name, err)
		}
		o.notef("held out %.4g%% as the test set, stratified, with seed %d (--eval-split, --eval-data)", 100*share, o.Seed)
	}
	if o.Like == nil {
		if err := o.fit(train, eval); err != nil {
			return nil, err
		}
	}
	o.noteUnseen(eval)
	what := "examples, " + describeSchema(train.schema)
	if o.EvalData != "" {
		what = fmt.Sprintf("examples (%s), %s", origin, describeSchema(train.schema))
	} else if found.sample && o.ImageHeight == 0 && o.Channels == 0 && o.Task == "" {
		what = "images"
	}
	if eval.Len() == 0 {
		o.headline("%s: %s training %s", found.title(), words.Thousands(train.Len()), what)
		o.notef("no test set: every example is trained on (--eval-split, --eval-data)")
		return &Set{Train: train}, nil
	}
	o.headline("%s: %s training and %s test %s", found.title(), words.Thousands(train.Len()), words.Thousands(eval.Len()), what)
	return &Set{Train: train, Eval: eval}, nil
}

// describe gives a first schema, which has the input but no statistics and no label.
func (o *opener) describe(name string, train, eval []*piece) (Schema, error) {
	if o.Like != nil {
		return *o.Like, nil
	}
	if len(train) == 0 {
		return Schema{}, o.emptyError(name)
	}
	first := train[0]
	schema := Schema{InputName: first.inputName, LabelName: first.labelName}
	var err error
	if first.table != nil {
		schema.Columns, err = o.chooseColumns(train)
		schema.Fields = []Field{featuresOf(schema.Columns)}
	} else {
		if len(o.Categorical) > 0 || len(o.Ignore) > 0 && o.labelColumn == "" {
			o.notef("--categorical and --ignore are for tables, and are not used")
		}
		err = o.describeInput(&schema, slices.Concat(train, eval))
	}
	return schema, err
}
