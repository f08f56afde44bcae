package data

import (
	"cmp"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
)

// Statistics come from the whole training split up to these numbers of values, and past them from a random sample.
const (
	sampledPixels   = 1 << 23
	sampledFeatures = 1 << 28
	fewestSampled   = 64
	mostDecoded     = 1024 // image files
)

// moments accumulates a mean and a deviation. Sums are taken about the first value, which keeps them precise.
type moments struct {
	count               int
	origin, sum, square float64
}

func (m *moments) add(value float64) {
	if m.count == 0 {
		m.origin = value
	}
	d := value - m.origin
	m.count++
	m.sum += d
	m.square += float64(d * d) // the conversion forbids a fused multiply-add, which only some machines have
}

func (m *moments) mean() float32 { return float32(m.origin + m.sum/float64(max(m.count, 1))) }

// std counts total values, of which those never added are at the mean. It is 1 for a constant.
func (m *moments) std(total int) float32 {
	std := float32(math.Sqrt((m.square - m.sum*m.sum/float64(m.count)) / float64(total)))
	if !(std > 1e-30) {
		return 1
	}
	return std
}

// fit completes the schema of both sources from the training split alone.
func (o *opener) fit(train, eval *examples) error {
	schema := train.schema
	schema.Fields = slices.Clone(schema.Fields)
	var err error
	if schema.Columns != nil {
		err = o.fitColumns(&schema, train)
	} else {
		err = o.fitInput(&schema.Fields[0], train)
	}
	if err != nil {
		return err
	}
	if len(schema.Classes) == 0 {
		var m moments
		for _, x := range train.entries {
			m.add(float64(x.label))
		}
		schema.Fields[1].Mean, schema.Fields[1].Std = []float32{m.mean()}, []float32{m.std(m.count)}
	}
	train.schema, eval.schema = schema, schema
	if schema.Columns == nil {
		return nil
	}
	if err := o.bind(train); err != nil {
		return err
	}
	return o.bind(eval)
}

func (o *opener) fitInput(f *Field, train *examples) error {
	budget := sampledFeatures
	if f.Name == tensor.ImageField {
		budget = sampledPixels
	}
	count := max(budget/(tensor.Size(*f)/f.DType.Size()), fewestSampled)
	if train.pieces[0].pictures != nil {
		count = min(count, mostDecoded)
	}
	order, random := sequence(train.Len()), newStream(forStatistics)
	if count < len(order) {
		random.shuffle(order)
		order = order[:count]
		slices.Sort(order)
	}
	axis := make([]moments, tensor.LastAxis(*f))
	example := rawmem.Alloc(tensor.Size(*f))
	for _, i := range order {
		if err := o.ctx.Err(); err != nil {
			return err
		}
		p, index := train.locate(int(i))
		if err := p.read(index, example); err != nil {
			return cmp.Or(o.reject(p.at(index, err)), p.at(index, err)) // it is too late to skip it
		}
		if f.DType == Uint8 {
			addPixels(axis, example)
			continue
		}
		for values := range slices.Chunk(rawmem.As[float32](example), len(axis)) {
			for c, v := range values {
				axis[c].add(float64(v))
			}
		}
	}
	for _, m := range axis {
		f.Mean, f.Std = append(f.Mean, m.mean()), append(f.Std, m.std(m.count))
	}
	return nil
}

// addPixels sums in integers, which is exact and several times faster.
func addPixels(channels []moments, pixels []byte) {
	for c := range channels {
		var sum, square int
		for i := c; i < len(pixels); i += len(channels) {
			sum, square = sum+int(pixels[i]), square+int(pixels[i])*int(pixels[i])
		}
		m := &channels[c]
		m.count, m.sum, m.square = m.count+len(pixels)/len(channels), m.sum+float64(sum), m.square+float64(square)
	}
}
