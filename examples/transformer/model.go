package main

import (
	"fmt"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

const (
	window = 48 // the characters that the model sees at once
	width  = 48
	heads  = 4
	layers = 2
)

// transformer predicts, at each position of "text", the character that follows.
func transformer(characters int) gb.Model {
	return func(g *gb.Graph) gb.Spec {
		text, next := g.Data("text"), g.Data("next")
		x := nn.Embedding{Count: characters, Width: width}.Apply("characters", text)
		x = x.Add(g.Param("positions", nn.Normal(0.02), window, width).Value())
		for i := range layers {
			x = block(fmt.Sprintf("block%d", i+1), x)
		}
		logits := nn.Dense{Units: characters}.Apply("logits", nn.LayerNorm{}.Apply("norm", x))

		g.Scalar("accuracy", nn.Accuracy(logits, next))
		return gb.Spec{
			Loss: nn.CrossEntropy(logits, next),
			Optimizer: opt.AdamW{Rate: opt.Cosine(5e-3).Warmup(0.1), WeightDecay: 0.05, Groups: []opt.Group{
				{Match: "*/bias", NoDecay: true},
				{Match: "*norm*", NoDecay: true},
			}},
			Outputs: gb.Named{"probabilities": logits.Softmax()},
		}
	}
}

func block(name string, x gb.Tensor) gb.Tensor {
	defer x.Graph().Enter(name).Leave()
	small := nn.Normal(0.02)
	x = x.Add(nn.Attention{Heads: heads, Causal: true, Init: small}.Apply("attention", nn.LayerNorm{}.Apply("norm1", x)))
	hidden := nn.Dense{Units: 4 * width, Init: small}.Apply("widen", nn.LayerNorm{}.Apply("norm2", x)).Gelu()
	return x.Add(nn.Dense{Units: width, Init: small}.Apply("narrow", hidden))
}
