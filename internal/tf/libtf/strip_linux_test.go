package libtf

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStrippedLibraryStillLinksAndLoads(t *testing.T) {
	t.Chdir(t.TempDir())
	shell := func(script string) {
		output, err := exec.Command("sh", "-ec", script).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	shell(`echo 'static int hidden(void) { return 7; } int seven(void) { return hidden(); }' | cc -shared -fPIC -xc - -o libseven.so`)
	before, err := os.Stat("libseven.so")
	require.NoError(t, err)
	require.NoError(t, stripSymbols("libseven.so"))
	require.NoError(t, stripSymbols("libseven.so"), "a second time does nothing")
	after, err := os.Stat("libseven.so")
	require.NoError(t, err)
	assert.Less(t, after.Size(), before.Size())
	library, err := elf.Open("libseven.so")
	require.NoError(t, err)
	defer library.Close()
	_, err = library.Symbols()
	assert.ErrorIs(t, err, elf.ErrNoSymbols)
	shell(`echo 'int seven(void); int main(void) { return seven() != 7; }' | cc -xc - -L. -lseven -o use; LD_LIBRARY_PATH=. ./use`)
}

func TestALibraryBesideTheProgramComesFirst(t *testing.T) {
	t.Setenv(EnvVar, "")
	program, err := os.Executable()
	require.NoError(t, err)
	beside := filepath.Join(filepath.Dir(program), "libtensorflow_cc.so.2")
	require.NoError(t, os.WriteFile(beside, nil, 0o644))
	assert.Equal(t, beside, Places()[0].Path)
	require.NoError(t, os.Remove(beside))
	assert.NotEqual(t, beside, Places()[0].Path)
}
