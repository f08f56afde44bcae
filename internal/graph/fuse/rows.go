package fuse

import (
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// sumRows fuses a lookup of rows, a weight for each, and their sums by segment. The table's gradient has the same form.
func (r *rewriter) sumRows(n *ir.Node) {
	if !is(n, "UnsortedSegmentSum") || !r.feedsOnly(n.Inputs[0], "Mul", n) || len(dims(n.Inputs[1])) != 1 {
		return
	}
	product := n.Inputs[0].Node
	lookup, column := product.Inputs[0].Node, product.Inputs[1].Node
	if !r.feedsOnly(product.Inputs[0], "GatherV2", product) || !takesRows(lookup, 2) ||
		column.Op != "ExpandDims" || len(dims(column.Inputs[0])) != 1 || axisOf(column.Inputs[1], 2) != 1 {
		return
	}
	table, indices, weights := lookup.Inputs[0], lookup.Inputs[1], column.Inputs[0]
	// A variable with sparse updates would be copied on each read, unless passes.ReadRows can hand it to the kernel.
	if sameShape(indices, weights) && (table.Node.Op != "ReadVariableOp" || kernels.CanUpdateVariables()) {
		r.become(n, "GraphtrainSumRows", nil, table, r.widened(n, indices), weights, r.widened(n, n.Inputs[1]), r.widened(n, n.Inputs[2]))
		r.absorb(n, product, lookup)
	}
}

// subtractRows replaces the update of a table's rows, with the product by the rate.
func (r *rewriter) subtractRows(n *ir.Node) {
	if n.Op != "ResourceScatterSub" || !kernels.CanUpdateVariables() || !r.feedsOnly(n.Inputs[2], "Mul", n) {
		return
	}
	product := n.Inputs[2].Node
	indices, rows, rate := n.Inputs[1], product.Inputs[0], product.Inputs[1]
	if !is(product, "Mul") || len(dims(indices)) != 1 || len(dims(rows)) != 2 || !isScalar(rate) {
		return
	}
	// Subtracting zeros changes nothing, and costs less than leaving those rows out.
	if a, b := indices.Node, rows.Node; takesRows(a, 1) && takesRows(b, 2) && a.Inputs[1] == b.Inputs[1] && listsRowsNotZero(b.Inputs[1], b.Inputs[0]) {
		indices, rows = a.Inputs[0], b.Inputs[0]
	}
	r.become(n, "GraphtrainSubtractRows", nil, n.Inputs[0], r.widened(n, indices), rows, rate)
	r.absorb(n, product)
}

// vectorOp replaces the ops with which a graph keeps lists.
func (r *rewriter) vectorOp(n *ir.Node) {
	if len(n.Inputs) == 0 || len(dims(n.Inputs[0])) != 1 {
		return
	}
	x, of := n.Inputs[0], n.Inputs[0].Type().DType
	switch {
	case takesRows(n, 1) && (of == dtype.Float32 || isIndex(x)) && isIndex(n.Inputs[1]):
		r.become(n, "GraphtrainTake", ir.Attrs{"T": of, "Tindices": n.Inputs[1].Type().DType}, x, n.Inputs[1])
	case n.Op == "Unique" && isIndex(x) && n.Outputs[1].DType == dtype.Int32:
		r.become(n, "GraphtrainUnique", ir.Attrs{"T": of}, x)
	case n.Op == "Where" && of == dtype.Bool:
		r.become(n, "GraphtrainWhere", nil, x)
	case n.Op == "UnsortedSegmentSum" && (of == dtype.Float32 || of == dtype.Int64) && len(dims(n.Inputs[1])) == 1 && isIndex(n.Inputs[1]):
		r.become(n, "GraphtrainSegmentSum", ir.Attrs{"T": of, "Tindices": n.Inputs[1].Type().DType}, x, n.Inputs[1], r.widened(n, n.Inputs[2]))
	}
}

func isIndex(v ir.Value) bool { return v.Type().DType == dtype.Int32 || v.Type().DType == dtype.Int64 }

// takesRows reports whether n gathers along the first axis of a tensor of that rank, by a vector.
func takesRows(n *ir.Node, rank int) bool {
	return n.Op == "GatherV2" && n.Attrs["batch_dims"].GetI() == 0 &&
		len(dims(n.Inputs[0])) == rank && len(dims(n.Inputs[1])) == 1 && axisOf(n.Inputs[2], rank) == 0
}

// listsRowsNotZero reports whether list is Where(Any(matrix != 0, 1)), as a vector.
func listsRowsNotZero(list, matrix ir.Value) bool {
	var chain []*ir.Node
	for _, op := range []string{"Reshape", "Where", "Any", "NotEqual"} {
		if list.Node.Op != op {
			return false
		}
		chain, list = append(chain, list.Node), list.Node.Inputs[0]
	}
	zero, _ := ir.ConstValues[float32](chain[3].Inputs[1])
	return list == matrix && len(zero) == 1 && zero[0] == 0 && axisOf(chain[2].Inputs[1], 2) == 1 && len(dims(chain[2].Out(0))) == 1
}

// widened returns integers as Int64, for n to read.
func (r *rewriter) widened(n *ir.Node, v ir.Value) ir.Value {
	from := v.Type().DType
	if from == dtype.Int64 {
		return v
	}
	return r.add(n, "Cast", ir.Attrs{"SrcT": from, "DstT": dtype.Int64}, []ir.Type{{DType: dtype.Int64, Shape: dims(v)}}, v).Out(0)
}
