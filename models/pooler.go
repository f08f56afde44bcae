package models

import (
	"cmp"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// PoolerScope is the dense layer of [Trunk.PooledFeatures].
const PoolerScope = "pooler"

// pooler is what transformers puts between an encoder and its classifier: a dense layer, and what follows that.
type pooler struct {
	// module is the library's name for the layer, and normModule for a norm in the activation, if it has one.
	module, normModule string
	activation         func(gb.Tensor) gb.Tensor
	noBias             bool
	// mean makes it read the mean of the tokens, instead of the first.
	mean bool
	// forTokens is set if a classifier of each token has it too.
	forTokens bool
}

// PoolerTable pairs the variables that [Trunk.PooledFeatures] adds with the library's, or those that [Trunk.TokenFeatures] adds.
func (t *Trunk) PoolerTable(ofTokens bool) []StoredWeight {
	p := t.Text.pooler
	if ofTokens && !p.forTokens {
		return nil
	}
	table := []StoredWeight{{p.module + ".weight", []int{t.Width, t.Width}, []string{PoolerScope + "/kernel"}, []int{1, 0}}}
	if !p.noBias {
		table = append(table, StoredWeight{p.module + ".bias", []int{t.Width}, []string{PoolerScope + "/bias"}, nil})
	}
	if p.normModule != "" {
		table = append(table, StoredWeight{p.normModule + ".weight", []int{t.Width}, []string{PoolerScope + "_norm/gamma"}, nil})
	}
	return table
}

// PooledFeatures maps an encoder's input, "tokens", to [Batch, Width] as transformers does for a classifier: the first
// token, or in some models the mean of all, goes through a new dense layer, [PoolerScope].
func (t *Trunk) PooledFeatures(g *gb.Graph) gb.Tensor {
	pass, ids := t.textPass(g, false)
	scope := g.Enter(TrunkScope)
	x, _ := pass.encode(ids, !t.Text.pooler.mean)
	if t.Text.pooler.mean {
		x = poolings["mean"](x, pass.mask)
	}
	x = g.Precompute(x.Reshape(gb.Batch, t.Width))
	scope.Leave()
	return t.Text.pooler.apply(x)
}

// TokenFeatures maps an encoder's input, "tokens", to [Batch, length, Width] as transformers does for a classifier of tokens.
// A text that is longer than the data's MaxLength goes through in overlapping windows.
func (t *Trunk) TokenFeatures(g *gb.Graph) gb.Tensor {
	pass, ids := t.textPass(g, false)
	scope := g.Enter(TrunkScope)
	_, limit := g.Tokens()
	x := inWindows(ids, g.Lengths(tokensField), min(cmp.Or(limit, t.Text.Context), t.Text.Context), func(ids, mask gb.Tensor) gb.Tensor {
		pass.mask = mask
		states, _ := pass.encode(ids, false)
		return states
	})
	if scope.Leave(); t.Text.pooler.forTokens {
		return t.Text.pooler.apply(x)
	}
	return x
}

func (p pooler) apply(x gb.Tensor) gb.Tensor {
	return p.activation(nn.Dense{Units: x.Dim(-1), NoBias: p.noBias}.Apply(PoolerScope, x))
}
