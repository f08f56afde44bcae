package durable

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWriteDirRemovesWhatAKillLeftButNotWhatIsBeingWritten(t *testing.T) {
	parent := t.TempDir()
	left, users := filepath.Join(parent, ".export-"+rand.Text()), filepath.Join(parent, ".export-notes")
	require.NoError(t, os.MkdirAll(filepath.Join(left, "variables"), 0o777))
	require.NoError(t, os.Mkdir(users, 0o777))
	renameTo := func(name string) func(string) error {
		return func(temp string) error { return os.Rename(temp, filepath.Join(parent, name)) }
	}
	require.NoError(t, WriteDir(parent, func(string) error {
		return WriteDir(parent, func(string) error { return nil }, renameTo("second"))
	}, renameTo("first")))

	names, err := filepath.Glob(filepath.Join(parent, "*"))
	require.NoError(t, err)
	assert.Equal(t, []string{users, filepath.Join(parent, "first"), filepath.Join(parent, "second")}, names)
}
