// Ownhead puts a head and a loss of its own on a frozen pretrained trunk:
//
//	go run ./examples/ownhead facebook/dinov2-small photos/ runs/ownhead
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained"
)

// oneAgainstRest asks a yes-or-no question for each class, so that a photo can also be none of them.
func oneAgainstRest(trunk *pretrained.Model) gb.Model {
	return func(g *gb.Graph) gb.Spec {
		features, labels := trunk.Features(g.Data("image")), g.Data("label")
		hidden := nn.Dense{Units: 128}.Apply("hidden", nn.BatchNorm{}.Apply("norm", features)).Relu()
		logits := nn.Dense{Units: g.Classes()}.Apply("logits", hidden)
		g.Scalar("accuracy", nn.Accuracy(logits, labels))
		return gb.Spec{
			Loss:      nn.BinaryCrossEntropy(logits, labels.OneHot(g.Classes())),
			Optimizer: opt.AdamW{Rate: opt.Cosine(0.003), WeightDecay: 0.05},
			Outputs:   gb.Named{"classes": logits.ArgMax(-1), "scores": logits.Sigmoid()},
		}
	}
}

func train(ctx context.Context, name, photos, dir string) error {
	trunk, err := pretrained.Open(ctx, name)
	if err != nil {
		return err
	}
	set, err := data.Open(ctx, photos, data.Options{Preprocessing: &trunk.Preprocessing})
	if err != nil {
		return err
	}
	defer set.Close()
	return engine.Train(ctx, oneAgainstRest(trunk), engine.Config{
		Dir: dir, Train: set.Train, Eval: set.Eval, Epochs: 20, MaxBatchSize: 64,
		Pretrained: trunk, Freeze: []string{models.TrunkScope}, // so the trunk runs once for each photo
		OnEpoch: func(_ *engine.Run, e engine.EpochResult) error {
			_, err := fmt.Printf("epoch %d: test accuracy %.3f\n", e.Epoch, e.Eval["accuracy"])
			return err
		},
	})
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: ownhead MODEL PHOTOS RUN")
	}
	if err := train(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}
