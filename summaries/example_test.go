package summaries_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/graphtrain/graphtrain/summaries"
)

func ExampleScalars() {
	query := summaries.Query{Tags: []string{"epoch_loss"}}
	for point, err := range summaries.Scalars(context.Background(), "../testdata/events/keras", query) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(point.Run, point.Step, point.Value)
	}
	// Output:
	// train 0 4
	// train 1 4
	// validation 0 9
	// validation 1 9
}

func ExampleCreate() {
	dir, err := os.MkdirTemp("", "events")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	w, err := summaries.Create(dir, 1)
	if err != nil {
		panic(err)
	}
	for step := int64(1); step <= 2; step++ {
		if err := w.Scalar("loss", step, 1/float32(step)); err != nil {
			panic(err)
		}
	}
	if err := w.Close(); err != nil {
		panic(err)
	}

	for point, err := range summaries.Scalars(context.Background(), dir, summaries.Query{}) {
		fmt.Println(point.Tag, point.Step, point.Value, err)
	}
	// Output:
	// loss 1 1 <nil>
	// loss 2 0.5 <nil>
}
