package machine

import (
	"iter"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Average returns the mean of each output over the examples of the batches. Outputs of one name, such as the
// statistics of a layer that is used twice, are averaged too.
func (f *Forward) Average(batches iter.Seq2[tensor.Shard, error]) (map[string]tensor.Tensor, error) {
	var names []string
	for _, port := range f.Program.Outputs {
		names = append(names, port.Tensor)
	}
	sums, counts, offset := map[string][]float64{}, map[string]float64{}, 0
	for shard, err := range batches {
		if err != nil {
			return nil, err
		}
		fetched, err := f.fetch(shard.Batch, offset, names)
		if err != nil {
			return nil, err
		}
		offset += shard.Count
		for _, port := range f.Program.Outputs {
			value := fetched[port.Tensor]
			if sums[port.Name] == nil {
				sums[port.Name] = make([]float64, len(tensor.Values[float32](value)))
			}
			addTo(sums[port.Name], value, float64(shard.Count))
			counts[port.Name] += float64(shard.Count)
		}
	}
	means := map[string]tensor.Tensor{}
	for name, sum := range sums {
		for i := range sum {
			sum[i] /= counts[name]
		}
		means[name] = tensor.Of(sum).Convert(dtype.Float32)
	}
	return means, nil
}
