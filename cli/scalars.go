package cli

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/summaries"
)

func newScalarsCommand() *cobra.Command {
	var query summaries.Query
	var format string
	cmd := &cobra.Command{
		Use:   "scalars DIR",
		Short: "Print the scalars in a directory of event files",
		Long: `Print every scalar in the TensorBoard event files under DIR, or in one event file.

It reads what this program, TensorFlow, Keras and PyTorch write, and needs no libtensorflow.
Points that a restart superseded are left out, as in TensorBoard, but nothing is sampled.`,
		Example: `  train scalars runs/resnet --run epochs/eval --tag epoch/accuracy
  train scalars runs --tag loss --format csv > losses.csv
  train scalars runs/resnet --run train --tag loss --follow`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return setting.Usagef("scalars takes one directory of event files, and got %d arguments", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			out, err := pointfmt.NewWriter(cmd.OutOrStdout(), format)
			if err != nil {
				return setting.Usagef("--format: %w", err)
			}
			for i, run := range query.Runs {
				query.Runs[i] = path.Clean(filepath.ToSlash(run)) // as the shell completes it: "./train/"
			}
			return printScalars(cmd, args[0], query, out)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&query.Runs, "run", nil,
		"read only this `directory` under DIR; may be repeated, and * stands for any text")
	flags.StringArrayVar(&query.Tags, "tag", nil, "print only this `tag`; may be repeated, and * stands for any text")
	flags.StringVar(&format, "format", "table", "table, csv or json")
	flags.BoolVar(&query.Follow, "follow", false, "keep printing new points until interrupted")
	flags.BoolVar(&query.Raw, "raw", false, "also print the points that a restart superseded")
	return cmd
}

func printScalars(cmd *cobra.Command, dir string, query summaries.Query, out *pointfmt.Writer) error {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	var writeErr, readErr error
	announced := false
	query.CaughtUp = func(notFound error) {
		if writeErr = out.Flush(); writeErr != nil {
			stop()
		}
		if notFound != nil && !announced {
			announced = true
			fmt.Fprintf(cmd.ErrOrStderr(), "Waiting: so far, %v\n", notFound)
		}
	}
	points := 0
	for point, err := range summaries.Scalars(ctx, dir, query) {
		if readErr = err; err != nil {
			break
		}
		if err := out.Write(&point); err != nil {
			return err
		}
		points++
	}
	if points == 0 && readErr != nil && ctx.Err() == nil {
		return readErr // with no header or "[]" that a script could take for a result
	}
	if points == 0 && readErr == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "The event files in %s hold no scalars.\n", words.Printable(dir))
	}
	return cmp.Or(writeErr, out.Close(), readErr)
}
