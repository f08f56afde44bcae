package savedmodel

import (
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// makePortable gives some ops the form that LiteRT's converter knows. The values stay the same.
func (b *builder) makePortable() {
	for _, n := range slices.Clone(b.g.Nodes) {
		switch {
		case n.Op == "MaxPool" && string(n.Attrs["padding"].GetS()) == "EXPLICIT":
			b.padBeforePooling(n)
		case n.Op == "Mul":
			b.regroupGELU(n)
		}
	}
}

func (b *builder) padBeforePooling(pool *ir.Node) {
	x := pool.Inputs[0]
	if x.Type().DType != dtype.Float32 {
		return
	}
	var amounts []int32
	for _, amount := range pool.Ints("explicit_paddings") {
		amounts = append(amounts, int32(amount))
	}
	paddings := b.g.Add(ir.Const(pool.Name+"/paddings", amounts, len(amounts)/2, 2)).Out(0)
	if x.Node.Op == "Relu" { // zeros do, and leave the range fit for quantisation
		pool.Inputs[0] = b.op(pool.Name+"/pad", "Pad", nil, x, paddings).Out(0)
	} else {
		lowest := b.g.Add(ir.Const(pool.Name+"/lowest", []float32{-math.MaxFloat32})).Out(0)
		pool.Inputs[0] = b.op(pool.Name+"/pad", "PadV2", nil, x, paddings, lowest).Out(0)
	}
	pool.Set("padding", "VALID")
	delete(pool.Attrs, "explicit_paddings")
}

// regroupGELU turns x·((erf+1)·½) into (x·½)·(erf+1). LiteRT has no Erf, but has GELU, which it finds in that form.
func (b *builder) regroupGELU(product *ir.Node) {
	halved := product.Inputs[1].Node
	if halved.Op != "Mul" {
		return
	}
	sum, half := halved.Inputs[0], halved.Inputs[1]
	if value, _ := ir.ConstValues[float32](half); slices.Equal(value, []float32{0.5}) && sum.Node.Op == "AddV2" &&
		sum.Node.Inputs[0].Node.Op == "Erf" {
		product.Inputs = []ir.Value{b.op(product.Name+"/half", "Mul", nil, product.Inputs[0], half).Out(0), sum}
	}
}
