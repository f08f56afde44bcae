package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/chat"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
)

const logitsOutput = "logits"

// DefaultTokens is the most tokens that are generated, unless a number is given.
const DefaultTokens = 200

// GenerateConfig says how [Trained.Generate] picks tokens.
type GenerateConfig struct {
	// Tokens is the most to generate. 0 means 200.
	Tokens int
	// Temperature divides the logits. At 0, the likeliest token is always taken.
	Temperature float64
	// TopP keeps only the likeliest tokens that together have that probability. 0 means 1.
	TopP float64
	// Seed, such as new(uint64(7)), fixes the draws. Without one, each call draws fresh numbers.
	Seed *uint64

	// History has the messages that come before the prompt, for a model that chats. A system prompt is the first of them.
	// Without one, the model gets the system prompt that it was tuned with.
	History []data.Message
	// Tools is a JSON list that describes the functions which a model that chats may call. Its template gets it.
	Tools json.RawMessage
	// Raw continues the prompt as it is, without the model's chat template.
	Raw bool
	// OnLimit, if set, is called if the model has not ended its text within Tokens.
	OnLimit func()
}

func (c GenerateConfig) check() error {
	switch {
	case c.Tokens < 0:
		return program.BadOption("tokens", c.Tokens, "it must be 1 or more")
	case !(c.Temperature >= 0) || math.IsInf(c.Temperature, 0):
		return program.BadOption("temperature", c.Temperature, "it must be finite, and 0 or more")
	case !(c.TopP >= 0 && c.TopP <= 1):
		return program.BadOption("top-p", c.TopP, "it must be from 0 to 1")
	}
	return nil
}

// Generate streams a language model's continuation of the prompt, in whole characters, until the model ends the text or has
// made enough tokens. To a model that chats, the prompt is a user's message, and the text is the answer.
// An error ends the stream. Once the text outgrows the model's context, its start is forgotten.
//
// The model takes "tokens", and its output "logits" scores the next one. It computes each token's keys and values
// once, if it declares them with graphbuild's Tensor.Cached.
func (m *Trained) Generate(ctx context.Context, prompt string, config GenerateConfig) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		g := generator{tokenization: tokenizationOf(m.info.Schema), predict: m.predict}
		if m.machine != nil {
			g.forward = m.machine.Predict
		}
		err := cmp.Or(m.usable(ctx), config.check())
		if err == nil && (g.tokenization == nil || !g.tokenization.Language) {
			err = fmt.Errorf("%s is not a language model, so it generates no text; use predict, "+
				"or train one with --model gpt or --pretrained", m.info.Dir)
		}
		var ids []int32
		if err == nil {
			ids, err = encodePrompt(g.tokenization, prompt, config)
		}
		if err == nil {
			err = g.generate(ctx, ids, config, func(text string) bool { return yield(text, nil) })
		}
		if err != nil {
			yield("", m.unlessClosed(err))
		}
	}
}

// encodePrompt gives at least one token.
func encodePrompt(t *data.Tokenization, prompt string, config GenerateConfig) ([]int32, error) {
	if t.Chat != nil && !config.Raw {
		messages := append(slices.Clone(config.History), data.Message{Role: chat.User, Content: prompt})
		return chat.Prompt(t, chat.Conversation{Messages: messages, Tools: config.Tools})
	} else if len(config.History) > 0 || config.Tools != nil {
		return nil, errors.New("a system prompt, earlier messages and tools need a chat template, and none is in use; write them into the prompt")
	}
	parsed, err := tensor.TokenizerOf(t)
	if err != nil {
		return nil, err
	}
	if r, lacking := parsed.Lacks(prompt); lacking {
		return nil, fmt.Errorf("the prompt has %q, which the training text did not, so the model has no token for it; leave it out", r)
	}
	for _, ids := range [][]int32{tensor.WithStart(t, parsed.Encode(prompt)), t.End[:min(len(t.End), 1)], parsed.Encode("\n")} {
		if len(ids) > 0 {
			return slices.Clone(ids), nil
		}
	}
	return nil, errors.New("this model has no token to begin with; give it a prompt")
}

type generator struct {
	tokenization *data.Tokenization
	predict      func(data.Batch, machine.Request) (data.Batch, error)
	// forward is nil for a SavedModel that was edited.
	forward *machine.Forward
}

