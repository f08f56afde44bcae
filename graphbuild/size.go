package graphbuild

import "slices"

// Int returns an Int32 scalar constant.
func (g *Graph) Int(value int) Tensor { return g.int(value) }

// Size returns the size of one dimension as an Int32 scalar. Unlike Dim, it has a value for those known only at run time.
func (t Tensor) Size(axis int) Tensor {
	if size := t.Dim(axis); size != Batch {
		return t.g.int(size)
	}
	return t.shapeTensor().Gather(t.g.int(t.axis(axis)))
}

// Range returns the Int32 vector 0, 1, ... up to but not including count, an Int32 scalar such as a Size.
func (g *Graph) Range(count Tensor) Tensor {
	g.needSize("Range", count)
	return g.op("Range", nil, g.int(0), count, g.int(1))
}

// ReshapeTo is Reshape to sizes that are Int32 scalars, from Size or [Graph.Int].
func (t Tensor) ReshapeTo(sizes ...Tensor) Tensor {
	g := t.Graph()
	var fixed []int
	for _, size := range sizes {
		g.needSize("ReshapeTo", size)
		value, _ := constInts(size)
		fixed = append(fixed, value...)
	}
	if len(fixed) == len(sizes) {
		return t.Reshape(fixed...)
	}
	return t.apply("Reshape", nil, g.op("Pack", nil, sizes...))
}

// reshapeKeeping is Reshape to a shape with several sizes of Batch, each of which stays as it is in t.
func (t Tensor) reshapeKeeping(shape []int) Tensor {
	sizes := make([]Tensor, len(shape))
	for axis, size := range shape {
		switch {
		case size != Batch:
			sizes[axis] = t.g.int(size)
		case axis < t.Rank() && t.Dim(axis) == Batch:
			sizes[axis] = t.Size(axis)
		default:
			t.g.Failf("Reshape of %v to %s cannot tell the size of axis %d; use ReshapeTo, with sizes from Size",
				t, formatShape(shape), axis)
		}
	}
	return t.ReshapeTo(sizes...)
}

func (g *Graph) needSize(user string, size Tensor) {
	if g.checkOwner(size); size.DType() != Int32 || size.Rank() != 0 {
		g.Failf("%s needs Int32 scalars, such as those from Size and Int, but got %v", user, size)
	}
}

func varyingAxes(shape []int) int {
	return len(slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size != Batch }))
}
