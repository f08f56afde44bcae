package engine_test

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
)

func regression(g *gb.Graph) gb.Spec {
	x, y := g.Input("x", gb.Float32, gb.Batch, 1), g.Input("y", gb.Float32, gb.Batch, 1)
	guess := nn.Dense{Units: 1, Init: gb.Zeros}.Apply("line", x)
	return gb.Spec{Loss: nn.MeanSquaredError(guess, y), Optimizer: opt.SGD{Rate: opt.Constant(0.25)}}
}

// doubling holds two points of y = 2x.
var doubling = data.Batch{"x": data.Of([]float32{-1, 1}, 2, 1), "y": data.Of([]float32{-2, 2}, 2, 1)}

func ExampleTrain() {
	dir, _ := os.MkdirTemp("", "run")
	defer os.RemoveAll(dir)
	points, err := data.FromTensors(doubling)
	if err != nil {
		log.Panic(err)
	}
	err = engine.Train(context.Background(), regression, engine.Config{
		Dir: dir, Train: points, Eval: points, Epochs: 2,
		OnEpoch: func(_ *engine.Run, epoch engine.EpochResult) error {
			fmt.Println("epoch", epoch.Epoch, "test loss", epoch.Eval["loss"])
			return nil
		},
	})
	if err != nil {
		log.Panic(err)
	}
	// Output:
	// epoch 1 test loss 1
	// epoch 2 test loss 0.25
}

func ExampleOpen() {
	dir, _ := os.MkdirTemp("", "run")
	defer os.RemoveAll(dir)
	run, err := engine.Open(regression, dir)
	if err != nil {
		log.Panic(err)
	}
	defer run.Close()
	for range 2 {
		result, err := run.Step(context.Background(), doubling)
		if err != nil {
			log.Panic(err)
		}
		fmt.Println("step", result.Step, "loss", result.Loss)
	}
	// Output:
	// step 1 loss 4
	// step 2 loss 1
}

func ExampleExportGraphWith() {
	description, err := engine.ExportGraphWith(regression, engine.GraphConfig{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("%+v\n", description.Layers[0])
	// Output: {Name:line Shape:[-1 1] Parameters:2}
}
