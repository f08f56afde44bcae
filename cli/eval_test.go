package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/task"
)

func useModel(t *testing.T, cmd *cobra.Command, args ...string) (stdout, stderr string, err error) {
	var out, log strings.Builder
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetOut(&out)
	cmd.SetErr(&log)
	cmd.SetArgs(append([]string{}, args...))
	err = cmd.ExecuteContext(t.Context())
	return out.String(), log.String(), err
}

// trainOnTable moves to a new directory, writes table.csv there and trains "run" on its column y.
func trainOnTable(t *testing.T, model gb.Model, row func(i int) string) engine.Status {
	t.Chdir(t.TempDir())
	table := "x,y\n"
	for i := range 100 {
		table += row(i) + "\n"
	}
	require.NoError(t, os.WriteFile("table.csv", []byte(table), 0o666))
	origin := &engine.Origin{Source: "table.csv", Options: data.Options{Label: "y", EvalSplit: 0.3, Seed: 5}}
	set, err := data.Open(t.Context(), origin.Source, origin.Options)
	require.NoError(t, err)
	defer set.Close()
	run, err := engine.OpenWith(t.Context(), model, engine.Config{
		Dir: "run", Name: "net", Train: set.Train, Eval: set.Eval, Origin: origin, Epochs: 2, BatchSize: 8,
	})
	require.NoError(t, err)
	require.NoError(t, run.Train(t.Context()))
	require.NoError(t, run.Close())
	return run.Status()
}

// lowOrHigh has class names that a spreadsheet would run, or split.
func lowOrHigh(i int) string {
	return fmt.Sprintf("%d,%s", i, []string{"=low()", `"high, really"`}[i/50])
}

func fallingPrice(i int) string { return fmt.Sprintf("%d,%.1f", i, -100.5-2*float64(i)) }

type evalJSON struct {
	Checkpoint      string
	Examples        int
	Loss            float64
	Accuracy        *float64
	Scalars         map[string]float64
	ConfusionMatrix [][]int `json:"confusion_matrix"`
}

func evalAsJSON(t *testing.T, args ...string) (result evalJSON, stderr string) {
	stdout, stderr, err := useModel(t, newEvalCommand(), append(args, "--json")...)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(stdout), &result), stdout)
	return result, stderr
}

func TestEvalRepeatsTheRunsOwnFigures(t *testing.T) {
	status := trainOnTable(t, models.MLP().Build, lowOrHigh)
	require.NoError(t, os.Rename("run", "moved"))
	got, stderr := evalAsJSON(t, "moved")
	assert.NotContains(t, stderr, "warning")
	assert.Equal(t, status.Eval, got.Scalars)
	assert.Equal(t, []any{status.Eval["loss"], status.Eval["accuracy"], 30, "ckpt-18"},
		[]any{got.Loss, *got.Accuracy, got.Examples, got.Checkpoint})
	assert.InDelta(t, *got.Accuracy, float64(got.ConfusionMatrix[0][0]+got.ConfusionMatrix[1][1])/30, 1e-6)
	got, _ = evalAsJSON(t, "moved", "--checkpoint", "9")
	assert.Equal(t, "ckpt-9", got.Checkpoint)

	require.NoError(t, os.WriteFile("other.csv", []byte("y;x\r\n=low();0\r\n=low();1\r\n=low();99\r\n"), 0o666))
	got, _ = evalAsJSON(t, "moved", "--data", "other.csv")
	assert.Equal(t, [][]int{{2, 1}, {0, 0}}, got.ConfusionMatrix)
	got, _ = evalAsJSON(t, "moved", "--data", "table.csv")
	assert.Equal(t, status.Eval, got.Scalars, "the run's own data has the test split that the run held out")

	table, err := os.ReadFile("table.csv")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile("copy.csv", table, 0o666))
	_, stderr = evalAsJSON(t, "moved", "--data", "copy.csv")
	assert.Contains(t, stderr, "the figures flatter the model")
	require.NoError(t, os.WriteFile("table.csv", []byte(strings.ReplaceAll(string(table), "\n1", "\n2")), 0o666))
	_, stderr = evalAsJSON(t, "moved")
	assert.Contains(t, stderr, "warning: the test set has changed")
	require.NoError(t, os.Remove("table.csv"))
	_, _, err = useModel(t, newEvalCommand(), "moved")
	assert.ErrorContains(t, err, "name it with --data")
}

