package main

import (
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

var (
	faces = gb.Definition{Name: "faces", About: "an embedding trained with a center loss", Build: build, Options: []gb.Flag{pull}}
	pull  = gb.Option[float64]{Name: "pull", Default: 0.5, Usage: "weight of the center loss"}
)

func build(g *gb.Graph) gb.Spec {
	x, labels := g.Data("image"), g.Data("label")

	x = nn.Conv{Filters: 32, Size: 3, NoBias: true}.Apply("conv", x)
	x = nn.BatchNorm{}.Apply("norm", x).Relu() // declares its own updates
	x = nn.MaxPool{Size: 2}.Apply("pool", x)
	embeddings := nn.Dense{Units: 128}.Apply("embedding", x.Flatten())
	logits := nn.Dense{Units: g.Classes()}.Apply("logits", embeddings)

	xent, center := nn.CrossEntropy(logits, labels), centerLoss(g, embeddings, labels)
	g.Scalar("xent_loss", xent)
	g.Scalar("center_loss", center)
	g.Scalar("accuracy", nn.Accuracy(logits, labels))
	g.Histogram("embeddings", embeddings)
	return gb.Spec{
		Loss:      xent.Add(center.Scale(pull.Get(g))), // always recorded as "loss"
		Optimizer: opt.Adam{Rate: opt.Staircase(3e-4, 8000, 0.5)},
		Outputs:   gb.Named{"classes": logits.ArgMax(-1), "embeddings": embeddings},
	}
}

// centerLoss pulls each embedding towards a running center of its class.
func centerLoss(g *gb.Graph, embeddings, labels gb.Tensor) gb.Tensor {
	defer g.Enter("center").Leave()
	classes := g.Classes()
	centers := g.State("centers", gb.Zeros, classes, embeddings.Dim(-1))
	offsets := embeddings.Sub(centers.Value().Gather(labels))
	counts := labels.OneHot(classes).Sum(0).Reshape(classes, 1)
	move := offsets.SegmentSum(labels, classes).Div(counts.AddScalar(1))
	centers.Update(centers.Value().Add(move.Scale(0.1))) // runs on every training step
	return offsets.Square().Mean()
}
