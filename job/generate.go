package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/chat"
	"github.com/graphtrain/graphtrain/task"
)

// GenerateOptions says how [Model.Generate] writes. The zero value takes the likeliest tokens, and at most 200 of them.
type GenerateOptions struct {
	engine.GenerateConfig
	// System is the system prompt, for a model that chats. It takes the place of any in History.
	System string
	// Stop lists strings before which the text ends.
	Stop []string
}

// Chats reports whether the model answers a prompt through its chat template. Other language models continue it.
func (m *Model) Chats() bool {
	schema := m.Trained.Info().Schema
	return schema != nil && schema.Tokenization != nil && schema.Tokenization.Chat != nil
}

// Generate streams a language model's text: the answer to the prompt if the model chats, and otherwise its continuation.
// An error ends the stream. A note says why, if there is no text or an answer is cut short.
func (m *Model) Generate(ctx context.Context, prompt string, o GenerateOptions) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		chats, limited, config := m.Chats() && !o.Raw, false, o.GenerateConfig
		config.OnLimit = func() {
			if limited = true; o.OnLimit != nil {
				o.OnLimit()
			}
		}
		if o.System != "" {
			others := slices.DeleteFunc(slices.Clone(o.History), func(x data.Message) bool { return x.Role == chat.System })
			config.History = slices.Insert(others, 0, data.Message{Role: chat.System, Content: o.System})
		}
		if slices.Contains(o.Stop, "") {
			yield("", errors.New("a stop string is empty, so it would end every text at once"))
			return
		}
		stopper, wrote := stopper{stops: o.Stop}, false
		emit := func(text string) bool {
			wrote = wrote || strings.TrimSpace(text) != ""
			return text == "" || yield(text, nil)
		}
		for text, err := range m.Trained.Generate(ctx, prompt, config) {
			if err != nil {
				yield("", err)
				return
			} else if !emit(stopper.add(text)) {
				return
			} else if stopper.met != "" {
				break
			}
		}
		switch {
		case !emit(stopper.held):
		case !wrote && stopper.met != "":
			m.note(fmt.Sprintf("warning: there is no text, as the model began with the stop string %q", stopper.met))
		case !wrote && limited:
			m.note("warning: there is no text, as the model wrote only white space and special tokens; raise --tokens")
		case !wrote:
			m.note("warning: there is no text, as the model ended it at once" + m.adviceOnSilence(o.Raw))
		case limited && chats:
			m.note(fmt.Sprintf("an answer was cut short, as --tokens is %d", cmp.Or(o.Tokens, engine.DefaultTokens)))
		}
	}
}

func (m *Model) adviceOnSilence(raw bool) string {
	switch {
	case m.Chats() && raw:
		return "; it expects its chat template, so leave out --raw"
	case m.Chats():
		return "; put the question in other words, or raise --temperature"
	}
	return ", taking the prompt for a whole text; write the prompt as those that it was trained on, with any markers"
}

// stopper passes text on up to the first stop string. It holds back an end that may be the start of one.
type stopper struct {
	stops     []string
	held, met string
}

func (s *stopper) add(text string) string {
	text, s.held = s.held+text, ""
	whole := text
	for _, stop := range s.stops {
		if i := strings.Index(whole, stop); i >= 0 && i < len(text) {
			text, s.met = whole[:i], stop
		}
	}
	for i := 0; i < len(text) && s.met == ""; i++ {
		if slices.ContainsFunc(s.stops, func(stop string) bool { return strings.HasPrefix(stop, text[i:]) }) {
			s.held = text[i:]
			return text[:i]
		}
	}
	return text
}

// GenerateAll answers each row of tables, or each line of plain text, and passes on its input, prompt and answer, in order.
func (m *Model) GenerateAll(ctx context.Context, paths []string, reading data.Options, o GenerateOptions, each func(task.Record) error) error {
	schema, err := m.Schema()
	if err != nil {
		return err
	}
	reading.Raw = o.Raw
	prompts, notes, err := data.ReadPrompts(ctx, paths, schema, reading)
	m.note(notes...)
	for i := 0; i < len(prompts) && err == nil; i++ {
		var answer strings.Builder
		o.History, o.Tools = prompts[i].History, prompts[i].Tools
		for text, err := range m.Generate(ctx, prompts[i].Text, o) {
			if answer.WriteString(text); err != nil {
				return fmt.Errorf("%s: %w", prompts[i].Place, err)
			}
		}
		err = each(task.NewRecord("input", prompts[i].Place, "prompt", prompts[i].Text, "answer", answer.String()))
	}
	return err
}
