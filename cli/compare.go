package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

func newCompareCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "compare DIR...",
		Short: "List runs with the settings that differ, and their scores",
		Long: `List every run under each DIR, best first, with the settings that differ
and the best and last value of what each run monitors. It needs no libtensorflow.`,
		Example: `  train compare runs
  train compare runs/lr-* --format csv > sweep.csv`,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if len(dirs) == 0 {
				return setting.Usagef("compare needs at least one run, or a directory that holds runs")
			}
			records, unreadable := job.Compare(cmd.Context(), dirs, task.Format(format), notesTo(cmd))
			return errors.Join(unreadable, newRecordWriter(cmd, format).writeAll(records))
		},
	}
	cmd.Flags().Var(setting.Choice(&format, "table", "csv", "json"), "format", "table, csv or json")
	return cmd
}
