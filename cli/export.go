package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
)

func newExportCommand() *cobra.Command {
	var (
		load        = loadFlags{config: engine.LoadConfig{Device: "cpu", StockKernels: true}} // nothing is computed
		out, format string
	)
	cmd := &cobra.Command{
		Use:   "export RUN --out DIR",
		Short: "Write a trained model as a SavedModel, or for timm or transformers",
		Long: `Write a run's model as a SavedModel of stock TensorFlow ops, and print its directory.

That is DIR/1, or the next number after those in DIR: TensorFlow Serving's layout. Normalisation is inside
the graph. For images, the signature serving_default takes "image" (float32, N×H×W×C, from 0 to 255), and
the signature raw takes "image_bytes": encoded files, which it prepares as predict does.
For text it takes "tokens" and "tokens_lengths", and the tokenizer is assets.extra/tokenizer.json.

With --format huggingface, a run made with --pretrained becomes a folder that the model's own library loads,
with any adapters merged. With --format peft, the folder has only the adapters and the head.`,
		Example: `  train export runs/resnet --out serving/resnet
  train export runs/resnet --out serving/resnet --checkpoint best
  train export runs/photos --out my-model --format huggingface`,
		Args: oneRunDirectory,
		RunE: func(cmd *cobra.Command, args []string) error {
			if out == "" {
				return setting.Usagef("export needs --out, the directory to write to")
			}
			if err := refuseConvertedFormats(out); err != nil {
				return err
			}
			model, err := load.open(cmd, args[0])
			if err != nil {
				return err
			}
			defer model.Close()
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			dir := out
			if format != "savedmodel" {
				err = model.ExportPretrained(out, format == "peft")
			} else {
				dir, err = model.Trained.Export(out)
			}
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "exported %s\n", describeLoaded(model.Trained.Info()))
			if format == "savedmodel" {
				noteCarried(model.OnNote, tensor.CarriedBy(model.Trained.Info().Schema))
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), pointfmt.Printable(dir))
			return err
		},
	}
	cmd.Flags().Var(setting.Path(&out), "out", "the `directory` to write to; a SavedModel becomes its next numbered version")
	cmd.Flags().Var(setting.Choice(&format, "savedmodel", "huggingface", "peft"), "format",
		"savedmodel, huggingface for timm or transformers, or peft for the adapters of --tune lora")
	load.registerCheckpoint(cmd.Flags())
	return cmd
}

func noteCarried(note func(string), carried tensor.Carried) {
	tell := func(what string, columns []string) {
		if len(columns) > 0 {
			note(what + words.List(columns))
		}
	}
	tell("the export lists every value of these columns: ", carried.Categories)
	tell("the export holds the least, the greatest and some other values of these columns: ", carried.Quantiles)
	tell("unless the model is pretrained, the export gives away the words of these columns, even rare ones: ", carried.Words)
}

// refuseConvertedFormats keeps a name like model.onnx from becoming a directory.
func refuseConvertedFormats(out string) error {
	ext := strings.ToLower(filepath.Ext(filepath.Clean(out)))
	way := map[string]string{
		".onnx":   "python -m tf2onnx.convert --saved-model DIR/1 --signature_def serving_default --output model.onnx",
		".tflite": `tf.lite.TFLiteConverter.from_saved_model("DIR/1", signature_keys=["serving_default"]).convert()`,
	}[ext]
	if way == "" {
		return nil
	}
	return setting.Usagef("export writes no %s file: give --out DIR for a SavedModel, and convert that as docs/reference/exports.md shows, with %s",
		ext, way)
}

func oneRunDirectory(cmd *cobra.Command, args []string) error {
	if len(args) == 2 && cmd.Flags().Lookup("data") != nil {
		return setting.Usagef("%s takes one run directory; did you mean %s?", cmd.Name(), shellCommand("--data", args[1]))
	} else if len(args) != 1 {
		return setting.Usagef("%s takes one run directory, and got %d arguments", cmd.Name(), len(args))
	}
	return nil
}

// loadFlags are the flags of the commands that use a trained model.
type loadFlags struct {
	config engine.LoadConfig
}

func (f *loadFlags) registerCheckpoint(flags *pflag.FlagSet) {
	flags.StringVar(&f.config.Checkpoint, "checkpoint", "last", "`which` weights: last, best, a step, or a name such as ckpt-470")
}

func (f *loadFlags) register(flags *pflag.FlagSet) {
	f.registerCheckpoint(flags)
	flags.Var(setting.Device(&f.config.Device), "device", "auto, cpu, gpu or gpu:N")
	flags.Var(setting.Whole(&f.config.Threads, 0, 1024), "threads", "CPU threads (default: all that the process may use)")
	flags.Var(setting.Choice(&f.config.Precision, "float32", "mixed", "int8"), "precision",
		"float32; mixed for faster products; or int8, which also keeps the weights in 8 bits")
	flags.Var(setting.Either(&f.config.StockKernels, "auto", "stock"), "kernels", "auto, or stock for TensorFlow's CPU kernels alone")
}

// open loads a model, and prints its warnings. The caller closes it.
func (f *loadFlags) open(cmd *cobra.Command, path string) (*job.Model, error) {
	f.config.NoEvaluation = cmd.Name() != "eval" && cmd.Name() != "export"
	model, err := job.LoadWith(cmd.Context(), path, f.config)
	if err != nil {
		return nil, err
	}
	model.OnNote = notesTo(cmd)
	for _, warning := range model.Trained.Info().Warnings {
		model.OnNote("warning: " + warning)
	}
	return model, nil
}

func describeLoaded(info engine.ModelInfo) string {
	if info.Checkpoint == "" {
		return pointfmt.Printable(info.Name)
	}
	return pointfmt.Printable(fmt.Sprintf("%s at step %d (%s)", info.Name, info.Step, info.Checkpoint))
}
