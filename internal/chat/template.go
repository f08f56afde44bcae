// Package chat turns conversations into tokens with a model's own chat template, as transformers does.
package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
)

const (
	// No message has a zero byte, so these can be found in a template's output.
	placeholder, mark = "\x00?", "\x00"
)

// A template may enclose what the assistant says in these tags.
var generationTag = regexp.MustCompile(`\{%(-?)\s*(end)?generation\s*(-?)%\}`)

// Template is a model's chat template, with its tokenizer.
type Template struct {
	*tensor.Tokenization
	tokenizer *tokenizer.Tokenizer
}

// Of returns the template of a Tokenization that has one.
func Of(t *tensor.Tokenization) (Template, error) {
	parsed, err := tensor.TokenizerOf(t)
	return Template{t, parsed}, err
}

func (t Template) render(source string, c Conversation, asks bool) (string, error) {
	var messages []map[string]any
	for _, m := range c.Messages {
		messages = append(messages, m.forTemplate())
	}
	variables := map[string]any{"messages": messages, "tools": c.Tools, "documents": nil, "add_generation_prompt": asks}
	for name, token := range t.Chat.Tokens {
		variables[name] = token
	}
	encoded, err := json.Marshal(variables)
	if err != nil {
		return "", fmt.Errorf("the tools must be a JSON list: %w", err)
	}
	text, err := renderer.render(request{source, encoded, cmp.Or(t.Chat.Date, time.Now())})
	if err != nil {
		return "", fmt.Errorf("the model's chat template failed: %w", err)
	}
	return text, nil
}

// Prompt returns the tokens after which a model answers. Messages without a system prompt get the one that it was tuned with.
func Prompt(tokenization *tensor.Tokenization, c Conversation) ([]int32, error) {
	t, err := Of(tokenization)
	if err != nil {
		return nil, err
	}
	if t.Chat.System != "" && c.Messages[0].Role != System {
		c.Messages = slices.Concat([]Message{{Role: System, Content: t.Chat.System}}, c.Messages)
	}
	text, err := t.render(t.Chat.Template, c, true)
	ids := t.tokenizer.Encode(text)
	if err = cmp.Or(err, t.tokenizer.Err()); err == nil && len(ids) == 0 {
		err = errors.New("the model's chat template writes nothing; use --raw")
	}
	return ids, err
}

// Probe returns what the template writes between a question and its answer. It adds the special token that follows an answer
// to the end tokens, as some models do not list it.
func (t Template) Probe() (between string, err error) {
	text, err := t.render(t.Chat.Template, Conversation{Messages: []Message{
		{Role: User, Content: placeholder}, {Role: Assistant, Content: placeholder},
	}}, false)
	pieces := strings.Split(text, placeholder)
	if err != nil || len(pieces) < 3 {
		return "", cmp.Or(err, errors.New("the model's chat template leaves out the question or the answer"))
	}
	after := t.tokenizer.Encode(pieces[len(pieces)-1])
	if i := slices.IndexFunc(after, t.isSpecial); i >= 0 && !slices.Contains(t.End, after[i]) {
		t.End = append(slices.Clip(t.End), after[i])
	}
	return pieces[len(pieces)-2], nil
}

func (t Template) isSpecial(id int32) bool { return t.tokenizer.Decode([]int32{id}) == "" }

// IsMarked reports whether a text has been written out with markers such as those between, from [Template.Probe].
func (t Template) IsMarked(text, between string) bool {
	markers := slices.DeleteFunc(t.tokenizer.Encode(between), func(id int32) bool { return !t.isSpecial(id) })
	return slices.ContainsFunc(t.tokenizer.Encode(text), func(id int32) bool { return slices.Contains(markers, id) }) ||
		strings.TrimSpace(between) != "" && strings.Contains(text, strings.TrimSpace(between))
}

// Encode returns a conversation's ids. Those of the answers are learned, with their end tokens, and all others are inverted.
func Encode(tokenization *tensor.Tokenization, c Conversation) ([]int32, error) {
	t, err := Of(tokenization)
	if err != nil {
		return nil, err
	}
	text, tagged, err := t.renderTagged(c)
	if err != nil {
		return nil, err
	}
	ids := t.tokenizer.Encode(text)
	result := make([]int32, len(ids))
	for i, id := range ids {
		result[i] = ^id
	}
	learn := func(from, to int) { copy(result[from:], ids[from:max(from, to)]) }
	tokenAt := func(before string) int { return sharedLength(t.tokenizer.Encode(before), ids) }
	for pair := range slices.Chunk(tagged, 2) {
		learn(tokenAt(text[:pair[0]]), tokenAt(text[:pair[1]]))
	}
	for i, m := range c.Messages {
		if tagged != nil || m.Role != Assistant || m.unlearned || i == 0 {
			continue
		}
		start, err := t.answerStart(c, i, text)
		if err != nil {
			return nil, err
		}
		from := tokenAt(text[:start])
		if length := slices.IndexFunc(ids[from:], func(id int32) bool { return slices.Contains(t.End, id) }); length >= 0 {
			learn(from, from+length+1)
			continue
		}
		// The template writes no end token, so the last answer gets one.
		through, err := t.render(t.Chat.Template, Conversation{c.Messages[:i+1], c.Tools}, false)
		if err != nil {
			return nil, err
		}
		if learn(from, tokenAt(through)); i == len(c.Messages)-1 && len(t.End) > 0 {
			result = append(result, t.End[0])
		}
	}
	if !slices.ContainsFunc(result, func(id int32) bool { return id >= 0 }) {
		return nil, errors.New("the conversation has no answer to learn")
	}
	return result, nil
}

// renderTagged also returns where the generation tags open and close, unless some answers are not to be learned.
func (t Template) renderTagged(c Conversation) (text string, places []int, err error) {
	source := generationTag.ReplaceAllStringFunc(t.Chat.Template, func(tag string) string {
		parts := generationTag.FindStringSubmatch(tag)
		statement := map[string]string{"": "if true", "end": "endif"}[parts[2]]
		return "{%" + parts[1] + " " + statement + " %}{{ '" + mark + "' }}{% " + statement + " " + parts[3] + "%}"
	})
	marked, err := t.render(source, c, false)
	for piece := range strings.SplitSeq(marked, mark) {
		text, places = text+piece, append(places, len(text)+len(piece))
	}
	if len(places) == 1 || len(places)%2 == 0 || slices.ContainsFunc(c.Messages, func(m Message) bool { return m.unlearned }) {
		return text, nil, err
	}
	return text, places[:len(places)-1], err
}

// answerStart returns the place in a conversation's text from which the model wrote a message.
func (t Template) answerStart(c Conversation, answer int, text string) (int, error) {
	prompt, err := t.render(t.Chat.Template, Conversation{c.Messages[:answer], c.Tools}, true)
	if err != nil || strings.HasPrefix(text, prompt) {
		return len(prompt), err
	}
	// Some templates write the last question in another way than earlier ones. The answer begins where a change to it shows.
	c.Messages = slices.Clone(c.Messages)
	c.Messages[answer] = Message{Role: Assistant, Content: placeholder}
	changed, err := t.render(t.Chat.Template, c, false)
	return sharedLength([]byte(changed), []byte(text)), err
}

func sharedLength[T comparable](a, b []T) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}
