package table

import (
	"bufio"
	"io"

	"github.com/graphtrain/graphtrain/internal/charset"
)

// NewLineScanner reads lines that end in LF, CRLF or CR, from UTF-16 too.
func NewLineScanner(in *bufio.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(PlainText(in))
	lines.Buffer(nil, MaxRowSize)
	return lines
}

// PlainText decodes UTF-16, drops a byte-order mark, and makes every line end in LF. Windows-1252 is left as it is.
func PlainText(in *bufio.Reader) io.Reader {
	return &lineEnds{in: charset.NewReader(in)}
}

type lineEnds struct {
	in      io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.in.Read(p)
	kept := 0
	for _, b := range p[:n] {
		if b != '\n' || !l.afterCR {
			if p[kept] = b; b == '\r' {
				p[kept] = '\n'
			}
			kept++
		}
		l.afterCR = b == '\r'
	}
	return kept, err
}
