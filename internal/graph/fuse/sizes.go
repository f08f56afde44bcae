package fuse

import (
	"cmp"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// A size is the length of an axis: factor, times the lengths of some axes that only a run can tell.
type size struct {
	factor  int
	unknown []unknownAxis
}

// An unknownAxis is the first in the graph that has its length. number orders them.
type unknownAxis struct {
	number int
	of     ir.Value
	axis   int
}

func (s size) equals(other size) bool {
	return s.factor == other.factor && slices.Equal(s.unknown, other.unknown)
}

func productOf(all []size) size {
	product := size{factor: 1}
	for _, s := range all {
		product.factor, product.unknown = product.factor*s.factor, append(product.unknown, s.unknown...)
	}
	slices.SortFunc(product.unknown, func(a, b unknownAxis) int { return cmp.Compare(a.number, b.number) })
	return product
}

// sizes follows the lengths of axes through a graph. In the rules, a factor of 0 stands for a length that they cannot tell.
type sizes struct {
	shapes   map[ir.Value][]size
	unknowns int
}

// note finds the shapes of n's outputs from those of its inputs. A node that may be fed has shapes of its own.
func (s *sizes) note(n *ir.Node, mayBeFed bool) {
	for i := range n.Outputs {
		v, shape := n.Out(i), make([]size, len(dims(n.Out(i))))
		if !mayBeFed {
			if derived := s.derive(v); len(derived) == len(shape) {
				copy(shape, derived)
			}
		}
		for axis, length := range dims(v) {
			if length > 0 {
				shape[axis] = size{factor: length}
			} else if shape[axis].factor == 0 {
				s.unknowns++
				shape[axis] = size{1, []unknownAxis{{s.unknowns, v, axis}}}
			}
		}
		s.shapes[v] = shape
	}
}

func (s *sizes) derive(v ir.Value) []size {
	n := v.Node
	if len(n.Inputs) == 0 {
		return nil
	}
	first := s.shapes[n.Inputs[0]]
	switch n.Op {
	case "Identity", "StopGradient", "Cast", "Cos", "Sin", "Neg", "BiasAdd", "GraphtrainCurve", "GraphtrainAttention", "GraphtrainRowNorm":
		return first
	case "AddV2", "Sub", "Mul", "GraphtrainRotate":
		if !n.Inputs[0].Type().UnknownRank && !n.Inputs[1].Type().UnknownRank {
			return broadcast(first, s.shapes[n.Inputs[1]])
		}
	case "GraphtrainMatMul":
		if len(first) == 2 && !n.Attrs["transpose_a"].GetB() {
			return []size{first[0], {}}
		}
	case "ExpandDims":
		if axis := axisOf(n.Inputs[1], len(first)+1); axis >= 0 {
			return slices.Insert(slices.Clone(first), axis, size{factor: 1})
		}
	case "Range":
		start, _ := ir.ConstValues[int32](n.Inputs[0])
		if step, _ := ir.ConstValues[int32](n.Inputs[2]); slices.Equal(start, []int32{0}) && slices.Equal(step, []int32{1}) {
			return []size{s.valueOf(n.Inputs[1])}
		}
	case "Reshape":
		return s.reshaped(first, n.Inputs[1])
	}
	return nil
}

func broadcast(a, b []size) []size {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape, one := slices.Clone(a), size{factor: 1}
	for i, other := range b {
		if own := &shape[len(a)-len(b)+i]; own.equals(one) {
			*own = other
		} else if !own.equals(other) && !other.equals(one) {
			*own = size{}
		}
	}
	return shape
}

// valueOf tells the value of a scalar that is a constant, or one length out of a shape.
func (s *sizes) valueOf(v ir.Value) size {
	n := v.Node
	if values, _ := ir.ConstValues[int32](v); len(values) == 1 {
		return size{factor: int(values[0])}
	}
	if n.Op == "GatherV2" && n.Inputs[0].Node.Op == "Shape" && len(dims(v)) == 0 && !v.Type().UnknownRank {
		shape := s.shapes[n.Inputs[0].Node.Inputs[0]]
		if index, _ := ir.ConstValues[int32](n.Inputs[1]); len(index) == 1 && index[0] >= 0 && int(index[0]) < len(shape) {
			return shape[index[0]]
		}
	}
	return size{}
}

func (s *sizes) reshaped(from []size, to ir.Value) (shape []size) {
	if to.Node.Op == "Pack" {
		for _, length := range to.Node.Inputs {
			shape = append(shape, s.valueOf(length))
		}
	}
	lengths, _ := ir.ConstValues[int32](to)
	for _, length := range lengths {
		shape = append(shape, size{factor: int(length)})
	}
	if rest := slices.IndexFunc(shape, func(length size) bool { return length.factor < 0 }); rest >= 0 {
		shape[rest] = size{factor: 1}
		all, others := productOf(from), productOf(shape)
		if shape[rest] = (size{}); len(from) > 0 && others.factor > 0 && len(others.unknown) == 0 && all.factor%others.factor == 0 {
			shape[rest] = size{all.factor / others.factor, all.unknown}
		}
	}
	return shape
}
