package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
)

type benchFlags struct {
	specFlags
	madeUp                madeUpData
	seconds               float64
	steps                 int
	json, eval, breakdown bool
}

// benchResult is the output of --json.
type benchResult struct {
	Model      string `json:"model"`
	Mode       string `json:"mode"`
	Machine    string `json:"machine"`
	Parameters int    `json:"parameters"`
	BatchSize  int    `json:"batch_size"`

	ExamplesPerSec float64 `json:"examples_per_sec"`
	Steps          int     `json:"steps"`
	Seconds        float64 `json:"seconds"`
	FirstStep      float64 `json:"first_step_s"`
	PeakMB         float64 `json:"peak_mb"`

	Early  *benchStretch `json:"early,omitempty"`
	Late   *benchStretch `json:"late,omitempty"`
	Shares *benchShares  `json:"share_of_step,omitempty"`
}

// benchStretch is a tenth of the timed steps, and the memory in use at its end.
type benchStretch struct {
	ExamplesPerSec float64 `json:"examples_per_sec"`
	MemoryMB       float64 `json:"memory_mb"`
}

func (a *app) newBenchCommand() *cobra.Command {
	flags := benchFlags{seconds: 10}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Time the real training step",
		Long: `Time the real training loop in a temporary directory, after a warm-up: with its input
pipeline, augmentation, summaries and each epoch's checkpoint, but without evaluation.

Without --data, the embedded sample is repeated to the length of all of Fashion-MNIST,
so that epochs end as often as in a full run. --input-shape and --classes make up
random examples instead.`,
		Example: fmt.Sprintf(`  train bench --model %s --seconds 20 --json
  train bench --input-shape 32x32x3 --batch-size 512 --kernels stock
  train bench --breakdown     # the share of the input and the summaries
  train bench --steps 50000   # speed and memory, early against late`, a.models[0].Name),
		Args: refuseArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := a.bench(cmd, &flags)
			if err != nil {
				return err
			}
			if flags.json || a.console.json {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
			}
			return result.print(cmd.OutOrStdout())
		},
	}
	group(cmd, "Benchmark", func(f *pflag.FlagSet) {
		withinADay := func(x float64) bool { return x > 0 && x <= 86400 }
		f.Var(setting.Decimal(&flags.seconds, "above 0, and at most 86400", withinADay), "seconds", "how long to measure")
		f.Var(setting.AtLeast(&flags.steps, 10), "steps", "measure this many steps instead, and compare the first tenth with the last")
		f.BoolVar(&flags.eval, "eval", false, "time evaluation instead of training")
		f.BoolVar(&flags.breakdown, "breakdown", false, "also measure the input pipeline and the summaries, as shares of a step")
		f.BoolVar(&flags.json, "json", false, "print one JSON object")
		flags.madeUp.register(f)
	})
	flags.register(cmd, a.models)
	return cmd
}

func (a *app) bench(cmd *cobra.Command, flags *benchFlags) (result benchResult, err error) {
	madeUp := flags.madeUp.given(cmd.Flags())
	switch {
	case madeUp && flags.data.source != "":
		return result, setting.Usagef("--input-shape and --classes make up data, so they cannot go with --data")
	case flags.steps > 0 && cmd.Flags().Changed("seconds"):
		return result, setting.Usagef("give --seconds or --steps, not both")
	case flags.eval && (flags.steps > 0 || flags.breakdown):
		return result, setting.Usagef("--steps and --breakdown measure training, so they cannot go with --eval")
	}
	if madeUp {
		flags.spec.Rows = flags.madeUp.MadeUp
	}
	j, err := flags.open(cmd, nil)
	if err != nil {
		return result, err
	}
	defer j.Close()
	config := j.Config
	if !madeUp && flags.data.source == "" {
		config.Train = data.Repeat(config.Train, fullSetExamples)
	}
	if config.Dir, err = os.MkdirTemp("", "graphtrain-bench-"); err != nil {
		return result, fmt.Errorf("%w; set TMPDIR to a directory that can be written to", err)
	}
	defer os.RemoveAll(config.Dir)
	config.Eval, config.Folds, config.Epochs, config.OnNote = nil, nil, 1<<24, a.console.note
	if flags.eval { // it takes no steps, so its batch need not fit in one
		config.Epochs, config.TotalSteps = 0, config.Epochs
	}
	return measure(cmd.Context(), j.Model, config, flags)
}

func measure(ctx context.Context, model gb.Model, config engine.Config, flags *benchFlags) (result benchResult, err error) {
	// Ending the context, unlike ErrStop, stops all workers of a job at the same step.
	timing, stop := context.WithCancel(ctx)
	defer stop()
	timer := &stepTimer{seconds: flags.seconds, steps: flags.steps, tracing: flags.breakdown, result: &result, stop: stop}
	config.OnStep = timer.step
	run, err := engine.OpenWith(ctx, model, config)
	if err != nil {
		return result, err
	}
	status := run.Status()
	config.BatchSize = status.BatchSize
	result = benchResult{
		Model: config.Name, Mode: "train", Machine: status.Machine, Parameters: status.Parameters, BatchSize: config.BatchSize,
	}
	if flags.eval {
		err = timeEvaluation(ctx, run, config, flags.seconds, &result)
	} else if err = run.Train(timing); errors.Is(err, context.Canceled) && ctx.Err() == nil && timer.timed.steps > 1 {
		err = nil
	}
	_, result.PeakMB = residentMB()
	if err = errors.Join(err, run.Close()); err == nil && len(timer.traced) > 0 {
		result.Shares, err = measureShares(ctx, config, timer)
	}
	return result, err
}

