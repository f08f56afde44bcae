package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/setting"
)

// dataFlags are the flags that say which data to read, and how.
type dataFlags struct {
	source  string
	options data.Options
}

// register adds every data flag.
func (f *dataFlags) register(flags *pflag.FlagSet) {
	flags.Var(setting.Path(&f.source), "data",
		"`path` of a file or folder, or fashion-mnist, mnist or cifar10 (default: a sample of Fashion-MNIST)")
	f.options.Flags()["training"].Register(flags)
	f.registerReading(flags)
}

// registerReading adds only the flags that still matter when a trained run supplies the schema.
func (f *dataFlags) registerReading(flags *pflag.FlagSet) {
	f.options.Flags()["reading"].Register(flags)
}

// readOptions checks the flags, and returns options that report slow work to progress.
func (f *dataFlags) readOptions(progress io.Writer) (data.Options, error) {
	options := f.options
	if err := options.Check(); err != nil {
		return options, setting.Usagef("%w", err)
	}
	options.Progress = slowWorkReporter(progress)
	return options, nil
}

// slowWorkReporter writes a line every few seconds, so quick work says nothing.
func slowWorkReporter(w io.Writer) func(what string, done, total int64) {
	const interval = 3 * time.Second
	var last time.Time
	return func(what string, done, total int64) {
		if last.IsZero() { // loading a model does not count
			last = time.Now()
		}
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
