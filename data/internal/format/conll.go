package format

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/task"
)

// conllFiles reads a token on each line, with its tag in the last column and an empty line after each sentence.
type conllFiles struct{}

var (
	entityTag   = regexp.MustCompile(`^(O|[BIESLUM][-_]\S+)$`)
	conllHeader = regexp.MustCompile(`(?i)^(word|token)s?\s.*(tag|label|ner|entity)s?$`)
)

// conllLine returns a line's token and tag. A line that parts sentences has neither.
func conllLine(line string, number int) (token, tag string, skip bool) {
	isGap := func(c rune) bool { return c == ' ' || c == '\t' }
	fields := strings.FieldsFunc(line, isGap)
	if len(fields) == 0 || fields[0] == "-DOCSTART-" {
		return "", "", false
	}
	token, tag = fields[0], fields[len(fields)-1]
	if first, _, hasTabs := strings.Cut(strings.TrimRightFunc(line, isGap), "\t"); hasTabs {
		token = first
	} else if len(fields) == 1 && isGap(rune(line[0])) && entityTag.MatchString(tag) {
		token = " "
	} else if len(fields) == 1 {
		tag = ""
	}
	isComment := strings.HasPrefix(line, "# ") && len(fields) > 2 || strings.HasPrefix(line, "# ") && strings.Contains(line, "\t")
	return token, tag, isComment && !entityTag.MatchString(tag) || number == 1 && conllHeader.MatchString(strings.TrimSpace(line))
}

// recognises goes by the tags. A table's last column may look like them by chance, so it takes a sentence's end, or many short lines.
func (conllFiles) recognises(start fileStart) bool {
	const many = 20
	lines := table.NewLineScanner(bufio.NewReader(bytes.NewReader(start.head)))
	tagged, ends, outside, odd := 0, false, false, false
	for number := 1; lines.Scan(); number++ {
		token, tag, skip := conllLine(lines.Text(), number)
		switch {
		case odd: // only the last line may be, as it is cut short
			return false
		case skip:
		case token == "" && tag == "":
			ends = ends || tagged > 1
		case entityTag.MatchString(tag):
			tagged, outside = tagged+1, outside || tag == rawlabel.Outside
			ends = ends || tagged >= many
		default:
			odd = true
		}
	}
	return ends && outside
}

func (conllFiles) add(r *dataset.Request, found *collection, paths []string) error {
	addTables(r, found, paths, readCoNLL)
	return nil
}

func readCoNLL(r *dataset.Request, path string) (*table.Table, error) {
	in, err := r.Pool.Open(r.Ctx, path)
	if err != nil {
		return nil, err
	}
	if r.Schema == nil && r.Task == "" {
		r.Task = task.Tagging.Name()
	}
	if !r.IsTagging() {
		return nil, fmt.Errorf("%s holds a tag for each token, which only the task tagging reads", in.Name)
	}
	t, err := table.New(in.Name, []string{tokenColumns[0], tagColumns[0]})
	if err != nil {
		return nil, err
	}
	return t, t.Fill(r.Pool, func(add table.AddRow) error {
		var tokens, tags []string
		var first int
		var fault error
		endSentence := func() error {
			defer func() { tokens, tags, fault = nil, nil, nil }()
			if fault != nil {
				return r.Reject(fault)
			} else if tokens == nil {
				return nil
			}
			tokenList, _ := json.Marshal(tokens) // never fails
			tagList, _ := json.Marshal(tags)
			return add(first, []string{string(tokenList), string(tagList)})
		}
		lines, number := table.NewLineScanner(in.Reader), 1
		for ; lines.Scan(); number++ {
			switch token, tag, skip := conllLine(string(charset.Cell(lines.Bytes())), number); {
			case skip:
			case token == "" && tag == "":
				if err := endSentence(); err != nil {
					return err
				}
			case tag == "" && !r.NoLabels && fault == nil:
				fault = fmt.Errorf("%s:%d: %.80q has no tag; put one after it, or O if it is no entity", in.Name, number, token)
			default:
				if tokens == nil {
					first = number
				}
				tokens, tags = append(tokens, token), append(tags, tag)
			}
		}
		if err := lines.Err(); err != nil {
			return fmt.Errorf("%s:%d: %w", in.Name, number, err)
		}
		return endSentence()
	})
}
