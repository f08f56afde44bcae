package rundir_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
)

// savingRun is a run whose one variable holds the number of checkpoints written so far.
type savingRun struct {
	*rundir.Dir
	t     *testing.T
	loop  rundir.Loop
	saves float32
}

var savingBindings = []program.Binding{{Key: "w", DType: dtype.Float32}}

func newSavingRun(t *testing.T) *savingRun {
	tftest.Load(t)
	return &savingRun{Dir: lockedDir(t), t: t, loop: rundir.NewLoop()}
}

func (r *savingRun) save(keep int, steps ...int) {
	for _, step := range steps {
		r.loop.Step, r.saves = step, r.saves+1
		require.NoError(r.t, r.WriteCheckpoint(tensor.Batch{"w": tensor.Scalar(r.saves)}, &r.loop, keep))
	}
}

func (r *savingRun) read(which string) *rundir.Checkpoint {
	c, err := r.ReadCheckpoint(which, savingBindings)
	require.NoError(r.t, err, which)
	return c
}

func (r *savingRun) file(name string) string { return filepath.Join(r.Path, "checkpoints", name) }

func (r *savingRun) onDisk() (names []string) {
	files, err := filepath.Glob(r.file("*.index"))
	require.NoError(r.t, err)
	for _, file := range files {
		names = append(names, strings.TrimSuffix(filepath.Base(file), ".index"))
	}
	return names
}

func TestTheNewestCheckpointsAndTheBestAreKept(t *testing.T) {
	r := newSavingRun(t)
	_, err := r.ReadCheckpoint("last", nil)
	require.ErrorIs(t, err, rundir.ErrNoCheckpoint)
	r.save(2, 1)
	_, err = r.ReadCheckpoint("best", nil)
	require.ErrorContains(t, err, "no best checkpoint yet")

	r.loop.Best = &rundir.Best{Value: 0.5, Epoch: 2}
	r.save(2, 2, 3, 4, 5)
	assert.Equal(t, []string{"ckpt-2", "ckpt-4", "ckpt-5"}, r.onDisk())
	for which, want := range map[string]float32{"": 5, "last": 5, "best": 2, "4": 4, "ckpt-4": 4, r.file("ckpt-2.index"): 2} {
		assert.Equal(t, []float32{want}, tensor.Values[float32](r.read(which).Tensors["w"]), which)
	}
	_, err = r.ReadCheckpoint("3", nil)
	require.ErrorContains(t, err, "choose last, best, or one of ckpt-2, ckpt-4, ckpt-5")

	r.loop.Best = &rundir.Best{Value: 0.75, Epoch: 6}
	r.save(2, 6)
	assert.Equal(t, []string{"ckpt-5", "ckpt-6"}, r.onDisk(), "the former best goes")
}

func TestASecondCheckpointOfAStepNeverOverwritesTheFirst(t *testing.T) {
	r := newSavingRun(t)
	r.save(3, 1, 2, 2)
	assert.Equal(t, []string{"ckpt-1", "ckpt-2-2"}, r.onDisk())
	assert.Equal(t, []float32{3}, tensor.Values[float32](r.read("2").Tensors["w"]))
}

func TestTheLoopComesBackBitForBit(t *testing.T) {
	r := newSavingRun(t)
	r.loop.Sums = map[string]rundir.Number{"third": 1.0 / 3, "tiny": 5e-324, "low": rundir.Number(math.Inf(-1))}
	r.loop.Statistics["counts"] = []rundir.Number{1 << 53, rundir.Number(math.Inf(1))}
	r.save(1, 1)
	assert.Equal(t, r.loop, r.read("last").Loop)

	r.loop.Mark = new(rundir.Number(math.NaN()))
	r.save(1, 2)
	assert.True(t, math.IsNaN(float64(*r.read("last").Loop.Mark)))
}

func TestWeightsThatAreNotFiniteReplaceNoCheckpoint(t *testing.T) {
	r := newSavingRun(t)
	r.save(1, 1)
	r.loop.Step = 2
	for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		var refusal *rundir.NotFiniteError
		require.ErrorAs(t, r.WriteCheckpoint(tensor.Batch{"w": tensor.Scalar(float32(bad))}, &r.loop, 1), &refusal)
		assert.Equal(t, "w", refusal.Name)
	}
	assert.Equal(t, []string{"ckpt-1"}, r.onDisk())
}

func TestOnlyTheLastCheckpointFallsBackWhenDamaged(t *testing.T) {
	r := newSavingRun(t)
	r.save(2, 1, 2)
	require.NoError(t, os.Truncate(r.file("ckpt-2.data-00000-of-00001"), 3))
	c := r.read("last")
	assert.Equal(t, 1, c.Loop.Step)
	require.Len(t, c.Warnings, 1)
	assert.Regexp(t, "ckpt-2 is damaged .*falling back on ckpt-1", c.Warnings[0])
	_, err := r.ReadCheckpoint("2", savingBindings)
	require.ErrorContains(t, err, "ckpt-2 is damaged")

	require.NoError(t, os.Truncate(r.file("ckpt-1.index"), 3))
	_, err = r.ReadCheckpoint("last", savingBindings)
	require.ErrorContains(t, err, "no checkpoint can be read")
	assert.NotErrorIs(t, err, rundir.ErrNoCheckpoint, "that would start the run again")
}

func TestWithoutTheListTheFilesAreOrderedByStep(t *testing.T) {
	r := newSavingRun(t)
	r.save(3, 9, 10)
	for _, list := range []string{"", "\x00\x00", `all_model_checkpoint_paths: "../elsewhere"`} {
		require.NoError(t, os.WriteFile(r.file("checkpoint"), []byte(list), 0o666))
		c := r.read("last")
		assert.Equal(t, "ckpt-10", c.Name)
		assert.Contains(t, strings.Join(c.Warnings, ""), "is missing or damaged")
	}
}

func TestWhatACrashLeftIsIgnoredAndThenCleared(t *testing.T) {
	r := newSavingRun(t)
	r.save(3, 1)
	leftovers := []string{"ckpt-7.index", "ckpt-1.index.tempstate42"}
	for _, name := range append(leftovers, "notes.txt") {
		require.NoError(t, os.WriteFile(r.file(name), nil, 0o666))
	}
	assert.Empty(t, r.read("last").Warnings)
	r.save(3, 2)
	for _, name := range leftovers {
		assert.NoFileExists(t, r.file(name))
	}
	assert.FileExists(t, r.file("notes.txt"))
}
