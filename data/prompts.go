package data

import (
	"context"
	"errors"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/format"
	"github.com/graphtrain/graphtrain/internal/chat"
)

// Message is one turn of a conversation. Its Role is "system", "user" or "assistant", and its Content is the text.
type Message = chat.Message

// Prompt is what a language model is asked. Place says where it came from, such as questions.csv:12.
// Text is the prompt, History has the messages before it, and Tools describes any functions that the model may call.
type Prompt = dataset.Prompt

// ReadPrompts reads what a language model with the schema like is to answer: the lines of plain text, or the rows of a table.
// Completions are ignored, and so is all that follows the last message of a user. It also returns notes for the user.
func ReadPrompts(ctx context.Context, paths []string, like Schema, options Options) (prompts []Prompt, notes []string, err error) {
	if like.Tokenization == nil || !like.Tokenization.Language {
		return nil, nil, errors.New("only a language model takes prompts; for other models, use predict")
	}
	options.Schema = &like
	set, err := openWith(ctx, options, func(r *dataset.Request, _ *Set) error {
		r.NoLabels = true
		parts, err := format.ReadForPrediction(r, paths)
		if err == nil {
			prompts, err = dataset.Prompts(r, parts)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return prompts, set.Notes, set.Close()
}
