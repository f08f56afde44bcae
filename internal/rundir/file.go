package rundir

import (
	"bytes"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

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
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return text, err
}
