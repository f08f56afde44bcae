// Handloop takes ten steps in a loop of its own, and still gets its graph, its curves and a profile.
// Each time it runs, it goes on from its last checkpoint.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

func regressor(g *gb.Graph) gb.Spec {
	x, target := g.Input("x", gb.Float32, gb.Batch, 32), g.Input("target", gb.Float32, gb.Batch, 2)
	x = nn.Dense{Units: 16}.Apply("dense1", x).Relu()
	x = nn.Dense{Units: 8}.Apply("dense2", x).Relu()
	y := nn.Dense{Units: 2}.Apply("dense3", x)
	g.Scalar("mae", nn.MeanAbsoluteError(y, target))
	return gb.Spec{Loss: nn.MeanSquaredError(y, target), Optimizer: opt.Adam{Rate: opt.Constant(0.01)}, Outputs: gb.Named{"y": y}}
}

func randomBatch(rows int) data.Batch {
	random := func(columns int) data.Tensor {
		values := make([]float32, rows*columns)
		for i := range values {
			values[i] = rand.Float32()
		}
		return data.Of(values, rows, columns)
	}
	return data.Batch{"x": random(32), "target": random(2)}
}

func loop(ctx context.Context, dir string) (err error) {
	run, err := engine.Open(regressor, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.Close()) }()

	for i := range 10 {
		if i == 5 {
			run.Profile() // traces the next step
		}
		start := time.Now()
		step, err := run.Step(ctx, randomBatch(64))
		if err != nil {
			return err
		}
		if err := run.Log("step_seconds", time.Since(start).Seconds()); err != nil {
			return err
		}
		fmt.Printf("step %d: loss %.4f\n", step.Step, step.Loss)
		if step.Profile != nil {
			fmt.Println("trace:", step.Profile.File)
		}
	}

	testSet, err := data.FromTensors(randomBatch(200))
	if err != nil {
		return err
	}
	results, err := run.Evaluate(ctx, testSet)
	if err != nil {
		return err
	}
	fmt.Printf("test loss %.4f\n", results["loss"])
	_, err = run.EndEpoch(ctx) // adds a point to the curves by epoch, and writes a checkpoint
	return err
}

func main() {
	if err := loop(context.Background(), "runs/handloop"); err != nil {
		log.Fatal(err)
	}
}
