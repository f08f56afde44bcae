package engine_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// tripwire cancels a context when an example is read, once armed.
type tripwire struct {
	data.Source
	armed chan context.CancelFunc
}

func (w tripwire) Read(index int, into data.Batch) error {
	select {
	case cancel := <-w.armed:
		cancel()
	default:
	}
	return w.Source.Read(index, into)
}

func (w tripwire) Fingerprint() string {
	fingerprint, _ := data.Fingerprint(w.Source)
	return fingerprint
}

func TestAnInterruptedRunEqualsAnUninterruptedOne(t *testing.T) {
	want := trainedStripes(t)
	require.Less(t, checkpointIn(t, want, "last").Loop.RateScale, 1.0, "the run must meet a plateau")

	// A pattern's characters must not keep TensorFlow from finding the checkpoints.
	dir := filepath.Join(t.TempDir(), "run [1] *")
	base := stripesConfig(dir)
	wire := tripwire{base.Eval, make(chan context.CancelFunc, 1)}
	base.Eval = wire
	stopAt := func(step int, how func(context.CancelFunc) error) error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		config := base
		config.OnStep = func(_ *engine.Run, result engine.StepResult) error {
			if result.Step == step {
				return how(cancel)
			}
			return nil
		}
		err := engine.Train(ctx, stripesModel, config)
		assert.Equal(t, step, checkpointIn(t, dir, "last").Loop.Step)
		return err
	}
	require.ErrorIs(t, stopAt(3, func(cancel context.CancelFunc) error { cancel(); return nil }), context.Canceled)
	require.NoError(t, stopAt(7, func(context.CancelFunc) error { return engine.ErrStop }))
	require.ErrorIs(t, stopAt(14, func(cancel context.CancelFunc) error { wire.armed <- cancel; return nil }), context.Canceled)
	require.Equal(t, 1, checkpointIn(t, dir, "last").Loop.Epoch, "the second epoch's evaluation is pending")
	require.ErrorIs(t, stopAt(16, func(context.CancelFunc) error { return os.ErrInvalid }), os.ErrInvalid)
	for _, maxSteps := range []int{18, 21, 23} {
		config := base
		config.MaxSteps = maxSteps
		run := openRun(t, stripesModel, config)
		before := run.Status().Eval
		require.NoError(t, run.Train(t.Context()))
		require.NoError(t, run.Close())
		assert.Equal(t, maxSteps, run.Status().Step)
		assert.NotEqual(t, before, run.Status().Eval, "a stopped run has a result of its own")
		assert.Len(t, curvesIn(t, dir)["eval:loss"].Steps, maxSteps/7, "which stays out of the curves")
	}
	require.NoError(t, engine.Train(t.Context(), stripesModel, base))
	requireSameRun(t, want, dir)
}

func TestAFinishedRunIsLeftAloneUnlessExtended(t *testing.T) {
	dir := trainedStripes(t)
	before, curves := filesIn(t, dir), curvesIn(t, dir)
	config := stripesConfig(dir)
	for _, config.Epochs = range []int{6, 2} {
		require.NoError(t, engine.Train(t.Context(), stripesModel, config))
		require.Equal(t, before, filesIn(t, dir))
	}

	config.Epochs, config.Keep, config.CheckpointSteps = 8, 1, 2
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))
	extended := curvesIn(t, dir)
	assert.Equal(t, countTo(56), extended["train:loss"].Steps)
	assert.Equal(t, countTo(8), extended["epochs/eval:epoch/accuracy"].Steps)
	assert.Equal(t, curves["train:loss"].Values, extended["train:loss"].Values[:42])
	rates := extended["train:learning_rate"].Values
	assert.Greater(t, rates[42], 10*rates[41], "the schedule is stretched over the new length")
}

func TestADifferentRunIsRefusedAndNothingIsTouched(t *testing.T) {
	dir := trainedStripes(t)
	before := filesIn(t, dir)
	refused := func(model gb.Model, change func(*engine.Config), differences ...string) {
		config := stripesConfig(dir)
		change(&config)
		err := engine.Train(t.Context(), model, config)
		for _, difference := range differences {
			assert.ErrorContains(t, err, difference)
		}
		assert.Equal(t, before, filesIn(t, dir))
	}
	refused(stripesModel, func(c *engine.Config) {
		c.Name, c.Seed, c.BatchSize, c.Augment.Flip, c.EMA, c.EvalEvery = "other", 8, 4, false, 0, 2
		c.Options, c.Freeze = map[string]string{"filters": "5", "lr": "0.5"}, []string{"conv"}
	}, "model: stripes in the run, other now", "seed: 7 in the run, 8 now", "batch-size: 8 in the run, 4 now", "flip: true",
		"ema: 0.9", "eval-every: 1", "filters: 4 in the run, 5 now", "lr: 0.02 in the run, 0.5 now", `freeze: none in the run, ["conv"] now`)
	refused(stripesModel, func(c *engine.Config) { c.Train = stripes(100, 3, 9) }, "data train-fingerprint")
	refused(stripesModel, func(c *engine.Config) { c.Eval = nil }, "data eval-examples: 37 in the run, 0 now")
	refused(func(g *gb.Graph) gb.Spec {
		g.Param("added", gb.Zeros, 2).Freeze()
		return stripesModel(g)
	}, func(*engine.Config) {}, "variable added: none in the run")
	refused(func(g *gb.Graph) gb.Spec {
		spec := stripesModel(g)
		spec.Loss = spec.Loss.Scale(2)
		return spec
	}, func(*engine.Config) {}, "the model's code computes a different loss")
}

