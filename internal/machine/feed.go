package machine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Rows checks a batch against a graph's inputs, and returns its number of examples.
// A graph without inputs takes any batch as one example.
func Rows(inputs []program.Port, batch tensor.Batch) (int, error) {
	batch, err := Pad(inputs, batch)
	if err != nil {
		return 0, err
	}
	rows := 1
	for i, port := range inputs {
		t, ok := batch[port.Name]
		if !ok {
			return 0, fmt.Errorf("the model needs the input %q, but the batch has [%s]",
				port.Name, strings.Join(slices.Sorted(maps.Keys(batch)), ", "))
		}
		if err := t.Err(); err != nil {
			return 0, fmt.Errorf("input %q: %w", port.Name, err)
		}
		shape := t.Shape()
		if !tensor.Fits(shape, port.Shape) || !convertible(t.DType(), port.DType) {
			return 0, fmt.Errorf("input %q is %v%s, but the model takes %v%s",
				port.Name, t.DType(), words.Shape(shape), port.DType, words.Shape(port.Shape))
		}
		if err := CheckFits(port, t); err != nil {
			return 0, err
		}
		switch {
		case shape[0] == 0:
			return 0, fmt.Errorf("input %q has no examples", port.Name)
		case i > 0 && shape[0] != rows:
			return 0, fmt.Errorf("input %q has %d examples, but %q has %d", port.Name, shape[0], inputs[0].Name, rows)
		}
		rows = shape[0]
	}
	return rows, nil
}

func convertible(from, to dtype.DType) bool {
	return from == to || to.IsFloat() || (!from.IsFloat() && (to == dtype.Int32 || to == dtype.Int64))
}

// sumsFeed feeds a metric the statistics summed so far.
func sumsFeed(m program.Metric, prefix string, sums []float64) Feed {
	value := tensor.Zeros(dtype.Float32, m.Shape...)
	values := tensor.Values[float32](value)
	for i, sum := range sums {
		values[i] = float32(sum)
	}
	return Feed{prefix + m.Sums, value}
}

// addTo adds a float32 tensor, times weight, to sums of its size.
func addTo(sums []float64, t tensor.Tensor, weight float64) {
	for i, v := range tensor.Values[float32](t) {
		sums[i] += weight * float64(v)
	}
}

func scalarValue(t tensor.Tensor) float64 { return float64(tensor.Values[float32](t)[0]) }
