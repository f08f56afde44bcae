// Command outside trains a model of its own from another module, with only the public API.
package main

import (
	"context"
	"log"
	"os"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

func linear(g *gb.Graph) gb.Spec {
	x := g.Input("point", gb.Float32, gb.Batch, 2)
	y := g.Input("label", gb.Int32, gb.Batch)
	logits := nn.Dense{Units: 2}.Apply("logits", x)
	return gb.Spec{
		Loss:      nn.CrossEntropy(logits, y),
		Optimizer: opt.Adam{Rate: opt.Constant(0.1)},
		Outputs:   gb.Named{"classes": logits.ArgMax(-1)},
	}
}

func main() {
	points, err := data.FromTensors(data.Batch{
		"point": data.Of([]float32{0, 1, 1, 0, 0, 2, 2, 0}, 4, 2),
		"label": data.Of([]int32{0, 1, 0, 1}, 4),
	}, "up", "right")
	if err != nil {
		log.Fatal(err)
	}
	config := engine.Config{Dir: os.Args[1], Train: points, Eval: points, Epochs: 10, MaxSteps: 5}
	if err := engine.Train(context.Background(), linear, config); err != nil {
		log.Fatal(err)
	}
}
