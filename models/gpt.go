package models

import (
	"fmt"
	"math"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/task"
)

const tokensField = "tokens"

// GPT is "gpt": a small GPT-2 without biases, to train from nothing. Its defaults are nanoGPT's for a CPU.
//
// It reads "tokens", and learns "next_tokens" wherever those are not negative. The loss is the mean for each such token,
// and it records "perplexity". The output "logits" scores the token that follows each text.
func GPT() gb.Definition {
	layers := gb.Option[int]{Name: "layers", Default: 4, Usage: "blocks of a transformer"}
	heads := gb.Option[int]{Name: "heads", Default: 4, Usage: "heads of attention, which must divide the width"}
	width := gb.Option[int]{Name: "width", Default: 128, Usage: "size of each token's vector"}
	const batchSize = 12
	return gb.Definition{
		Name:      "gpt",
		About:     "a language model, for plain text or prompts and completions",
		Options:   []gb.Flag{layers, heads, width, dropoutOption},
		Language:  true,
		BatchSize: batchSize,
		Epochs:    func(examples int) int { return min((75_000+examples-1)/examples, 20) },
		Build: func(g *gb.Graph) gb.Spec {
			ids := tokens(g, "gpt")
			s := transformer{
				width: bounded(g, width, maxUnits/4), depth: bounded(g, layers, maxTrunkDepth), heads: bounded(g, heads, maxUnits),
				epsilon: 1e-5, activation: gb.Tensor.Gelu, dropout: fraction(g, dropoutOption), causal: true, preNorm: true, noBias: true,
			}
			if s.width%s.heads != 0 && heads.Given(g) {
				heads.Refuse(g, fmt.Sprintf("it must divide the width, %d", s.width))
			} else if s.width%s.heads != 0 {
				width.Refuse(g, fmt.Sprintf("it must be a multiple of the heads, %d", s.heads))
			}
			s.hidden, s.groups, s.headSize = 4*s.width, s.heads, s.width/s.heads
			if s.vocabulary, s.positions = g.Tokens(); s.vocabulary == 0 {
				g.Failf("gpt needs the data's schema to have a Tokenization")
			}
			x, table := transformerPass{transformer: s}.encode(ids, false)
			rate := fittedRate(g, 0.001*math.Sqrt(usualBatch/float64(batchSize)), math.Sqrt)
			return task.Language.Head(x, task.HeadOptions{Vocabulary: table, Optimizer: opt.AdamW{
				Rate: opt.Cosine(rate).Warmup(0.05), Beta2: 0.99, WeightDecay: 0.1,
				Groups: []opt.Group{{Match: "*/gamma", NoDecay: true}, {Match: "*/beta", NoDecay: true}},
			}})
		},
	}
}

func bounded(g *gb.Graph, o gb.Option[int], most int) int {
	value := o.Get(g)
	if value < 1 || value > most {
		o.Refuse(g, fmt.Sprintf("it must be from 1 to %d", most))
	}
	return value
}

// tokens returns the input of a model of text.
func tokens(g *gb.Graph, model string) gb.Tensor {
	if fields := g.Fields(); len(fields) > 0 && !slices.Contains(fields, tokensField) {
		g.Failf("%s needs text, but the data has none; name a table's column of text with --text", model)
	}
	ids := g.Data(tokensField)
	if ids.DType() != gb.Int32 || ids.Rank() != 2 {
		g.Failf("%s needs token ids of shape [Batch, length], but got %v", model, ids)
	}
	return ids
}
