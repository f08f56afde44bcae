package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/task"
)

func newPredictCommand() *cobra.Command {
	var (
		in     inputFlags
		format string
		top    = 1
	)
	cmd := &cobra.Command{
		Use:   "predict MODEL FILE...",
		Short: "Print a trained model's predictions for files",
		Long: `Print a class name and its probability, or the model's values, for each example in the files and directories.

They may be in any format that training reads, and get the model's preprocessing. Labels in them are ignored.
For a model of text, a file of plain text is one example, and with no FILE, or -, so is each line of standard input.
MODEL is a run directory, which may still be training, a SavedModel, or a published model's folder or Hugging Face name.
A run with --horizon forecasts what follows its own data, or the series in the files.
CSV and JSON have the probability of every class, and JSON has the model's other outputs too.`,
		Example: `  train predict runs/photos cat.jpg more-photos/ --top 3
  train predict runs/houses new.csv --id Id --format csv > prices.csv
  echo "My card has not arrived" | train predict runs/tickets
  train predict microsoft/resnet-50 cat.jpg --format json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return in.writeRecords(cmd, args, newRecordWriter(cmd, format), top)
		},
	}
	flags := cmd.Flags()
	flags.Var(setting.Choice(&format, "table", "csv", "json"), "format", "table, csv or json")
	flags.Var(setting.AtLeast(&top, 1), "top", "show this many of the likeliest classes")
	in.register(flags)
	return cmd
}

// inputFlags are the flags of the commands that give a model files or lines.
type inputFlags struct {
	load      loadFlags
	files     dataFlags
	id        string
	batchSize int
}

func (f *inputFlags) register(flags *pflag.FlagSet) {
	f.batchSize = 128
	flags.Var(setting.Text(&f.id), "id", "copy this `column` of a table to the output, to name each row by")
	flags.Var(setting.Whole(&f.batchSize, 1, 1<<20), "batch-size", "the most examples computed at once")
	f.load.register(flags)
	f.files.registerReading(flags)
}

func (f *inputFlags) writeRecords(cmd *cobra.Command, args []string, out *recordWriter, top int) error {
	err := f.predict(cmd, args, out, func(predictions []task.Prediction, ids []string, label string) error {
		records := make([]task.Record, len(predictions))
		for i := range predictions {
			if records[i] = predictions[i].Record(out.format, top); ids != nil && out.format == task.JSON {
				records[i] = slices.Insert(records[i], 1, task.Field{Name: "id", Value: ids[out.written+i]})
			} else if ids != nil {
				records[i][0] = task.Field{Name: f.id, Value: ids[out.written+i]}
			}
			answer := &records[i][min(1, len(records[i])-1)]
			forKaggle := out.format == task.CSV && ids != nil && slices.Contains([]string{"class", "values", "labels"}, answer.Name)
			if label != "" && (forKaggle || out.format == task.Table && answer.Name == "values") {
				answer.Name = label
			}
		}
		return out.write(records)
	})
	return cmp.Or(err, out.close(err == nil))
}

// predict loads the model that args start with, and passes write each batch of its answers for the rest,
// with all their ids and the name of its label. A forecast goes to out instead, unless that is nil.
func (f *inputFlags) predict(cmd *cobra.Command, args []string, out *recordWriter,
	write func(_ []task.Prediction, ids []string, label string) error) error {
	noFiles := setting.Usagef("%s takes a run directory or another model, and then the files or directories to predict for", cmd.Name())
	if len(args) == 0 || len(args) == 1 && isFile(args[0]) {
		return noFiles
	}
	options, err := f.files.readOptions(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	model, err := f.load.open(cmd, args[0])
	if err != nil {
		return err
	}
	defer model.Close()
	var ids []string
	schema := cmp.Or(model.Trained.Info().Schema, &data.Schema{})
	each := func(predictions []task.Prediction) error { return write(predictions, ids, schema.LabelName) }
	switch lines := schema.Tokenization != nil && (len(args) == 1 || len(args) == 2 && args[1] == "-"); {
	case schema.Forecast != nil && out != nil:
		return f.forecast(cmd, model, args[1:], options, out)
	case lines && (schema.Columns != nil || f.id != ""):
		return setting.Usagef("lines of standard input have only a text, and no other column for the model or for --id; give a table")
	case lines:
		return predictLines(cmd, model, f.batchSize, each)
	case len(args) == 1:
		return noFiles
	case schema.Tokenization != nil:
		if err := refuseTextAsFile(args[1:], "give it on standard input, as with echo"); err != nil {
			return err
		}
	}
	inputs, err := model.OpenInputs(cmd.Context(), args[1:], options)
	if err != nil {
		return err
	}
	defer inputs.Close()
	if f.id != "" {
		if ids, err = inputs.Column(f.id); err != nil {
			return fmt.Errorf("--id: %w", err)
		}
	}
	return model.PredictAll(cmd.Context(), inputs, f.batchSize, each)
}
