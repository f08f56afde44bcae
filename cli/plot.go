package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/cli/internal/chart"
	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/summaries"
)

const plotMostPanels = 12

func newPlotCommand() *cobra.Command {
	var out string
	var options plotOptions
	cmd := &cobra.Command{
		Use:   "plot DIR... --out FILE",
		Short: "Draw training curves as PNG or SVG",
		Long: `Draw the curves of every run under each DIR, with a panel for each tag.

Without --tag, these are the curves by epoch, training against test. If there are none,
they are the curves by step. A ring marks a run's best epoch, and an arrowhead a spike
that is off the scale. It needs no libtensorflow.`,
		Example: `  train plot runs/resnet --out curves.png
  train plot runs/resnet runs/cnn --tag epoch/error --out error.svg
  train plot runs/resnet --tag loss --smooth 0.9 --log-y --out steps.png`,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if len(dirs) == 0 {
				return setting.Usagef("plot needs at least one directory of event files")
			} else if out == "" {
				return setting.Usagef("plot needs --out, the picture to write, such as curves.png")
			} else if _, err := pictureFormat("out", out); err != nil {
				return err
			}
			curves, damage, err := readPlotCurves(cmd.Context(), dirs, options, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			return cmp.Or(writePicture(cmd, "out", out, func(format string) ([]byte, error) {
				return chart.Render(curves.panels(options, cmd.ErrOrStderr()), format)
			}), damage)
		},
	}
	cmd.Flags().Var(setting.Path(&out), "out", "the `file` to write, ending in .png or .svg")
	cmd.Flags().StringArrayVar(&options.tags, "tag", nil, "draw only this `tag`; may be repeated, and * stands for any text")
	cmd.Flags().Var(setting.Fraction(&options.smoothing, "0.9"),
		"smooth", "draw a moving average that keeps this share at each point, as TensorBoard does")
	cmd.Flags().BoolVar(&options.logY, "log-y", false, "give the values a logarithmic axis")
	return cmd
}

func pictureFormat(flag, path string) (string, error) {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if format != "png" && format != "svg" {
		return "", setting.Usagef("--%s must name a file that ends in .png or .svg, and is %q", flag, path)
	}
	return format, nil
}

func writePicture(cmd *cobra.Command, flag, path string, draw func(format string) ([]byte, error)) error {
	format, err := pictureFormat(flag, path)
	if err != nil {
		return err
	}
	picture, err := draw(format)
	if err == nil {
		err = cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, picture, 0o666))
	}
	if err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %s\n", words.Printable(path))
	}
	return err
}

type plotOptions struct {
	tags      []string
	smoothing float64
	logY      bool
}

// plotCurves holds curves by tag, and then by the absolute path of their event files' directory.
type plotCurves map[string]map[string]*chart.Curve

// readPlotCurves returns damage apart from other errors, because the points before it are still worth drawing.
func readPlotCurves(ctx context.Context, dirs []string, o plotOptions, notes io.Writer) (curves plotCurves, damage, err error) {
	curves = plotCurves{}
	var unknownTags error
	for _, dir := range dirs {
		found, err := readPlotDir(ctx, dir, o, notes)
		var corrupt *summaries.CorruptError
		switch {
		case errors.As(err, &corrupt):
			damage = errors.Join(damage, err)
		case errors.Is(err, summaries.ErrNoMatch) && len(dirs) > 1: // models differ in their tags
			fmt.Fprintf(notes, "Warning: %v\n", err)
			unknownTags = errors.New("none of the directories has such a tag")
		case err != nil:
			return nil, nil, err
		}
		for tag, byRun := range found {
			maps.Copy(byRun, curves[tag])
			curves[tag] = byRun
		}
	}
	if len(curves) == 0 {
		return nil, nil, cmp.Or(damage, unknownTags, errors.New("the event files hold no scalars to draw"))
	}
	return curves, damage, nil
}

func readPlotDir(ctx context.Context, dir string, o plotOptions, notes io.Writer) (plotCurves, error) {
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	curves, noted := plotCurves{}, map[*chart.Curve]bool{}
	var run, runPath string
	var best int
	for p, err := range summaries.Scalars(ctx, dir, summaries.Query{Tags: o.tags}) {
		if err != nil {
			return curves, err
		}
		if p.Run != run {
			run, runPath = p.Run, filepath.Join(root, p.Run)
			best = bestEpoch(ctx, runPath)
		}
		curve := curves[p.Tag][runPath]
		if curve == nil {
			curve = &chart.Curve{Smoothing: o.smoothing, BestX: float64(best)}
			if curves[p.Tag] == nil {
				curves[p.Tag] = map[string]*chart.Curve{}
			}
			curves[p.Tag][runPath] = curve
		}
		value := float64(p.Value)
		if (math.IsNaN(value) || math.IsInf(value, 0)) && !noted[curve] {
			noted[curve] = true
			fmt.Fprintf(notes, "Warning: %q in %q is %v at %s %d, which leaves a gap.\n",
				p.Tag, filepath.Join(dir, run), value, plotUnit(p.Tag), p.Step)
		}
		curve.Add(float64(p.Step), value)
	}
	return curves, nil
}

// bestEpoch returns the best epoch of the run whose scores the event files in dir hold, or 0.
func bestEpoch(ctx context.Context, dir string) int {
	epochs := filepath.Dir(dir)
	if filepath.Base(epochs) != "epochs" {
		return 0
	}
	if epoch, byTestSet := job.BestEpoch(ctx, filepath.Dir(epochs)); byTestSet == (filepath.Base(dir) == "eval") {
		return epoch
	}
	return 0
}

// plotUnit knows our tags by epoch, and Keras's.
func plotUnit(tag string) string {
	if strings.HasPrefix(tag, "epoch/") || strings.HasPrefix(tag, "epoch_") {
		return "epoch"
	}
	return "step"
}

func (curves plotCurves) panels(o plotOptions, notes io.Writer) []chart.Panel {
	tags := slices.Sorted(maps.Keys(curves))
	byEpoch := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return plotUnit(tag) != "epoch" })
	if len(o.tags) == 0 && len(byEpoch) > 0 {
		tags = byEpoch
	}
	prominence := func(tag string) int {
		return slices.Index([]string{"error", "accuracy", "loss"}, strings.TrimLeft(strings.TrimPrefix(tag, "epoch"), "/_"))
	}
	slices.SortStableFunc(tags, func(a, b string) int { return prominence(b) - prominence(a) })
	if len(tags) > plotMostPanels {
		fmt.Fprintf(notes, "Drawing %d of %d tags; choose others with --tag. The first left out is %q.\n",
			plotMostPanels, len(tags), tags[plotMostPanels])
		tags = tags[:plotMostPanels]
	}
	var dirs []string
	for _, tag := range tags {
		dirs = slices.AppendSeq(dirs, maps.Keys(curves[tag]))
	}
	legend := chart.NameCurves(dirs)
	var panels []chart.Panel
	for _, tag := range tags {
		panel := chart.Panel{Title: pointfmt.Printable(tag), XLabel: plotUnit(tag), LogY: o.logY}
		for _, entry := range legend {
			if curve := curves[tag][entry.Dir]; curve != nil {
				curve.Look = entry.Look
				curve.Label = pointfmt.Printable(curve.Label)
				panel.Curves = append(panel.Curves, curve)
			}
		}
		panels = append(panels, panel)
	}
	return panels
}
