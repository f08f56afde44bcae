package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/cluster"
)

func (a *app) newTrainCommand() *cobra.Command {
	var flags specFlags
	cmd := &cobra.Command{
		Use:   strings.ReplaceAll(a.name, " ", "_"), // cobra takes the first word
		Short: "Train a model",
		Long: `Train a neural network on a table, texts or photos, and say how good it is.
Name the data, and the rest has defaults. Give the same --logdir again to resume.`,
		Example: fmt.Sprintf(`  train --data customers.csv --label churn --logdir runs/churn
  train predict runs/churn new-customers.csv
  train --data photos/ --pretrained facebook/dinov2-small
  train --model %s --epochs 10`, a.models[0].Name),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.train(cmd, &flags) },
	}
	settings := flags.spec.Training.Flags()
	group(cmd, "Run", settings["Run"].Register)
	flags.register(cmd, a.models)
	const judging = "Best checkpoint, early stopping and plateaus"
	group(cmd, judging, settings[judging].Register)
	return cmd
}

func (a *app) train(cmd *cobra.Command, flags *specFlags) error {
	if err := cluster.Prepare(); err != nil {
		return err
	}
	surviveClosedPipes()
	ctx := cmd.Context()
	j, err := flags.open(cmd, a.console.note)
	if err != nil {
		return a.notStarted(err)
	}
	defer j.Close()
	report := &trainingReport{console: a.console, program: a.name, config: j.Config}
	announced, stopAnnouncing := make(chan struct{}), func() bool { return true }
	j.Config.OnStep, j.Config.OnEpoch, j.OnStart = report.step, report.epoch, func(s engine.Status) {
		report.begin(s)
		stopAnnouncing = context.AfterFunc(ctx, func() {
			defer close(announced)
			a.console.progress("stopping", "Stopping after this step, with a checkpoint. A second signal exits at once.", nil)
		})
	}
	result, err := j.Train(ctx)
	if !stopAnnouncing() {
		<-announced
	}
	switch {
	case result == nil:
		return a.notStarted(err)
	case errors.Is(err, context.Canceled):
		report.stopped(result.Status, ctx.Err() == nil, a.resumeCommand(j.Config.Dir, result.Dir))
	case err == nil:
		report.end(result)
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
