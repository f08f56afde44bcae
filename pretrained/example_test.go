package pretrained_test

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

// A head and a loss of your own, on a frozen trunk. A name such as "facebook/dinov2-small" works like the folder.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	trunk, err := pretrained.Open(ctx, "testdata/dinov2")
	check(err)
	size := trunk.Preprocessing.Size

	model := func(g *gb.Graph) gb.Spec {
		features := trunk.Features(g.Input("image", gb.Float32, gb.Batch, size, size, 3))
		box := nn.Dense{Units: 4}.Apply("box", features)
		loss := nn.MeanAbsoluteError(box, g.Input("box", gb.Float32, gb.Batch, 4))
		return gb.Spec{Loss: loss, Optimizer: opt.Adam{}, Outputs: gb.Named{"corners": box}}
	}
	dir, err := os.MkdirTemp("", "run")
	check(err)
	defer os.RemoveAll(dir)
	run, err := engine.OpenWith(ctx, model, engine.Config{Dir: dir, Freeze: []string{models.TrunkScope}})
	check(err)
	defer run.Close()
	weights, err := trunk.Weights(ctx)
	check(err)
	check(run.SetWeights(weights))

	outputs, err := run.Predict(ctx, data.Batch{"image": data.Zeros(data.Float32, 2, size, size, 3)})
	check(err)
	fmt.Println(trunk.Family(), outputs["corners"].Shape())
	// Output: DINOv2 [2 4]
}
