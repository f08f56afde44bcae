package graphbuild

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// recurrence runs a recurrent cell along x, of shape [Batch, length, inputs], from a state of shape [Batch, parts, units].
// It returns [Batch, length + parts, units]: the first part of the state after each step, and then the last state.
// Where the mask, which may be the zero Tensor, is false, the state stays and the output is 0. step may read only its
// arguments and weights.
func recurrence(
	cell ir.CompositeOp, reverse bool, x, state, mask Tensor, weights []Tensor, step func(x Tensor, state []Tensor) []Tensor,
) Tensor {
	g := x.Graph()
	first, inputs := len(g.record.Nodes), append([]Tensor{x, state}, weights...)
	varying := slices.Clone(inputs)
	l := &loop{g: g, steps: x.Size(1), rows: x.Size(0), reverse: reverse}
	for part := range state.Dim(1) {
		l.addState(state.Slice(1, part, part+1).Reshape(state.Dim(0), state.Dim(2)))
	}
	l.next = step(l.addSequence(x.Transpose(1, 0, 2)), l.states)
	l.outputs = []Tensor{l.next[0]}
	if !mask.IsZero() {
		present := l.addSequence(mask.Cast(Float32).Transpose(1, 0).Expand(2).Cast(Bool)) // oneDNN logs an error for Bool
		inputs, l.outputs[0] = append(inputs, mask), present.Where(l.next[0], g.Float(0))
		for part := range l.next {
			l.next[part] = present.Where(l.next[part], l.states[part])
		}
	}
	last, outputs := l.run(g.Training())
	for part := range last {
		last[part] = last[part].Expand(1)
	}
	y := outputs[0].Transpose(1, 0, 2).Concat(1, last...)

	stock := walk{nodes: slices.Clone(g.record.Nodes[first:])}
	return composite(y.apply("Identity", nil), cell, ir.Attrs{"reverse": reverse}, inputs, func(dy Tensor) []Tensor {
		dxs := g.differentiate(stock, y, dy, varying)
		for i, dx := range dxs {
			dxs[i] = dx.apply("Identity", nil)
		}
		return dxs
	})
}
