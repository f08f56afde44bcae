package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

// trainToDouble returns a new run directory, whose model has learnt that y = 2x.
func trainToDouble() string {
	dir, err := os.MkdirTemp("", "run")
	if err != nil {
		log.Fatal(err)
	}
	examples, err := data.FromTensors(data.Batch{"x": data.Of([]float32{1, -1}), "y": data.Of([]float32{2, -2})})
	if err != nil {
		log.Fatal(err)
	}
	line := func(g *gb.Graph) gb.Spec {
		guess := g.Data("x").Mul(g.Param("w", gb.Zeros).Value())
		return gb.Spec{Loss: guess.Sub(g.Data("y")).Square().Mean(), Optimizer: opt.SGD{Rate: opt.Constant(0.5)},
			Outputs: gb.Named{"y": guess}}
	}
	if err := engine.Train(context.Background(), line, engine.Config{Dir: dir, Train: examples, Epochs: 1}); err != nil {
		log.Fatal(err)
	}
	return dir
}

func ExampleLoad() {
	run := trainToDouble()
	defer os.RemoveAll(run)

	model, err := engine.Load(run)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	fmt.Println(model.Info().Inputs)

	outputs, err := model.Predict(context.Background(), data.Batch{"x": data.Of([]float32{3, 21})})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(data.Values[float32](outputs["y"]))
	// Output:
	// [{x float32 [-1]}]
	// [6 42]
}

func ExampleTrained_Export() {
	run := trainToDouble()
	defer os.RemoveAll(run)

	model, err := engine.LoadWith(run, engine.LoadConfig{Checkpoint: "best"})
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	for range 2 {
		dir, err := model.Export(filepath.Join(run, "serving"))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("version", filepath.Base(dir))
	}
	// Output:
	// version 1
	// version 2
}
