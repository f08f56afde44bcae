package rawlabel

import (
	"encoding/json"
	"strings"
)

// Outside is the tag of a word that belongs to no entity.
const Outside = "O"

// Span is an entity's type and its place, in words or in characters. End is just past it.
type Span struct {
	Start, End int
	Type       string
}

// SpansText spells a text's entities as one of a [Column]'s Texts.
func SpansText(spans []Span) string {
	text, _ := json.Marshal(spans) // never fails
	return string(text)
}

// Spans reads what [SpansText] wrote.
func (c *Column) Spans(row int) (spans []Span, ok bool) {
	ok = c.Texts != nil && json.Unmarshal([]byte(c.Text(row)), &spans) == nil
	return spans, ok
}

// SplitTag takes a tag such as B-PER apart, from any of the schemes IO, BIO, BIOES and BILOU. The type of [Outside] is empty.
func SplitTag(tag string) (kind string, begins, ends bool) {
	if tag == Outside {
		return "", false, false
	}
	if len(tag) < 3 || tag[1] != '-' && tag[1] != '_' || !strings.Contains("BIESLUM", tag[:1]) {
		return tag, false, false
	}
	return tag[2:], strings.Contains("BSU", tag[:1]), strings.Contains("ELSU", tag[:1])
}

// SpansOf finds the entities in a tag for each word. As in seqeval, one also begins where only the type changes.
func SpansOf(tags []string) (spans []Span) {
	open := ""
	for i, tag := range tags {
		kind, begins, ends := SplitTag(tag)
		if kind != "" && (begins || kind != open) {
			spans = append(spans, Span{Start: i, Type: kind})
		}
		if kind != "" {
			spans[len(spans)-1].End = i + 1
		}
		if open = kind; ends {
			open = ""
		}
	}
	return spans
}

// TagsOf lists the tags that a model gives for some types: [Outside], and then each type's beginning and inside.
func TagsOf(types []string) []string {
	tags := []string{Outside}
	for _, kind := range types {
		tags = append(tags, "B-"+kind, "I-"+kind)
	}
	return tags
}
