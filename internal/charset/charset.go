// Package charset is the one place where the bytes of a file become UTF-8.
package charset

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader decodes UTF-8 or UTF-16 by its byte-order mark, and passes other bytes on as they are.
func NewReader(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}
