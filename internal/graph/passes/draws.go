package passes

import (
	"math"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

const uniformOp, normalOp = "StatelessRandomUniformV2", "StatelessRandomNormalV2"

// drawFromBits makes a draw's numbers from Philox's bits as TensorFlow's kernels do. XLA has the same bits, but turns
// them into other numbers.
func (b *builder) drawFromBits(n *ir.Node) {
	if n.Outputs[0].DType != dtype.Float32 {
		return
	}
	unsigned := func(value uint32) ir.Value { return b.constant(ir.Const("Const", []uint32{value})) }
	shape := b.cast(n.Inputs[0], dtype.Int32)
	size := b.op("Prod", shape, b.int(0))
	pairs := b.op("FloorDiv", b.op("AddV2", size, b.int(1)), b.int(2))
	bits := b.node("bits", "StatelessRandomUniformFullIntV2", ir.Attrs{"dtype": dtype.Uint32},
		b.op("Pack", b.op("Mul", pairs, b.int(2))), n.Inputs[1], n.Inputs[2], n.Inputs[3]).Out(0)
	const fractionBits = 23
	values := b.cast(b.op("BitwiseAnd", bits, unsigned(1<<fractionBits-1)), dtype.Float32)
	values = b.op("Mul", values, b.float(1.0/(1<<fractionBits)))
	if n.Op == normalOp { // Box and Muller's method
		both := b.node("Unpack", "Unpack", ir.Attrs{"num": 2, "axis": 1}, b.op("Reshape", values, b.ints(-1, 2)))
		radius := b.op("Sqrt", b.op("Mul", b.op("Log", b.op("Maximum", both.Out(0), b.float(1e-7))), b.float(-2)))
		angle := b.op("Mul", both.Out(1), b.float(2*math.Pi))
		values = b.node("Pack", "Pack", ir.Attrs{"axis": 1}, b.op("Mul", radius, b.op("Sin", angle)), b.op("Mul", radius, b.op("Cos", angle))).Out(0)
	}
	flat := b.op("Slice", b.op("Reshape", values, b.ints(-1)), b.ints(0), b.op("Pack", size))
	replace(b.graph, n, []ir.Value{b.op("Reshape", flat, shape)})
}
