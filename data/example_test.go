package data_test

import (
	"context"
	"fmt"
	"log"

	"github.com/graphtrain/graphtrain/data"
)

func ExampleOpen() {
	set, err := data.Open(context.Background(), "", data.Options{}) // "" is the embedded sample
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	image, _ := set.Train.Schema().Field("image")
	fmt.Println(set.Train.Len(), set.Eval.Len(), image.Shape, set.Train.Schema().Classes[:3])
	// Output: 6000 1000 [28 28 1] [T-shirt/top Trouser Pullover]
}

func ExampleFromTensors() {
	xor, err := data.FromTensors(data.Batch{
		"features": data.Of([]float32{0, 0, 0, 1, 1, 0, 1, 1}, 4, 2),
		"label":    data.Of([]int32{0, 1, 1, 0}),
	}, "same", "different")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(xor.Len(), xor.Schema().Classes)
	// Output: 4 [same different]
}

// squares is a source that computes its examples.
type squares struct{}

func (squares) Len() int { return 5 }

func (squares) Schema() data.Schema {
	return data.Schema{Fields: []data.Field{
		{Name: "features", DType: data.Float32, Shape: []int{1}},
		{Name: "label", DType: data.Float32, Shape: []int{1}},
	}}
}

func (squares) Read(index int, into data.Batch) error {
	data.Values[float32](into["features"])[0] = float32(index)
	data.Values[float32](into["label"])[0] = float32(index * index)
	return nil
}

func ExampleLoader() {
	loader, err := data.NewLoader(squares{}, data.LoaderConfig{BatchSize: 3})
	if err != nil {
		log.Fatal(err)
	}
	for shard, err := range loader.Epoch(context.Background(), 1, 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(data.Values[float32](shard.Batch["label"]))
	}
	// Output:
	// [0 1 4]
	// [9 16]
}
