package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/summaries"
)

func TestCompareReadsALiveRunWithOnlyItsCurves(t *testing.T) {
	t.Chdir(t.TempDir())
	dir := &rundir.Dir{Path: "live"}
	require.NoError(t, dir.Lock())
	require.NoError(t, dir.WriteManifest(&rundir.Manifest{
		FormatVersion: 1, Settings: rundir.Settings{"monitor": []byte(`"min:loss"`)}, Length: rundir.Length{Epochs: 9},
	}))
	const header = "run,status,epoch,split,monitor,best,best_epoch,last\n"
	compared := func() string {
		stdout, _, err := executeAlone(t, newCompareCommand(), "live", "--format", "csv")
		require.NoError(t, err)
		return stdout
	}
	assert.Equal(t, header+"live,training,0,train,min:loss,,,\n", compared())

	curves, err := summaries.Create(filepath.Join("live", "epochs", "train"), 1)
	require.NoError(t, err)
	for i, loss := range []float32{3, 0.5, 0.5, 2} {
		require.NoError(t, curves.Scalar("epoch/loss", int64(i+1), loss))
	}
	require.NoError(t, curves.Close())
	require.NoError(t, dir.Unlock())
	require.NoError(t, os.Remove(filepath.Join("live", ".lock")))
	assert.Equal(t, header+"live,unfinished,4,train,min:loss,0.5,2,2\n", compared())
	assert.NoFileExists(t, filepath.Join("live", ".lock"), "comparing writes nothing")
}

func TestCurvesBreakATieByTheLoss(t *testing.T) {
	dir := &rundir.Dir{Path: t.TempDir()}
	require.NoError(t, dir.WriteManifest(&rundir.Manifest{
		FormatVersion: 1, Settings: rundir.Settings{"monitor": []byte(`"max:accuracy"`)},
	}))
	curves, err := summaries.Create(filepath.Join(dir.Path, "epochs", "eval"), 1)
	require.NoError(t, err)
	for i, loss := range []float32{3, 1, 2} {
		require.NoError(t, curves.Scalar("epoch/accuracy", int64(i+1), 0.5))
		require.NoError(t, curves.Scalar("epoch/loss", int64(i+1), loss))
	}
	require.NoError(t, curves.Close())
	assert.Equal(t, 2, bestEpoch(t.Context(), filepath.Join(dir.Path, "epochs", "eval")))
}
