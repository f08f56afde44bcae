package job_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/job"
)

// This trains on rows in memory, and predicts for a new one. For a file, give Data in place of Rows.
func Example() {
	type parcel struct {
		Kilos float64
		Van   string
	}
	var parcels []parcel
	for i := range 100 {
		parcels = append(parcels, parcel{1 + float64(i)/10, "small"}, parcel{30 + float64(i)/10, "large"})
	}
	dir, err := os.MkdirTemp("", "run")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	ctx := context.Background()
	// One fold holds out a test set, which is quicker than the default cross-validation.
	result, err := job.Train(ctx, job.Spec{Rows: parcels, Label: "Van", Dir: dir, Reading: data.Options{Folds: 1}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Headline, result.Scores[result.Headline])

	model, err := job.Load(ctx, result.Dir)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	answers, err := model.Predict(ctx, parcel{Kilos: 35})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answers[0].Class)
	// Output:
	// accuracy 1
	// large
}
