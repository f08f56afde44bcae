package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// The roles that every template knows.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
)

// Message is one turn of a conversation.
type Message struct {
	// Role is "system", "user", "assistant" or "tool".
	Role    string
	Content string

	// others are further keys for the template, such as tool_calls.
	others    map[string]json.RawMessage
	unlearned bool
}

// Conversation is what a template is applied to.
type Conversation struct {
	Messages []Message
	// Tools is a JSON list that describes the functions which the model may call, or nil.
	Tools json.RawMessage
}

var (
	listStart = regexp.MustCompile(`^\s*\[\s*\{`)
	textKey   = regexp.MustCompile(`["'](content|value)["']\s*:`)
	roleKey   = regexp.MustCompile(`["'](role|from)["']\s*:`)

	roles = map[string]string{
		System: System, "developer": System, User: User, "human": User, "tool": "tool", "observation": "tool",
		Assistant: Assistant, "gpt": Assistant, "chatgpt": Assistant, "bot": Assistant, "model": Assistant,
	}
)

// IsList reports whether a cell seems to hold a list of messages.
func IsList(cell string) bool {
	return listStart.MatchString(cell) && roleKey.MatchString(cell) && textKey.MatchString(cell)
}

// Parse reads a JSON list of messages: OpenAI's, with a role and a content, or ShareGPT's, with from and value.
// Its answers are there to be learned only if learned is set.
func Parse(cell string, learned bool) ([]Message, error) {
	var objects []map[string]json.RawMessage
	if err := json.Unmarshal([]byte(cell), &objects); err != nil {
		return nil, fmt.Errorf(`the messages must be a JSON list, such as [{"role": "user", "content": "Hello"}], and not %.40q`, cell)
	}
	messages := make([]Message, len(objects))
	for i, object := range objects {
		take := func(key string) string {
			defer delete(object, key)
			return string(object[key])
		}
		for key, value := range object {
			if string(value) == "null" { // Parquet gives every message every key
				delete(object, key)
			}
		}
		role := strings.Trim(cmp.Or(take("role"), take("from")), `"`)
		written := cmp.Or(take("content"), take("value"))
		content, err := textOf(written)
		weight := take("weight")
		messages[i] = Message{roles[strings.ToLower(role)], content, object, !learned || weight == "0" || weight == "0.0"}
		if messages[i].Role == "" {
			err = fmt.Errorf("its role is %.40q; it must be system, user, assistant or tool", role)
		} else if written == "" && object["tool_calls"] == nil {
			err = errors.New(`it has no "content"`)
		} else if err == nil && strings.TrimSpace(content) == "" && messages[i].Role == Assistant && object["tool_calls"] == nil {
			err = errors.New("the answer is empty")
		}
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return messages, nil
}

// textOf reads a message's content, which is a string or a list of parts.
func textOf(content string) (text string, err error) {
	var parts []struct{ Type, Text string }
	switch {
	case content == "" || json.Unmarshal([]byte(content), &text) == nil:
	case json.Unmarshal([]byte(content), &parts) != nil:
		return "", fmt.Errorf("its content must be text in quotes, and not %.40s", content)
	}
	for _, part := range parts {
		if text += part.Text; part.Type != "text" {
			return "", fmt.Errorf("it has a part of the type %.40q, and only text can be read", part.Type)
		}
	}
	return strings.ReplaceAll(text, "\x00", ""), nil
}

func (m Message) forTemplate() map[string]any {
	object := map[string]any{"role": m.Role, "content": m.Content}
	for key, value := range m.others {
		object[key] = value
	}
	return object
}
