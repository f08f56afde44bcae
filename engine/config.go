package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

const usualBatchSize = 128

// Limits that keep a slip of the finger from exhausting memory or overflowing a count.
const (
	maxBatch   = 1 << 20
	maxEpochs  = 1 << 30
	maxClasses = 1 << 20
)

// Config describes a run. [Train] needs only Train and Epochs; zero values are sensible defaults.
//
// A run resumes if Dir already holds it. Its length, its output settings and where it executes may then
// differ. Any other difference is refused.
type Config struct {
	// Dir is the run directory. If empty, a new one is made under "runs".
	Dir string
	// Name is the model's name in run.json.
	Name string
	// Options overrides the hyperparameters that the model and its optimizer read, such as "depth" or "lr".
	Options map[string]string
	// Seed keys every random draw: weights, order, augmentation and dropout.
	Seed uint64

	// Train is the training set, and Eval the optional test set.
	Train, Eval data.Source
	// Folds take the place of Eval. A model is trained on each, for its scores alone, and the run's own model learns from all of Train.
	Folds []data.Fold
	// Origin, if set, is recorded so that `train eval` can open the test set again.
	Origin *Origin
	// Schema describes the batches of a hand-written loop that has no Train, for models that ask about their data.
	Schema *data.Schema
	// BatchSize is the number of examples computed at once, over all devices and workers. 0 means 128.
	BatchSize int
	// MaxBatchSize, if not 0, makes a BatchSize of 0 follow the size of Train, up to this. The command line sets it to 128.
	MaxBatchSize int
	// Accumulate is the number of batches in each step, whose gradients are averaged. 0 means 1.
	Accumulate int
	Augment    data.Augment
	// Balance weights each class of Train by its rarity, through graphbuild's Graph.ClassWeights.
	// The default Monitor is then "balanced_accuracy".
	Balance bool

	// Epochs is the length of the run.
	Epochs int
	// MaxSteps, if not 0, stops [Train] at that step, and leaves the schedule as it is.
	MaxSteps int
	// TotalSteps is the length that schedules plan for. 0 means Epochs times the steps in an epoch.
	TotalSteps int

	// EvalEvery is the number of epochs between evaluations. 0 means 1. The last epoch is always evaluated.
	EvalEvery int
	// A checkpoint ends each epoch. CheckpointSteps and CheckpointInterval, if not 0, add more.
	CheckpointSteps    int
	CheckpointInterval time.Duration
	// Keep is the number of recent checkpoints kept, besides the best. 0 means 3.
	Keep int
	// ProfileStep, if not 0, is a step to trace, as [Run.Profile] does.
	ProfileStep int

	// Monitor is the tag that picks the best checkpoint and drives EarlyStop and Plateau: of the test set if
	// there is one, else of training. Empty means "accuracy" if the model records it, else "loss".
	// Write "min:tag" or "max:tag" where the name does not say which way is better.
	Monitor string
	// MinDelta is the change that EarlyStop and Plateau require of an improvement.
	MinDelta float64
	// EarlyStop, if not 0, ends the run after that many evaluations without an improvement, not counting the warm-up.
	// Where the monitor is an accuracy, a lower loss is an improvement too. A rate that was to fall to 0 first does so.
	EarlyStop int
	// Plateau, if not 0, multiplies the learning rate by PlateauFactor after that many evaluations
	// without an improvement. A PlateauFactor of 0 means 0.1. The rate stays at a thousandth of its schedule or more.
	Plateau       int
	PlateauFactor float64
	// ClipNorm scales the gradients down to that global norm. 0 leaves that to the model, and +Inf turns it off.
	ClipNorm float64
	// EMA, if not 0, is the decay of a moving average of the weights, which evaluation, prediction and export use.
	EMA float64

	// Pretrained, a *pretrained.Model, gives the first weights of the trunk that its Features builds, and the scaling of "image".
	// The run records its revision, and stores frozen weights once. Give data.Options its Preprocessing or Tokenization.
	Pretrained Pretrained
	// InitFrom is a run directory, or an .npz or .safetensors file, of named weights to start from.
	InitFrom string
	// Freeze lists patterns, as for graphbuild's Variable.Matches, of variables that training leaves alone.
	Freeze []string

	// Device is "auto", "cpu", "gpu" or "gpu:N". Empty means "auto".
	Device string
	// Devices is the number of devices that share each batch. 0 means 1.
	Devices int
	// Precision is "float32", "mixed", "int16", "float16" or "bfloat16". Weights are always float32.
	// Empty or "auto" means "bfloat16" on a GPU from Ampere on, "int16" for a transformer on x86-64, and else "float32".
	// In a stored run it means what that was begun with.
	Precision string
	// XLA and NoXLA turn TensorFlow's compiler on and off. Without either, it is on for a GPU unless that is Deterministic.
	XLA, NoXLA bool
	// Deterministic makes a GPU give the same bits on every run, as a CPU does anyway, so that resuming is exact there too.
	// It is slower, and holds for the rest of the process.
	Deterministic bool
	// Threads is the number of CPU threads. 0 means all that the process may use. A process's first run fixes
	// the size of TensorFlow's own pool.
	Threads int
	// StockKernels turns graphtrain's own CPU kernels off.
	StockKernels bool

	// OnStep and OnEpoch are called after each step and each epoch, before any checkpoint that covers it.
	// An error ends training; [ErrStop] ends it as a success. They may call any method but Step, EndEpoch and Train.
	OnStep  func(run *Run, step StepResult) error
	OnEpoch func(run *Run, epoch EpochResult) error
	// OnNote receives what a person should know, such as a warning or what InitFrom loaded.
	// If it is nil, warnings go to the default logger of log/slog.
	OnNote func(note string)
}

