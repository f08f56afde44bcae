package format

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// The usual names of the columns of a table of entities.
var (
	tokenColumns      = []string{"tokens", "words"}
	tagColumns        = []string{"tags", "ner_tags", "ner", "labels", "label", "ner_labels", "entities"}
	taggedTextColumns = []string{"text", "sentence", "content", "data"}
	spanColumns       = []string{"spans", "entities", "label", "labels", "annotations", "ner"}
)

// entityColumns are the places of a text and its spans, or of tokens and their tags. label is -1 if none is needed.
type entityColumns struct {
	input, label int
	areTokens    bool
}

func findFirst(t *table.Table, names []string, suits func(place int) bool) int {
	for _, name := range names {
		if place := t.Find(name); place >= 0 && suits(place) {
			return place
		}
	}
	return -1
}

// textColumns lists the names that the text may have: the given one, the run's, and the usual ones.
func textColumns(r *dataset.Request) []string {
	if r.Schema != nil {
		return slices.Concat(r.Text, r.Schema.Tokenization.Columns, taggedTextColumns)
	}
	return slices.Concat(r.Text, taggedTextColumns)
}

// findEntityColumns goes by the names, and by a sample of the cells.
func findEntityColumns(r *dataset.Request, t *table.Table) (c entityColumns, found bool) {
	texts, tags, spans := textColumns(r), tagColumns, spanColumns
	if r.Schema != nil {
		tags, spans = append([]string{r.Schema.LabelName}, tags...), append([]string{r.Schema.LabelName}, spans...)
	}
	if r.Label != "" && (t.Find(r.Label) >= 0 || !r.IsTagging()) {
		tags, spans = []string{r.Label}, []string{r.Label}
	}
	isList := func(cell string) bool { _, ok := listOf(cell); return ok }
	holdsLists := func(place int) bool { return most(sampleColumn(t, place), isList) }
	text := findFirst(t, texts, func(place int) bool { return !holdsLists(place) })
	tokens := findFirst(t, slices.Concat(r.Text, tokenColumns, texts), holdsLists)
	if r.NoLabels {
		return entityColumns{cmp.Or(text+1, tokens+1) - 1, -1, text < 0}, max(text, tokens) >= 0
	}
	holdsSpans := func(place int) bool {
		cells := slices.DeleteFunc(sampleColumn(t, place), func(cell string) bool { return cell == "[]" })
		return len(cells) == 0 && r.IsTagging() || most(cells, func(cell string) bool { _, err := readSpans(cell); return err == nil })
	}
	if label := findFirst(t, spans, holdsSpans); text >= 0 && label >= 0 {
		return entityColumns{text, label, false}, true
	}
	label := findFirst(t, tags, func(place int) bool {
		alike, rows := 0, min(t.Len(), 20)
		for row := 0; row < rows && tokens >= 0; row++ {
			if cells, err := t.Row(row, nil); err == nil {
				if _, _, err := readTags(cells[tokens], cells[place]); err == nil {
					alike++
				}
			}
		}
		return 2*alike > rows || r.IsTagging() && tokens >= 0 && holdsLists(place)
	})
	return entityColumns{tokens, label, true}, label >= 0
}

// guessTagging makes that the task if a table holds entities. It must then be read again, as offsets count a text's leading spaces.
func guessTagging(r *dataset.Request, t *table.Table) bool {
	if r.Schema != nil || r.Task != "" || r.LabelColumn != "" {
		return false
	}
	c, found := findEntityColumns(r, t)
	if found {
		r.Task = task.Tagging.Name()
		r.Notef("guessed %s, as %.80q marks entities in %.80q (--task)", r.Task, t.Columns[c.label].Name, t.Columns[c.input].Name)
	}
	return found
}

