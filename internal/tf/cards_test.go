package tf

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACardThatTheLibraryCannotRunIsNamed(t *testing.T) {
	driver := filepath.Join(t.TempDir(), "driver.so")
	output, err := exec.Command("cc", "-shared", "-fPIC", "-o", driver, "testdata/driver.c").CombinedOutput()
	require.NoError(t, err, "%s", output)
	libraryBeside := func(names ...string) string {
		prefix := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(prefix, "lib"), 0o700))
		for _, name := range append(names, "lib/libtensorflow.so", "lib/libtensorflow.dylib") {
			require.NoError(t, os.WriteFile(filepath.Join(prefix, name), nil, 0o600))
		}
		return filepath.Join(prefix, "lib", "libtensorflow.so")
	}
	googles := libraryBeside(".graphtrain-complete")
	assert.ErrorContains(t, checkCards(driver, googles), "no code for GPU 1, NVIDIA GeForce RTX 5090, of compute capability 12.0")
	assert.NoError(t, checkCards(driver+".missing", googles))
	assert.NoError(t, checkCards(driver, libraryBeside(".graphtrain-complete", "conda-meta")), "conda-forge's build")
	assert.NoError(t, checkCards(driver, libraryBeside()), "the user's own build")
}
