package table

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	maxJSONKeys = 10_000
	// An object with more keys than this in the whole file is a map, such as one of word counts, and stays one cell.
	mostNestedKeys = 1000
	deepestNesting = 8
)

type jsonObject map[string]json.RawMessage

// ReadJSON reads JSON Lines, or an array of objects. It makes a column of each key, in the order of their names, and
// of each key of a nested object, as size.rooms. A list stays JSON, and null and NaN are empty cells.
// It reads the file twice, first for the keys. A row's place is its line, or in an array its number, from 1.
func ReadJSON(open func() (*store.Stream, error), options Options) (*Table, error) {
	in, err := open()
	if err != nil {
		return nil, err
	}
	names, err := jsonColumns(in, options)
	if err != nil {
		return nil, err
	}
	t, err := New(in.Name, names)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	if in, err = open(); err != nil {
		return nil, err
	}
	options.Reject = func(error) error { return nil } // it has heard of them
	cells, places := make([]string, len(names)), map[string]int{}
	for i, name := range names {
		places[name] = i
	}
	err = t.Fill(in.Pool(), func(add AddRow) error {
		return eachObject(in, options, func(line int, object jsonObject) error {
			clear(cells)
			for key, value := range object {
				if _, whole := places[key]; whole && (options.Older || !isOpened(names, key)) {
					cells[places[key]] = jsonCell(value, options)
					continue
				}
				eachLeaf(key, value, 0, func(name string, value json.RawMessage) {
					if place, ok := places[name]; ok {
						cells[place] = jsonCell(value, options)
					}
				})
			}
			return add(line, cells)
		})
	})
	if t.Len() == 1 && options.MostRows == 0 {
		t.Advice = `; the file holds only one object, where a table is an array of them, as pandas writes with orient="records"`
	}
	return t, err
}

// isOpened reports whether the sorted names have fields of a key.
func isOpened(names []string, key string) bool {
	i, _ := slices.BinarySearch(names, key+".")
	return i < len(names) && strings.HasPrefix(names[i], key+".")
}

