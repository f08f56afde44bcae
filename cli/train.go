package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/cluster"
)

func (a *app) newTrainCommand() *cobra.Command {
	var flags stepFlags
	cmd := &cobra.Command{
		Use:   strings.ReplaceAll(a.name, " ", "_"), // cobra takes the first word
		Short: "Train a model",
		Long: `Train a model, and record all that it declares for TensorBoard.
With a --logdir that holds a run, it goes on with that run and its settings, exactly.

A flag can also come from a variable, such as GRAPHTRAIN_BATCH_SIZE, or from a
--config file. The command line wins over variables, and they over the file.`,
		Example: fmt.Sprintf(`  train --model %s --epochs 10
  train --data photos/ --pretrained timm/resnet18.a1_in1k --logdir runs/photos
  train --logdir runs/photos --epochs 20
  train --config job.yaml --log-format json`, a.models[0].Name),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.train(cmd, &flags) },
	}
	flags.config.Epochs = 10
	settings := flags.config.Flags()
	group(cmd, "Run", settings["Run"].Register)
	flags.register(cmd, a.models)
	const judging = "Best checkpoint, early stopping and plateaus"
	group(cmd, judging, settings[judging].Register)
	return cmd
}

func (a *app) train(cmd *cobra.Command, flags *stepFlags) error {
	if err := cluster.Prepare(); err != nil {
		return err
	}
	if err := a.applyStoredRun(cmd.Flags(), flags); err != nil {
		return err
	}
	if err := a.usePretrained(cmd, flags); err != nil {
		return a.notStarted(err)
	}
	if err := flags.check(cmd.Flags()); err != nil {
		return err
	}
	// An unset shell variable must not quietly train on the sample, or start a run that cannot be found again.
	for name, value := range map[string]string{"logdir": flags.config.Dir, "data": flags.data.source,
		"pretrained": flags.pretrained.name} {
		if value == "" && cmd.Flags().Changed(name) && len(flags.model.modelsWith(name)) == 0 {
			return usageErrorf("%s is empty; give a path, or leave it out", a.describeFlag(name))
		}
	}
	surviveClosedPipes()
	set, err := flags.openData(cmd)
	if errors.Is(err, os.ErrNotExist) && flags.data.source != "" && !cmd.Flags().Changed("data") {
		err = fmt.Errorf("cannot open the run's own data; if it has moved, give --data with its new place: %w", err)
	}
	if err != nil {
		return a.notStarted(err)
	}
	defer set.Close()
	for _, note := range set.Notes {
		a.console.note(note)
	}
	model, config, err := flags.resolve(cmd.Flags(), set.Train, a.console.note)
	if err != nil {
		return err
	}
	if advice := pretrainedAdvice(flags.data.source, set.Train); advice != "" && config.Pretrained == nil && config.InitFrom == "" {
		a.console.note(advice)
	}
	if _, given := config.Options["bn-momentum"]; given && a.origins["bn-momentum"] == "" {
		a.console.note("In a new run, --bn-momentum changes no result: batch norm's statistics are measured afresh.")
	}
	config.Train, config.Eval = set.Train, set.Eval
	config.Origin = &engine.Origin{Source: absoluteSource(flags.data.source), Options: flags.data.options}
	config.Origin.Options.EvalData = absoluteSource(flags.data.options.EvalData)
	return a.runTraining(cmd.Context(), model, config)
}

func (a *app) runTraining(ctx context.Context, model gb.Model, config engine.Config) error {
	report := &trainingReport{console: a.console, program: a.name, config: config}
	config.OnStep, config.OnEpoch, config.OnNote = report.step, report.epoch, a.console.note
	run, err := engine.OpenWith(ctx, model, config)
	if err != nil {
		return a.notStarted(err)
	}
	report.begin(run.Status())

	announced := make(chan struct{})
	stopAnnouncing := context.AfterFunc(ctx, func() {
		defer close(announced)
		a.console.progress("stopping", "Stopping after this step, with a checkpoint. A second signal exits at once.", nil)
	})
	err = run.Train(ctx)
	if !stopAnnouncing() {
		<-announced
	}
	stopped := errors.Is(err, context.Canceled)
	if closing := run.Close(); closing != nil && stopped {
		return closing // a stop that was not saved is a failure
	} else if closing != nil {
		return errors.Join(err, closing)
	}
	status := run.Status()
	if stopped {
		report.stopped(status, ctx.Err() == nil, a.resumeCommand(config.Dir, status.Dir))
	} else if err == nil {
		report.end(ctx, status)
	}
	return err
}

// notStarted says so if err is a signal's, which is otherwise not reported.
func (a *app) notStarted(err error) error {
	if errors.Is(err, context.Canceled) {
		a.console.note("Stopped before training began.")
	}
	return err
}

func (a *app) resumeCommand(givenDir, dir string) string {
	words := append([]string{os.Args[0]}, a.args...)
	if givenDir == "" {
		words = append(words, "--logdir", dir)
	}
	return shellCommand(words...)
}

// absoluteSource lets a run find its data from any directory. Names such as "mnist" stay as they are.
func absoluteSource(source string) string {
	if _, err := os.Stat(source); err == nil || strings.ContainsAny(source, "*?[") {
		if absolute, err := filepath.Abs(source); err == nil {
			return absolute
		}
	}
	return source
}
