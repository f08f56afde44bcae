// Fit trains on a slice of structs, and predicts for a new one:
//
//	go run ./examples/fit
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/graphtrain/graphtrain/job"
)

type home struct {
	Area  float64
	Town  string
	Price float64
}

func fit(ctx context.Context, sold []home, offered home) (float32, error) {
	result, err := job.Train(ctx, job.Spec{Rows: sold, Label: "Price"})
	if err != nil {
		return 0, err
	}
	fmt.Printf("off by %.0f on homes that it has not seen\n", result.Scores["mae"])
	model, err := job.Load(ctx, result.Dir)
	if err != nil {
		return 0, err
	}
	defer model.Close()
	answers, err := model.Predict(ctx, offered)
	if err != nil {
		return 0, err
	}
	return answers[0].Values[0], nil
}

// madeUpSales has homes that cost 5,000 a square metre in Bern, and 8,000 in Zürich.
func madeUpSales() (sold []home) {
	for area := 40.0; area < 160; area += 0.5 {
		sold = append(sold, home{area, "Bern", 5000 * area}, home{area, "Zürich", 8000 * area})
	}
	return sold
}

func main() {
	price, err := fit(context.Background(), madeUpSales(), home{Area: 100, Town: "Bern"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("100 square metres in Bern: %.0f\n", price)
}