// Flags fills in the defaults, and declares each field's flag: its check, its help, and whether it may differ on resume.
// It is for package cli.
func (c *Config) Flags() setting.Groups {
	c.Accumulate, c.Devices, c.EvalEvery = cmp.Or(c.Accumulate, 1), cmp.Or(c.Devices, 1), cmp.Or(c.EvalEvery, 1)
	c.Keep, c.PlateauFactor = cmp.Or(c.Keep, 3), cmp.Or(c.PlateauFactor, 0.1)
	const fixed, mayDiffer, forgotten = setting.Fixed, setting.MayDiffer, setting.Forgotten
	flag, whole, atLeast := setting.New, setting.Whole, setting.AtLeast
	return setting.Groups{
		"Run": {
			flag("epochs", whole(&c.Epochs, 1, maxEpochs), mayDiffer, "length of the run (default: the model's, or 10)"),
			flag("logdir", setting.Path(&c.Dir), forgotten, "the run's `directory` (default: a new runs/MODEL-TIME)"),
			flag("max-steps", atLeast(&c.MaxSteps, 1), forgotten, "stop at this step, and leave the schedule as it is"),
			flag("eval-every", atLeast(&c.EvalEvery, 1), mayDiffer, "epochs between evaluations; the last is always evaluated"),
			flag("checkpoint-every", setting.StepsOrDuration(&c.CheckpointSteps, &c.CheckpointInterval), mayDiffer,
				"steps, or a duration such as 10m, between checkpoints; one also ends each epoch"),
			flag("keep", atLeast(&c.Keep, 1), mayDiffer, "recent checkpoints to keep, besides the best"),
			flag("init-from", setting.Path(&c.InitFrom), fixed, "start from the weights in this `path`: a run, .npz or .safetensors"),
			flag("profile", atLeast(&c.ProfileStep, 1), forgotten, "trace this step, and print its costliest ops"),
		},
		"Step": {
			flag("batch-size", whole(&c.BatchSize, 1, maxBatch), fixed,
				"examples in a batch, over all devices and workers (default: 8 to 128, by the size of the data)"),
			flag("accumulate", whole(&c.Accumulate, 1, maxBatch), fixed, "batches in each step, whose gradients are averaged"),
			flag("seed", setting.Seed(&c.Seed), fixed,
				"seed for the first weights, shuffling, augmentation, dropout and the choice of test examples (default 0)"),
			flag("flip", setting.Switch(&c.Augment.Flip), fixed,
				"mirror half of the images; --flip=false turns it off (default: the model's)"),
			flag("shift", whole(&c.Augment.Shift, 0, 1<<15), fixed, "move images by up to this many pixels (default: the model's)"),
			flag("crop", setting.Fraction(&c.Augment.Crop, "0.5"), fixed,
				"take random crops of at least this share of each image's area; 0 turns that off (default: the model's)"),
			flag("jitter", setting.Fraction(&c.Augment.Jitter, "0.2"), fixed,
				"vary brightness, contrast and saturation by up to this share (default: the model's)"),
			flag("balance", setting.Switch(&c.Balance), fixed, "weight classes by their rarity, so that rare ones are predicted too"),
			flag("clip-norm", setting.NotNegative(&c.ClipNorm).ZeroAs(math.Inf(1)), fixed,
				"scale the gradients down to this global norm; 0 turns that off (default: the model's)"),
			flag("ema", setting.Fraction(&c.EMA, "0.999"), fixed,
				"decay of a moving average of the weights, for evaluation and export"),
			flag("freeze", setting.Repeated(&c.Freeze), fixed, "leave the variables that match this `pattern` alone; may be repeated"),
		},
		"Hardware": {
			flag("device", setting.Device(&c.Device), forgotten, "auto, cpu, gpu or gpu:N"),
			flag("devices", atLeast(&c.Devices, 1), forgotten, "devices that share each batch"),
			flag("precision", setting.Choice(&c.Precision, machine.AutoPrecision, "float32", "mixed", "int16", "float16", "bfloat16"), fixed,
				"float32, mixed, int16, float16 or bfloat16; auto is bfloat16 on a GPU from Ampere on, int16 for a transformer on x86-64, else float32"),
			flag("xla", setting.OnOrOff(&c.XLA, &c.NoXLA), forgotten,
				"compile each step into one program; --xla=false runs it op by op (default: on for a GPU)"),
			flag("deterministic", setting.Switch(&c.Deterministic), mayDiffer,
				"make a GPU give the same bits on every run, so that resuming is exact; slower"),
			flag("threads", whole(&c.Threads, 0, 1024), forgotten, "CPU threads (default: all that the process may use)"),
			flag("kernels", setting.Either(&c.StockKernels, "auto", "stock"), forgotten,
				"auto, or stock for TensorFlow's CPU kernels alone"),
		},
		"Best checkpoint, early stopping and plateaus": {
			flag("monitor", setting.Text(&c.Monitor), fixed,
				"the `tag` to judge by; min:TAG or max:TAG says which way is better (default: accuracy, else loss)"),
			flag("min-delta", setting.NotNegative(&c.MinDelta), fixed, "the least change that counts as an improvement"),
			flag("early-stop", atLeast(&c.EarlyStop, 0), fixed, "end the run after this many evaluations without an improvement"),
			flag("plateau", atLeast(&c.Plateau, 0), fixed,
				"lower the learning rate after this many evaluations without an improvement"),
			flag("plateau-factor", setting.Decimal(&c.PlateauFactor, "above 0 and below 1",
				func(x float64) bool { return x > 0 && x < 1 }),
				fixed, "what --plateau multiplies the learning rate by"),
		},
	}
}

