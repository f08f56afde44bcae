package task

import (
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

// Prediction is a model's answer for one example. Its task says which fields are set.
type Prediction struct {
	// Input names the example, as a path or a file's line.
	Input string
	// Class is a classifier's choice, and Index its place among the classes.
	Class string
	Index int
	// Probability is that of Class. Probabilities has one for each class, or is nil if the model gives none.
	Probability   float32
	Probabilities []float32
	// Labels are the classes that apply, the likeliest first, where an example may have several.
	Labels []string
	// Entities are those that a tagger found, in the order of the text.
	Entities []Entity
	// Values are a regression's numbers, in the label's units.
	Values []float32
	// Outputs holds the model's other outputs for this example.
	Outputs map[string]tensor.Tensor

	// describe gives the task's part of a Record. It is nil if the model has none of the task's outputs.
	describe func(p *Prediction, format Format, top int) Record
}

// Format is a way to write results.
type Format string

// A Table is for a person to read, so it has the least. JSON has all.
const (
	Table Format = "table"
	CSV   Format = "csv"
	JSON  Format = "json"
)

// Record returns the prediction as `train predict` writes it, with that many of the likeliest classes.
func (p *Prediction) Record(format Format, top int) Record {
	record := Record{{"input", p.Input}}
	if p.describe != nil {
		if record = append(record, p.describe(p, format, top)...); format != JSON {
			return record
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Outputs)) {
		field := Field{name, p.Outputs[name]}
		if format == JSON && slices.Contains([]string{"input", "id", "class", "index", "probability", "top"}, name) {
			field.Name = "output:" + name
		}
		record = append(record, field)
	}
	return record
}

// MarshalJSON writes what `train predict --format json` does.
func (p Prediction) MarshalJSON() ([]byte, error) { return p.Record(JSON, 1).MarshalJSON() }

// withOutputs returns predictions that hold each example's part of the outputs, but for those that the task has read.
func withOutputs(outputs tensor.Batch, rows int, read ...string) []Prediction {
	predictions := make([]Prediction, rows)
	for name, t := range outputs {
		if slices.Contains(read, name) {
			continue
		}
		example := tensor.Field{DType: t.DType(), Shape: t.Shape()[1:]}
		for row := range predictions {
			if predictions[row].Outputs == nil {
				predictions[row].Outputs = tensor.Batch{}
			}
			predictions[row].Outputs[name] = tensor.View(example, tensor.Row(t, row))
		}
	}
	return predictions
}
