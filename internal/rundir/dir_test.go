package rundir_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

func lockedDir(t *testing.T) *rundir.Dir {
	d, err := rundir.Inspect(filepath.Join(t.TempDir(), "run"))
	require.NoError(t, err)
	require.NoDirExists(t, d.Path, "looking makes nothing")
	require.NoError(t, d.Lock())
	t.Cleanup(func() { require.NoError(t, d.Unlock()) })
	return d
}

func usualManifest() *rundir.Manifest {
	return &rundir.Manifest{
		FormatVersion: rundir.FormatVersion, Model: "café", Hyperparameters: map[string]string{"depth": "20"},
		Settings:  rundir.Settings{"batch_size": []byte("8")},
		Length:    rundir.Length{Epochs: 2, TotalSteps: 20, EvalEvery: 1},
		Data:      rundir.Data{Origin: &rundir.Origin{Source: "here", Options: json.RawMessage("{}")}, TrainFingerprint: "abc"},
		Structure: rundir.Structure{Version: rundir.StructureVersion, Hash: "old"},
		Variables: []rundir.Variable{{Name: "w", Kind: program.Param, DType: dtype.Float32, Shape: []int{2}}},
	}
}

func TestADirectoryHasOneWriterAndAnyNumberOfReaders(t *testing.T) {
	first := lockedDir(t)
	second, err := rundir.Inspect(first.Path)
	require.NoError(t, err)
	require.ErrorContains(t, second.Lock(), "another process is training")

	require.NoError(t, first.WriteManifest(usualManifest()))
	reader, err := rundir.Open(first.Path)
	require.NoError(t, err)
	assert.Equal(t, usualManifest(), reader.Manifest)

	require.NoError(t, first.Unlock())
	require.NoError(t, second.Lock())
	assert.Equal(t, usualManifest(), second.Manifest, "it sees what was written since its first look")
	require.NoError(t, second.Unlock())
}

func TestADirectoryThatIsNoRunIsRefusedWithTheCause(t *testing.T) {
	for want, file := range map[string][2]string{
		`not a graphtrain run, such as "thesis.tex"`: {"thesis.tex", ""},
		"has lost its run.json":                      {"graphs/eval.json", ""},
		"has no format_version":                      {"run.json", "{}"},
		"upgrade graphtrain":                         {"run.json", fmt.Sprintf(`{"format_version": %d}`, rundir.FormatVersion+1)},
		"is damaged at line 2":                       {"run.json", "{\n,}"},
		"is damaged at line 3":                       {"run.json", "{\n\"format_version\": 1,\n\"model\": 7}"},
	} {
		d := &rundir.Dir{Path: t.TempDir()}
		require.NoError(t, d.WriteFile(file[0], []byte(file[1])))
		_, err := rundir.Inspect(d.Path)
		assert.ErrorContains(t, err, want)
	}
	volume := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(volume, "lost+found"), 0o777))
	_, err := rundir.Inspect(volume)
	assert.NoError(t, err, "a new volume counts as empty")
}

func TestAManifestThatAnEditorSavedStillOpens(t *testing.T) {
	text, err := json.Marshal(usualManifest())
	require.NoError(t, err)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
	require.NoError(t, err)
	for _, saved := range [][]byte{wide, append([]byte("\ufeff"), text...)} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "run.json"), saved, 0o666))
		d, err := rundir.Open(dir)
		require.NoError(t, err)
		assert.Equal(t, usualManifest(), d.Manifest)
	}
}

func TestAStoredGraphComesBackUnlessAByteHasChanged(t *testing.T) {
	d := lockedDir(t)
	p := &program.Program{Graph: &ir.Graph{}, Outputs: []program.Port{{Name: "y", Tensor: "c:0", DType: dtype.Float32}}}
	p.Graph.Add(ir.Const("c", []float32{1}))
	require.NoError(t, d.WriteGraph(program.Predict, p))
	stored, def, err := d.ReadGraph(program.Predict)
	require.NoError(t, err)
	assert.Equal(t, p.Outputs, stored.Outputs)
	assert.True(t, proto.Equal(p.Graph.Def(""), def))

	path := filepath.Join(d.Path, "graphs", "predict.json")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(text), `"graph_def": "C`, `"graph_def": "D`, 1)), 0o666))
	_, _, err = d.ReadGraph(program.Predict)
	assert.ErrorContains(t, err, "its checksum is wrong")
}

func TestDifferencesAreWhatKeepsARunFromResuming(t *testing.T) {
	type manifest = *rundir.Manifest
	const evalEvery = "eval-every: 1 before, 2 now"
	for name, c := range map[string]struct {
		change func(before, now manifest)
		want   string
	}{
		"a longer run":    {func(_, m manifest) { m.Length = rundir.Length{Epochs: 9, TotalSteps: 90, EvalEvery: 2} }, ""},
		"another machine": {func(_, m manifest) { m.Execution.Workers = 3 }, ""},
		"moved data":      {func(_, m manifest) { m.Data.Origin.Source = "there" }, ""},
		"other data":      {func(_, m manifest) { m.Data.TrainFingerprint = "x" }, "data train-fingerprint: abc before, x now"},
		"a setting":       {func(_, m manifest) { m.Settings["batch_size"] = []byte("4") }, "batch-size: 8 before, 4 now"},
		"an option":       {func(_, m manifest) { m.Hyperparameters = nil }, "depth: 20 before, none now"},
		"a variable": {func(_, m manifest) { m.Variables[0].Frozen = true },
			"variable w: param [2] before, param [2] frozen now"},
		"the code":           {func(_, m manifest) { m.Structure.Hash = "new" }, "the model's code computes a different loss"},
		"an earlier release": {func(m, _ manifest) { m.Structure = rundir.Structure{Version: 2, Hash: "new"} }, ""},
		"a length that may be built into the graph": {
			func(_, m manifest) { m.Structure.Hash, m.Length.TotalSteps = "new", 90 }, ""},
		"evaluations that an early stop counts": {
			func(b, m manifest) {
				b.Settings["early_stop"], m.Settings["early_stop"], m.Length.EvalEvery = []byte("3"), []byte("3"), 2
			}, evalEvery},
		"evaluations that a plateau counts": {
			func(b, m manifest) {
				b.Settings["plateau"], m.Settings["plateau"], m.Length.EvalEvery = []byte("3"), []byte("3"), 2
			}, evalEvery},
	} {
		before, now := usualManifest(), usualManifest()
		c.change(before, now)
		assert.Equal(t, c.want, strings.Join(before.Differences(now, "before", "now"), "\n"), name)
	}
}
