package chat

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
)

const endID = 256

// withTemplate has a token for each byte, and one end token.
func withTemplate(t *testing.T, source string) *tensor.Tokenization {
	tokenization := &tensor.Tokenization{Language: true, End: []int32{endID},
		Chat: &tensor.Chat{Template: source, Tokens: map[string]string{"eos_token": tokenizer.EndToken}}}
	require.NoError(t, tensor.SetTokenizer(tokenization, tokenizer.Bytes(true)))
	return tokenization
}

// spell writes the end token as $, and what is learned in brackets.
func spell(ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		token := strings.Replace(string(max(id, ^id)), string(rune(endID)), "$", 1)
		if id >= 0 {
			token = "[" + token + "]"
		}
		text.WriteString(token)
	}
	return strings.ReplaceAll(text.String(), "][", "")
}

func TestOnlyAnswersAndTheirEndTokensAreLearned(t *testing.T) {
	const (
		turns = `[{"role": "user", "content": "a"}, {"role": "assistant", "content": "a"},
			{"role": "user", "content": "b"}, {"role": "assistant", "content": "c"}]`
		each = "{% for m in messages %}{{ m.role[0] }}:"
		ask  = "{% endfor %}{% if add_generation_prompt %}a:{% endif %}"
	)
	for _, c := range []struct{ name, source, messages, want string }{
		{"usual", each + "{{ m.content + eos_token }}\n" + ask, turns, "u:a$\na:[a$]\nu:b$\na:[c$]\n"},
		{"no end token", each + "{{ m.content }};" + ask, turns, "u:a;a:[a;]u:b;a:[c;$]"},
		{"the last question differs", each + "{{ '!' if loop.index > messages|length - 2 and m.role == 'user' }}{{ m.content + eos_token }}" + ask,
			turns, "u:a$a:[a$]u:!b$a:[c$]"},
		{"generation tags", each + "{% if m.role == 'user' %}{{ m.content }}{% else %}\n  {% generation %}\n{{ m.content }}.\n" +
			"  {%- endgeneration %}\n{% endif %}{{ eos_token }}" + ask, turns, "u:a$a:[a.]$u:b$a:[c.]$"},
		{"ShareGPT, parts and weights", each + "{{ m.content + eos_token }}" + ask, `[{"from": "human", "value": "a"},
			{"from": "gpt", "value": "b", "weight": 0}, {"role": "user", "content": [{"type": "text", "text": "c"}], "name": null},
			{"from": "gpt", "value": "d"}]`, "u:a$a:b$u:c$a:[d$]"},
		{"calls", each + "{{ m.content }}{{ m.tool_calls|tojson if m.tool_calls }}{{ eos_token }}" + ask,
			`[{"role": "user", "content": "a"}, {"role": "assistant", "content": null, "tool_calls": {"z": 1, "b": "<"}}]`,
			`u:a$a:[{"z": 1, "b": "<"}$]`},
	} {
		messages, err := Parse(c.messages, true)
		require.NoError(t, err, c.name)
		ids, err := Encode(withTemplate(t, c.source), Conversation{Messages: messages})
		require.NoError(t, err, c.name)
		assert.Equal(t, c.want, spell(ids), c.name)
	}
}

// The expected texts are those of Python's Jinja, with transformers' settings.
func TestTemplatesAreReadAsPythonReadsThem(t *testing.T) {
	for source, want := range map[string]string{
		"{% if true %}{{ 'a' }}\nb {{ 'c' }}{%- endif %}\r\nd\n": "a\nb cd",
		"{{ {'z': '<', 'b': [1]}|tojson(indent=1) }}":            "{\n \"z\": \"<\",\n \"b\": [\n  1\n ]\n}",
		"{{ strftime_now('%d %b %Y') }}":                         "04 Mar 2025",
	} {
		tokenization := withTemplate(t, source)
		tokenization.Chat.Date = time.Date(2025, 3, 4, 0, 0, 0, 0, time.UTC)
		ids, err := Prompt(tokenization, Conversation{Messages: []Message{{Role: User}}})
		require.NoError(t, err)
		text, _ := tokenization.Decode(ids)
		assert.Equal(t, want, text)
	}
}

func TestATemplateIsBoundedAndReadsNoFile(t *testing.T) {
	for source, want := range map[string]string{
		"{% set r = range(999) %}{% for a in r %}{% for b in r %}{% for c in r %}{% endfor %}{% endfor %}{% endfor %}": "runs for more than 1s",
		"{{ 'x' * 1000000000 }}":                          "more than 512 MiB of memory",
		"{{ 'x' * 2000000 }}":                             "adds more than 1 MiB",
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}": "recurses too deeply",
		"{{ 'x' * -1 }}":                                  "negative",
		"{% include 'chat_test.go' %}":                    `unknown statement "include"`,
		"{{ raise_exception('roles must alternate') }}":   "roles must alternate",
	} {
		_, err := Prompt(withTemplate(t, source), Conversation{Messages: []Message{{Role: User}}})
		assert.ErrorContains(t, err, want)
		ids, err := Prompt(withTemplate(t, "a"), Conversation{Messages: []Message{{Role: User}}})
		require.NoError(t, err, "after %s", source)
		assert.Equal(t, []int32{'a'}, ids)
	}
}

func TestBadMessagesAreNamed(t *testing.T) {
	for cell, want := range map[string]string{
		`[{'role': 'user', 'content': 'a'}]`:                               "must be a JSON list",
		`[{"role": "agent", "content": "a"}]`:                              `its role is "agent"`,
		`[{"role": "user", "content": ""}, {"role": "user", "text": "a"}]`: `message 2: it has no "content"`,
		`[{"role": "assistant", "content": " "}]`:                          "message 1: the answer is empty",
		`[{"role": "user", "content": 5}]`:                                 "must be text in quotes",
		`[{"role": "user", "content": [{"type": "image_url"}]}]`:           `of the type "image_url"`,
	} {
		_, err := Parse(cell, true)
		assert.ErrorContains(t, err, want)
	}
}
