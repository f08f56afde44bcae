package libtf

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"
)

func TestABuildForANewerProcessorIsRefused(t *testing.T) {
	defer func(has bool) { cpu.X86.HasAVX2 = has }(cpu.X86.HasAVX2)
	cpu.X86.HasAVX2 = false
	prefix := t.TempDir()
	t.Setenv(EnvVar, libraryIn(prefix))
	assert.NoError(t, Places()[0].Problem)

	records := filepath.Join(prefix, "conda-meta")
	require.NoError(t, os.Mkdir(records, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(records, "_x86_64-microarch-level-3-3_x86_64_v3.json"), nil, 0o644))
	assert.ErrorContains(t, Places()[0].Problem, "needs AVX2")

	cpu.X86.HasAVX2 = true
	assert.NoError(t, Places()[0].Problem)
}
