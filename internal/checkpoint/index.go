package checkpoint

import (
	"encoding/binary"
	"fmt"
	"os"
)

// footerSize is the end of an index file: two pairs of varints, an offset and a size, then padding and a magic number.
const footerSize = 48

// CheckIndex refuses an index file whose footer points outside it. Checksums cover the rest of the file,
// but TensorFlow allocates whatever the footer claims, and aborts the process if that is too much.
func CheckIndex(path string) error {
	index, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if len(index) < footerSize {
		return fmt.Errorf("%s is cut short", path)
	}
	footer := index[len(index)-footerSize:]
	for range 4 {
		value, n := binary.Uvarint(footer)
		if n <= 0 || value > uint64(len(index)) {
			return fmt.Errorf("%s is cut short, or its last bytes are damaged", path)
		}
		footer = footer[n:]
	}
	return nil
}
