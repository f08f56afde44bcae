package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/cli/internal/contactsheet"
	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

const contactSheetImages = 64

func newDataCommand() *cobra.Command {
	var (
		flags   dataFlags
		sheet   string
		augment data.Augment
	)
	cmd := &cobra.Command{
		Use:   "data [PATH]",
		Short: "Describe a data set and check every example",
		Long: "Reads a data set as training would, prints what it found, and checks every example.\n" +
			"PATH is a file, a directory, a quoted pattern, or fashion-mnist, mnist or cifar10.",
		Example: "  train data photos/ --contact-sheet sheet.png\n" +
			"  train data houses.csv --label price\n" +
			"  train data 'shards/*.tfrecord' --skip-bad",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) > 1:
				return setting.Usagef("give one PATH; put a pattern in quotes, so that the shell leaves it alone")
			case sheet != "" && !strings.EqualFold(filepath.Ext(sheet), ".png"):
				return setting.Usagef("--contact-sheet writes a PNG: give a name that ends in .png")
			case augment.Shift < 0:
				return setting.Usagef("--shift must not be negative")
			case len(args) == 1:
				flags.source = setting.ExpandHome(args[0])
			}
			flags.options.CheckAll, flags.options.FoldsUpTo, flags.options.QuickText = true, job.MostFolded, true
			options, err := flags.readOptions(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			set, err := data.Open(cmd.Context(), flags.source, options)
			if err != nil {
				return err
			}
			defer set.Close()
			if _, ok := set.Train.Schema().Field("image"); !ok && sheet != "" {
				return errors.New("--contact-sheet needs images, and this data has none")
			}
			if err := reportDataSet(cmd, set); err != nil || sheet == "" {
				return err
			}
			config := data.LoaderConfig{BatchSize: contactSheetImages, Shuffle: true, Seed: flags.options.Seed, Augment: augment}
			if err := writeContactSheet(cmd.Context(), sheet, set.Train, config); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s\n", words.Printable(sheet))
			return err
		},
	}
	f := cmd.Flags()
	flags.register(f)
	f.Uint64Var(&flags.options.Seed, "seed", 0, "picks the test set, as in training, and the examples on the contact sheet")
	f.Var(setting.Path(&sheet), "contact-sheet", "write 64 augmented training images, with their labels, to this PNG `file`")
	f.BoolVar(&augment.Flip, "flip", true, "mirror half of the contact sheet's images, unless they may be digits")
	f.IntVar(&augment.Shift, "shift", 2, "move the contact sheet's images by up to this many `pixels`")
	f.Var(setting.Fraction(&augment.Crop, "0.5"), "crop", "show random crops of at least this share of each image's area")
	f.Var(setting.Fraction(&augment.Jitter, "0.2"), "jitter", "vary the contact sheet's colours by up to this share")
	return cmd
}

