package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/cli/internal/chart"
	"github.com/graphtrain/graphtrain/cli/internal/contactsheet"
	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/task"
)

func newEvalCommand() *cobra.Command {
	var (
		load     loadFlags
		files    dataFlags
		asJSON   bool
		mistakes int
		picture  string
		sheet    string
	)
	cmd := &cobra.Command{
		Use:   "eval RUN",
		Short: "Measure a trained model on its test set, or on other data",
		Long: `Print a run's loss, accuracy and other scalars, figures for each class, and the confusion matrix.

Without --data, the examples are the run's own test set. With it, they are that data's test split, or all of it
if it has none, read with the run's classes and preprocessing. The run may still be training.`,
		Example: `  train eval runs/resnet
  train eval runs/resnet --checkpoint best --json
  train eval runs/photos --data more-photos/
  train eval runs/photos --mistakes 24 --contact-sheet mistakes.png`,
		Args: oneRunDirectory,
		RunE: func(cmd *cobra.Command, args []string) error {
			if sheet != "" {
				mistakes = cmp.Or(mistakes, defaultMistakesOnSheet)
				if err := checkSheetOfMistakes(sheet, mistakes); err != nil {
					return err
				}
			}
			options, err := files.readOptions(cmd.ErrOrStderr())
			if err == nil && picture != "" {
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
			set, err := model.OpenTestSet(cmd.Context(), files.source, options)
			if err != nil {
				return err
			}
			defer set.Close()
			if _, ok := set.Eval.Schema().Field("image"); !ok && sheet != "" {
				return errors.New("--contact-sheet needs images, and this run has none; --mistakes lists its rows")
			}
			e, err := model.Evaluate(cmd.Context(), set.Eval)
			if err != nil {
				return err
			}
			report := newEvalReport(model.Trained.Info(), e)
			if mistakes > 0 {
				if report.worst, err = e.Mistakes(); err != nil {
					return err
				}
				report.wrong, report.worst = len(report.worst), report.worst[:min(mistakes, len(report.worst))]
			}
			out := bufio.NewWriter(cmd.OutOrStdout())
			if asJSON {
				report.writeJSON(out)
			} else {
				report.writeText(out)
			}
			if err = out.Flush(); err == nil && picture != "" {
				err = writePicture(cmd, "plot", picture, func(format string) ([]byte, error) {
					charts := task.Charts(cmp.Or(model.Trained.Info().Schema, new(e.Source.Schema())), e.Outcomes)
					if report.series != nil {
						charts = report.seriesCharts()
					}
					if e.Confusion == nil && e.ByClass != nil {
						return report.drawF1(format)
					} else if charts == nil && e.Confusion == nil {
						return nil, errors.New("--plot draws a classifier, a regression or a forecast, at its last epoch; the command plot draws any run's curves")
					}
					return chart.Evaluation(report.names, e.Confusion, charts, format)
				})
			}
			if err != nil || sheet == "" {
				return err
			}
			return drawMistakes(sheet, report, e.Source, notesTo(cmd))
		},
	}
	flags := cmd.Flags()
	flags.Var(setting.Path(&files.source), "data", "a `path`, or fashion-mnist, mnist or cifar10 (default: the run's own test set)")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")
	flags.Var(setting.AtLeast(&mistakes, 1), "mistakes", "also list this many of the examples that the model gets most wrong")
	flags.Var(setting.Path(&picture), "plot", "draw the results, such as the confusion matrix or predicted against actual, in this PNG or SVG `file`")
	flags.Var(setting.Path(&sheet), "contact-sheet",
		fmt.Sprintf("draw the photos that it gets most wrong in this PNG `file`: %d, or as many as --mistakes", defaultMistakesOnSheet))
	load.register(flags)
	files.registerReading(flags)
	return cmd
}

func checkSheetOfMistakes(path string, count int) error {
	if !strings.EqualFold(filepath.Ext(path), ".png") {
		return setting.Usagef("--contact-sheet writes a PNG: give a name that ends in .png")
	}
	if count > mostMistakesOnSheet {
		return setting.Usagef("a contact sheet holds at most %d images; ask for fewer --mistakes", mostMistakesOnSheet)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil { // known before a long evaluation
		return fmt.Errorf("--contact-sheet: %w; make that folder, or choose another", err)
	}
	return nil
}

const defaultMistakesOnSheet, mostMistakesOnSheet = 32, 256

func drawMistakes(path string, report *evalReport, source data.Source, note func(string)) error {
	if report.wrong == 0 {
		note("warning: there is no mistake to draw, so " + path + " was not written")
		return nil
	}
	schema := source.Schema()
	image, _ := schema.Field("image")
	images := data.Zeros(image.DType, append([]int{len(report.worst)}, image.Shape...)...)
	for i, example := range report.worst {
		into := data.Batch{}
		for _, f := range schema.Fields {
			into[f.Name] = data.Zeros(f.DType, f.Shape...)
		}
		if err := source.Read(example, into); err != nil {
			return err
		}
		copy(images.Rows(i, i+1).Bytes(), into["image"].Bytes())
	}
	cells, text := contactsheet.Cells(images), &recordWriter{format: task.Table}
	for i, example := range report.worst {
		record := report.Describe(example, task.Table)
		guess := text.cell(record[2].Value)
		if p, ok := record[min(3, len(record)-1)].Value.(task.Probability); ok {
			guess = fmt.Sprintf("%.0f%% %s", 100*p, guess) // a long name loses its end
		}
		cells[i].Caption, cells[i].Notes = "true: "+text.cell(record[1].Value), []string{"guess: " + guess, filepath.Base(data.Name(source, example))}
	}
	if err := contactsheet.Write(path, cells); err != nil {
		return err
	}
	note("Wrote " + path)
	return nil
}
