package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"codeberg.org/sbinet/npyio/npy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/models"
)

func TestEmbedWritesTheSameVectorsInEachFormat(t *testing.T) {
	const model = "../pretrained/testdata/text/bert"
	dir := t.TempDir()
	table, array := filepath.Join(dir, "notes.csv"), filepath.Join(dir, "notes.npy")
	require.NoError(t, os.WriteFile(table, []byte("key,title,body\na,one,my card\nb,two,has not come\n"), 0o666))
	embed := func(wantStatus int, args ...string) string {
		status, stdout, stderr := executeApp(t, models.All(), slices.Concat([]string{"embed", model, table}, args)...)
		require.Equal(t, wantStatus, status, stderr)
		return stdout + stderr
	}
	var records []struct {
		ID        string
		Embedding []float32
	}
	require.NoError(t, json.Unmarshal([]byte(embed(0, "--text", "body", "--id", "key")), &records))
	assert.Equal(t, "b", records[1].ID)
	assert.Contains(t, embed(0, "--text", "body", "--format", "csv"), "input,embedding[0],embedding[1],")

	embed(0, "--text", "body", "--out", array)
	assert.Contains(t, embed(exitFailed, "--out", array), "name its column with --text")
	assert.Contains(t, embed(exitUsage, "--out", table), "is an input")
	status, _, stderr := executeApp(t, models.All(), "embed", model, "--out", array)
	assert.Equal(t, exitFailed, status)
	assert.Contains(t, stderr, "there is no input")
	file, err := os.Open(array)
	require.NoError(t, err)
	defer file.Close()
	reader, err := npy.NewReader(file)
	require.NoError(t, err)
	var values []float32
	require.NoError(t, reader.Read(&values))
	assert.Equal(t, []int{2, len(records[0].Embedding)}, reader.Header.Descr.Shape)
	assert.Equal(t, slices.Concat(records[0].Embedding, records[1].Embedding), values)
}

func TestServeNeedsATokenBeyondLoopback(t *testing.T) {
	t.Setenv("GRAPHTRAIN_PORT", "tcp://192.0.2.1:80") // as Kubernetes sets it
	for _, host := range []string{"0.0.0.0", "::", ""} {
		status, _, stderr := executeApp(t, models.All(), "serve", "runs/none", "--host", host)
		assert.Equal(t, exitUsage, status)
		assert.Contains(t, stderr, "Set GRAPHTRAIN_TOKEN")
	}
}
