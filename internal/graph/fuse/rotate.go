package fuse

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// rotate fuses the turn of rotary positions: [first*cos - second*sin, second*cos + first*sin], of the halves of a last axis.
func (r *rewriter) rotate(n *ir.Node) {
	if !is(n, "ConcatV2") || len(n.Inputs) != 3 || !r.feedsOnly(n.Inputs[0], "Sub", n) || !r.feedsOnly(n.Inputs[1], "AddV2", n) {
		return
	}
	parts := []*ir.Node{n.Inputs[0].Node, n.Inputs[1].Node}
	var factors []ir.Value
	for _, sum := range parts[:2] {
		for _, term := range sum.Inputs {
			if !r.feedsOnly(term, "Mul", sum) {
				return
			}
			parts, factors = append(parts, term.Node), append(factors, term.Node.Inputs...)
		}
	}
	split, cos, sin := factors[0].Node, factors[1], factors[3]
	if split.Op != "Split" || len(split.Outputs) != 2 || len(split.Control) > 0 || r.keep[split.Name] {
		return
	}
	first, second, x := split.Out(0), split.Out(1), split.Inputs[1]
	rank := len(dims(x))
	if slices.Equal(factors, []ir.Value{first, cos, second, sin, second, cos, first, sin}) &&
		axisOf(split.Inputs[0], rank) == rank-1 && axisOf(n.Inputs[2], rank) == rank-1 && 2*channels(cos) == channels(x) &&
		len(dims(cos)) <= rank && sameRows(cos, sin) {
		r.become(n, "GraphtrainRotate", nil, x, cos, sin)
		r.absorb(n, parts...)
	}
}

// axisOf returns a constant axis, counted from the first, or -1.
func axisOf(v ir.Value, rank int) int {
	values, _ := ir.ConstValues[int32](v)
	if len(values) != 1 || int(values[0]) < -rank || int(values[0]) >= rank {
		return -1
	}
	return (int(values[0]) + rank) % rank
}
