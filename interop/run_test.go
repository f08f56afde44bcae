//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/models"
)

// runCurves holds points by directory and tag, each as x and value.
type runCurves map[string]map[string][][2]float64

func (c runCurves) add(dir, prefix string, x int, values map[string]float64) {
	if c[dir] == nil {
		c[dir] = map[string][][2]float64{}
	}
	for tag, value := range values {
		c[dir][prefix+tag] = append(c[dir][prefix+tag], [2]float64{float64(x), float64(float32(value))})
	}
}

// trainWholeAndCrashed trains a small ResNet in logdir/whole, and again in logdir/crashed, where it twice loses
// the work since a checkpoint. It returns what the callbacks of the whole run were told.
func trainWholeAndCrashed(t *testing.T, logdir string) runCurves {
	sample, err := data.Open(t.Context(), "", data.Options{})
	require.NoError(t, err)
	defer sample.Close()
	config := engine.Config{
		Name: "resnet", Options: map[string]string{"depth": "8"}, Epochs: 3, BatchSize: 16, ProfileStep: 2,
		Train: data.Repeat(sample.Train, 70), Eval: data.Repeat(sample.Eval, 50), Dir: filepath.Join(logdir, "crashed"),
	}
	train := func(maxSteps int) {
		config.MaxSteps = maxSteps
		require.NoError(t, engine.Train(t.Context(), models.ResNet().Build, config))
	}
	checkpoints := filepath.Join(config.Dir, "checkpoints")
	for _, crash := range []struct{ saved, reached int }{{3, 11}, {10, 15}} {
		train(crash.saved)
		backup := filepath.Join(t.TempDir(), "checkpoints")
		require.NoError(t, os.CopyFS(backup, os.DirFS(checkpoints)))
		train(crash.reached)
		require.NoError(t, os.RemoveAll(checkpoints))
		require.NoError(t, os.CopyFS(checkpoints, os.DirFS(backup)))
	}
	train(0)

	told := runCurves{}
	config.Dir = filepath.Join(logdir, "whole")
	config.OnStep = func(_ *engine.Run, step engine.StepResult) error {
		told.add("train", "", step.Step, step.Scalars)
		return nil
	}
	config.OnEpoch = func(_ *engine.Run, epoch engine.EpochResult) error {
		told.add("eval", "", epoch.Step, epoch.Eval)
		told.add("epochs/train", "epoch/", epoch.Epoch, epoch.Train)
		told.add("epochs/eval", "epoch/", epoch.Epoch, epoch.Eval)
		return nil
	}
	train(0)
	require.Len(t, told["train"]["accuracy"], 15)
	require.Len(t, told["epochs/eval"]["epoch/error"], 3)
	return told
}

func TestTensorFlowAndTensorBoardShowAWholeRun(t *testing.T) {
	logdir := t.TempDir()
	told := trainWholeAndCrashed(t, logdir)

	var read map[string]struct {
		Scalars map[string][][2]float64
		Nodes   int
	}
	runPythonJSON(t, &read, "read_run.py", filepath.Join(logdir, "whole"), "train", "eval", "epochs/train", "epochs/eval")
	for dir, curves := range told {
		assert.Equal(t, curves, read[dir].Scalars, dir)
	}
	assert.Greater(t, read["train"].Nodes, 500)

	inBothLoaders(t, logdir, func(t *testing.T, board *tensorBoard) {
		for _, run := range []string{"whole/", "crashed/"} {
			eventually(t, func(c *assert.CollectT) {
				for dir, curves := range told {
					for tag, want := range curves {
						var got [][2]float64
						steps, values := board.scalars(c, run+dir, tag)
						for i := range steps {
							got = append(got, [2]float64{float64(steps[i]), float64(values[i])})
						}
						assert.Equal(c, want, got, "%s%s: %s", run, dir, tag)
					}
				}
				checkTabsOfRun(c, board, run)
			})
		}
	})
}

func checkTabsOfRun(c *assert.CollectT, board *tensorBoard, run string) {
	for _, tab := range []struct{ plugin, dir, tag string }{
		{"histograms", "train", "weights/logits/kernel"},
		{"histograms", "train", "gradients/logits/kernel"},
		{"images", "train", "inputs/image/0"},
		{"images", "eval", "confusion_matrix"},
		{"pr_curves", "eval", "pr_curve/all"},
		{"text", "train", "settings"},
	} {
		assert.Regexp(c, `"`+run+tab.dir+`": .*"`+tab.tag+`"`, string(board.get(c, "/data/plugin/"+tab.plugin+"/tags")))
	}
	var histograms [][3]any
	board.getJSON(c, &histograms, "/data/plugin/histograms/histograms", "run", run+"train", "tag", "weights/logits/kernel")
	assert.Len(c, histograms, 4, "the first step, and the last of each epoch")
	assert.Contains(c, string(board.get(c, "/data/plugin/graphs/graph", "run", run+"train")), `op: "MergeSummary"`)
	assert.Contains(c, string(board.get(c, "/data/plugin/graphs/run_metadata", "run", run+"train", "tag", "step-2")), "node_stats")
	assert.Contains(c, string(board.get(c, "/data/plugin/projector/metadata", "run", run+"eval", "name", "features")), "Ankle boot")
	assert.Contains(c, string(board.get(c, "/data/plugin/hparams/experiment", "request", "{}")), `"depth"`)
}
