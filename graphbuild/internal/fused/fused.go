// Package fused lets package nn record the ops that our kernels replace, without graphbuild exporting them to users.
package fused

import "github.com/graphtrain/graphtrain/internal/graph/ir"

// Ops holds graphbuild's functions of these names. T is its Tensor, which this package cannot import.
type Ops[T any] struct {
	Composite  func(t T, op ir.CompositeOp, attrs ir.Attrs, inputs []T, rule func(dy T) []T) T
	Dropout    func(x T, keep float64, rows ...T) (y, keys T)
	Recurrence func(cell ir.CompositeOp, reverse bool, x, state, mask T, weights []T, step func(x T, state []T) []T) T
}

// Registered is the Ops that graphbuild sets as it is initialised.
var Registered any
