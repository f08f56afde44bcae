package nn_test

import (
	"fmt"
	"log"

	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

func Example() {
	classifier := func(g *gb.Graph) gb.Spec {
		x, labels := g.Input("image", gb.Float32, gb.Batch, 28, 28, 1), g.Input("label", gb.Int32, gb.Batch)
		x = nn.Conv{Filters: 8, Size: 3, NoBias: true}.Apply("conv", x)
		x = nn.BatchNorm{}.Apply("norm", x).Relu()
		x = nn.MaxPool{Size: 2}.Apply("pool", x)
		logits := nn.Dense{Units: 10}.Apply("logits", x.Flatten())
		g.Scalar("accuracy", nn.Accuracy(logits, labels))
		return gb.Spec{Loss: nn.CrossEntropy(logits, labels), Optimizer: opt.Adam{}}
	}

	description, err := engine.ExportGraphWith(classifier, engine.GraphConfig{})
	if err != nil {
		log.Fatal(err)
	}
	for _, layer := range description.Layers {
		fmt.Println(layer.Name, layer.Shape, layer.Parameters)
	}
	// Output:
	// conv [-1 28 28 8] 72
	// norm [-1 28 28 8] 16
	// pool [-1 14 14 8] 0
	// logits [-1 10] 15690
}

// A shared scope applies the same weights to two inputs.
func ExampleDense_shared() {
	siamese := func(g *gb.Graph) gb.Spec {
		embed := func(input string) gb.Tensor {
			x := g.Input(input, gb.Float32, gb.Batch, 4)
			defer g.Share("tower").Leave()
			return nn.Dense{Units: 2}.Apply("embedding", x)
		}
		similarity := embed("left").Mul(embed("right")).Sum(-1)
		same := g.Input("same", gb.Float32, gb.Batch)
		nn.RecordAUC("auc", similarity.Sigmoid(), same)
		return gb.Spec{Loss: nn.BinaryCrossEntropy(similarity, same), Optimizer: opt.Adam{}}
	}

	description, err := engine.ExportGraphWith(siamese, engine.GraphConfig{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(description.Parameters, "parameters")
	// Output: 10 parameters
}
