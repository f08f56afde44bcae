package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/data"
)

// dataFlags are the flags that say which data to read, and how. The command sets options.Seed.
type dataFlags struct {
	source  string
	options data.Options
}

// register adds every data flag.
func (f *dataFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.source, "data", "", "a `path`, or fashion-mnist, mnist or cifar10 (default: a sample of Fashion-MNIST)")
	f.registerTraining(flags)
}

// registerTraining adds the flags that make a schema and a split, and those of registerReading.
func (f *dataFlags) registerTraining(flags *pflag.FlagSet) {
	o := &f.options
	flags.StringVar(&o.EvalData, "eval-data", "", "`path` of the test examples (default: the data's own split)")
	flags.Var(evalSplitFlag{o}, "eval-split", "`share` to hold out as the test set if the data has none; 0 trains on everything (default 0.1)")
	flags.StringVar(&o.Task, "task", "", "classification or regression (default: guessed from the labels)")
	flags.StringSliceVar(&o.Classes, "class-names", nil, "`names` for the labels 0, 1, 2 and so on")
	flags.Var(imageSizeFlag{o}, "image-size", "resize images to N, or HEIGHTxWIDTH")
	flags.IntVar(&o.Channels, "channels", 0, "1 for grey or 3 for colour (default: 3 if any image is stored in colour)")
	flags.StringSliceVar(&o.Categorical, "categorical", nil, "`columns` that hold categories, even if they look like numbers")
	f.registerReading(flags)
}

// registerReading adds only the flags that still matter when a trained run supplies the schema.
func (f *dataFlags) registerReading(flags *pflag.FlagSet) {
	o := &f.options
	flags.StringVar(&o.Label, "label", "", "`name` of the column, TFRecord feature or array that holds the labels")
	flags.StringVar(&o.Input, "input", "", "`name` of the TFRecord feature or array that holds the images or features")
	flags.StringSliceVar(&o.Ignore, "ignore", nil, "`columns` to leave out")
	flags.StringVar(&o.Decimal, "decimal", "", "a table's decimal `mark`, '.' or ',' (default: worked out from the numbers)")
	flags.BoolVar(&o.SkipBad, "skip-bad", false, "leave out damaged examples and count them, instead of stopping")
	flags.IntVar(&o.CacheMB, "cache-mb", 0, "`MiB` of memory for examples; -1 for none (default 1024)")
}

// readOptions checks the flags, and returns options that report slow work to progress.
func (f *dataFlags) readOptions(progress io.Writer) (data.Options, error) {
	options := f.options
	if err := options.Check(); err != nil {
		return options, usageErrorf("%w", err)
	}
	options.Progress = slowWorkReporter(progress)
	return options, nil
}

// open opens the data for training. The caller prints the set's notes, and closes it.
func (f *dataFlags) open(ctx context.Context, progress io.Writer) (*data.Set, error) {
	options, err := f.readOptions(progress)
	if err != nil {
		return nil, err
	}
	return data.Open(ctx, f.source, options)
}

// slowWorkReporter writes a line every few seconds, so quick work says nothing.
func slowWorkReporter(w io.Writer) func(what string, done, total int64) {
	const interval = 3 * time.Second
	last := time.Now()
	return func(what string, done, total int64) {
		if time.Since(last) < interval {
			return
		}
		last = time.Now()
		if total > 0 {
			fmt.Fprintf(w, "%s: %d%%\n", what, 100*done/total)
		} else {
			fmt.Fprintf(w, "%s: %d MB\n", what, done/1e6)
		}
	}
}

// evalSplitFlag turns 0 into the negative share by which data.Options says none.
type evalSplitFlag struct{ options *data.Options }

func (evalSplitFlag) Type() string { return "share" }

func (f evalSplitFlag) String() string {
	if f.options == nil || f.options.EvalSplit == 0 {
		return ""
	}
	return fmt.Sprint(max(f.options.EvalSplit, 0))
}

func (f evalSplitFlag) Set(text string) error {
	share, err := strconv.ParseFloat(text, 64)
	if err != nil || share < 0 {
		return errors.New("give a share that is at least 0 and below 1, such as 0.2")
	}
	f.options.EvalSplit = cmp.Or(share, -1)
	return nil
}

type imageSizeFlag struct{ options *data.Options }

func (imageSizeFlag) Type() string { return "size" }

func (f imageSizeFlag) String() string {
	if f.options == nil || f.options.ImageHeight == 0 {
		return ""
	}
	return fmt.Sprintf("%dx%d", f.options.ImageHeight, f.options.ImageWidth)
}

func (f imageSizeFlag) Set(text string) error {
	first, second, both := strings.Cut(strings.NewReplacer("X", "x", "×", "x", ",", "x").Replace(text), "x")
	if !both {
		second = first
	}
	height, errHeight := strconv.Atoi(strings.TrimSpace(first))
	width, errWidth := strconv.Atoi(strings.TrimSpace(second))
	if errHeight != nil || errWidth != nil || height < 1 || width < 1 {
		return errors.New("give a size such as 64 or 48x64")
	}
	f.options.ImageHeight, f.options.ImageWidth = height, width
	return nil
}
