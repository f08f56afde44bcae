package models

import (
	"cmp"
	"fmt"
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// transformer is the architecture of gpt, and of every pretrained model of text.
type transformer struct {
	vocabulary, width, depth, hidden int
	// Each group of heads shares its keys and values.
	heads, groups, headSize int
	// positions is the number of learned ones, of which a text's first token takes firstPosition.
	// With rotary ones there are none.
	positions, firstPosition int
	rotary                   *nn.Rotary
	// local, if set, gives a block its own rotation, and a window: how far a token sees to each side, or 0 for no limit.
	local func(block int) (rotary *nn.Rotary, window int)
	// types is the number of token types. Every token has the first.
	types      int
	epsilon    float64
	activation func(gb.Tensor) gb.Tensor
	dropout    float64

	// causal hides the later tokens from each, as a language model needs.
	causal bool
	// preNorm normalises before each branch and at the end. Otherwise the norms follow the embedding and each sum.
	preNorm bool
	// embeddingNorm moves the first of those norms into the embedding, so that the sums start from its result.
	embeddingNorm bool
	// headNorm normalises each head's queries and keys.
	headNorm bool
	// joined computes queries, keys and values in one layer.
	joined         bool
	gated, rmsNorm bool
	// noBias is for the dense layers, of which projectionBias exempts the queries, keys and values. noOffset is for the norms.
	noBias, projectionBias, noOffset bool
	// untied gives the logits a table of their own.
	untied bool
}

var activations = map[string]func(gb.Tensor) gb.Tensor{
	"gelu": gb.Tensor.Gelu, "gelu_new": gb.Tensor.GeluTanh, "gelu_pytorch_tanh": gb.Tensor.GeluTanh,
	"relu": gb.Tensor.Relu, "silu": gb.Tensor.Silu, "linear": func(x gb.Tensor) gb.Tensor { return x },
}

const initialDeviation = 0.02

// transformerPass is one use of a transformer in a graph.
type transformerPass struct {
	transformer
	adapters adapters
	// mask hides an encoder's padding. A language model's lies in the future, and so is hidden anyway.
	mask gb.Tensor
	// start is the number of tokens that generation has cached. It is the zero Tensor except in prediction.
	start gb.Tensor
	// window is that of the present block.
	window int
	// distinct lets all layers but attention leave out padding, and tokens that another example has computed.
	distinct distinctTokens
}

// encode maps ids, [Batch, length], to [Batch, length, width]. With firstOnly, the last block computes the first position alone.
// It also returns the table whose rows score the next token.
func (p transformerPass) encode(ids gb.Tensor, firstOnly bool) (x, table gb.Tensor) {
	g := ids.Graph()
	if p.causal && g.Mode() == gb.Predict {
		p.start = ids.Cached().Size(1).Sub(ids.Size(1))
	}
	x, table = p.embed(ids)
	x = p.distinct.pick(x)
	for i := range p.depth {
		if p.local != nil {
			p.rotary, p.window = p.local(i)
		}
		x = p.block(i, x, firstOnly && i == p.depth-1)
	}
	if p.untied {
		table = g.Param("output_table", nn.Normal(initialDeviation), p.vocabulary, p.width).Value()
	}
	if p.preNorm {
		x = p.norm("norm", x)
	}
	return p.distinct.spread(x), table
}

func (p transformerPass) embed(ids gb.Tensor) (x, table gb.Tensor) {
	g := ids.Graph()
	defer g.Enter("embedding").Leave()
	param := func(name string, rows int) gb.Tensor {
		return g.Param(name, nn.Normal(initialDeviation), rows, p.width).Value()
	}
	table = param("tokens", p.vocabulary)
	x = table.Gather(ids)
	if p.rotary == nil {
		at := g.Range(ids.Size(1)).Add(cmp.Or(p.start, g.Int(p.firstPosition)))
		at = at.Require(at.Less(g.Int(p.positions)), fmt.Sprintf("this model takes at most %d tokens", p.positions-p.firstPosition))
		added := param("positions", p.positions).Gather(at)
		if p.types > 0 {
			added = added.Add(param("types", p.types).Slice(0, 0, 1))
		}
		x = x.Add(added.Expand(0))
	}
	if !p.preNorm || p.embeddingNorm {
		x = p.norm("norm", x)
	}
	return p.drop("dropout", x), table
}

func (p transformerPass) block(index int, x gb.Tensor, firstOnly bool) gb.Tensor {
	g, name := x.Graph(), fmt.Sprint("block", index+1)
	defer g.Enter(name).Leave()
	p.adapters = p.adapters.within(name)
	kept := func(x gb.Tensor) gb.Tensor {
		if !firstOnly {
			return x
		}
		return firstPosition(x)
	}
	if p.preNorm {
		y := x
		if index > 0 || !p.embeddingNorm {
			y = p.norm("norm1", x)
		}
		x = kept(x).Add(p.drop("dropout1", p.attend(kept(y), y)))
		return x.Add(p.drop("dropout2", p.feedForward(p.norm("norm2", x))))
	}
	y := kept(x)
	x = p.norm("norm1", y.Add(p.attend(y, x)))
	return p.norm("norm2", x.Add(p.feedForward(x)))
}

// firstPosition maps [Batch, length, width] to [Batch, 1, width].
func firstPosition(x gb.Tensor) gb.Tensor {
	g := x.Graph()
	return g.Op("Slice", nil, x, gb.Const(g, []int32{0, 0, 0}, 3), gb.Const(g, []int32{-1, 1, -1}, 3))[0]
}

func (p transformerPass) attend(x, memory gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter("attention").Leave()
	adapted := p.adapters.within("attention")
	var q, k, v gb.Tensor
	if p.joined {
		all := adapted.dense(p.projection(3*p.width), "joined", memory)
		q, k, v = all.Slice(2, 0, p.width), all.Slice(2, p.width, 2*p.width), all.Slice(2, 2*p.width, 3*p.width)
		if x != memory {
			q = firstPosition(q)
		}
	} else {
		shared := p.projection(p.groups * p.headSize)
		q = adapted.dense(p.projection(p.heads*p.headSize), "query", x)
		k, v = adapted.dense(shared, "key", memory), adapted.dense(shared, "value", memory)
	}
	q, k, v = p.distinct.spread(q), p.distinct.spread(k), p.distinct.spread(v)
	q, k, v = inHeads(q, p.heads), inHeads(k, p.groups), inHeads(v, p.groups)
	if p.headNorm {
		q, k = p.norm("query_norm", q), p.norm("key_norm", k)
	}
	if p.rotary != nil {
		rotary := *p.rotary
		rotary.Offset = p.start
		q, k = rotary.Apply("rotated_query", q), rotary.Apply("rotated_key", k)
	}
	if p.causal {
		k, v = k.Cached(), v.Cached()
	}
	y := nn.DotProductAttention{Causal: p.causal, Start: p.start, Mask: p.mask, Window: p.window, Dropout: p.dropout}.Apply("core", q, k, v)
	return adapted.dense(p.branchEnd(), "output", p.distinct.pick(y.Reshape(y.Dim(0), y.Dim(1), p.heads*p.headSize)))
}

func inHeads(x gb.Tensor, heads int) gb.Tensor {
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads)
}

