package engine

import (
	"context"
	"slices"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// longest returns the greatest length of each ragged field in the run's data.
func (c Config) longest() (map[string]int, error) {
	longest := map[string]int{}
	for _, source := range []data.Source{c.Train, c.Eval} {
		if source == nil || !slices.ContainsFunc(source.Schema().Fields, tensor.IsRagged) {
			continue
		}
		loader, err := data.NewLoader(source, data.LoaderConfig{BatchSize: 256, Workers: c.Threads})
		if err != nil {
			return nil, err
		}
		ragged := slices.DeleteFunc(slices.Clone(source.Schema().Fields), func(f data.Field) bool { return !tensor.IsRagged(f) })
		for shard, err := range loader.Epoch(context.Background(), 1, 0) {
			if err != nil {
				return nil, err
			}
			for _, f := range ragged {
				longest[f.Name] = slices.Max(append(shard.Batch[f.Name].Lengths(), longest[f.Name]))
			}
		}
	}
	return longest, nil
}
