package machine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Pad returns a batch as a graph takes it: its ragged tensors padded, and with their lengths, unless it has those.
// A tensor that is not ragged has full rows. What is missing or broken is left for Rows to report.
func Pad(inputs []program.Port, batch tensor.Batch) (tensor.Batch, error) {
	padded := batch
	for _, port := range inputs {
		t, name := batch[port.Name], port.Name+tensor.LengthsSuffix
		room := t.Lengths()
		if len(port.Shape) < 2 || port.Shape[1] != tensor.Varying || room == nil {
			continue
		}
		padded = maps.Clone(padded)
		padded[port.Name] = t.Padded()
		if !slices.ContainsFunc(inputs, func(p program.Port) bool { return p.Name == name }) {
			continue
		}
		if given, ok := batch[name]; ok {
			if err := checkLengths(port.Name, given, room); err != nil {
				return nil, err
			}
			continue
		}
		lengths := make([]int32, len(room))
		for i, length := range room {
			lengths[i] = int32(length)
		}
		padded[name] = tensor.Of(lengths)
	}
	return padded, nil
}

func padAndCheck(inputs []program.Port, batch tensor.Batch) (tensor.Batch, error) {
	batch, err := Pad(inputs, batch)
	if err == nil {
		_, err = Rows(inputs, batch)
	}
	return batch, err
}

func checkLengths(sequence string, given tensor.Tensor, room []int) error {
	lengths := tensor.Values[int64](given.Convert(dtype.Int64))
	for i, length := range lengths[:min(len(lengths), len(room))] {
		if length < 0 || length > int64(room[i]) {
			return fmt.Errorf("input %q holds %d in row %d of the batch; it must be from 0 to %d, the length of %q",
				sequence+tensor.LengthsSuffix, length, i, room[i], sequence)
		}
	}
	return nil
}
