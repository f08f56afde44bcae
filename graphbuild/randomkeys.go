package graphbuild

import (
	"math"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// randomKeys returns random Int32 values in a shape given as for ReshapeTo, whose first size is the batch's or is fixed.
// A value depends on what Uniform's does and on its indices, never on the sizes, so padding changes none.
func (g *Graph) randomKeys(sizes []Tensor) Tensor {
	return g.hashedIndices(sizes).apply("Bitcast", Attrs{"type": Int32})
}

// hashedIndices draws a key for each example, and mixes in one index after another.
// Philox's stream would not do: a value's place in it depends on the padded sizes.
func (g *Graph) hashedIndices(sizes []Tensor) Tensor {
	sample := g.nextDraw("StatelessRandomUniformFullIntV2", dtype.Uint32)
	offset, examples := Const(g, []int64{0}), g.int(1)
	if _, fixed := constInts(sizes[0]); g.mode == Predict {
		examples = sizes[0].Maximum(examples) // a prediction is never split, and needs no input for its size
	} else if !fixed {
		offset, examples = g.batchPosition()
	}
	blocks := sample(g.op("Pack", nil, examples, g.int(philoxBlock)), offset).Reshape(Batch)
	keys := blocks.everyNth(philoxBlock, examples.Mul(g.int(philoxBlock)))
	// The first axis may hold several rows of each example, as after a Reshape of [Batch, length, width] to a matrix.
	rowsEach := sizes[0].Add(examples).AddScalar(-1).apply("FloorDiv", nil, examples)
	keys = keys.mixIndices(rowsEach).Reshape(Batch).everyNth(1, sizes[0])
	for _, size := range sizes[1:] {
		keys = keys.mixIndices(size)
	}
	return keys
}

// everyNth takes every nth value of a vector before end. Slice has no GPU kernel for uint32.
func (t Tensor) everyNth(n int, end Tensor) Tensor {
	return t.apply("StridedSlice", nil, t.g.ints(0), end.Expand(0), t.g.ints(n))
}

// mixIndices adds a last axis of count hashes of each key. The hash is Chris Wellons's lowbias32.
func (t Tensor) mixIndices(count Tensor) Tensor { return t.mixHighBits(count).xorShift(16) }

// mixHighBits leaves out the hash's last step, which changes only the low bits.
func (t Tensor) mixHighBits(count Tensor) Tensor {
	g := t.g
	h := t.Expand(-1).Add(g.Range(count).Cast(dtype.Uint32).Mul(g.uint32(0x9e3779b9)))
	return h.xorShift(16).Mul(g.uint32(0x7feb352d)).xorShift(15).Mul(g.uint32(0x846ca68b))
}

func (t Tensor) xorShift(bits uint32) Tensor {
	return t.apply("BitwiseXor", nil, t.apply("RightShift", nil, t.g.uint32(bits)))
}

func (g *Graph) uint32(value uint32) Tensor { return g.constant(ir.Const("Const", []uint32{value})) }

// raggedDraw is a uniform or normal draw that padding does not change.
func (g *Graph) raggedDraw(op string, like Tensor) Tensor {
	sizes := make([]Tensor, like.Rank())
	for axis := range sizes {
		sizes[axis] = like.Size(axis)
	}
	// 23 bits, so that the middle of each step is a float32 too, and Ndtri never gets 0 or 1.
	const bits = 23
	steps := g.hashedIndices(sizes).apply("RightShift", nil, g.uint32(32-bits)).Cast(Float32)
	uniform := steps.AddScalar(0.5).Scale(math.Ldexp(1, -bits))
	if op == normalOp {
		return uniform.apply("Ndtri", nil)
	}
	return uniform
}
