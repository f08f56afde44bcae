package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// typicalSample picks batches that stand for the whole source. A few random examples would not: their labels are off
// centre, and statistics measured on them shift every prediction. So of a small source, each batch spans the labels evenly.
func typicalSample(source data.Source, batches, size int, seed uint64) (data.Source, error) {
	const small = 10_000
	random, count := rand.New(rand.NewPCG(seed, 0)), batches*size
	sample := make([]int, count)
	if source.Len() > small {
		for i := range sample {
			sample[i] = random.IntN(source.Len())
		}
		return data.Subset(source, sample), nil
	}
	order := random.Perm(source.Len())
	if f, labelled := source.Schema().Field("label"); labelled && !tensor.IsRagged(f) {
		labels, err := data.Labels(context.Background(), source)
		if err != nil {
			return nil, err
		}
		values := data.Values[float64](labels.Convert(data.Float64))
		width := len(values) / len(order)
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(values[a*width], values[b*width]) })
	}
	for i := range count {
		sample[i%batches*size+i/batches] = order[(2*i+1)*len(order)/(2*count)]
	}
	return data.Subset(source, sample), nil
}
