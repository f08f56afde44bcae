// Predict classifies files with a trained run or its exported SavedModel, one goroutine for each example.
//
//	go run ./examples/predict runs/photos cat.jpg dog.png
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: predict RUN_OR_SAVEDMODEL FILE...")
	}
	if err := classify(context.Background(), os.Stdout, os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func classify(ctx context.Context, out io.Writer, path string, files []string) error {
	model, err := engine.Load(path)
	if err != nil {
		return err
	}
	defer model.Close()
	schema := model.Info().Schema
	if schema == nil || len(schema.Classes) == 0 {
		return fmt.Errorf("%s names no classes; it takes %v", path, model.Info().Inputs)
	}
	// The schema makes files into what the model was trained on: their size, channels or columns.
	inputs, err := data.OpenInputs(ctx, files, *schema, data.Options{})
	if err != nil {
		return err
	}
	defer inputs.Close()

	// One model serves every goroutine, as it would every request of a server.
	answers := make([]string, inputs.Len())
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range answers {
		group.Go(func() (err error) {
			answers[i], err = classifyOne(ctx, model, inputs, i)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, answer := range answers {
		fmt.Fprintf(out, "%q: %s\n", inputs.Name(i), answer)
	}
	return nil
}

func classifyOne(ctx context.Context, model *engine.Trained, inputs *data.Inputs, index int) (string, error) {
	schema := inputs.Schema()
	field := schema.Fields[0]
	example := data.Zeros(field.DType, field.Shape...)
	if err := inputs.Read(index, data.Batch{field.Name: example}); err != nil {
		return "", err
	}
	// The first dimension of a batch counts its examples. Values are raw: the model normalises them.
	values := data.Values[float32](example.Convert(data.Float32))
	outputs, err := model.Predict(ctx, data.Batch{field.Name: data.Of(values, append([]int{1}, field.Shape...)...)})
	if err != nil {
		return "", err
	}
	classes, probabilities := data.Values[int32](outputs["classes"]), data.Values[float32](outputs["probabilities"])
	if len(classes) != 1 || len(probabilities) != len(schema.Classes) {
		return "", fmt.Errorf("the model gives %v, not classes and their probabilities", model.Info().Outputs)
	}
	return fmt.Sprintf("%q, %.1f%%", schema.Classes[classes[0]], 100*probabilities[classes[0]]), nil
}
