package graphbuild_test

import (
	"fmt"
	"log"

	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

func printParameters(model gb.Model, options map[string]string) {
	description, err := engine.ExportGraphWith(model, engine.GraphConfig{Options: options})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(description.Parameters, "parameters")
}

func ExampleModel() {
	printParameters(func(g *gb.Graph) gb.Spec {
		x, labels := g.Input("features", gb.Float32, gb.Batch, 4), g.Input("label", gb.Int32, gb.Batch)
		logits := nn.Dense{Units: 3}.Apply("logits", x)
		g.Scalar("accuracy", nn.Accuracy(logits, labels))
		fmt.Println(g.Mode(), logits)
		return gb.Spec{
			Loss:      nn.CrossEntropy(logits, labels),
			Optimizer: opt.Adam{Rate: opt.Constant(1e-3)},
			Outputs:   gb.Named{"classes": logits.ArgMax(-1)},
		}
	}, nil)
	// Output:
	// train float32[?,3]
	// eval float32[?,3]
	// predict float32[?,3]
	// 15 parameters
}

func ExampleGraph_Share() {
	printParameters(func(g *gb.Graph) gb.Spec {
		encode := func(input string) gb.Tensor {
			x := g.Input(input, gb.Float32, gb.Batch, 10)
			defer g.Share("encoder").Leave()
			return nn.Dense{Units: 2}.Apply("dense", x)
		}
		distance := encode("left").Sub(encode("right")).Square().Mean()
		return gb.Spec{Loss: distance, Optimizer: opt.SGD{Rate: opt.Constant(0.1)}}
	}, nil)
	// Output: 22 parameters
}

func ExampleOption() {
	units := gb.Option[int]{Name: "units", Default: 8, Usage: "width of the layer"}
	printParameters(func(g *gb.Graph) gb.Spec {
		y := nn.Dense{Units: units.Get(g)}.Apply("dense", g.Input("x", gb.Float32, gb.Batch, 1))
		return gb.Spec{Loss: y.Square().Mean(), Optimizer: opt.SGD{Rate: opt.Constant(0.1)}}
	}, map[string]string{"units": "50"})
	// Output: 100 parameters
}
