//go:build namespaces

package cluster_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/summaries"
)

const (
	timeout      = 3 * time.Second
	shortTimeout = "GRAPHTRAIN_WORKER_TIMEOUT=3s"
)

func runs(specs ...runSpec) task { return task{Runs: specs} }

// curves returns every record in a run directory, by run, tag and step. Restarts are applied.
func curves(t *testing.T, dir string) map[string]float32 {
	points := map[string]float32{}
	for p, err := range summaries.Scalars(t.Context(), dir, summaries.Query{}) {
		require.NoError(t, err)
		points[fmt.Sprint(p.Run, " ", p.Tag, " ", p.Step)] = p.Value
	}
	return points
}

func lastCheckpoint(t *testing.T, path string) *rundir.Checkpoint {
	dir, err := rundir.Open(path)
	require.NoError(t, err)
	saved, err := dir.ReadCheckpoint("last", dir.Manifest.Bindings())
	require.NoError(t, err)
	return saved
}

// finish waits for a job to succeed with the same variables on all workers, bit for bit, and returns their hashes.
func finish(t *testing.T, workers []*worker) []string {
	t.Helper()
	for _, w := range workers {
		w.exits(0)
		require.NotEmpty(t, w.said("weights"))
		assert.Equal(t, workers[0].said("weights"), w.said("weights"))
	}
	return workers[0].said("weights")
}

func TestWorkersShareTurnsAndLazyRows(t *testing.T) {
	t.Parallel()
	alone := runSpec{Dir: t.TempDir(), Epochs: 2, BatchSize: batchSize, Objectives: true}
	require.NoError(t, alone.train(t.Context(), io.Discard))
	workers := startJob(t, 2, runs(
		runSpec{Dir: "plain", Epochs: 2, BatchSize: batchSize, Objectives: true},
		runSpec{Dir: "parts", Epochs: 2, BatchSize: batchSize, Objectives: true, Accumulate: 2, Precision: "float16"},
	))
	assert.Len(t, finish(t, workers), 2)
	assert.InDeltaMapValues(t, curves(t, alone.Dir), curves(t, filepath.Join(workers[0].dir, "plain")), 1e-4)
}

func TestWorkersFollowOneProcess(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ workers, accumulate, devices int }{{3, 1, 1}, {2, 1, 1}, {2, 2, 2}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			alone := runSpec{Dir: t.TempDir(), Epochs: 3, BatchSize: batchSize * c.accumulate}
			require.NoError(t, alone.train(t.Context(), io.Discard))
			workers := startJob(t, c.workers, runs(
				runSpec{Dir: "plain", Epochs: 3, BatchSize: batchSize, Accumulate: c.accumulate, Devices: c.devices},
				runSpec{Dir: "states", Epochs: 1, BatchSize: batchSize, CenterLoss: true, Precision: "float16"},
			))
			assert.Len(t, finish(t, workers), 2)

			want, got := curves(t, alone.Dir), curves(t, filepath.Join(workers[0].dir, "plain"))
			assert.InDeltaMapValues(t, want, got, 1e-5)
			assert.EqualValues(t, evalExamples, got["epochs/eval epoch/examples 3"], "evaluation counts each example once")
			assert.EqualValues(t, trainExamples, got["epochs/train epoch/examples 3"])
			centers := lastCheckpoint(t, filepath.Join(workers[0].dir, "states")).Tensors["center/centers"].Bytes()
			assert.NotEqual(t, make([]byte, len(centers)), centers)
			for _, w := range workers[1:] {
				files, err := os.ReadDir(w.dir)
				require.NoError(t, err)
				assert.Empty(t, files, "only the chief writes")
			}
		})
	}
}

func TestWorkersThatDifferAreRefused(t *testing.T) {
	t.Parallel()
	usual := runSpec{Dir: "run", Epochs: 1, BatchSize: batchSize}
	otherBatch, otherData, otherPrecision := usual, usual, usual
	otherBatch.BatchSize, otherData.DataSeed, otherPrecision.Precision = 12, 1, "mixed"
	n := newNetwork(t, 2)
	for _, w := range []*worker{n.start(0, runs(usual, usual, usual)), n.start(1, runs(otherBatch, otherData, otherPrecision))} {
		message := w.exits(1)
		assert.Regexp(t, `(?s)workers differ.*batch.size.*11.*12.*`+
			`workers differ.*(data|fingerprint).*workers differ.*float32.*(int16|bfloat16)`, message)
		assert.Empty(t, w.said("step"))
		assert.NoDirExists(t, filepath.Join(w.dir, "run"))
	}
}