// reportDataSet prints the notes, reads every example, and prints what the labels hold.
func reportDataSet(cmd *cobra.Command, set *data.Set) error {
	out := cmd.OutOrStdout()
	fmt.Fprintln(out, strings.Join(set.Notes, "\n"))
	progress := slowWorkReporter(cmd.ErrOrStderr())
	train, err := readEveryLabel(cmd.Context(), set.Train, progress)
	if err != nil {
		return err
	}
	eval, err := readEveryLabel(cmd.Context(), set.Eval, progress)
	if err != nil {
		return err
	}
	fingerprint, err := data.Fingerprint(set.Train)
	if err != nil {
		return err
	}
	fmt.Fprintln(out)
	schema := set.Train.Schema()
	if len(train) > 0 && schema.Forecast == nil {
		if err := printLabelTable(out, schema, train, eval); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	if input := schema.Fields[0]; len(input.Mean) > 0 && len(input.Mean) <= 12 && schema.Columns == nil {
		fmt.Fprintf(out, "%s: mean %.5g, deviation %.5g\n", input.Name, input.Mean, input.Std)
	}
	count := set.Train.Len()
	if set.Eval != nil {
		count += set.Eval.Len()
	}
	_, err = fmt.Fprintf(out, "checked all %d examples; fingerprint %s\n", count, fingerprint)
	return err
}

// readEveryLabel goes through a source as training does, so any example that would stop a run fails here.
func readEveryLabel(ctx context.Context, source data.Source, progress func(string, int64, int64)) ([]float32, error) {
	if source == nil {
		return nil, nil
	}
	if schema := source.Schema(); schema.Columns != nil && schema.Tokenization == nil { // opening has checked every cell
		labels, err := data.Labels(ctx, source)
		return data.Values[float32](labels.Convert(data.Float32)), err
	}
	rows := (1 << 18) / max(tensor.Size(source.Schema().Fields[0]), 1) // small examples go faster in large batches
	if t := source.Schema().Tokenization; t != nil {
		rows = min(rows, (1<<18)/t.MaxLength)
	}
	loader, err := data.NewLoader(source, data.LoaderConfig{BatchSize: max(rows, 64)})
	if err != nil {
		return nil, err
	}
	var labels []float32
	checked := 0
	for shard, err := range loader.Epoch(ctx, 1, 0) {
		if err != nil {
			return nil, err
		}
		labels = append(labels, data.Values[float32](shard.Batch["label"].Convert(data.Float32))...)
		checked = min(checked+max(rows, 64), source.Len())
		progress("checking", int64(checked), int64(source.Len()))
	}
	return labels, nil
}

// printLabelTable leaves out the column of a test set that does not exist.
func printLabelTable(out io.Writer, schema data.Schema, train, test []float32) error {
	label, _ := schema.Field(tensor.LabelField)
	rows, classes, width := []string{"target", "least", "median", "greatest"}, schema.Classes, max(tensor.LastAxis(label), 1) // tags come one by one
	if schema.ValueNames != nil {
		rows = rows[:1]
	}
	for _, name := range schema.ValueNames {
		name = words.Printable(name)
		rows = append(rows, "least "+name, "median "+name, "greatest "+name)
	}
	if len(classes) > 0 {
		rows = []string{"index\tclass"}
		for i, class := range classes {
			rows = append(rows, fmt.Sprintf("%d\t%s", i, words.Printable(class)))
		}
	}
	for set, labels := range [][]float32{train, test} {
		if len(labels) == 0 {
			continue
		}
		rows[0] += []string{"\ttraining", "\ttest"}[set]
		if len(classes) == 0 {
			for column := range width {
				var values []float32
				for i := column; i < len(labels); i += width {
					values = append(values, labels[i])
				}
				order := tensor.Order(values)
				for i := range 3 {
					rows[1+3*column+i] += fmt.Sprintf("\t%v", values[order[i*(len(values)-1)/2]])
				}
			}
			continue
		}
		counts := make([]int, len(classes))
		for example := range slices.Chunk(labels, width) {
			for _, class := range classesOf(schema, example) {
				counts[class]++
			}
		}
		for i, count := range counts {
			rows[i+1] += fmt.Sprintf("\t%d", count)
		}
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	return w.Flush()
}

// classesOf lists those that an example's label gives it.
func classesOf(schema data.Schema, label []float32) (classes []int) {
	if tag := int(label[0]); task.Of(&schema) == task.Tagging && tag%2 == 1 { // an entity begins
		return []int{tag / 2}
	} else if task.Of(&schema) == task.Tagging {
		return nil
	} else if task.Of(&schema) != task.MultiLabel {
		return []int{int(label[0])}
	}
	for class, flag := range label {
		if flag != 0 {
			classes = append(classes, class)
		}
	}
	return classes
}

func captionOf(schema data.Schema, label []float32) string {
	if len(schema.Classes) == 0 {
		return strings.Trim(fmt.Sprint(label), "[]")
	}
	var names []string
	for _, class := range classesOf(schema, label) {
		names = append(names, schema.Classes[class])
	}
	return strings.Join(names, ", ")
}

func writeContactSheet(ctx context.Context, path string, source data.Source, config data.LoaderConfig) error {
	loader, err := data.NewLoader(source, config)
	if err != nil {
		return err
	}
	var cells []contactsheet.Cell
	for shard, err := range loader.Epoch(ctx, 1, 0) {
		if err != nil {
			return err
		}
		cells = contactsheet.Cells(shard.Batch["image"])
		for i := range cells {
			cells[i].Caption = captionOf(source.Schema(), data.Values[float32](shard.Batch["label"].Rows(i, i+1).Convert(data.Float32)))
		}
		break
	}
	return contactsheet.Write(path, cells)
}
