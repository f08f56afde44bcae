package input

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/random"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Statistics come from the whole training split up to these numbers of values, and past them from a random sample.
const (
	sampledPixels   = 1 << 23
	sampledFeatures = 1 << 28
	fewestSampled   = 64
)

// measure sets a field's mean and deviation along its last axis, from at most mostExamples.
func measure(r *dataset.Request, f *tensor.Field, train *dataset.Examples, mostExamples int) error {
	budget := sampledFeatures
	if f.Name == tensor.ImageField {
		budget = sampledPixels
	}
	count := min(max(budget/(tensor.Size(*f)/f.DType.Size()), fewestSampled), mostExamples)
	order, stream := random.Sequence(train.Len()), random.New(random.ForStatistics)
	if count < len(order) {
		stream.Shuffle(order)
		order = order[:count]
		slices.Sort(order)
	}
	axis := make([]tensor.Moments, tensor.LastAxis(*f))
	example := rawmem.Alloc(tensor.Size(*f))
	for _, i := range order {
		if err := r.Ctx.Err(); err != nil {
			return err
		}
		p, index := train.Locate(int(i))
		if err := p.Read(index, example); err != nil {
			return cmp.Or(r.Reject(p.At(index, err)), p.At(index, err)) // it is too late to skip it
		}
		if f.DType == dtype.Uint8 {
			tensor.AddPixels(axis, example)
			continue
		}
		for values := range slices.Chunk(rawmem.As[float32](example), len(axis)) {
			for c, v := range values {
				axis[c].Add(float64(v))
			}
		}
	}
	for _, m := range axis {
		f.Mean, f.Std = append(f.Mean, m.Mean()), append(f.Std, m.Std(m.Count))
	}
	if f.Name == tensor.ImageField {
		noteConstantChannels(r, axis, len(order))
	}
	return nil
}

func noteConstantChannels(r *dataset.Request, channels []tensor.Moments, images int) {
	var constant []string
	for c, m := range channels {
		name := fmt.Sprint("channel ", c)
		switch len(channels) {
		case 1:
			name = "grey"
		case 3:
			name = []string{"red", "green", "blue"}[c]
		}
		if m.Constant() {
			constant = append(constant, fmt.Sprintf("%s is %v", name, m.Mean()))
		}
	}
	if len(constant) > 0 {
		r.Notef("warning: a constant channel has nothing to learn from, and in every pixel of the %s measured, %s",
			words.Count(images, "training image"), words.List(constant))
	}
}
