package machine

import (
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// buckets are the few shapes to which a program's batches are padded for XLA. The zero value pads nothing.
type buckets struct {
	// rows is the number of examples up to which a batch is filled.
	rows int
	// longest holds the greatest length of each ragged input. A model may have no position for more.
	longest map[string]int
}

// hasLengths reports whether a program asks where its sequences end, and so ignores their padding.
func hasLengths(inputs []program.Port) bool {
	return slices.ContainsFunc(inputs, func(in program.Port) bool { return strings.HasSuffix(in.Name, tensor.LengthsSuffix) })
}

// length returns the longest, or a half or a quarter of it and so on, whichever is the least that holds length.
func (b buckets) length(input string, length int) int {
	const shortest, multiple = 48, 16 // below the one a GPU gains nothing, and its products like the other
	bucket := max(b.longest[input], length)
	for part := b.longest[input] / 2; part >= shortest; part /= 2 {
		if rounded := (part + multiple - 1) / multiple * multiple; rounded >= length {
			bucket = rounded
		}
	}
	return bucket
}

// feeds feeds a batch that Pad has returned and Rows has accepted, whose first example is at offset in the global batch.
// It leaves out the inputs that skip has.
func (b buckets) feeds(p *program.Program, batch tensor.Batch, offset int, skip map[string]string) []Feed {
	feeds := make([]Feed, 0, len(p.Inputs)+8)
	var sizes []int32
	for i, port := range p.Inputs {
		t := batch[port.Name]
		shape := t.Shape()
		if i == 0 {
			sizes = append(sizes, int32(shape[0]))
		}
		if shape[0] = max(shape[0], b.rows); len(port.Shape) > 1 && port.Shape[1] == tensor.Varying {
			sizes, shape[1] = append(sizes, int32(shape[1])), b.length(port.Name, shape[1])
		}
		if skip[port.Tensor] == "" {
			feeds = append(feeds, Feed{port.Tensor, filled(t.Convert(port.DType), shape)})
		}
	}
	if p.Offset != "" {
		feeds = append(feeds, Feed{p.Offset, tensor.Scalar(int64(offset))})
	}
	if p.Sizes != "" {
		feeds = append(feeds, Feed{p.Sizes, tensor.Of(sizes)})
	}
	return feeds
}

// filled returns t in a shape with more rows, which repeat its own, or with longer ones, which end in zeros.
func filled(t tensor.Tensor, shape []int) tensor.Tensor {
	if slices.Equal(t.Shape(), shape) {
		return t
	}
	larger, rows := tensor.Zeros(t.DType(), shape...), t.Shape()[0]
	if larger.Err() == nil {
		for i := range shape[0] {
			copy(tensor.Row(larger, i), tensor.Row(t, i%rows))
		}
	}
	return larger
}