// generate continues ids, until emit returns false.
func (g generator) generate(ctx context.Context, ids []int32, config GenerateConfig, emit func(string) bool) error {
	t := g.tokenization
	parsed, err := tensor.TokenizerOf(t)
	if err != nil {
		return err
	}
	var cache *machine.Continuation
	if g.forward != nil && len(g.forward.Program.Caches) > 0 {
		if cache, err = g.forward.Continue(logitsOutput, min(len(ids)+cmp.Or(config.Tokens, DefaultTokens), t.Context)); err != nil {
			return err
		}
		defer cache.Reset()
	}
	stream, draws := tokenizer.NewStream(parsed), newSampler(config)
	for _, id := range ids {
		stream.Add(id) // a token's text depends on whether it comes first
	}
	ids = ids[max(len(ids)-t.Context, 0):]
	cached, ended := 0, false
	for range cmp.Or(config.Tokens, DefaultTokens) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if len(ids) > t.Context { // every position then changes, so a quarter goes at once
			if ids, cached = ids[len(ids)-(t.Context-t.Context/4):], 0; cache != nil {
				cache.Reset()
			}
		}
		logits, err := g.score(cache, ids, cached)
		if err != nil {
			return err
		}
		id := draws.pick(logits)
		if ended = slices.Contains(t.End, id); ended {
			break
		}
		if ids, cached = append(ids, id), len(ids); !emitSome(emit, stream.Add(id)) {
			return nil
		}
	}
	if emitSome(emit, stream.Flush()) && !ended && config.OnLimit != nil {
		config.OnLimit()
	}
	return nil
}

func emitSome(emit func(string) bool, text string) bool { return text == "" || emit(text) }

// score returns the logits of the token after ids, of which the first few are in the cache, if there is one.
func (g generator) score(cache *machine.Continuation, ids []int32, cached int) (_ []float32, err error) {
	batchOf := func(ids []int32) data.Batch { return data.Batch{tensor.TokensField: data.Of(ids, 1, len(ids))} }
	var logits data.Tensor
	if cache != nil {
		logits, err = cache.Next(batchOf(ids[cached:]))
	} else {
		var outputs data.Batch
		outputs, err = g.predict(batchOf(ids), machine.Request{Outputs: []string{logitsOutput}})
		logits = outputs[logitsOutput]
	}
	if err != nil {
		return nil, err
	}
	shape, values := logits.Shape(), data.Values[float32](logits)
	if len(shape) < 2 || len(values) == 0 {
		return nil, fmt.Errorf("the output %q must be Float32 with a score for each token, but is %v%v", logitsOutput, logits.DType(), shape)
	}
	values = values[len(values)-shape[len(shape)-1]:] // a model may score every position
	if tensor.FirstNonFinite(values) >= 0 {
		return nil, errors.New("the model's logits are not finite; use an earlier checkpoint, or train with a lower --lr")
	}
	return values, nil
}

type candidate struct {
	id     int32
	weight float64
}

type sampler struct {
	temperature, topP float64
	random            *rand.Rand
	candidates        []candidate
}

func newSampler(c GenerateConfig) *sampler {
	seed := cmp.Or(c.Seed, new(rand.Uint64()))
	return &sampler{temperature: c.Temperature, topP: cmp.Or(c.TopP, 1), random: rand.New(rand.NewPCG(*seed, 0))}
}

func (s *sampler) pick(logits []float32) int32 {
	greatest := slices.Max(logits)
	if s.temperature == 0 {
		return int32(slices.Index(logits, greatest))
	}
	all, total := s.candidates[:0], 0.0
	for id, logit := range logits {
		weight := math.Exp(float64(logit-greatest) / s.temperature)
		all, total = append(all, candidate{int32(id), weight}), total+weight
	}
	if s.candidates = all; s.topP < 1 {
		all, total = nucleus(all, total, s.topP)
	}
	left := s.random.Float64() * total
	for _, c := range all {
		if left -= c.weight; left < 0 {
			return c.id
		}
	}
	return int32(slices.Index(logits, greatest)) // by rounding
}

// nucleus returns the fewest candidates that have a share of the total weight, and their own total.
func nucleus(all []candidate, total, share float64) ([]candidate, float64) {
	negligible := (1 - share) * total / float64(len(all)) // such ones together weigh less than what is left out, and need no sorting
	all = slices.DeleteFunc(all, func(c candidate) bool { return c.weight < negligible })
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(b.weight, a.weight) })
	kept := 0.0
	for i, c := range all {
		if kept += c.weight; kept >= share*total {
			return all[:i+1], kept
		}
	}
	return all, kept
}