// Origin holds the arguments of [data.Open] that gave a run its data.
type Origin struct {
	Source  string
	Options data.Options
}

// stored returns the origin as a manifest holds it, or nil for none.
func (o *Origin) stored() (*rundir.Origin, error) {
	if o == nil {
		return nil, nil
	}
	options, err := json.Marshal(o.Options)
	if err != nil {
		return nil, fmt.Errorf("Origin.Options: %w", err)
	}
	stored := &rundir.Origin{Source: o.Source, Options: options}
	if !utf8.ValidString(o.Source) || !utf8.ValidString(o.Options.EvalData) {
		stored.Paths = [][]byte{[]byte(o.Source), []byte(o.Options.EvalData)}
	}
	return stored, nil
}

// resolved returns the configuration with the defaults that do not depend on the run filled in, or the first thing wrong with it.
func (c Config) resolved() (Config, error) {
	c.Name = cmp.Or(c.Name, "model")
	if err := c.Flags().All().Check(); err != nil {
		return c, err
	}
	if c.TotalSteps < 0 {
		return c, &setting.Error{Name: "total-steps", Value: fmt.Sprint(c.TotalSteps), Reason: "it must be 0 or more"}
	}
	if c.Accumulate > maxBatch/max(cmp.Or(c.BatchSize, c.MaxBatchSize, usualBatchSize), 1) {
		return c, &setting.Error{Name: "accumulate", Value: fmt.Sprint(c.Accumulate), Reason: "a step must have at most 2^20 examples"}
	}
	for name, source := range map[string]data.Source{"training": c.Train, "test": c.Eval} {
		if source != nil && source.Len() == 0 {
			return c, fmt.Errorf("the %s set has no examples", name)
		}
	}
	if source := cmp.Or(c.Train, c.Eval); source != nil {
		c.Schema = new(source.Schema())
	}
	if c.Schema != nil {
		c.Schema = new(*c.Schema)
		c.Schema.Task = task.Of(c.Schema).Name()
	}
	if c.Pretrained != nil && c.Schema != nil {
		input := c.Pretrained.Input()
		if err := checkSameTokens(c.Schema, &input); err != nil {
			return c, fmt.Errorf("the data and %s %w", c.Pretrained, err)
		}
		c.Schema = withScalingOf(*c.Schema, input)
	}
	if c.Eval != nil {
		return c, checkAlike(*c.Schema, c.Eval.Schema())
	}
	return c, nil
}

