package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
)

func (a *app) newGraphCommand() *cobra.Command {
	var (
		flags  specFlags
		shape  madeUpData
		config engine.GraphConfig
		mode   string
	)
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Print a model's layers, and write its graph without training",
		Long: `Print a model's layers with their output shapes and parameter counts. With --logdir,
also write its graph, in stock TensorFlow ops. It needs no data and runs no step.`,
		Example: fmt.Sprintf(`  train graph --model %s --logdir runs/graph
  train graph --input-shape 32x32x3 --classes 100
  train graph --mode predict --format pbtxt --logdir graphs`, a.models[0].Name),
		Args: refuseArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("format") && config.Dir == "" {
				return setting.Usagef("--format needs --logdir, the directory to write to")
			}
			flags.spec.Rows = shape.MadeUp
			j, err := flags.open(cmd, a.console.note)
			if err != nil {
				return err
			}
			config.Options, config.Mode = j.Config.Options, map[string]gb.Mode{"train": gb.Train, "eval": gb.Eval, "predict": gb.Predict}[mode]
			// Otherwise the model may declare inputs of its own.
			if schema := j.Config.Train.Schema(); shape.given(cmd.Flags()) || j.Config.Pretrained != nil || schema.Tokenization != nil {
				config.Schema = &schema
			}
			description, err := engine.ExportGraphWith(j.Model, config)
			if err != nil {
				return err
			}
			if err := printLayers(cmd.OutOrStdout(), description); err != nil {
				return err
			}
			if config.Format != "events" {
				a.console.note("Wrote " + pointfmt.Printable(description.Path))
			} else if config.Dir != "" {
				a.console.note("To see the graph:\n  " + tensorBoardCommand(description.Path))
			}
			return nil
		},
	}
	group(cmd, "Graph", func(flags *pflag.FlagSet) {
		flags.Var(setting.Path(&config.Dir), "logdir", "write the graph into this `directory`")
		flags.Var(setting.Choice(&mode, "train", "eval", "predict"), "mode", "the graph to write: train, eval or predict")
		flags.Var(setting.Choice(&config.Format, "events", "pb", "pbtxt"), "format",
			"events for TensorBoard, or pb or pbtxt for a GraphDef")
		shape.register(flags)
	})
	flags.registerModel(cmd, a.models)
	return cmd
}

func printLayers(out io.Writer, d *engine.Description) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	width := max(len("parameters"), len(words.Thousands(d.Parameters)))
	row := func(name, shape, parameters string) {
		fmt.Fprintf(table, "%s\t%s\t%*s\n", name, shape, width, parameters)
	}
	row("layer", "output shape", "parameters")
	for _, layer := range d.Layers {
		// Indentation shows that a scope's count includes those inside it. The full path is what --freeze takes.
		indent := strings.Repeat("  ", strings.Count(layer.Name, "/"))
		row(indent+pointfmt.Printable(layer.Name), describeLayerShape(layer.Shape), words.Thousands(layer.Parameters))
	}
	row("total", "", words.Thousands(d.Parameters))
	return table.Flush()
}

func describeLayerShape(shape []int) string {
	dims := make([]string, len(shape))
	for i, n := range shape {
		if dims[i] = strconv.Itoa(n); n < 0 {
			dims[i] = "N"
		}
	}
	return "[" + strings.Join(dims, ", ") + "]"
}
