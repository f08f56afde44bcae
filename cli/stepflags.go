package cli

import (
	"cmp"
	"context"
	"math"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/machine/tuning"
	"github.com/graphtrain/graphtrain/internal/tf"
)

const (
	defaultBatchSize = 128
	maxBatchSize     = 1 << 20
)

// stepFlags are the flags that decide what one step does. Training and bench share them.
type stepFlags struct {
	model   modelFlags
	data    dataFlags
	config  engine.Config
	kernels string
}

func (f *stepFlags) register(cmd *cobra.Command, models []gb.Definition) {
	c := &f.config
	c.Accumulate, c.Devices = 1, 1
	f.model.register(cmd, models)
	group(cmd, "Step", func(flags *pflag.FlagSet) {
		flags.Var(whole(&c.BatchSize, 1, maxBatchSize), "batch-size", "examples in a batch, over all devices and workers (default: 8 to 128, by the size of the data)")
		flags.Var(whole(&c.Accumulate, 1, maxBatchSize), "accumulate", "batches in each step, whose gradients are averaged")
		flags.Var(seedFlag(&c.Seed), "seed", "keys the weights, the order, augmentation, dropout and the held-out examples (default 0)")
		flags.BoolVar(&c.Augment.Flip, "flip", false, "mirror half of the images; --flip=false turns it off (default: the model's)")
		flags.Var(whole(&c.Augment.Shift, 0, 1<<15), "shift", "move images by up to this many pixels (default: the model's)")
		flags.Var(notNegative(&c.ClipNorm), "clip-norm", "scale the gradients down to this global norm; 0 turns that off (default: the model's)")
		flags.Var(decimal(&c.EMA, "from 0 to below 1, such as 0.999", func(x float64) bool { return x >= 0 && x < 1 }),
			"ema", "decay of a moving average of the weights, for evaluation and export")
		flags.StringArrayVar(&c.Freeze, "freeze", nil, "leave the variables that match this `pattern` alone; may be repeated")
	})
	group(cmd, "Data", f.data.register)
	group(cmd, "Hardware", func(flags *pflag.FlagSet) {
		flags.Var(deviceFlag(&c.Device), "device", "auto, cpu, gpu or gpu:N")
		flags.Var(atLeast(&c.Devices, 1), "devices", "devices that share each batch")
		flags.Var(choice(&c.Precision, "float32", "mixed", "float16", "bfloat16"), "precision", "float32, mixed, float16 or bfloat16")
		flags.BoolVar(&c.XLA, "xla", false, "turn on TensorFlow's just-in-time compiler")
		flags.Var(whole(&c.Threads, 0, 1024), "threads", "CPU threads (default: all that the process may use)")
		flags.Var(choice(&f.kernels, "auto", "stock"), "kernels", "auto, or stock for TensorFlow's CPU kernels alone")
	})
}

// check finds the mistakes that show without reading the data.
func (f *stepFlags) check(flags *pflag.FlagSet) error {
	f.data.options.Seed = f.config.Seed
	if _, err := f.model.chosen(); err != nil {
		if forTables, ok := f.model.forTables(flags); !ok || f.model.checkOptions(forTables) != nil {
			return err
		}
	}
	if err := f.data.options.Check(); err != nil {
		return usageError{err}
	}
	return nil
}

// resolve chooses the model for data of that schema, and fills in its recipe. The configuration has no data yet.
func (f *stepFlags) resolve(flags *pflag.FlagSet, schema data.Schema, note func(string)) (gb.Model, engine.Config, error) {
	c := f.config
	model, err := f.model.chosenFor(flags, schema, note)
	if err != nil {
		return nil, c, err
	}
	c.Name, c.Options, c.StockKernels = model.Name, f.model.given, f.kernels == "stock"
	c.BatchSize, c.MaxBatchSize = cmp.Or(c.BatchSize, model.BatchSize), defaultBatchSize
	if flags.Changed("clip-norm") && c.ClipNorm == 0 {
		c.ClipNorm = math.Inf(1)
	}
	if !flags.Changed("flip") {
		c.Augment.Flip = model.Flip
	}
	if !flags.Changed("shift") {
		c.Augment.Shift = model.Shift
	}
	return model.Build, c, nil
}

// openData loads libtensorflow meanwhile. If that fails, it does not wait for the data.
func (f *stepFlags) openData(cmd *cobra.Command) (*data.Set, error) {
	// Decoding images may open the process's first session, which sizes TensorFlow's pool for good.
	const poolSize = "TF_NUM_INTRAOP_THREADS"
	if f.config.Threads > 0 || os.Getenv(poolSize) == "" {
		if err := os.Setenv(poolSize, strconv.Itoa(tuning.Threads(f.config.Threads))); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	go func() {
		if tf.Load() != nil {
			cancel()
		}
	}()
	set, err := f.data.open(ctx, cmd.ErrOrStderr())
	if loading := tf.Load(); loading != nil {
		if err == nil {
			_ = set.Close() // it was only read
		}
		return nil, loading
	}
	return set, err
}
