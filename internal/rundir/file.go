package rundir

import (
	"bytes"
	"io"
	"os"
	"path/filepath"

	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/durable"
)

// WriteFile gives a file of the run new contents, in one step and durably. An identical file is left alone.
func (d *Dir) WriteFile(name string, contents []byte) error {
	path := filepath.Join(d.Path, name)
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, contents) {
		return nil
	}
	return durable.WriteFile(path, contents)
}

// readText reads a text file of the run, which an editor may have saved with a byte-order mark or as UTF-16.
func readText(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(charset.NewReader(bytes.NewReader(raw)))
}
