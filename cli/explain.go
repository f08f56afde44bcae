package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/cli/internal/chart"
	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

func newExplainCommand() *cobra.Command {
	var (
		load            loadFlags
		files           dataFlags
		format, picture string
		top             = 5
	)
	cmd := &cobra.Command{
		Use:   "explain RUN [FILE...]",
		Short: "Rank a table's columns, or show what moved each prediction",
		Long: `Without a FILE, rank a table's columns by how much held-out score is lost when each is shuffled.
With files of rows or texts, list the columns or words that moved each prediction most. An effect is a change in the
probability of the predicted class, or in the predicted number. With -, each line of standard input is a text.`,
		Example: `  train explain runs/churn
  train explain runs/churn --plot columns.png
  train explain runs/churn new.csv --format csv
  echo "My card has not arrived" | train explain runs/tickets -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := files.readOptions(cmd.ErrOrStderr())
			switch {
			case len(args) == 0:
				return setting.Usagef("explain takes a run directory, and then any files to explain")
			case len(args) > 1 && (picture != "" || files.source != ""):
				return setting.Usagef("--plot and --data are for ranking the columns, so they go with no FILE")
			case err == nil && picture != "":
				_, err = pictureFormat("plot", picture)
			}
			if err != nil {
				return err
			}
			model, err := load.open(cmd, args[0])
			if err != nil {
				return err
			}
			defer model.Close()
			out := newRecordWriter(cmd, format)
			if len(args) > 1 {
				err = explainInputs(cmd, model, args[1:], options, top, out)
				return cmp.Or(err, out.close(err == nil))
			}
			ranking, err := model.Importances(cmd.Context(), files.source, options)
			if err != nil {
				return err
			}
			var records []task.Record
			var names []string
			var drops []float64
			for _, c := range ranking {
				record := task.NewRecord("column", c.Column, "importance", out.rounded(c.Drop))
				if out.format != task.Table {
					record = record.With("score", c.Tag)
				}
				records, names, drops = append(records, record), append(names, c.Column), append(drops, c.Drop)
			}
			out.note("A column's importance is how much worse the " + ranking[0].Tag + " gets when its values are shuffled.")
			if err := out.writeAll(records); err != nil || picture == "" {
				return err
			}
			return writePicture(cmd, "plot", picture, func(format string) ([]byte, error) {
				return chart.Bars("what each column is worth", ranking[0].Tag+" lost when it is shuffled", names, drops, format)
			})
		},
	}
	flags := cmd.Flags()
	flags.Var(setting.Choice(&format, "table", "csv", "json"), "format", "table, csv or json")
	flags.Var(setting.Path(&picture), "plot", "draw the ranking in this PNG or SVG `file`")
	flags.Var(setting.Path(&files.source), "data", "rank on the labelled examples at this `path` (default: the run's held-out ones)")
	flags.Var(setting.AtLeast(&top, 1), "top", "list this many columns or words for each prediction")
	load.register(flags)
	files.registerReading(flags)
	return cmd
}

func explainInputs(cmd *cobra.Command, model *job.Model, paths []string, options data.Options, top int, out *recordWriter) (err error) {
	var inputs data.Source
	name, cell := func(index int) string { return fmt.Sprint("stdin:", index+1) }, func(string, int) string { return "" }
	if schema := model.Trained.Info().Schema; paths[0] == "-" && schema != nil && schema.Tokenization != nil && schema.Columns == nil {
		var tokens [][]int32
		lines, failure := readLines(cmd.Context(), cmd.InOrStdin(), 1)
		for line := range lines {
			ids, _, encoding := schema.Tokenization.Encode(line)
			tokens, err = append(tokens, ids), cmp.Or(err, encoding)
		}
		if err = cmp.Or(err, <-failure); err != nil || tokens == nil {
			return err
		}
		inputs, err = data.FromTensors(data.Batch{tensor.TokensField: data.Ragged(tokens)})
	} else {
		files, err := model.OpenInputs(cmd.Context(), paths, options)
		if err != nil {
			return err
		}
		defer files.Close()
		cells := map[string][]string{}
		inputs, name, cell = files, files.Name, func(column string, index int) string {
			if cells[column] == nil {
				cells[column], _ = files.Column(column) // a folder of texts has none
			}
			return strings.Join(cells[column][min(index, len(cells[column])):min(index+1, len(cells[column]))], "")
		}
	}
	const alignedTogether = 200
	var records []task.Record
	err = cmp.Or(err, model.Explain(cmd.Context(), inputs, func(index int, e job.Explanation) (err error) {
		for _, effect := range e.Effects[:min(top, len(e.Effects))] {
			if effect.Word == "" {
				effect.Word = cell(effect.Column, index)
			}
			record := task.NewRecord("input", name(index))
			if e.Label != "" {
				record = record.With("label", e.Label)
			}
			records = append(records, record.With("prediction", e.Prediction,
				"column", effect.Column, "value", effect.Word, "effect", out.rounded(effect.Size)))
		}
		if len(records) >= alignedTogether {
			records, err = nil, out.write(records)
		}
		return err
	}))
	return cmp.Or(err, out.write(records))
}
