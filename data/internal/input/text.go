package input

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/chat"
	"github.com/graphtrain/graphtrain/internal/words"
)

var (
	textColumnName = regexp.MustCompile(
		`(?i)(^|[-_ ])(text|body|message|review|comment|description|sentence|subject|title|headline|content|tweet|question|query)s?$`)
	messagesName = regexp.MustCompile(`(?i)^(messages|conversations?)$`)
	// The last name of each is the completion's.
	languageColumns = [][]string{
		{"messages"}, {"conversations"}, {"conversation"}, {"prompt", "completion"}, {"prompt", "response"},
		{"instruction", "output"}, {"instruction", "response"}, {"question", "answer"}, {"input", "output"}, {"text"},
	}
	// These follow a prompt.
	contextColumns = []string{"input", "context"}
)

// Texts implements dataset.Texter.
func (t Table) Texts(columns []string) (func(row int) ([]string, error), error) {
	places := make([]int, len(columns))
	for i, name := range columns {
		if places[i] = t.Find(name); places[i] < 0 {
			return nil, fmt.Errorf("%s has no column %.80q for the text; its columns are %s", t.Name, name, words.List(t.Names()))
		}
	}
	return func(row int) ([]string, error) {
		cells, err := t.Row(row, nil)
		var texts []string
		for _, place := range places {
			if err == nil && cells[place] != "" {
				texts = append(texts, cells[place])
			}
		}
		return texts, err
	}, nil
}

// LanguageColumns implements dataset.Texter.
func (t Table) LanguageColumns(r *dataset.Request) ([]string, error) {
	lacks := func(name string) bool { return t.Find(name) < 0 }
	wanted := func(names []string) []string {
		if r.NoLabels && len(names) > 1 && !t.HoldsMessages(names[len(names)-1]) {
			return names[:len(names)-1]
		}
		return names
	}
	columns := r.Text
	if r.Schema != nil && columns == nil && !slices.ContainsFunc(wanted(r.Schema.Tokenization.Columns), lacks) {
		columns = wanted(r.Schema.Tokenization.Columns)
		if r.NoLabels && r.Schema.Tokenization.Chat != nil { // a question may bring what no training example had
			further := dataset.SystemColumns
			if slices.ContainsFunc(columns, t.HoldsMessages) {
				further = slices.Concat(further, []string{dataset.ToolsColumn})
			}
			columns = append(slices.DeleteFunc(slices.Clone(further), func(name string) bool {
				return lacks(name) || slices.ContainsFunc(columns, func(read string) bool { return t.Find(read) == t.Find(name) })
			}), columns...)
		}
	}
	for _, names := range languageColumns {
		switch {
		case columns != nil || slices.ContainsFunc(wanted(names), lacks):
		case t.HoldsMessages(names[0]):
			columns = slices.DeleteFunc(slices.Concat(dataset.SystemColumns, []string{dataset.ToolsColumn}, wanted(names)), lacks)
		case len(names) > 1:
			all := slices.Concat(dataset.SystemColumns, names[:1], contextColumns, wanted(names)[1:])
			columns = slices.Compact(slices.DeleteFunc(all, lacks))
		case names[0] == "text":
			columns = names
		}
	}
	if columns == nil {
		for place, c := range t.Columns {
			if len(t.Columns) == 1 || t.sampleText(place).isProse() {
				columns = append(columns, c.Name)
			}
		}
		if len(columns) != 1 {
			return nil, fmt.Errorf("%s: name the text with --text COLUMN, or a prompt and its completion with --text FIRST,SECOND; "+
				"the columns are %s", t.Name, words.List(t.Names()))
		}
		r.Notef("the text is column %.80q (--text)", columns[0])
	}
	if r.Text == nil && !r.NoLabels {
		r.NoteList("left out, as they are not the text: %s", slices.DeleteFunc(t.Names(), func(name string) bool {
			return slices.ContainsFunc(columns, func(read string) bool { return t.Find(read) == t.Find(name) })
		}))
	}
	return columns, nil
}