// entityPart makes a table of texts, whose labels are spans of characters. Tokens are joined with spaces.
func entityPart(r *dataset.Request, t *table.Table) (*dataset.Part, error) {
	c, found := findEntityColumns(r, t)
	if !found && r.NoLabels {
		return nil, fmt.Errorf("%s has no column %.80q for the text; its columns are %s", t.Name, textColumns(r)[0], words.List(t.Names()))
	} else if !found {
		return nil, unlabelledf(`%s: tagging needs lists of "tokens" and "tags", or a "text" and its "spans" (--text, --label); `+
			"the columns are %s", t.Name, words.List(t.Names()))
	}
	if r.Schema == nil && r.Text == nil {
		if r.Text = taggedTextColumns[:1]; !c.areTokens {
			r.Text = []string{t.Columns[c.input].Name}
		}
	} else if len(r.Text) > 1 {
		return nil, fmt.Errorf("%s: tagging reads one column of text, but --text names %d", t.Name, len(r.Text))
	}
	header, carried := []string{textColumns(r)[0]}, []int{c.input}
	for _, name := range append([]string{r.SplitBy}, r.Ignore...) {
		if place := t.Find(name); place >= 0 && !slices.Contains(carried, place) && name != header[0] {
			header, carried = append(header, name), append(carried, place)
		}
	}
	texts, err := table.New(t.Name, header)
	if err != nil {
		return nil, err
	}
	p := &dataset.Part{Name: t.Name, Count: t.Len(), Place: t.Place, Inputs: input.Table{Table: texts}}
	if c.label >= 0 {
		p.LabelName, r.LabelColumn = t.Columns[c.label].Name, t.Columns[c.label].Name
	}
	read := c.reader(r, t)
	err = texts.Fill(r.Pool, func(add table.AddRow) error {
		var cursor table.Cursor
		for row := range t.Len() {
			cells, err := cursor.Row(t, row)
			if err != nil {
				return p.At(row, err)
			}
			text, spans, err := read(cells)
			if errors.Is(err, errNumberedTags) {
				return p.At(row, err)
			} else if err != nil {
				err = r.Drop(p, row, err)
			}
			kept := []string{text}
			for _, place := range carried[1:] {
				kept = append(kept, cells[place])
			}
			p.Labels.Texts = append(p.Labels.Texts, rawlabel.SpansText(spans))
			if err := cmp.Or(err, add(row+1, kept)); err != nil {
				return err
			}
		}
		return nil
	})
	p.Digest = sync.OnceValues(texts.Blob.Digest)
	return p, err
}

var errNumberedTags = errors.New("the tags are numbers, which do not say where an entity begins; " +
	"name them in order, as in --class-names O,B-PER,I-PER")

func (c entityColumns) reader(r *dataset.Request, t *table.Table) func(cells []string) (string, []rawlabel.Span, error) {
	switch {
	case c.label < 0 && c.areTokens:
		return func(cells []string) (string, []rawlabel.Span, error) {
			tokens, _, err := readTags(cells[c.input], cells[c.input])
			return strings.Join(tokens, " "), nil, err
		}
	case c.label < 0:
		return func(cells []string) (string, []rawlabel.Span, error) { return cells[c.input], nil, nil }
	case !c.areTokens:
		return func(cells []string) (string, []rawlabel.Span, error) {
			spans, err := readSpans(cells[c.label])
			return cells[c.input], spans, cmp.Or(err, checkSpans(spans, utf8.RuneCountInString(cells[c.input])))
		}
	}
	return func(cells []string) (string, []rawlabel.Span, error) {
		tokens, tags, err := readTags(cells[c.input], cells[c.label])
		if err = cmp.Or(err, nameTags(tags, r.Classes)); err != nil {
			return "", nil, err
		}
		starts := []int{0}
		for i, token := range tokens {
			starts = append(starts, starts[i]+utf8.RuneCountInString(token)+1)
			// The tag of @name says nothing about "name" alone, which must not be learned as if it had one.
			if start := tokenizer.JoinableStart(token); start != "" && !slices.Contains(r.Joined, start) {
				r.Joined = append(r.Joined, start)
			}
		}
		spans := rawlabel.SpansOf(tags)
		for i, span := range spans {
			spans[i].Start, spans[i].End = starts[span.Start], starts[span.End]-1
		}
		return strings.Join(tokens, " "), spans, nil
	}
}

func listOf(cell string) (items []string, ok bool) {
	if strings.HasPrefix(cell, `["`) && json.Unmarshal([]byte(cell), &items) == nil { // which is far faster
		return items, true
	}
	return rawlabel.List(strings.TrimSpace(cell))
}