// stepTimer follows a run through its warm-up, the timed steps and any traced ones, and then stops it.
type stepTimer struct {
	// The measurement lasts for steps if that is not 0, and otherwise for seconds.
	seconds float64
	steps   int
	tracing bool
	result  *benchResult
	stop    func()

	warmUp, timed, late pace
	measured            bool
	traced              []engine.StepResult
}

func (t *stepTimer) step(run *engine.Run, s engine.StepResult) error {
	now := time.Now()
	if s.Step == 1 {
		t.result.FirstStep = sinceProcessStart()
	}
	// The first two steps each prepare a graph: with histograms, and without.
	if t.warmUp.steps < 2 || t.warmUp.seconds() < min(t.seconds/10, 1) {
		t.warmUp.add(now, s.Examples)
		t.timed = pace{}
		t.timed.add(now, 0)
		return nil
	}
	if t.measured = t.measured || t.count(now, s.Examples); !t.measured {
		return nil
	}
	if s.Profile != nil {
		t.traced = append(t.traced, s)
	}
	if t.tracing && len(t.traced) < tracedSteps {
		run.Profile()
	} else {
		t.stop()
	}
	return nil
}

// count adds a timed step, and reports whether it was the last.
func (t *stepTimer) count(now time.Time, examples int) bool {
	t.timed.add(now, examples)
	r, done := t.result, t.timed.steps-1
	r.ExamplesPerSec, r.Steps, r.Seconds = t.timed.rate(), done, t.timed.seconds()
	if t.steps == 0 {
		return r.Seconds >= t.seconds
	}
	tenth := t.steps / 10
	if done == tenth {
		memory, _ := residentMB()
		r.Early = &benchStretch{t.timed.rate(), memory}
	}
	if done >= t.steps-tenth {
		t.late.add(now, examples)
	}
	if done == t.steps {
		memory, _ := residentMB()
		r.Late = &benchStretch{t.late.rate(), memory}
	}
	return done == t.steps
}

// timeEvaluation times whole evaluations, each as long as Fashion-MNIST's if the time allows.
func timeEvaluation(ctx context.Context, run *engine.Run, config engine.Config, seconds float64, r *benchResult) error {
	evaluate := func(batches int) (float64, error) {
		began := time.Now()
		_, err := run.Evaluate(ctx, data.Repeat(config.Train, batches*config.BatchSize))
		return time.Since(began).Seconds(), err
	}
	if _, err := evaluate(1); err != nil {
		return err
	}
	r.Mode, r.FirstStep = "eval", sinceProcessStart()
	const trial = 4
	took, err := evaluate(trial)
	for perBatch := took / trial; err == nil && r.Seconds < 0.9*seconds; perBatch = r.Seconds / float64(r.Steps) {
		batches := 1 + min(int((seconds-r.Seconds)/perBatch), fullTestExamples/config.BatchSize)
		took, err = evaluate(batches)
		r.Steps, r.Seconds = r.Steps+batches, r.Seconds+took
	}
	r.ExamplesPerSec = float64(r.Steps*config.BatchSize) / r.Seconds
	return err
}

func (r benchResult) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "model\t%s, %s parameters, batch size %d\n", r.Model, words.Thousands(r.Parameters), r.BatchSize)
	fmt.Fprintf(table, "machine\t%s\n", r.Machine)
	fmt.Fprintf(table, "%s\t%s examples/s, %.2f ms a step, over %s\n",
		r.Mode, words.Rate(r.ExamplesPerSec), 1000*r.Seconds/float64(r.Steps), words.Count(r.Steps, "step"))
	fmt.Fprintf(table, "first step\t%.2f s after the process started\n", r.FirstStep)
	fmt.Fprintf(table, "peak memory\t%.0f MB\n", r.PeakMB)
	if r.Late != nil {
		fmt.Fprintf(table, "first tenth\t%s examples/s, %.1f MB\n", words.Rate(r.Early.ExamplesPerSec), r.Early.MemoryMB)
		fmt.Fprintf(table, "last tenth\t%s examples/s, %.1f MB\n", words.Rate(r.Late.ExamplesPerSec), r.Late.MemoryMB)
		fmt.Fprintf(table, "late / early\t%.3f of the time per example, %.3f of the memory\n",
			r.Early.ExamplesPerSec/r.Late.ExamplesPerSec, r.Late.MemoryMB/r.Early.MemoryMB)
	}
	if r.Shares != nil {
		fmt.Fprintf(table, "input\t%.2f%% of a step\nsummaries\t%.2f%% of a step\n", 100*r.Shares.Input, 100*r.Shares.Summaries)
	}
	return table.Flush()
}
