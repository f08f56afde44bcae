// Changedresnet trains a ResNet whose blocks have a squeeze-and-excitation gate (Hu et al. 2018),
// and prints its test error by epoch. TensorBoard shows the same as the curve epoch/error.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/models"
)

var parts models.Residual

// gatedBlock is the basic block, with each channel of its branch scaled by a learned gate.
func gatedBlock(name string, x gb.Tensor, filters, stride int) gb.Tensor {
	defer x.Graph().Enter(name).Leave()
	y := parts.Conv("a", x, filters, 3, stride).Relu()
	y = parts.Conv("b", y, filters, 3, 1)

	gate := nn.GlobalAvgPool{}.Apply("pool", y)
	gate = nn.Dense{Units: filters / 4}.Apply("squeeze", gate).Relu()
	gate = nn.Dense{Units: filters}.Apply("excite", gate).Sigmoid()
	y = y.Mul(gate.Reshape(gb.Batch, 1, 1, filters))

	return y.Add(parts.Shortcut("shortcut", x, filters, stride)).Relu()
}

func gatedResNet(g *gb.Graph) gb.Spec {
	x := parts.Conv("stem", g.Data("image"), 16, 3, 1).Relu()
	x = models.Stages(x, gatedBlock, 16, 1, 1, 1)
	return models.Head{Optimizer: models.Recipe(0.2)}.Apply(nn.GlobalAvgPool{}.Apply("pool", x))
}

func train(ctx context.Context, dir string, set *data.Set) error {
	return engine.Train(ctx, gatedResNet, engine.Config{
		Dir: dir, Train: set.Train, Eval: set.Eval, Augment: data.Augment{Flip: true, Shift: 2},
		Epochs: 5, EvalEvery: 2, // and the last epoch, always
		OnEpoch: func(_ *engine.Run, epoch engine.EpochResult) error {
			if epoch.Eval != nil {
				fmt.Printf("epoch %d: test error %.1f%%\n", epoch.Epoch, 100*epoch.Eval["error"])
			}
			return nil
		},
	})
}

func main() {
	ctx := context.Background()
	set, err := data.Open(ctx, "", data.Options{}) // the embedded sample of Fashion-MNIST
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	if err := train(ctx, "runs/changedresnet", set); err != nil {
		log.Fatal(err)
	}
}
