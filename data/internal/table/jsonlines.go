package table

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	maxJSONLine = 16 << 20
	maxJSONKeys = 10_000
)

// ReadJSONLines makes a column of each key, in the order of their names. It reads the file twice, first for the keys.
// A value that is neither text nor a number stays JSON, and null is an empty cell.
func ReadJSONLines(open func() (*store.Stream, error), options Options) (*Table, error) {
	in, err := open()
	if err != nil {
		return nil, err
	}
	keys := map[string]bool{}
	err = eachObject(in, options, func(line int, object map[string]json.RawMessage) error {
		for key := range object {
			if keys[key] = true; len(keys) > maxJSONKeys {
				return fmt.Errorf("%s:%d: more than %s different keys, the limit", in.Name, line, words.Thousands(maxJSONKeys))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	} else if len(keys) == 0 {
		return nil, fmt.Errorf("%s: the file holds no values", in.Name)
	}
	names := slices.Sorted(maps.Keys(keys))
	t, err := New(in.Name, names)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	if in, err = open(); err != nil {
		return nil, err
	}
	options.Reject = func(error) error { return nil } // it has heard of them
	cells := make([]string, len(names))
	return t, t.Fill(in.Pool(), func(add AddRow) error {
		return eachObject(in, options, func(line int, object map[string]json.RawMessage) error {
			for i, name := range names {
				if cells[i] = ""; json.Unmarshal(object[name], &cells[i]) != nil {
					cells[i] = string(object[name])
				}
				cells[i] = strings.ReplaceAll(cells[i], "\x00", "")
			}
			return add(line, cells)
		})
	})
}

func eachObject(in *store.Stream, options Options, visit func(line int, object map[string]json.RawMessage) error) error {
	lines, number := NewLineScanner(in.Reader), 0
	for lines.Scan() && (options.MostRows == 0 || number < options.MostRows) {
		number++
		line := bytes.TrimSpace(cleanLine(lines.Bytes()))
		if len(line) == 0 {
			continue
		}
		if bytes.IndexByte(line, 0) >= 0 && number == 1 {
			return fmt.Errorf("%s: line 1 holds a zero byte, so %s", in.Name, ZeroByteAdvice)
		}
		var object map[string]json.RawMessage
		err := json.Unmarshal(charset.Cell(line), &object)
		if _, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
			err = options.Reject(fmt.Errorf("%s:%d: %w; each line must be one whole JSON object", in.Name, number, err))
		} else if object == nil || err != nil {
			err = options.Reject(fmt.Errorf(`%s:%d: the line must be a JSON object, such as {"text": "…"}`, in.Name, number))
		} else {
			err = visit(number, object)
		}
		if err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: the line is longer than %d MiB, the limit: split it", in.Name, number+1, maxJSONLine>>20)
	} else if lines.Err() != nil {
		return fmt.Errorf("%s: %w", in.Name, lines.Err())
	}
	return nil
}

// NewLineScanner reads lines that end in LF, CRLF or CR, from UTF-16 too.
func NewLineScanner(in *bufio.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(PlainText(in))
	lines.Buffer(nil, maxJSONLine)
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
