package models

import (
	"math"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/task"
)

// meanOfVectors is what "text" is where the tokens were not counted, as for very many classes and in the runs of earlier releases: the mean of
// vectors for a text's tokens and for their adjacent pairs, as in fastText (Joulin et al., 2017).
func meanOfVectors(g *gb.Graph, dropout float64) gb.Spec {
	x := nn.Dropout{Rate: dropout}.Apply("dropout", readText(g, "text"))
	if slices.Contains(g.Fields(), "features") {
		x = withColumns(x)
	}
	rate := opt.Linear(fittedRate(g, 0.014, math.Sqrt)).Warmup(0.05)
	return Head{Optimizer: opt.AdamW{Rate: rate, WeightDecay: 0.1, Lazy: true}, Smoothing: fraction(g, smoothingOption)}.Apply(x)
}

// withColumns gives the text to the members of tabular as one more input, and passes it round them too.
func withColumns(text gb.Tensor) gb.Tensor {
	g := text.Graph()
	defer g.Enter("columns").Leave()
	members := sharedLayer("hidden3", sharedLayer("hidden2", firstLayers("hidden1", g, g.Float(inputNoise/2), text)))
	return members.Concat(2, text.Expand(1).Add(gb.Const(g, make([]float32, members.Dim(1)), members.Dim(1), 1)))
}

// readText maps the input "tokens" to [Batch, width]. Its cost follows the text's length, and not the vocabulary.
func readText(g *gb.Graph, model string) gb.Tensor {
	const width, mostPairs, prime = 64, 100_000, 40_507
	ids := tokens(g, model)
	vocabulary, _ := g.Tokens()
	if vocabulary == 0 {
		g.Failf("%s needs the data's schema to have a Tokenization", model)
	}
	defer g.Enter("text").Leave()
	shares := sharesOfTokens(g.Mask(tokensField))
	mean := func(name string, ids gb.Tensor, count int, deviation, dropout float64) gb.Tensor {
		vectors := nn.Embedding{Count: count, Width: width, Init: nn.Normal(deviation)}.Apply(name, ids)
		return weightedSum(vectors, nn.Dropout{Rate: dropout}.Apply(name+"_dropout", shares))
	}
	// Pairs are too many to list, so they share rows by a hash.
	rows := min(8*vocabulary, mostPairs) + 1
	previous := g.Op("Slice", nil, ids.Add(g.Int(1)).Pad(1, 1, 0), gb.Const(g, []int32{0, 0}, 2), g.Op("Shape", nil, ids)[0])[0]
	pairs := g.Op("FloorMod", nil, previous.Mul(g.Int(prime)).Add(ids), g.Int(rows))[0]
	pairDropout := 0.3
	if g.Task() == task.MultiLabel.Name() { // a rare label's few examples are otherwise learned by their pairs
		pairDropout = 0.8
	}
	return nn.LayerNorm{}.Apply("norm", mean("tokens", ids, vocabulary, 0.1, 0.1).Add(mean("pairs", pairs, rows, 0.01, pairDropout)))
}

// sharesOfTokens gives each token of a text an equal share of 1, and its padding none.
func sharesOfTokens(mask gb.Tensor) gb.Tensor {
	counted := mask.Cast(gb.Float32)
	return counted.Div(counted.Sum(1).Maximum(mask.Graph().Float(1)).Expand(1))
}

// weightedSum maps [Batch, length, width] and [Batch, length] to [Batch, width].
func weightedSum(x, weights gb.Tensor) gb.Tensor {
	return weights.Expand(1).MatMul(x).Reshape(gb.Batch, x.Dim(2))
}