func TestADirectoryThatIsNotOursIsRefused(t *testing.T) {
	for file, c := range map[string]struct{ contents, want string }{
		"thesis.tex": {"", `holds files that are not a graphtrain run, such as "thesis.tex"`},
		"run.json": {`{"format_version": 2, "model": []}`,
			"has format version 2, but this graphtrain reads up to version 1; upgrade"},
		"./run.json":  {`{"name": "mine"}`, "was not written by graphtrain"},
		".//run.json": {"{\n\"format_version\": 1,\n,", "run.json is damaged at line 3"},
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(c.contents), 0o666))
		before := filesIn(t, dir)
		_, err := engine.Open(lineModel, dir)
		assert.ErrorContains(t, err, c.want)
		assert.Equal(t, before, filesIn(t, dir))
	}
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o666))
	_, err := engine.Open(lineModel, filepath.Join(file, "run"))
	assert.ErrorContains(t, err, "as a run directory")
}

func TestALiveRunHasOneWriter(t *testing.T) {
	run := openRun(t, lineModel, engine.Config{})
	_, err := engine.Open(lineModel, run.Status().Dir)
	require.ErrorContains(t, err, "another process is training in")
	stepOnce(t, run, lineBatch(1))
	require.NoError(t, run.Close())
	assert.Equal(t, 1, openRun(t, lineModel, engine.Config{Dir: run.Status().Dir}).Status().Step)
}

func TestADamagedCheckpointFallsBackOnTheOneBefore(t *testing.T) {
	want := trainedStripes(t)
	edit := func(name string, change func([]byte) []byte) func(string) error {
		return func(dir string) error {
			contents, err := os.ReadFile(filepath.Join(dir, name))
			require.NoError(t, err)
			return os.WriteFile(filepath.Join(dir, name), change(contents), 0o666)
		}
	}
	flip := func(b []byte) []byte { b[len(b)/2] ^= 1; return b }
	halve := func(b []byte) []byte { return b[:len(b)/2] }
	const values, index = "ckpt-42.data-00000-of-00001", "ckpt-42.index"
	for name, damage := range map[string]func(dir string) error{
		"flipped value": edit(values, flip), "short values": edit(values, halve),
		"flipped index": edit(index, flip), "empty index": edit(index, func([]byte) []byte { return nil }),
		"no index": func(dir string) error { return os.Remove(filepath.Join(dir, index)) },
	} {
		t.Run(name, func(t *testing.T) {
			config := stripesConfig(t.TempDir())
			require.NoError(t, os.CopyFS(config.Dir, os.DirFS(want)))
			require.NoError(t, damage(filepath.Join(config.Dir, "checkpoints")))
			var notes []string
			config.OnNote = func(note string) { notes = append(notes, note) }
			require.NoError(t, engine.Train(t.Context(), stripesModel, config))
			assert.Regexp(t, `^warning: checkpoint .*ckpt-42 is damaged .*; falling back on ckpt-35`, strings.Join(notes, "\n"))
			requireSameRun(t, want, config.Dir)
		})
	}

	checkpoints := filepath.Join(want, "checkpoints")
	require.NoError(t, edit("checkpoint", func([]byte) []byte { return []byte("\x00junk") })(checkpoints))
	saved := checkpointIn(t, want, "last")
	assert.Equal(t, 42, saved.Loop.Step)
	assert.Contains(t, strings.Join(saved.Warnings, ""), "going by the files")

	indexes, err := filepath.Glob(filepath.Join(checkpoints, "*.index"))
	require.NoError(t, err)
	for _, name := range indexes {
		require.NoError(t, os.Truncate(name, 10))
	}
	before := filesIn(t, want)
	require.ErrorContains(t, engine.Train(t.Context(), stripesModel, stripesConfig(want)), "no checkpoint can be read")
	assert.Equal(t, before, filesIn(t, want), "a run is never restarted from nothing over its own remains")
}

func TestDivergenceLeavesTheLastGoodCheckpoint(t *testing.T) {
	run := openRun(t, lineModel, engine.Config{})
	stepOnce(t, run, lineBatch(5))
	require.NoError(t, run.Checkpoint())
	_, err := run.Step(t.Context(), lineBatch(1e30))
	require.ErrorContains(t, err, "diverged at step 2: the loss is +Inf")
	_, err = run.Step(t.Context(), lineBatch(5))
	require.ErrorIs(t, err, engine.ErrDiverged)
	require.ErrorIs(t, run.Checkpoint(), engine.ErrDiverged)
	require.NoError(t, run.Close())
	assert.Equal(t, 1, checkpointIn(t, run.Status().Dir, "last").Loop.Step)
	assert.Equal(t, countTo(2), curvesIn(t, run.Status().Dir)["train:loss"].Steps)
}

func TestWeightsThatAreNotFiniteAreNeverSaved(t *testing.T) {
	run := openRun(t, func(g *gb.Graph) gb.Spec {
		s := g.State("s", gb.Ones) // the loss does not show it overflow
		s.Update(s.Value().Scale(1e30))
		return lineModel(g)
	}, engine.Config{})
	stepOnce(t, run, lineBatch(1))
	require.NoError(t, run.Checkpoint())
	stepOnce(t, run, lineBatch(1))
	require.ErrorContains(t, run.Checkpoint(), "diverged at step 2: s holds NaN or an infinity")
	assert.Equal(t, 1, checkpointIn(t, run.Status().Dir, "last").Loop.Step)
}