// HoldsMessages implements dataset.Texter. It goes by the first cell that is not empty.
func (t Table) HoldsMessages(column string) bool {
	for row, place := 0, t.Find(column); place >= 0 && row < t.Len(); row++ {
		if cell, _ := t.Cell(row, place); cell != "" { // a row that cannot be read is reported when it is needed
			return chat.IsList(cell) || cell[0] == '[' && messagesName.MatchString(column) && json.Valid([]byte(cell))
		}
	}
	return false
}

// textSample is what evenly spaced cells of a column hold, apart from the empty ones.
type textSample struct {
	cells, distinct int
	meanWords       float64
}

func (t Table) sampleText(place int) (s textSample) {
	const mostRows = 500
	if c := &t.Columns[place]; c.IsNumeric() || c.Texts == 0 {
		return s
	}
	seen, rows := map[string]bool{}, min(t.Len(), mostRows)
	for i := range rows {
		if cell, _ := t.Cell(i*t.Len()/rows, place); cell != "" { // a row that cannot be read is reported when it is needed
			seen[cell], s.cells, s.meanWords = true, s.cells+1, s.meanWords+countWords(cell)
		}
	}
	s.distinct, s.meanWords = len(seen), s.meanWords/float64(max(s.cells, 1))
	return s
}

// countWords counts those that start with a letter, and estimates them in scripts that have no spaces.
func countWords(text string) (count float64) {
	inWord := false
	for _, c := range text {
		if c >= 0xe00 && unicode.In(c, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer) {
			count += 0.5
		} else if !inWord && unicode.IsLetter(c) {
			count++
		}
		inWord = !unicode.IsSpace(c)
	}
	return count
}

// isProse tells sentences from names, addresses and the long names of a few categories.
func (s textSample) isProse() bool { return s.meanWords >= 5 && s.distinct > min(s.cells/2, 20) }

func (s textSample) isPhrases() bool { return s.meanWords >= 1.5 && s.distinct > max(s.cells/2, 10) }

// chooseText returns a classifier's columns of text, and adds them to those that give no features.
// A pretrained model reads nothing else, so for one it adds all.
func (t Table) chooseText(r *dataset.Request, ignored map[int]bool) ([]string, error) {
	var places []int
	for _, name := range r.Text {
		place, err := t.findGiven(name)
		if err != nil {
			return nil, err
		} else if ignored[place] || t.isCategorical(r, name) {
			return nil, fmt.Errorf("--text names %.80q, which is the label, or in --ignore, --categorical or --split-by", name)
		}
		places = append(places, place)
	}
	var inputs []int
	for place, c := range t.Columns {
		if !ignored[place] && c.Numbers+c.Texts > 0 && (!IDColumn.MatchString(c.Name) || !t.Headed) {
			inputs = append(inputs, place)
		}
	}
	pretrained := r.Tokenization != nil && r.Tokenization.Columns == nil
	if r.Text == nil && r.Preprocessing == nil {
		places = slices.DeleteFunc(slices.Clone(inputs), func(place int) bool {
			name, s, alone := t.Columns[place].Name, t.sampleText(place), len(inputs) == 1
			isText := s.isProse() || s.isPhrases() && (alone || textColumnName.MatchString(name)) ||
				pretrained && s.cells > 0 && (alone || strings.EqualFold(name, "text"))
			return !isText || t.isCategorical(r, name)
		})
	}
	if len(places) == 0 && r.Tokenization != nil {
		return nil, fmt.Errorf("%s: the model reads text, so name its column with --text; the columns are %s",
			t.Name, words.List(t.Names()))
	}
	var names, unread []string
	for _, place := range places {
		ignored[place], names = true, append(names, t.Columns[place].Name)
	}
	for place, c := range t.Columns {
		if pretrained && !ignored[place] {
			ignored[place], unread = true, append(unread, c.Name)
		}
	}
	if r.Text == nil {
		r.NoteList("read as text (--text, --ignore): %s", names)
	}
	r.NoteList("left out, as a pretrained model reads only the text: %s", unread)
	return names, nil
}
