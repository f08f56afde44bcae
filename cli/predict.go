package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/task"
)

func newPredictCommand() *cobra.Command {
	var (
		load           loadFlags
		files          dataFlags
		format, id     string
		top, batchSize = 1, 128
	)
	cmd := &cobra.Command{
		Use:   "predict RUN FILE...",
		Short: "Print a trained model's predictions for files",
		Long: `Print a class name and its probability, or the model's values, for each example in the files and directories.

They may be in any format that training reads, and get the run's preprocessing. Labels in them are ignored.
For a model of text, a file of plain text is one example, and with no FILE, or -, so is each line of standard input.
RUN is a run directory, which may still be training, or a SavedModel.
CSV and JSON have the probability of every class, and JSON has the model's other outputs too.`,
		Example: `  train predict runs/photos cat.jpg more-photos/ --top 3
  train predict runs/houses new.csv --id Id --format csv > prices.csv
  echo "My card has not arrived" | train predict runs/tickets
  train predict serving/photos cat.jpg --format json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			noFiles := setting.Usagef("predict takes a run directory, and then the files or directories to predict for")
			if len(args) == 0 || len(args) == 1 && !isDirectory(args[0]) {
				return noFiles
			}
			options, err := files.readOptions(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			model, err := load.open(cmd, args[0])
			if err != nil {
				return err
			}
			defer model.Close()
			out := newRecordWriter(cmd, format)
			var ids []string
			label := cmp.Or(model.Trained.Info().Schema, &data.Schema{}).LabelName
			write := func(predictions []task.Prediction) error {
				records := make([]task.Record, len(predictions))
				for i := range predictions {
					if records[i] = predictions[i].Record(out.format, top); ids != nil && out.format == task.JSON {
						records[i] = slices.Insert(records[i], 1, task.Field{Name: "id", Value: ids[out.written+i]})
					} else if ids != nil {
						records[i][0] = task.Field{Name: id, Value: ids[out.written+i]}
						if answer := &records[i][1]; out.format == task.CSV && label != "" && slices.Contains([]string{"class", "values", "labels"}, answer.Name) {
							answer.Name = label // as Kaggle's sample files have it
						}
					}
				}
				return out.write(records)
			}
			schema := model.Trained.Info().Schema
			switch lines := schema != nil && schema.Tokenization != nil && (len(args) == 1 || len(args) == 2 && args[1] == "-"); {
			case lines && (schema.Columns != nil || id != ""):
				return setting.Usagef("lines of standard input have only a text, and no other column for the model or for --id; give a table")
			case lines:
				err = predictLines(cmd, model, batchSize, write)
				return cmp.Or(err, out.close(err == nil))
			case len(args) == 1:
				return noFiles
			}
			inputs, err := model.OpenInputs(cmd.Context(), args[1:], options)
			if err != nil {
				return err
			}
			defer inputs.Close()
			if id != "" {
				if ids, err = inputs.Column(id); err != nil {
					return fmt.Errorf("--id: %w", err)
				}
			}
			err = model.PredictAll(cmd.Context(), inputs, batchSize, write)
			return cmp.Or(err, out.close(err == nil))
		},
	}
	flags := cmd.Flags()
	flags.Var(setting.Choice(&format, "table", "csv", "json"), "format", "table, csv or json")
	flags.Var(setting.Text(&id), "id", "copy this `column` of a table to the output, to name each row by")
	flags.Var(setting.AtLeast(&top, 1), "top", "show this many of the likeliest classes")
	flags.Var(setting.Whole(&batchSize, 1, 1<<20), "batch-size", "examples computed at once")
	load.register(flags)
	files.registerReading(flags)
	return cmd
}