func (p transformerPass) feedForward(x gb.Tensor) gb.Tensor {
	y := p.adapters.dense(p.dense(p.hidden), "expand", x)
	if p.gated {
		y = y.Mul(p.activation(p.adapters.dense(p.dense(p.hidden), "gate", x)))
	} else {
		y = p.activation(y)
	}
	return p.adapters.dense(p.branchEnd(), "reduce", y)
}

func (s transformer) dense(units int) nn.Dense {
	return nn.Dense{Units: units, NoBias: s.noBias, Init: nn.Normal(initialDeviation)}
}

// projection gives queries, keys or values.
func (s transformer) projection(units int) nn.Dense {
	s.noBias = s.noBias && !s.projectionBias
	return s.dense(units)
}

// branchEnd starts smaller, so that the sum of all branches does not grow with the depth.
func (s transformer) branchEnd() nn.Dense {
	return nn.Dense{Units: s.width, NoBias: s.noBias, Init: nn.Normal(initialDeviation / math.Sqrt(2*float64(s.depth)))}
}

func (s transformer) norm(name string, x gb.Tensor) gb.Tensor {
	if s.rmsNorm {
		return nn.RMSNorm{Epsilon: s.epsilon}.Apply(name, x)
	}
	return nn.LayerNorm{Epsilon: s.epsilon, NoOffset: s.noOffset}.Apply(name, x)
}

func (s transformer) drop(name string, x gb.Tensor) gb.Tensor {
	return nn.Dropout{Rate: s.dropout}.Apply(name, x)
}
