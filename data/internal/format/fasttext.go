package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/charset"
)

// fastTextFiles reads lines such as "__label__a __label__b some text", as a table with a label and a text.
type fastTextFiles struct{}

const fastTextPrefix = "__label__"

var fastTextStart = regexp.MustCompile(`^\s*` + fastTextPrefix + `[^\s,]+\s`)

func (fastTextFiles) recognises(start fileStart) bool {
	return fastTextStart.Match(charset.Decode(start.head))
}

func (fastTextFiles) add(r *dataset.Request, found *collection, paths []string) error {
	addTables(r, found, paths, readFastText)
	return nil
}

func readFastText(r *dataset.Request, path string) (*table.Table, error) {
	in, err := r.Pool.Open(r.Ctx, path)
	if err != nil {
		return nil, err
	}
	header := []string{"label", "text"}
	if s := r.Schema; s != nil && s.Tokenization != nil && len(s.Tokenization.Columns) == 1 && s.LabelName != "" {
		header = []string{s.LabelName, s.Tokenization.Columns[0]}
	} else if s == nil && r.Text == nil {
		r.Text = header[1:]
	}
	t, err := table.New(in.Name, header)
	if err != nil {
		return nil, err
	}
	return t, t.Fill(r.Pool, func(add table.AddRow) error {
		lines, line := table.NewLineScanner(in.Reader), 1
		for ; lines.Scan(); line++ {
			labels, text := []string{}, []string{}
			for word := range bytes.FieldsSeq(charset.Cell(lines.Bytes())) {
				if label, isLabel := strings.CutPrefix(string(word), fastTextPrefix); isLabel {
					labels = append(labels, label)
				} else {
					text = append(text, label)
				}
			}
			cell, _ := json.Marshal(labels) // never fails
			switch {
			case len(labels) == 1: // so that a file of such lines has classes
				cell = []byte(labels[0])
			case len(labels) == 0 && len(text) == 0:
				continue
			case len(labels) == 0:
				cell = nil
			}
			if err := add(line, []string{string(cell), strings.Join(text, " ")}); err != nil {
				return err
			}
		}
		if err := lines.Err(); err != nil {
			return fmt.Errorf("%s:%d: %w", in.Name, line, err)
		}
		return nil
	})
}
