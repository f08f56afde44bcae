package models

import gb "github.com/graphtrain/graphtrain/graphbuild"

// distinctTokens are the tokens of a batch that a causal model has to compute. Examples that begin alike, as with a system
// prompt, have the same states there, so one of them stands for all. Padding needs no states. The zero value keeps every token.
type distinctTokens struct {
	ids gb.Tensor
	// kept has the places of those tokens in the flattened batch, and standIns has, for each place, an index into kept.
	kept, standIns gb.Tensor
}

// findDistinctTokens takes ids and their mask, both of shape [Batch, length].
func findDistinctTokens(ids, mask gb.Tensor) distinctTokens {
	g := ids.Graph()
	defer g.Enter("distinct_tokens").Leave()
	examples, length, zero := ids.Size(0), ids.Size(1), g.Int(0)
	texts := mask.Where(ids, g.Int(-1)).Cast(gb.Float32) // a GPU leaves the comparing of Int32 to the host
	differs := texts.Expand(1).Equal(texts.Expand(0)).Intended().Where(g.Float(0), g.Float(1))
	alikeSoFar := g.Op("Cumsum", nil, differs, g.Int(2))[0].Equal(g.Float(0))
	firstAlike := g.Op("Min", nil, alikeSoFar.Where(g.Range(examples).Expand(0).Expand(2), examples), g.Int(1))[0]
	places := mask.Where(firstAlike.Mul(length).Add(g.Range(length).Expand(0)), zero)
	unique := g.Op("Unique", gb.Attrs{gb.OnlySavesWork: true}, places.Reshape(gb.Batch))
	return distinctTokens{ids, unique[0], unique[1]}
}

// pick maps [Batch, length, width] to [tokens, 1, width].
func (d distinctTokens) pick(x gb.Tensor) gb.Tensor {
	if d.ids.IsZero() {
		return x
	}
	return x.Reshape(gb.Batch, x.Dim(2)).Gather(d.kept).Reshape(gb.Batch, 1, x.Dim(2))
}

// spread undoes pick.
func (d distinctTokens) spread(x gb.Tensor) gb.Tensor {
	if d.ids.IsZero() {
		return x
	}
	return x.Reshape(gb.Batch, x.Dim(2)).Gather(d.standIns).ReshapeTo(d.ids.Size(0), d.ids.Size(1), x.Size(2))
}
