package format

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/task"
)

// conllFiles reads a token on each line, with its tag beside it, and an empty line after each sentence.
type conllFiles struct{}

const documentStart = "-DOCSTART-"

var (
	entityTag   = regexp.MustCompile(`^(O|[BIESLUM][-_]\S+)$`)
	conllHeader = regexp.MustCompile(`(?i)^(word|token)s?\s.*(tag|label|ner|entity)s?$`)
)

// conllLayout says where a line has its token and its tag. The zero value has the token first, and the tag last.
type conllLayout struct {
	// numbered is set if each line starts with its place in the sentence, as in GermEval and Universal NER.
	numbered, tagFirst bool
	// afterTag counts the columns that follow the tag.
	afterTag int
	// prefixed is set if tags are like B-PER, so that any other word in their place is a fault.
	prefixed bool
}

// conllFields parts a line at its tabs, so that a token may hold a space, or else at its spaces.
func conllFields(line string) []string {
	if line = strings.TrimRight(line, " \t"); strings.Contains(line, "\t") {
		return strings.Split(line, "\t")
	}
	fields := strings.FieldsFunc(line, func(c rune) bool { return c == ' ' })
	if len(fields) == 1 && line[0] == ' ' && entityTag.MatchString(fields[0]) { // the token is a space
		return []string{" ", fields[0]}
	}
	return fields
}

// conllLayoutOf goes by what most lines of a file's start have in each column.
func conllLayoutOf(head []byte) (l conllLayout) {
	const mostColumns = 10
	var rows [][]string
	counting, previous := 0, -2
	for lines := table.NewLineScanner(bufio.NewReader(bytes.NewReader(head))); lines.Scan(); {
		if fields := conllFields(string(charset.Cell(lines.Bytes()))); len(fields) > 1 && fields[0] != "#" && fields[0] != documentStart {
			if number, err := strconv.Atoi(fields[0]); err == nil && len(fields) > 2 && (number == previous+1 || number <= 1) {
				counting, previous = counting+1, number
			}
			rows = append(rows, fields)
		}
	}
	l.numbered = counting > 0 && 10*counting >= 9*len(rows)
	found := false
	try := func(tried conllLayout) {
		outside, prefixed := 0, 0
		for _, fields := range rows {
			if _, tag := tried.pick(fields); tag == rawlabel.Outside {
				outside++
			} else if entityTag.MatchString(tag) {
				prefixed++
			}
		}
		if others := len(rows) - outside - prefixed; outside+prefixed > others {
			l, found = tried, true
			l.prefixed = prefixed > 2*others
		}
	}
	// A numbered file's later tags are those of nested entities. Another's earlier ones are those of phrases.
	for after := 0; after < mostColumns && (l.numbered || !found); after++ {
		try(conllLayout{numbered: l.numbered, afterTag: after})
	}
	if !found {
		try(conllLayout{tagFirst: true})
	}
	return l
}

func (l conllLayout) pick(fields []string) (token, tag string) {
	if l.numbered && len(fields) > 1 {
		fields = fields[1:]
	}
	place := len(fields) - 1 - l.afterTag
	if place < 1 {
		return fields[0], ""
	} else if token, tag = fields[0], fields[place]; l.tagFirst {
		token, tag = tag, token
	}
	return token, capitalised(strings.TrimSpace(tag))
}

// read returns a line's token and tag. A line that parts sentences has neither.
func (l conllLayout) read(line string, number int) (token, tag string, skip bool) {
	fields := conllFields(line)
	if len(fields) == 0 || strings.HasPrefix(line, documentStart) {
		return "", "", false
	}
	token, tag = l.pick(fields)
	isComment := strings.HasPrefix(line, "# ") && (len(strings.Fields(line)) > 2 || l.prefixed) && !entityTag.MatchString(tag) || l.numbered && line[0] == '#'
	return token, tag, isComment || number == 1 && conllHeader.MatchString(strings.TrimSpace(line))
}

// recognises goes by the tags. A table's last column may look like them by chance, so it takes a sentence's end, or many short lines.
func (conllFiles) recognises(start fileStart) bool {
	const many, taggedForEachFault = 20, 15
	lines, layout := table.NewLineScanner(bufio.NewReader(bytes.NewReader(start.head))), conllLayoutOf(start.head)
	tagged, faults, ends, outside, odd := 0, 0, false, false, false
	for number := 1; lines.Scan(); number++ {
		if odd { // the last line does not count, as it is cut short
			faults, odd = faults+1, false
		}
		switch token, tag, skip := layout.read(string(charset.Cell(lines.Bytes())), number); {
		case skip:
		case token == "" && tag == "":
			ends = ends || tagged > 1
		case entityTag.MatchString(tag):
			tagged, outside = tagged+1, outside || tag == rawlabel.Outside
		case number == 1: // a table's header
			return false
		default:
			odd = true
		}
	}
	return outside && (ends && tagged >= taggedForEachFault*faults || tagged >= many && faults == 0 && !layout.tagFirst && layout.afterTag == 0)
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
	if r.Tokenization != nil && r.Tokenization.Language {
		return nil, fmt.Errorf("%s holds a tag for each token, which a language model cannot learn; give --pretrained an encoder, "+
			"such as google-bert/bert-base-cased", in.Name)
	} else if !r.IsTagging() {
		return nil, fmt.Errorf("%s holds a tag for each token, which only the task tagging reads", in.Name)
	}
	t, err := table.New(in.Name, []string{tokenColumns[0], tagColumns[0]})
	if err != nil {
		return nil, err
	}
	head, _ := in.Peek(store.HeadSize) // the scanner meets a failure again
	layout := conllLayoutOf(head)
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
			switch token, tag, skip := layout.read(string(charset.Cell(lines.Bytes())), number); {
			case skip:
			case token == "" && tag == "":
				if err := endSentence(); err != nil {
					return err
				}
			case (tag == "" || layout.prefixed && !entityTag.MatchString(tag)) && !r.NoLabels && fault == nil:
				fault = fmt.Errorf("%s:%d: %.80q has no tag such as B-PER; put one after it, or O if it is no entity", in.Name, number, strings.TrimSpace(token+" "+tag))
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
		if first == 0 && fault == nil {
			return fmt.Errorf("%s holds no tokens; CoNLL has one on each line, with its tag after it", in.Name)
		}
		return endSentence()
	})
}
