package cli

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"codeberg.org/sbinet/npyio/npy"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/task"
)

func newEmbedCommand() *cobra.Command {
	var (
		in          = inputFlags{load: loadFlags{config: engine.LoadConfig{Embedding: true}}}
		format, out string
		formats     = []string{"json", "csv", "npy"}
	)
	cmd := &cobra.Command{
		Use:   "embed MODEL FILE...",
		Short: "Write a vector for each text, photo or row",
		Long: `Write a vector for each example in the files and directories, which are read as predict reads them.

A published model, given by its folder or its Hugging Face name, brings its own pooling and normalisation.
A run gives the features that its head reads.
JSON has each vector as "embedding". An .npy file has a row of float32 for each example, in order.`,
		Example: `  train embed sentence-transformers/all-MiniLM-L6-v2 notes.csv --out notes.npy
  train embed facebook/dinov2-small photos/ --format csv
  echo "My card has not arrived" | train embed sentence-transformers/all-MiniLM-L6-v2`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if named := strings.ToLower(strings.TrimPrefix(filepath.Ext(out), ".")); out != "" && !cmd.Flags().Changed("format") {
				if format = named; !slices.Contains(formats, named) {
					return setting.Usagef("--out must end in .json, .csv or .npy, or go with --format")
				}
			}
			write := func(to io.Writer) error {
				if format == "npy" {
					return writeNpy(cmd, args, &in, to)
				}
				records := newRecordWriter(cmd, format)
				records.out.Reset(to)
				return in.writeRecords(cmd, args, records, 1)
			}
			if out == "" {
				return write(cmd.OutOrStdout())
			}
			return writeWhole(out, args, write)
		},
	}
	flags := cmd.Flags()
	flags.Var(setting.Choice(&format, formats...), "format", "json, csv or npy")
	flags.Var(setting.Path(&out), "out", "write to this `file`, in the format of its extension (default: standard output)")
	in.register(flags)
	return cmd
}

// writeWhole gives the file its name only once it is complete, and never replaces an input.
func writeWhole(out string, inputs []string, write func(io.Writer) error) error {
	target, err := os.Stat(out)
	isTarget := func(path string) bool { info, _ := os.Stat(path); return os.SameFile(info, target) }
	if err == nil && (!target.Mode().IsRegular() || slices.ContainsFunc(inputs, isTarget)) {
		return setting.Usagef("--out %s is an input, or no plain file; choose another name", out)
	}
	return durable.WriteDir(filepath.Dir(out), func(temp string) error {
		file, err := os.Create(filepath.Join(temp, "part"))
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}, func(temp string) error { return os.Rename(filepath.Join(temp, "part"), out) })
}

func writeNpy(cmd *cobra.Command, args []string, in *inputFlags, to io.Writer) error {
	if file, ok := to.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return setting.Usagef("an .npy file is no text for a terminal; give --out FILE.npy")
	}
	if in.id != "" {
		return setting.Usagef("an .npy file has no place for --id; its rows are in the order of the inputs")
	}
	var vectors [][]float32
	err := in.predict(cmd, args, nil, func(predictions []task.Prediction, _ []string, _ string) error {
		for _, p := range predictions {
			vectors = append(vectors, data.Values[float32](p.Outputs[engine.EmbeddingOutput].Convert(data.Float32)))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(vectors) == 0 { // the file would claim to hold one number
		return errors.New("there is no input, so there are no vectors for an .npy file")
	}
	buffered := bufio.NewWriter(to)
	return cmp.Or(npy.Write(buffered, vectors), buffered.Flush())
}