func TestEvalOfARegression(t *testing.T) {
	status := trainOnTable(t, models.MLP().Build, fallingPrice)
	got, _ := evalAsJSON(t, "run")
	assert.Equal(t, evalJSON{Checkpoint: "ckpt-18", Examples: 30, Loss: status.Eval["loss"], Scalars: status.Eval}, got)
	stdout, _, err := useModel(t, newEvalCommand(), "run")
	require.NoError(t, err)
	assert.Regexp(t, `^net at step 18 \(ckpt-18\) on 30 examples\n\nloss  \S+\nmae   \S+\nrmse  \S+\nr2    0\.9\d+\n$`, stdout)
}

func TestEvalOfARunFedFromGoAsksForData(t *testing.T) {
	source, err := data.FromTensors(data.Batch{"features": data.Of([]float32{1, 2}, 2, 1), "label": data.Of([]int32{0, 1})})
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, engine.Train(t.Context(), models.MLP().Build, engine.Config{Dir: dir, Train: source, Eval: source, Epochs: 1}))
	_, _, err = useModel(t, newEvalCommand(), dir)
	assert.ErrorContains(t, err, "name the examples with --data")
}

func bothEvalReports(t *testing.T, e *engine.Evaluation) (text string, parsed map[string]any) {
	e.ByClass = task.CountByClass(e.Confusion, len(e.Classes))
	report := newEvalReport(engine.ModelInfo{Name: "net", Step: 5, Checkpoint: "ckpt-5"}, &job.Evaluation{Evaluation: e})
	written := func(write func(*bufio.Writer)) string {
		var all strings.Builder
		out := bufio.NewWriter(&all)
		write(out)
		require.NoError(t, out.Flush())
		return all.String()
	}
	require.NoError(t, json.Unmarshal([]byte(written(report.writeJSON)), &parsed))
	return written(report.writeText), parsed
}

// The figures are worked out by hand, from the truth [0 1 2 2 2] and the predictions [0 0 2 2 1].
func TestEvalReportFigures(t *testing.T) {
	text, parsed := bothEvalReports(t, &engine.Evaluation{
		Examples: 5, Values: map[string]float64{"loss": math.NaN(), "accuracy": 0.6, "auc": 0.25},
		Classes:   []string{"猫", "a\x1b[2J", "a very long name that goes on and on until it ends", "unused"},
		Confusion: map[[2]int]int{{0, 0}: 1, {1, 0}: 1, {2, 2}: 2, {2, 1}: 1},
	})
	assert.Equal(t, `net at step 5 (ckpt-5) on 5 examples

loss      NaN
accuracy  0.6
auc       0.25

class                                   precision  recall      f1  support
猫                                         0.5000  1.0000  0.6667        1
a\x1b[2J                                   0.0000  0.0000  0.0000        1
a very long name tha...n until it ends     1.0000  0.6667  0.8000        3
unused                                          -       -       -        0
macro average                              0.5000  0.5556  0.4889        5

Confusion matrix, with a row for each true class and a column for each predicted one:
                                           0  1  2  3
0  猫                                      1  0  0  0
1  a\x1b[2J                                1  0  0  0
2  a very long name tha...n until it ends  0  1  2  0
3  unused                                  0  0  0  0
`, text)
	assert.Equal(t, "NaN", parsed["loss"])
	assert.Equal(t, 0.6, parsed["accuracy"])
	assert.Equal(t, map[string]any{"index": 0.0, "name": "猫", "precision": 0.5, "recall": 1.0, "f1": 2.0 / 3, "support": 1.0},
		parsed["classes"].([]any)[0])
	assert.Equal(t, map[string]any{"true": 1.0, "predicted": 0.0, "count": 1.0}, parsed["confusions"].([]any)[0])
}

func TestEvalReportOfAThousandClassesFitsAScreenOrTwo(t *testing.T) {
	e := &engine.Evaluation{Values: map[string]float64{"loss": 1}, Confusion: map[[2]int]int{}}
	for i := range 1000 {
		e.Classes = append(e.Classes, fmt.Sprint("class ", i))
		e.Confusion[[2]int{i, i}], e.Confusion[[2]int{i, (i + 1) % 1000}] = 5, 1
	}
	e.Confusion[[2]int{700, 3}] = 40
	text, parsed := bothEvalReports(t, e)
	assert.Less(t, strings.Count(text, "\n"), 60)
	assert.Regexp(t, `support\nclass 3 .*\nclass 700 `, text)
	assert.Regexp(t, `count\nclass 700 +class 3 +40\n`, text)
	assert.Len(t, parsed["classes"], 1000)
	assert.Equal(t, 40.0, parsed["confusion_matrix"].([]any)[700].([]any)[3])
}
