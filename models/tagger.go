package models

import (
	"fmt"
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

// tagger is what "text" is for tagging: convolutions that reach ever further along the tokens (Strubell et al., 2017).
// Whole tokens are dropped in training, so that it learns to know an entity by its context too.
func tagger(g *gb.Graph, dropout float64) gb.Spec {
	const width, tokenDropout = 128, 0.1
	ids := tokens(g, "text")
	vocabulary, _ := g.Tokens()
	present := g.Mask(tokensField).Cast(gb.Float32).Expand(2)
	x := nn.Embedding{Count: vocabulary, Width: width, Init: nn.Normal(0.3)}.Apply("tokens", ids)
	x = x.Mul(nn.Dropout{Rate: tokenDropout}.Apply("tokens_dropout", present))
	for i, dilation := range []int{1, 1, 2, 4} {
		scope := g.Enter(fmt.Sprint("block", i+1))
		y := nn.Dropout{Rate: dropout}.Apply("dropout", nn.LayerNorm{}.Apply("norm", x)).Mul(present)
		x = x.Add(nn.Conv1D{Filters: width, Size: 3, Dilation: dilation}.Apply("conv", y).Gelu())
		scope.Leave()
	}
	rate := opt.Linear(fittedRate(g, 0.007, math.Sqrt)).Warmup(0.05)
	x = nn.Dropout{Rate: dropout}.Apply("dropout", nn.LayerNorm{}.Apply("norm", x))
	return Head{Optimizer: opt.AdamW{Rate: rate, WeightDecay: 0.1}}.Apply(x)
}
