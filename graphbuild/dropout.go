package graphbuild

import (
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// dropout keeps each element of x with the given chance, and divides it by that.
//
// A draw is a hash of its column and its row's key, which a kernel repeats instead of storing a mask. rows may give the
// sizes of all axes but the last, so that the keys do not wait for x. keys is the zero Tensor if the draws are Uniform's.
func dropout(x Tensor, keep float64, rows ...Tensor) (y, keys Tensor) {
	g, shape := x.Graph(), x.v.Type().Shape
	if len(shape) < 2 || shape[0] != Batch {
		return x.Mul(g.Uniform(x).Less(g.Float(keep)).Cast(Float32).Scale(1 / keep)), Tensor{}
	}
	for axis := len(rows); axis < len(shape)-1; axis++ {
		rows = append(rows, x.Size(axis))
	}
	keys = g.randomKeys(rows)
	draws := keys.apply("Bitcast", Attrs{"type": dtype.Uint32}).mixHighBits(x.Size(-1))
	factors := draws.Less(g.uint32(ir.DropoutThreshold(keep))).Cast(Float32).Scale(1 / keep)
	product := x.Mul(factors)
	_ = g.checker.Refine(product.v, shape) // it cannot conflict: the factors were made in this shape
	return composite(product, ir.Dropout, ir.DropoutAttrs(keep), []Tensor{x, keys}, func(dy Tensor) []Tensor {
		return []Tensor{dy.Mul(factors)}
	}), keys
}
