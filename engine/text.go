package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/events"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/internal/words"
)

const sampleTag = "sample"

func tokenizationOf(s *data.Schema) *data.Tokenization {
	if s == nil {
		return nil
	}
	return s.Tokenization
}

// checkSameTokens refuses ids that would stand for other tokens. Its error follows the names of the two.
func checkSameTokens(a, b *data.Schema) error {
	if s, t := tokenizationOf(a), tokenizationOf(b); s != nil && t != nil && s.Checksum != t.Checksum && t.Vocabulary > 0 {
		return errors.New("have different tokenizers; open the data with the other's Tokenization in data.Options")
	}
	return nil
}

func (r *Run) writeTokenizer() error {
	file := tensor.TokenizerFile(tokenizationOf(r.config.Schema))
	if file == nil {
		return nil
	}
	return r.dir.WriteFile(tokenizer.File, file)
}

func (r *Run) noteUnreadText() {
	reads := func(p program.Port) bool { return p.Name == tensor.TokensField }
	if tokenizationOf(r.config.Schema) != nil && !slices.ContainsFunc(r.model.Train.Inputs, reads) {
		r.notef("warning: this model does not read the data's text, %q; the model text does", tensor.TokensField)
	}
}

// lacksUntuned reports a language model that is about to be tuned, and has not been scored.
func (r *Run) lacksUntuned() bool {
	c, t := r.config, tokenizationOf(r.config.Schema)
	return t != nil && t.Language && (c.Pretrained != nil || c.InitFrom != "") && (c.Eval != nil || c.Folds != nil) &&
		r.loop.Step == 0 && r.loop.Untuned == nil
}

// recordUntuned gives such a model its epoch 0: the scores of the weights that it starts from.
func (r *Run) recordUntuned(ctx context.Context) error {
	if !r.lacksUntuned() {
		return nil
	}
	c, source := r.config, r.config.Eval
	if c.Folds != nil {
		var tested []int
		for _, fold := range c.Folds {
			tested = append(tested, fold.Test...)
		}
		source = data.Subset(c.Train, tested)
	}
	e, err := r.evaluate(ctx, source, otherData)
	if err == nil {
		err = r.begin()
	}
	if err != nil {
		return err
	}
	r.loop.Untuned, r.unsaved = convert[rundir.Number](e.Values), true
	r.notef("before tuning, the held-out loss is %s", words.Score(e.Values["loss"]))
	return r.cannotWrite(r.recorder.epoch(EpochResult{Eval: e.Values}))
}

// recordSample has a language model continue the start of the first test example, with the same draws in every epoch.
func (r *Run) recordSample(ctx context.Context, epoch int) error {
	t, source := tokenizationOf(r.config.Schema), cmp.Or(r.config.Eval, r.config.Train)
	scores := func(p program.Port) bool { return p.Name == logitsOutput }
	if r.recorder == nil || t == nil || !t.Language || source == nil || !slices.ContainsFunc(r.model.Predict.Outputs, scores) {
		return nil
	}
	config := GenerateConfig{Tokens: 200, Temperature: 0.8, Seed: &r.config.Seed}
	if t.Vocabulary > 2000 { // these are words, and the model is large
		config.Tokens = 48
	}
	var sample strings.Builder
	prompt, err := samplePrompt(ctx, source)
	if err == nil {
		g := generator{tokenization: t, predict: r.machine.Predict.PredictWith, forward: r.machine.Predict}
		err = g.generate(context.WithoutCancel(ctx), slices.Clone(prompt), config, func(text string) bool {
			sample.WriteString(text)
			return true
		})
	}
	if err != nil { // training is worth more
		r.notef("warning: there is no sample of text for epoch %d: %v", epoch, err)
		return nil
	}
	shown, _ := t.Decode(prompt) // generate has read the tokenizer
	table := events.Table(sampleTag, []string{"prompt", "continuation"}, [][]string{{shown, sample.String()}})
	return r.cannotWrite(r.recorder.values(trainEpochs, epoch, table))
}

// samplePrompt returns the first example's prompt, or the start of its text.
func samplePrompt(ctx context.Context, source data.Source) ([]int32, error) {
	loader, err := data.NewLoader(data.Subset(source, []int{0}), data.LoaderConfig{BatchSize: 1})
	if err != nil {
		return nil, err
	}
	var ids, next []int32
	for shard, err := range loader.Epoch(context.WithoutCancel(ctx), 1, 0) {
		if err != nil {
			return nil, err
		}
		ids = slices.Clone(data.Values[int32](shard.Batch[tensor.TokensField]))
		next = slices.Clone(data.Values[int32](shard.Batch[tensor.NextTokensField]))
	}
	length := 1 + slices.IndexFunc(next, func(id int32) bool { return id >= 0 })
	if length <= 1 {
		length = min(1+len(ids)/4, 12)
	}
	return ids[:min(length, len(ids))], nil
}
