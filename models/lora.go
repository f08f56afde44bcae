package models

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

const (
	// AdapterScope is the scope of a trunk's adapters. It lies outside [TrunkScope], which the run freezes.
	AdapterScope = "lora"
	// AdapterScale multiplies an adapter's product. In PEFT's terms, alpha is that many times the rank.
	AdapterScale = 2
)

// Adapter is a low-rank addition (Hu et al., 2021) to a kernel of the trunk, which acts as Kernel + AdapterScale·A·B.
type Adapter struct {
	// Kernel, A and B name variables, of the shapes [In, Out], [In, rank] and [rank, Out].
	Kernel, A, B string
	In, Out      int
	// further is set for a layer that computes neither queries nor values.
	further bool
}

// The values of --lora-layers. Runs from before that option have the first.
const queriesAndValues, allLayers = "query-value", "all"

// WithAdapters returns the trunk with its Adapters in use, at a rank of 1 or more. They start by adding nothing.
func (t *Trunk) WithAdapters(rank int) *Trunk {
	adapted := *t
	adapted.rank = rank
	return &adapted
}

// adaptingOnly keeps the adapters that the option asks for.
func (t *Trunk) adaptingOnly(g *gb.Graph, option gb.Option[string]) *Trunk {
	switch option.Get(g) {
	case "", queriesAndValues:
		fewer := *t
		fewer.Adapters = slices.DeleteFunc(slices.Clone(t.Adapters), func(a Adapter) bool { return a.further })
		return &fewer
	case allLayers:
	default:
		option.Refuse(g, "it must be "+allLayers+" or "+queriesAndValues)
	}
	return t
}

// offerAdapter lists every layer of a language model. Of other models it lists those that PEFT adapts by default.
func (t *Trunk) offerAdapter(scope string, in, out int) {
	_, layer, _ := strings.Cut(scope, "/attention/")
	if further := layer != "query" && layer != "value" && layer != "joined"; !further || t.Text != nil && t.Text.Language {
		own := AdapterScope + "/" + strings.ReplaceAll(scope, "/", ".")
		t.Adapters = append(t.Adapters, Adapter{TrunkScope + "/" + scope + "/kernel", own + "/a", own + "/b", in, out, further})
	}
}

// adapters holds each adapter's two matrices by its kernel's name, and the scope in which to look them up.
type adapters struct {
	scope    string
	matrices map[string][2]gb.Tensor
}

func (t *Trunk) declareAdapters(g *gb.Graph) adapters {
	declared := adapters{TrunkScope, map[string][2]gb.Tensor{}}
	if t.rank == 0 {
		return declared
	}
	if len(t.Adapters) == 0 || t.rank < 1 || t.rank > t.Adapters[0].In {
		g.Failf("adapters need a transformer and a rank from 1 to its width, but this is a %s and the rank is %d", t.Family, t.rank)
	}
	defer g.Enter(AdapterScope).Leave()
	for _, a := range t.Adapters {
		scope := g.Enter(strings.Split(a.A, "/")[1])
		declared.matrices[a.Kernel] = [2]gb.Tensor{
			g.Param("a", nn.Uniform(1/math.Sqrt(float64(a.In))), a.In, t.rank).Value(),
			g.Param("b", gb.Zeros, t.rank, a.Out).Value(),
		}
		scope.Leave()
	}
	return declared
}

func (a adapters) within(scope string) adapters {
	a.scope += "/" + scope
	return a
}

// dense applies a layer to a sequence, and adds what its adapter gives, if it has one.
func (a adapters) dense(layer nn.Dense, name string, x gb.Tensor) gb.Tensor {
	y := layer.Apply(name, x)
	pair, adapted := a.matrices[fmt.Sprintf("%s/%s/kernel", a.scope, name)]
	if !adapted {
		return y
	}
	change := x.Reshape(gb.Batch, x.Dim(2)).MatMul(pair[0]).Scale(AdapterScale).MatMul(pair[1])
	return y.Add(change.ReshapeTo(x.Size(0), x.Size(1), y.Size(2)))
}

// attention is nn.Attention without a mask, with the same variables, through the adapters.
func (a adapters) attention(name string, x, memory gb.Tensor, heads int) gb.Tensor {
	if len(a.matrices) == 0 {
		return nn.Attention{Heads: heads, Memory: memory}.Apply(name, x)
	}
	defer x.Graph().Enter(name).Leave()
	layer, memory := nn.Dense{Units: x.Dim(2)}, cmp.Or(memory, x)
	project := func(part string, from gb.Tensor) gb.Tensor {
		return inHeads(a.within(name).dense(layer, part, from), heads)
	}
	y := nn.DotProductAttention{}.Apply("core", project("query", x), project("key", memory), project("value", memory))
	return layer.Apply("output", y.Reshape(x.Shape()...))
}
