package models

import (
	"fmt"
	"math"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

const tokensField, nextTokensField = "tokens", "next_tokens"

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
			return predictNextTokens(x, table, opt.AdamW{
				Rate: opt.Cosine(rate).Warmup(0.05), Beta2: 0.99, WeightDecay: 0.1,
				Groups: []opt.Group{{Match: "*/gamma", NoDecay: true}, {Match: "*/beta", NoDecay: true}},
			})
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

// predictNextTokens ends a language model. x is [Batch, length, width], and the table has a row for each token.
func predictNextTokens(x, table gb.Tensor, optimizer gb.Optimizer) gb.Spec {
	g := x.Graph()
	defer g.Enter("next_token").Leave()
	states := x.Reshape(gb.Batch, x.Dim(2))
	logitsAt := func(rows gb.Tensor) gb.Tensor {
		return g.Op("MatMul", gb.Attrs{"transpose_b": true}, states.Gather(rows), table)[0]
	}
	// With a large vocabulary the logits cost most, so padding and prompts get none, unless shapes must be fixed.
	targets := g.Mask(nextTokensField).Where(g.Data(nextTokensField), g.Int(-1)).Reshape(gb.Batch)
	learned := g.Op("Where", gb.Attrs{gb.OnlySavesWork: true}, targets.Greater(g.Int(-1)))[0].Reshape(gb.Batch).Cast(gb.Int32)
	targets = targets.Gather(learned)
	loss := nn.Weighted{Mask: targets.Greater(g.Int(-1))}.CrossEntropy(logitsAt(learned), targets)
	g.Scalar("perplexity", loss.Exp())

	last := g.Range(x.Size(0)).Mul(x.Size(1)).Add(g.Lengths(tokensField).Maximum(g.Int(1))).Sub(g.Int(1))
	return gb.Spec{Loss: loss, Optimizer: optimizer, ClipNorm: 1, Outputs: gb.Named{"logits": logitsAt(last)}}
}