func readTags(tokenCell, tagCell string) (tokens, tags []string, err error) {
	tokens, areTokens := listOf(tokenCell)
	tags, areTags := listOf(tagCell)
	if !areTokens || !areTags {
		return nil, nil, errors.New("the tokens and their tags must each be a list")
	} else if len(tokens) != len(tags) {
		return nil, nil, fmt.Errorf("there are %s, but %s", words.Count(len(tokens), "token"), words.Count(len(tags), "tag"))
	}
	return tokens, tags, nil
}

// capitalised spells o, b-per and i-per as O, B-per and I-per. Any other letter may begin a type's name, as in e-mail.
func capitalised(tag string) string {
	if tag == "o" || strings.HasPrefix(tag, "b-") || strings.HasPrefix(tag, "i-") {
		return strings.ToUpper(tag[:1]) + tag[1:]
	}
	return tag
}

// nameTags replaces numbers by their names.
func nameTags(tags, names []string) error {
	for i, tag := range tags {
		switch number, err := strconv.Atoi(tag); {
		case strings.TrimSpace(tag) == "":
			return fmt.Errorf("token %d has no tag; write O if it is no entity", i+1)
		case err != nil:
			tags[i] = capitalised(strings.TrimSpace(tag))
		case len(names) == 0:
			return errNumberedTags
		case number < 0 || number >= len(names):
			return fmt.Errorf("the tag %d is not one of the %d that --class-names has", number, len(names))
		default:
			tags[i] = names[number]
		}
	}
	return nil
}

// readSpans takes [start, end, type] as spaCy and doccano write it, or a record as Prodigy and Label Studio do. They come out in order.
func readSpans(cell string) (spans []rawlabel.Span, err error) {
	bad := fmt.Errorf(`the spans, %.80q, are not a list of such as [0, 5, "PER"] or {"start": 0, "end": 5, "label": "PER"}`, cell)
	var items []any
	if cell != "" && (json.Unmarshal([]byte(cell), &items) != nil || items == nil) {
		return nil, bad
	}
	for _, item := range items {
		values, _ := item.([]any)
		if record, ok := item.(map[string]any); ok {
			pick := func(keys ...string) any {
				return record[keys[max(slices.IndexFunc(keys, func(key string) bool { return record[key] != nil }), 0)]]
			}
			values = []any{pick("start", "start_offset", "begin"), pick("end", "end_offset"), pick("label", "labels", "type", "entity_group", "tag")}
		}
		if len(values) < 3 {
			return nil, bad
		}
		if list, ok := values[2].([]any); ok && len(list) == 1 {
			values[2] = list[0]
		}
		start, hasStart := offsetOf(values[0])
		end, hasEnd := offsetOf(values[1])
		kind, _ := values[2].(string)
		if kind = strings.TrimSpace(kind); !hasStart || !hasEnd || kind == "" {
			return nil, bad
		}
		spans = append(spans, rawlabel.Span{Start: start, End: end, Type: kind})
	}
	slices.SortStableFunc(spans, func(a, b rawlabel.Span) int { return cmp.Compare(a.Start, b.Start) })
	return slices.Compact(spans), nil
}

// offsetOf takes a whole number, which may be in quotes.
func offsetOf(value any) (int, bool) {
	if text, isText := value.(string); isText {
		offset, err := strconv.Atoi(text)
		return offset, err == nil
	}
	number, isNumber := value.(float64)
	return int(number), isNumber && number == float64(int(number))
}

func checkSpans(spans []rawlabel.Span, characters int) error {
	for i, span := range spans {
		if span.Start < 0 || span.End <= span.Start || span.End > characters {
			return fmt.Errorf("the span from %d to %d is no part of a text of %s; offsets count characters from 0, and the end is just past the entity",
				span.Start, span.End, words.Count(characters, "character"))
		} else if i > 0 && span.Start < spans[i-1].End {
			return fmt.Errorf("the spans from %d and from %d overlap, and a word can have only one tag; keep one of them", spans[i-1].Start, span.Start)
		}
	}
	return nil
}
