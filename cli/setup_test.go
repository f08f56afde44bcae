package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/download"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/internal/tf/libtf"
)

func executeAlone(t *testing.T, cmd *cobra.Command, args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	cmd.SetArgs(append([]string{}, args...))
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	err = cmd.ExecuteContext(t.Context())
	return out.String(), errOut.String(), err
}

func TestSetupPrintsOnlyThePathAsItsResult(t *testing.T) {
	tools, dir := t.TempDir(), t.TempDir()
	script := "#!/bin/sh\nmkdir -p \"$4/lib\" && touch \"$4/lib/libtensorflow.so\" \"$4/lib/libtensorflow.dylib\"\n"
	require.NoError(t, os.WriteFile(filepath.Join(tools, "micromamba"), []byte(script), 0o755))
	t.Setenv("PATH", tools+":"+os.Getenv("PATH"))
	t.Setenv(libtf.EnvVar, "/elsewhere/libtensorflow.so")

	stdout, stderr, err := executeAlone(t, newSetupCommand(), "--dir", dir, "--tf-version", "2.18")
	require.NoError(t, err)
	assert.FileExists(t, strings.TrimSuffix(stdout, "\n"))
	assert.Contains(t, stderr, "installing libtensorflow 2.18.0 (cpu) from conda-forge")
	assert.Contains(t, stderr, "/elsewhere/libtensorflow.so, which will be used instead")
}

func TestSetupRefusesAMirrorsWrongFile(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte("<html>Please log in</html>"))
	}))
	defer mirror.Close()
	stdout, stderr, err := executeAlone(t, newSetupCommand(), "--dir", t.TempDir(), "--mirror", mirror.URL)
	assert.ErrorIs(t, err, download.ErrChecksum)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "downloaded 100%")
}

func TestSetupUsageErrorsWriteNothing(t *testing.T) {
	for _, args := range [][]string{
		{"--tf-version", "2.1"},
		{"--from", "apt"},
		{"--from", "pip", "--mirror", "unused"},
		{"--from", "conda", "--wheel", "unused.whl"},
		{"--from", "archive", "--tf-version", "2.19"},
		{"--from", "conda", "--mirror", "unused"},
	} {
		dir := filepath.Join(t.TempDir(), "new")
		_, _, err := executeAlone(t, newSetupCommand(), append(args, "--dir", dir)...)
		assert.ErrorAs(t, err, new(setting.UsageError), args)
		assert.NoDirExists(t, dir)
	}
}

func TestDoctorReportsTheLoadedLibrary(t *testing.T) {
	tftest.Load(t)
	t.Setenv("TF_ENABLE_ONEDNN_OPTS", "0")
	stdout, _, err := executeAlone(t, newDoctorCommand())
	require.NoError(t, err)
	assert.Contains(t, stdout, tf.Path())
	assert.Regexp(t, `(?m)^version +2\.\d+\.\d+$`, stdout)
	assert.Regexp(t, `(?m)^device +CPU:0, \d+ cores`, stdout)
	assert.Regexp(t, `(?m)^oneDNN +(off|not in)`, stdout)
	assert.Regexp(t, `(?m)^kernels +\S`, stdout)
}