// One run is hit by each kind of trouble in turn, and restarted every time.
func TestAJobResumesExactlyAfterEachKindOfTrouble(t *testing.T) {
	t.Parallel()
	spec := runSpec{Dir: t.TempDir(), Epochs: 6, BatchSize: batchSize, CenterLoss: true}
	undisturbed, wantDir := finish(t, startJob(t, 3, runs(spec))), spec.Dir
	spec.Dir = t.TempDir()

	// startUntil returns when the last worker, which is not the chief, is pausing after a step.
	startUntil := func(step int, pause time.Duration) []*worker {
		n, paused := newNetwork(t, 3), spec
		paused.Pauses = map[int]time.Duration{step: pause}
		workers := []*worker{
			n.start(0, runs(spec), shortTimeout), n.start(1, runs(spec), shortTimeout), n.start(2, runs(paused), shortTimeout),
		}
		workers[2].await(func() bool { return slices.Contains(workers[2].said("step"), fmt.Sprint(step)) })
		return workers
	}

	workers := startUntil(stepsPerEpoch+2, patience)
	workers[2].kill()
	for _, w := range workers[:2] {
		assert.Regexp(t, `lost contact with .*worker 1 \(10.0.0.3:2222\)`, w.exits(1))
	}

	workers = startUntil(2*stepsPerEpoch+2, timeout)
	assert.Equal(t, fmt.Sprint(stepsPerEpoch+1), workers[1].said("step")[0], "it resumes from the last checkpoint")
	workers[2].cut()
	for _, w := range workers {
		assert.Contains(t, w.exits(1), "lost contact with")
	}
	assert.Contains(t, workers[2].exits(1), "no answer for 3s")

	const signalled = 3*stepsPerEpoch + 1
	workers = startUntil(signalled, time.Second)
	require.NoError(t, workers[2].cmd.Process.Signal(syscall.SIGTERM))
	for _, w := range workers {
		w.exits(stoppedStatus)
		assert.Equal(t, workers[0].said("step"), w.said("step"), "all stop at the same step")
	}
	steps := workers[0].said("step")
	assert.Equal(t, steps[len(steps)-1], fmt.Sprint(lastCheckpoint(t, spec.Dir).Loop.Step))

	assert.Equal(t, undisturbed, finish(t, startJob(t, 3, runs(spec))))
	assert.Equal(t, lastCheckpoint(t, wantDir).Tensors, lastCheckpoint(t, spec.Dir).Tensors)
	assert.Equal(t, curves(t, wantDir), curves(t, spec.Dir))
}

func TestTheTrainCommandStopsOnSIGTERMToAWorkerAndResumes(t *testing.T) {
	t.Parallel()
	command := func(dir string, more ...string) task {
		usual := strings.Fields("--model mlp --hidden 8 --epochs 1000 --threads 1 --device cpu")
		return task{Args: slices.Concat(usual, []string{"--logdir", dir}, more)}
	}
	dir, wantDir := t.TempDir(), t.TempDir()
	workers := startJob(t, 2, command(dir, "--checkpoint-every", "3"))
	workers[0].await(func() bool {
		_, err := os.Stat(filepath.Join(dir, "checkpoints", "checkpoint"))
		return err == nil
	})
	require.NoError(t, workers[1].cmd.Process.Signal(syscall.SIGTERM))
	for _, w := range workers {
		w.exits(128 + int(syscall.SIGTERM))
	}

	limit := fmt.Sprint(lastCheckpoint(t, dir).Loop.Step + 5)
	for _, dir := range []string{dir, wantDir} {
		for _, w := range startJob(t, 2, command(dir, "--max-steps", limit)) {
			w.exits(0)
		}
	}
	assert.Equal(t, lastCheckpoint(t, wantDir).Tensors, lastCheckpoint(t, dir).Tensors)
	assert.Equal(t, curves(t, wantDir), curves(t, dir))
}

func TestASlowChiefIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	spec := runSpec{Dir: "run", Epochs: 1, BatchSize: batchSize}
	n := newNetwork(t, 2)
	early := n.start(1, runs(spec), shortTimeout)
	time.Sleep(timeout + 2*time.Second)
	spec.Pauses = map[int]time.Duration{2: timeout + time.Second}
	finish(t, []*worker{n.start(0, runs(spec), shortTimeout), early})
}

func TestAWorkerThatFailsTellsTheOthers(t *testing.T) {
	t.Parallel()
	spec := runSpec{Dir: "run", Epochs: 1, BatchSize: batchSize}
	n := newNetwork(t, 2)
	chief := n.start(0, runs(spec, spec))
	spec.FailAt = 2
	assert.Equal(t, "the disk is on fire\n", n.start(1, runs(spec)).exits(1))
	assert.Regexp(t, `(?s)step 3: worker 0 \(10.0.0.2:2222\) has left the job.*start a new process`, chief.exits(1))
}

func TestAWorkerThatNeverStartsIsNamed(t *testing.T) {
	t.Parallel()
	spec := runs(runSpec{Dir: "run", Epochs: 1})
	lonely := newNetwork(t, 2).start(0, spec, "GRAPHTRAIN_JOIN_TIMEOUT=1s")
	assert.Contains(t, lonely.exits(1), "worker 0 (10.0.0.2:2222) did not join within 1s")
}