func jsonColumns(in *store.Stream, options Options) ([]string, error) {
	leaves := map[string]map[string]bool{} // under each key, and whether each ever has a value
	err := eachObject(in, options, func(line int, object jsonObject) error {
		for key, value := range object {
			if leaves[key] == nil {
				leaves[key] = map[string]bool{}
			}
			if len(leaves) > maxJSONKeys {
				return fmt.Errorf("%s:%d: more than %s different keys, the limit", in.Name, line, words.Thousands(maxJSONKeys))
			}
			if its := leaves[key]; !options.Older && len(its) <= mostNestedKeys {
				eachLeaf(key, value, 0, func(name string, value json.RawMessage) { its[name] = its[name] || string(value) != "null" })
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	hasValue := map[string]bool{}
	for key, its := range leaves {
		if len(its) == 0 || len(its) > mostNestedKeys {
			its = map[string]bool{key: true}
		}
		for name, has := range its {
			hasValue[name] = hasValue[name] || has
		}
	}
	if len(hasValue) == 0 {
		return nil, fmt.Errorf("%s: the file holds no values", in.Name)
	} else if len(hasValue) > MaxColumns {
		return nil, fmt.Errorf("%s has more than %d columns, the limit", in.Name, MaxColumns)
	}
	names := slices.Sorted(maps.Keys(hasValue))
	// A null in the place of an object empties its fields, and is no column.
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !hasValue[name] && isOpened(names, name) }), nil
}

// eachLeaf visits a value, or the values within it if it is an object.
func eachLeaf(name string, value json.RawMessage, depth int, visit func(name string, value json.RawMessage)) {
	var inner jsonObject
	if value[0] != '{' || depth == deepestNesting || json.Unmarshal(value, &inner) != nil {
		visit(name, value)
	}
	for key, value := range inner {
		eachLeaf(name+"."+key, value, depth+1, visit)
	}
}

func jsonCell(value json.RawMessage, options Options) (cell string) {
	switch {
	case value[0] == '"':
		_ = json.Unmarshal(value, &cell) // it is known to be valid
		if cell = strings.ReplaceAll(cell, "\x00", ""); !options.Older && !options.KeepSpace {
			cell = strings.TrimSpace(cell)
		}
		return cell
	case value[0] == 'n':
		return ""
	case (value[0] == '[' || value[0] == '{') && !options.Older:
		var compact bytes.Buffer
		_ = json.Compact(&compact, value)
		return compact.String()
	}
	return string(value)
}

var (
	// spreadJSON matches the start of a file whose objects do not keep to a line each.
	spreadJSON = regexp.MustCompile(`^\s*(\[|\{[ \t]*\n)`)
	// pythonWords finds what Python writes for numbers that JSON lacks, and the strings that must be stepped over.
	pythonWords  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)
	pythonAsJSON = map[string]string{"NaN": "null", "Infinity": `"inf"`, "-Infinity": `"-inf"`}
)

func parseObject(text []byte, older bool) (object jsonObject, err error) {
	if err = json.Unmarshal(text, &object); err != nil && !older {
		err = json.Unmarshal(pythonWords.ReplaceAllFunc(text, func(word []byte) []byte {
			if word[0] == '"' {
				return word
			}
			return []byte(pythonAsJSON[string(word)])
		}), &object)
	}
	return object, err
}

func eachObject(in *store.Stream, options Options, visit func(line int, object jsonObject) error) error {
	text := bufio.NewReader(PlainText(in.Reader))
	head, _ := text.Peek(512) // the scanner meets a failure again
	if bytes.IndexByte(head, 0) >= 0 {
		return fmt.Errorf("%s holds a zero byte, so %s", in.Name, ZeroByteAdvice)
	}
	records, number, record, rule := bufio.NewScanner(text), 0, "line", "; each line must be one whole JSON object"
	if records.Buffer(nil, MaxRowSize); spreadJSON.Match(head) {
		records.Split(new(objectSplitter).split)
		record, rule = "element", " in this element of the file"
	}
	for records.Scan() && (options.MostRows == 0 || number < options.MostRows) {
		number++
		line := bytes.TrimSpace(cleanLine(records.Bytes()))
		if len(line) == 0 {
			continue
		}
		object, err := parseObject(charset.Cell(line), options.Older)
		if _, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
			err = options.Reject(fmt.Errorf("%s:%d: %w%s", in.Name, number, err, rule))
		} else if object == nil || err != nil {
			err = options.Reject(fmt.Errorf(`%s:%d: the %s must be a JSON object, such as {"text": "…"}`, in.Name, number, record))
		} else {
			err = visit(number, object)
		}
		if err != nil {
			return err
		}
	}
	if errors.Is(records.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: the %s is longer than %d MiB, the limit: split it", in.Name, number+1, record, MaxRowSize>>20)
	} else if records.Err() != nil {
		return fmt.Errorf("%s: %w", in.Name, records.Err())
	}
	return nil
}

// objectSplitter cuts the objects out of an array, or out of a run of them. json.Decoder would stop at Python's NaN,
// could not go on after a bad object, and has no limit on one.
type objectSplitter struct {
	inArray bool
	// These describe the object so far, of which scanned bytes have been seen.
	scanned, depth int
	inString       bool
}

func (s *objectSplitter) split(text []byte, atEnd bool) (int, []byte, error) {
	start := 0
	for ; s.depth == 0 && start < len(text) && text[start] != '{'; start++ {
		switch c := text[start]; {
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case c > ' ' && c != ',':
			return 0, nil, fmt.Errorf(`the array must hold only objects, such as {"text": "…"}, but has %.20q`, text[start:])
		}
	}
	for i := start + s.scanned; i < len(text); i++ {
		switch c := text[i]; {
		case s.inString && c == '\\':
			i++
		case c == '"':
			s.inString = !s.inString
		case s.inString:
		case c == '{':
			s.depth++
		case c == '}':
			if s.depth--; s.depth == 0 {
				s.scanned = 0
				return i + 1, text[start : i+1], nil
			}
		}
		s.scanned = i + 1 - start
	}
	if atEnd && (s.depth > 0 || s.inArray) {
		return 0, nil, errors.New("the JSON ends too early: the file is cut short, or a quote or a bracket is left open")
	}
	return start, nil, nil
}
