package table

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/graphtrain/graphtrain/internal/charset"
)

const (
	// MaxColumns is the most columns that a table may have.
	MaxColumns = 200_000
	// MaxRowSize is the most bytes that a row may have.
	MaxRowSize = 16 << 20

	// endOfCell follows each cell of a stored row. Text never holds it.
	endOfCell = 0
)

// IsText reports whether a file starts as text does.
func IsText(head []byte) bool {
	return bytes.IndexByte(charset.Decode(head[:min(len(head), 512)]), 0) < 0
}

// ZeroByteAdvice follows the report of a zero byte in a file that should be text.
const ZeroByteAdvice = "the file is damaged, is not text, or is UTF-16 without a byte-order mark: save it as UTF-8"

// splitter cuts text into rows of trimmed cells. encoding/csv does not serve: it reads 41 lines that end in CR as
// 1 row, has no limit on a row, and either refuses 5" in a cell or, after one open quote, loses 998 of 1,000 rows.
type splitter struct {
	in        *bufio.Reader
	delimiter byte
	line      int // the last line read, from 1

	row   []byte // the cells, each followed by endOfCell
	cells int
	start int // the row's first line
	text  []byte
	// empty has the lines of the rows without a value that came just before this one. A blank line is such a row
	// only if blankIsRow is set.
	empty      []int
	blankIsRow bool
	// The white space around a value is kept if keepQuoted is set and it lies within quotes, or if keepBare is set.
	keepQuoted, keepBare bool
	// padded is set once a cell has begun with a space.
	padded bool
	// older is Options.Older. plain is set while the line is one of isPlainTabs.
	older, plain bool
	width        int // of the row before
}

// cleanLine drops what marks the ends of a file, and so lies between files that were joined: a byte-order mark, and DOS's Ctrl-Z.
func cleanLine(line []byte) []byte {
	if len(line) > 0 && line[0] == 0xef { // which spares other lines a copy
		line = charset.Decode(line)
	}
	return bytes.TrimSuffix(line, []byte{0x1a})
}

// readLine returns the next line without its ending, which is LF, CRLF or CR.
func (s *splitter) readLine() ([]byte, error) {
	s.text = s.text[:0]
	for {
		if _, err := s.in.Peek(1); errors.Is(err, io.EOF) && len(s.text) > 0 {
			break
		} else if err != nil {
			return nil, err
		}
		held, _ := s.in.Peek(min(s.in.Buffered(), 4096))
		end := len(held)
		for _, ending := range []byte{'\n', '\r'} {
			if i := bytes.IndexByte(held[:end], ending); i >= 0 {
				end = i
			}
		}
		if bytes.IndexByte(held[:end], 0) >= 0 {
			return nil, fmt.Errorf("line %d holds a zero byte, so %s", s.line+1, ZeroByteAdvice)
		}
		if s.text = append(s.text, held[:end]...); len(s.text)+len(s.row) > MaxRowSize {
			return nil, fmt.Errorf("line %d starts a row of more than %d MiB, the limit: is a quote left open?",
				s.start, MaxRowSize>>20)
		}
		_, _ = s.in.Discard(end)
		if end < len(held) {
			if ending, _ := s.in.ReadByte(); ending == '\r' {
				if next, _ := s.in.Peek(1); len(next) == 1 && next[0] == '\n' {
					_, _ = s.in.Discard(1)
				}
			}
			break
		}
	}
	s.line++
	return cleanLine(s.text), nil
}

// next reads the next row that has anything in it. It returns io.EOF at the end.
func (s *splitter) next() error {
	for s.empty = s.empty[:0]; ; {
		s.row, s.cells, s.start = s.row[:0], 0, s.line+1
		rest, err := s.readLine()
		s.plain = err == nil && s.isPlainTabs(rest, s.width)
		for more := err == nil && !s.splitPlain(rest); more && err == nil; {
			rest, more, err = s.readCell(rest)
		}
		if err != nil || len(s.row) > s.cells {
			if s.cells > 1 { // else it is a title
				s.width = s.cells
			}
			return err
		}
		if (s.cells > 1 || s.blankIsRow) && len(s.empty) < mostEmptyRows {
			s.empty = append(s.empty, s.start)
		}
	}
}

// mostEmptyRows in a run are counted.
const mostEmptyRows = 1 << 20

// splitPlain is the fast path, for a line of ASCII without quotes or spaces. It looks at 8 bytes at a time.
func (s *splitter) splitPlain(line []byte) bool {
	const ones, highs, lows = 0x0101010101010101, 0x8080808080808080, 0x7f7f7f7f7f7f7f7f
	row := append(append(s.row, line...), "xxxxxxxx"...)
	cells, delimiters := 1, ones*uint64(s.delimiter)
	for i := 0; i < len(line); i += 8 {
		word := binary.LittleEndian.Uint64(row[i:])
		differs := word ^ delimiters
		isDelimiter := ^(differs&lows + lows | differs) & highs
		isPlain := (word&lows + ones*(0x80-'#')) &^ word & highs // from # to the end of ASCII
		if isPlain|isDelimiter != highs {
			return false
		}
		cells += bits.OnesCount64(isDelimiter)
		binary.LittleEndian.PutUint64(row[i:], word&^(isDelimiter>>7*0xff))
	}
	if cells > MaxColumns {
		return false
	}
	s.row, s.cells = append(row[:len(line)], endOfCell), cells
	return true
}

func (s *splitter) readCell(line []byte) (rest []byte, more bool, err error) {
	if s.cells++; s.cells > MaxColumns {
		return nil, false, fmt.Errorf("line %d has more than %d columns, the limit", s.start, MaxColumns)
	}
	from, start := len(s.row), bytes.TrimLeft(line, " ")
	s.padded = s.padded || len(start) < len(line)
	quoted := len(start) > 0 && start[0] == '"' && (!s.plain || enclosesCell(start))
	if quoted {
		if line, err = s.readQuoted(start[1:]); err != nil {
			return nil, false, err
		}
	}
	end := 0
	for end < len(line) && line[end] != s.delimiter {
		end++
	}
	if quoted && s.line > s.start && len(bytes.TrimSpace(line[:end])) > 0 {
		return nil, false, fmt.Errorf("line %d opens a quote that is never closed", s.start)
	}
	s.row = append(s.row, line[:end]...)
	cell := charset.Cell(s.row[from:])
	if value := bytes.TrimSpace(cell); len(value) == 0 || !s.keepBare && (!quoted || !s.keepQuoted) {
		cell = value
	}
	s.row = append(append(s.row[:from], cell...), endOfCell)
	return line[min(end+1, len(line)):], end < len(line), nil
}

// readQuoted appends the text up to the closing quote, on this line or a later one, and returns what follows.
func (s *splitter) readQuoted(line []byte) ([]byte, error) {
	for {
		text, rest, found := bytes.Cut(line, []byte{'"'})
		s.row = append(s.row, text...)
		switch {
		case !found:
			s.row = append(s.row, '\n')
			var err error
			if line, err = s.readLine(); errors.Is(err, io.EOF) {
				return nil, fmt.Errorf("line %d opens a quote that is never closed", s.start)
			} else if err != nil {
				return nil, err
			}
		case len(rest) > 0 && rest[0] == '"':
			s.row, line = append(s.row, '"'), rest[1:]
		default:
			return rest, nil
		}
	}
}