// stepsPerEpoch is 0 without a training set.
func (c Config) stepsPerEpoch() int {
	if c.Train == nil {
		return 0
	}
	return 1 + (c.Train.Len()-1)/(c.BatchSize*c.Accumulate)
}

func (c Config) heldOutExamples() (count int) {
	if c.Eval != nil {
		return c.Eval.Len()
	}
	for _, fold := range c.Folds {
		count += len(fold.Test)
	}
	return count
}

// checkAlike refuses a test set whose examples would mean something else to the model.
func checkAlike(train, eval data.Schema) error {
	for _, want := range train.Fields {
		if got, ok := eval.Field(want.Name); ok && !slices.Equal(got.Shape, want.Shape) {
			return fmt.Errorf("%q has shape %v in the training set, but %v in the test set; give both the same",
				want.Name, words.Shape(want.Shape), words.Shape(got.Shape))
		}
	}
	if err := checkSameTokens(&train, &eval); err != nil {
		return fmt.Errorf("the training set and the test set %w", err)
	}
	// A test set that only numbers its classes may lack the last ones.
	for i, name := range eval.Classes[:min(len(eval.Classes), len(train.Classes))] {
		if !rundir.SameText(name, train.Classes[i]) {
			return fmt.Errorf("class %d is %.200q in the test set, but %.200q in the training set; give both the same list of classes",
				i, name, train.Classes[i])
		}
	}
	if n := len(train.Classes); n > 0 && len(eval.Classes) > n {
		return fmt.Errorf("the test set has the class %.200q, which is not among the training set's %d; "+
			"give both the same list of classes", eval.Classes[n], n)
	}
	return nil
}

func (r *Run) modelSetting() program.Setting {
	c := r.config
	s := settingFor(c.Schema)
	if c.Train != nil {
		s.Plan = program.Plan{Examples: c.Train.Len(), BatchSize: min(c.BatchSize*c.Accumulate, c.Train.Len()),
			Epochs: r.start.FirstEpochs}
	}
	s.TotalSteps, s.Seed, s.Options = c.TotalSteps, c.Seed, c.Options
	s.Freeze, s.ClipNorm, s.EMA, s.ClassWeights = c.Freeze, c.ClipNorm, c.EMA, r.classWeights
	s.NoDefaults = r.start.Hyperparameters != nil
	return s
}

func settingFor(schema *data.Schema) (s program.Setting) {
	if schema != nil {
		s.Task, s.Classes = task.Of(schema).Name(), len(schema.Classes)
		for _, f := range schema.Fields {
			s.Fields = append(s.Fields, program.Field(f))
		}
		s.Features = tableFeatures(*schema)
		if t := schema.Tokenization; t != nil {
			s.Vocabulary, s.MaxLength = t.Vocabulary, t.MaxLength
			s.Tokens = sync.OnceValues(func() ([]tensor.Token, error) { return tensor.Vocabulary(t) })
		}
	}
	return s
}
