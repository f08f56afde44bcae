package libtf

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tarball holds the entries, and each file holds its own name.
func tarball(t *testing.T, entries ...tar.Header) []byte {
	var buffer bytes.Buffer
	zipped := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(zipped)
	for _, entry := range entries {
		var content string
		if entry.Typeflag == tar.TypeReg {
			content = entry.Name
		}
		entry.Size = int64(len(content))
		require.NoError(t, archive.WriteHeader(&entry))
		_, err := archive.Write([]byte(content))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, zipped.Close())
	return buffer.Bytes()
}

func regular(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o555}
}

func symlink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func TestUnpackStaysInside(t *testing.T) {
	outside := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(outside, "kept"), nil, 0o644))
	for name, entries := range map[string][]tar.Header{
		"parent":        {regular("../escaped")},
		"absolute":      {regular(filepath.Join(outside, "escaped"))},
		"link up":       {symlink("up", ".."), regular("up/escaped")},
		"link absolute": {symlink("out", outside), regular("out/escaped")},
		"link chain":    {symlink("here", "."), symlink("up", "here/..")},
		"hard link":     {{Typeflag: tar.TypeLink, Name: "hard", Linkname: "../kept"}},
		"pipe":          {{Typeflag: tar.TypeFifo, Name: "pipe"}},
		"our mark":      {regular(completeFile)},
	} {
		dir := filepath.Join(outside, name)
		require.NoError(t, os.Mkdir(dir, 0o755))
		assert.ErrorContains(t, unpack(t.Context(), bytes.NewReader(tarball(t, entries...)), dir), "entry", name)
		assert.NoFileExists(t, filepath.Join(outside, "escaped"), name)
	}
}

func TestUnpackRefusesAHugeEntryUnread(t *testing.T) {
	var buffer bytes.Buffer
	zipped := gzip.NewWriter(&buffer)
	require.NoError(t, tar.NewWriter(zipped).WriteHeader(&tar.Header{Name: "huge", Size: maxUnpacked + 1}))
	require.NoError(t, zipped.Close())
	assert.ErrorContains(t, unpack(t.Context(), &buffer, t.TempDir()), "more than 8 GiB")
}
