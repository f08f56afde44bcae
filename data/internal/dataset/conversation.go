package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/internal/chat"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// SystemColumns are those that hold a system prompt.
var SystemColumns = []string{"system", "system_prompt"}

// ToolsColumn holds the functions that a conversation may call.
const ToolsColumn = "tools"

// languageRow is a table's row, both as it is written and as a conversation. One of plain text has no prompt.
type languageRow struct {
	prompt, text string
	chat.Conversation
}

// rowReader reads the rows of a language model's table.
type rowReader struct {
	columns []string
	cells   []func(row int) ([]string, error)
	// lists is set for each column of messages, and asks if the rows have no completions.
	lists []bool
	asks  bool
}

func newRowReader(r *Request, p *Part) (*rowReader, error) {
	texter, ok := p.Inputs.(Texter)
	if !ok {
		return nil, fmt.Errorf("%s holds no text; a language model needs plain text, JSON Lines or a table", p.Name)
	}
	columns, err := texter.LanguageColumns(r)
	rows := &rowReader{columns: columns, asks: r.NoLabels}
	for _, name := range columns {
		cells, other := texter.Texts([]string{name})
		rows.cells, rows.lists, err = append(rows.cells, cells), append(rows.lists, texter.HoldsMessages(name)), cmp.Or(err, other)
	}
	return rows, err
}

func (rows *rowReader) hasMessages() bool { return slices.Contains(rows.lists, true) }

// arePlain reports rows that have a text alone.
func (rows *rowReader) arePlain() bool { return len(rows.columns) == 1 && !rows.hasMessages() }

func (rows *rowReader) read(index int) (x languageRow, _ error) {
	var prompt []string
	for i, name := range rows.columns {
		cells, err := rows.cells[i](index)
		if err != nil {
			return x, err
		}
		cell, last := strings.Join(cells, ""), i == len(rows.columns)-1 && !rows.asks
		role, before := chat.User, len(x.Messages)-1
		if last {
			x.text, role = cell, chat.Assistant
		} else if prompt = append(prompt, cells...); slices.Contains(SystemColumns, strings.ToLower(name)) {
			role = chat.System
		}
		switch {
		case strings.TrimSpace(cell) == "" && last:
			return x, errEmptyText
		case strings.TrimSpace(cell) == "":
		case name == ToolsColumn && rows.hasMessages():
			x.Tools = []byte(cell)
		case rows.lists[i]:
			messages, err := chat.Parse(cell, last)
			if err != nil {
				return x, fmt.Errorf("in %.80q, %w", name, err)
			} else if len(messages) > 0 && messages[0].Role == chat.System { // it takes the place of a column's
				x.Messages = nil
			}
			x.Messages = append(x.Messages, messages...)
		case before >= 0 && x.Messages[before].Role == role:
			x.Messages[before].Content += "\n" + cell
		default:
			x.Messages = append(x.Messages, chat.Message{Role: role, Content: cell})
		}
	}
	x.prompt = strings.Join(prompt, "\n")
	return x, nil
}

var errEmptyText = errors.New("the text to learn is empty")

// chooseTemplate leaves t its chat template only if the rows are to go through it, judging by evenly spaced ones.
func chooseTemplate(r *Request, t *tensor.Tokenization, p *Part, rows *rowReader) error {
	const mostRows = 200
	if t.Chat == nil || r.Raw || rows == nil || rows.arePlain() {
		t.Chat = nil
		return nil
	}
	t.Chat = new(*t.Chat)
	template, err := chat.Of(t)
	if err != nil {
		return err
	}
	between, err := template.Probe()
	if err != nil {
		return fmt.Errorf("%w; choose another model, or train on prompts and completions with --raw", err)
	}
	sampled, marked, systems := min(p.Count, mostRows), 0, map[string]bool{}
	for i := range sampled {
		if x, err := rows.read(i * p.Count / sampled); err == nil && len(x.Messages) > 0 { // a fault is reported later
			if !rows.hasMessages() && template.IsMarked(x.prompt, between) {
				marked++
			}
			if t.Chat.System = ""; x.Messages[0].Role == chat.System {
				t.Chat.System = x.Messages[0].Content
			}
			systems[t.Chat.System] = true
		}
	}
	if len(systems) > 1 {
		t.Chat.System = ""
	}
	if strings.Contains(t.Chat.Template, "strftime_now") {
		t.Chat.Date = time.Now()
	}
	if 2*marked > sampled {
		t.Chat = nil
		r.Notef("the prompts have a chat's markers already, so the model's chat template is not applied")
	}
	return nil
}

// describeRows says what is learned, and refuses conversations if there is no template for them.
func describeRows(r *Request, t *tensor.Tokenization, p *Part, rows *rowReader) error {
	switch last := len(rows.columns) - 1; {
	case rows.hasMessages() && r.Raw:
		return fmt.Errorf("%s holds conversations, which need the model's chat template: leave out --raw", p.Name)
	case rows.hasMessages() && t.Chat == nil:
		return fmt.Errorf("%s holds conversations, but the model has no chat template, or was tuned without it: choose one that has, "+
			`such as --pretrained HuggingFaceTB/SmolLM2-135M-Instruct, or write each as a "prompt" and a "completion"`, p.Name)
	case rows.hasMessages():
		r.Notef("the conversations go through the model's chat template, and only the assistant's turns are learned")
	case last > 0:
		r.Notef("only the answer in column %.80q is learned, and the prompt is made of %s%s", rows.columns[last], words.List(rows.columns[:last]),
			r.trainingFlags("--text"))
		if t.Chat != nil {
			r.Notef("both go through the model's chat template%s", r.trainingFlags("--raw turns that off"))
		}
	}
	return nil
}

// Prompt is data.Prompt, which documents it.
type Prompt struct {
	Place, Text string
	History     []chat.Message
	Tools       json.RawMessage
}

// Prompts reads the lines or the rows of parts.
func Prompts(r *Request, parts []*Part) (all []Prompt, err error) {
	for i := 0; i < len(parts) && err == nil; i++ {
		if p := parts[i]; p.Prose != nil {
			all, err = appendLines(all, p)
		} else {
			all, err = appendRows(r, all, p)
		}
	}
	if err == nil && all == nil && len(parts) > 0 {
		err = r.emptyError(parts[0].Name)
	}
	return all, err
}

func appendLines(all []Prompt, p *Part) ([]Prompt, error) {
	var text strings.Builder
	err := p.Prose(func(chunk string) error {
		text.WriteString(chunk)
		return nil
	})
	for i, line := range strings.Split(text.String(), "\n") {
		if strings.TrimSpace(line) != "" {
			all = append(all, Prompt{Place: fmt.Sprintf("%s:%d", p.Name, i+1), Text: line})
		}
	}
	return all, err
}

func appendRows(r *Request, all []Prompt, p *Part) ([]Prompt, error) {
	rows, err := newRowReader(r, p)
	for index := 0; index < p.Count && err == nil; index++ {
		x, fault := rows.read(index)
		last := len(x.Messages) - 1
		for last >= 0 && x.Messages[last].Role != chat.User {
			last--
		}
		switch {
		case fault != nil || last < 0:
			err = r.Drop(p, index, cmp.Or(fault, errors.New("there is no prompt")))
		case rows.hasMessages() || r.Schema.Tokenization.Chat != nil && !r.Raw:
			all = append(all, Prompt{p.Place(index), x.Messages[last].Content, x.Messages[:last], x.Tools})
		default:
			all = append(all, Prompt{Place: p.Place(index), Text: x.prompt})
		}
	}
	return all, err
}
