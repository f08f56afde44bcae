// Networks is the command line with the networks that bench/compare.py times besides the built-in ones.
// Those of text make their tokens from the random numbers of `bench --input-shape`.
package main

import (
	"fmt"

	"github.com/graphtrain/graphtrain/cli"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/models"
)

var networks = []gb.Definition{
	{Name: "small-gpt", Build: smallGPT}, {Name: "encoder", Build: encoder}, {Name: "inverted", Build: inverted},
	{Name: "dinov2", Build: dinov2}, models.ResNet50(), models.ResNet(), models.CNN(), models.MLP(),
}

func main() { cli.Main(networks...) }

var adamW = opt.AdamW{Rate: opt.Constant(1e-5), WeightDecay: 0.01}

func tokens(g *gb.Graph, vocabulary int) gb.Tensor {
	return g.Op("FloorMod", nil, g.Data("features").Abs().Scale(10007).Cast(gb.Int32), g.Int(vocabulary))[0]
}

func embed(ids gb.Tensor, vocabulary, width int) gb.Tensor {
	positions := ids.Graph().Param("positions", nn.Normal(0.02), ids.Dim(1), width).Value()
	return nn.Embedding{Count: vocabulary, Width: width}.Apply("tokens", ids).Add(positions)
}

func feedForward(x gb.Tensor) gb.Tensor {
	return nn.Dense{Units: x.Dim(2)}.Apply("reduce", nn.Dense{Units: 4 * x.Dim(2)}.Apply("expand", x).Gelu())
}

func smallGPT(g *gb.Graph) gb.Spec {
	const vocabulary, width = 256, 128
	ids := tokens(g, vocabulary)
	x := embed(ids.Slice(1, 0, ids.Dim(1)-1), vocabulary, width)
	for i := range 4 {
		scope := g.Enter(fmt.Sprint("block", i))
		x = x.Add(nn.Attention{Heads: 4, Causal: true}.Apply("attention", nn.LayerNorm{}.Apply("norm1", x)))
		x = x.Add(feedForward(nn.LayerNorm{}.Apply("norm2", x)))
		scope.Leave()
	}
	logits := nn.Dense{Units: vocabulary}.Apply("logits", nn.LayerNorm{}.Apply("norm", x))
	return gb.Spec{Loss: nn.CrossEntropy(logits, ids.Slice(1, 1, ids.Dim(1))), Optimizer: adamW}
}

// encoder has the shape of MiniLM-L6, and classifies the mean of its tokens.
func encoder(g *gb.Graph) gb.Spec {
	drop := nn.Dropout{Rate: 0.1}
	x := drop.Apply("dropout", nn.LayerNorm{}.Apply("norm", embed(tokens(g, 30522), 30522, 384)))
	for i := range 6 {
		scope := g.Enter(fmt.Sprint("block", i))
		attended := nn.Attention{Heads: 12, Dropout: drop.Rate}.Apply("attention", x)
		x = nn.LayerNorm{}.Apply("norm1", x.Add(drop.Apply("dropout1", attended)))
		x = nn.LayerNorm{}.Apply("norm2", x.Add(drop.Apply("dropout2", feedForward(x))))
		scope.Leave()
	}
	return models.Head{Optimizer: adamW}.Apply(x.Mean(1))
}

// inverted is made of MobileNetV2's blocks, with SiLU.
func inverted(g *gb.Graph) gb.Spec {
	conv := func(name string, x gb.Tensor, filters, size, stride int) gb.Tensor {
		return nn.BatchNorm{}.Apply(name+"_norm", nn.Conv{Filters: filters, Size: size, Stride: stride, NoBias: true}.Apply(name, x))
	}
	x := conv("stem", g.Data("image").Cast(gb.Float32), 16, 3, 2).Silu()
	for i, block := range []struct{ filters, stride int }{{16, 1}, {24, 2}, {24, 1}, {40, 2}, {40, 1}, {80, 2}, {80, 1}, {112, 1}} {
		scope := g.Enter(fmt.Sprint("block", i))
		y := conv("expand", x, 6*x.Dim(3), 1, 1).Silu()
		y = nn.DepthwiseConv{Size: 3, Stride: block.stride, NoBias: true}.Apply("depthwise", y)
		y = conv("reduce", nn.BatchNorm{}.Apply("depthwise_norm", y).Silu(), block.filters, 1, 1)
		if block.filters == x.Dim(3) {
			y = y.Add(x)
		}
		x = y
		scope.Leave()
	}
	return models.Head{Optimizer: models.Recipe(1e-3)}.Apply(nn.GlobalAvgPool{}.Apply("pool", x))
}

// dinov2 is DINOv2-small, whose frozen pass `bench --freeze trunk --flip` times.
func dinov2(g *gb.Graph) gb.Spec {
	trunk, err := models.NewTrunk([]byte(`{"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6, "image_size": 224}`))
	if err != nil {
		g.Failf("%v", err)
	}
	scope := g.Enter("trunk")
	features := trunk.Features(g.Data("image").Cast(gb.Float32))
	scope.Leave()
	return models.Head{Optimizer: opt.SGD{Rate: opt.Constant(1e-5)}}.Apply(features)
}
