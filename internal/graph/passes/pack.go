package passes

import (
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// integerOps are those of our kernels that can multiply in 16-bit integers.
var integerOps = []string{
	"GraphtrainMatMul", "GraphtrainDenseCrossEntropy",
	"GraphtrainConv", "GraphtrainConvGrad", "GraphtrainConvInputGrad", "GraphtrainConvFilterGrad",
}

// MultiplyInIntegers has the products of a fused graph taken in 16-bit integers.
// The products of an update, such as Muon's, stay float32.
func MultiplyInIntegers(g *ir.Graph) {
	for _, n := range g.Nodes {
		if n.Stage != ir.Apply && slices.Contains(integerOps, n.Op) {
			n.Set("integers", true)
		}
	}
}

// Packed is a variable that holds the value of another, packed for our kernels.
type Packed struct {
	// Of is the other's key.
	Of string
	kernels.Packing
}

// Key returns the variable's own key. No checkpoint holds it.
func (p Packed) Key() string { return fmt.Sprintf(".packed/%s/%d/%t", p.Of, p.Format, p.Transposed) }

// PackWeights has the products of a fused program read packed copies of the variables that never change, and returns those.
// The lookups in a table that such a product reads use its copy too, so that an embedding tied to the logits is kept once.
func PackWeights(p *program.Program, frozen map[string]bool, format kernels.Format) ([]Packed, error) {
	b := builder{graph: p.Graph, scope: ".packed/", stage: ir.Shared}
	reads, tables := map[Packed]ir.Value{}, map[string]ir.Value{}
	var all []Packed
	for _, n := range slices.Clone(p.Graph.Nodes) {
		if !takesPackedWeights(n, format) || !frozen[keyRead(n.Inputs[1])] || program.Size(n.Inputs[1].Type().Shape) <= 0 {
			continue
		}
		shape := n.Inputs[1].Type().Shape
		last := len(shape) - 1
		packed := Packed{keyRead(n.Inputs[1]), kernels.Packing{Format: format, Depth: program.Size(shape[:last]), Columns: shape[last]}}
		if n.Op == "GraphtrainConv" {
			n.Set("window", shape[:2])
		}
		if n.Attrs["transpose_b"].GetB() {
			packed.Depth, packed.Columns, packed.Transposed = shape[1], shape[0], true
		}
		if _, ok := reads[packed]; !ok {
			_, reads[packed] = b.variable(packed.Key(), -1)
			all = append(all, packed)
		}
		n.Inputs[1] = reads[packed]
		n.Set("packed", true)
		if packed.Transposed && p.Step == nil {
			tables[packed.Of] = reads[packed]
		}
	}
	for _, n := range p.Graph.Nodes {
		if isLookup(n) && n.Inputs[1].Type().DType == dtype.Int32 {
			if table, ok := tables[keyRead(n.Inputs[0])]; ok {
				n.Op, n.Inputs, n.Attrs = "GraphtrainPackedRows", []ir.Value{table, n.Inputs[1]}, nil
				n.Set("threads", 1)
			}
		}
	}
	prune(p)
	return all, b.err
}

func takesPackedWeights(n *ir.Node, format kernels.Format) bool {
	switch n.Op {
	case "GraphtrainDenseCrossEntropy":
		return !n.Attrs["of_input"].GetB() && !n.Attrs["of_weights"].GetB()
	case "GraphtrainConv":
		return convGainsByPacking(n, format)
	}
	return n.Op == "GraphtrainMatMul"
}

// convGainsByPacking leaves out small filters, which cost nothing to pack, and those that Winograd's method serves better.
// On a tiny image that method's work is mostly to transform the filter, and integers are then faster.
func convGainsByPacking(n *ir.Node, format kernels.Format) bool {
	const smallFilter, tinyImage = 1 << 16, 64
	image, filter := n.Inputs[0].Type().Shape, n.Inputs[1].Type().Shape
	if len(image) != 4 || len(filter) != 4 || program.Size(filter) <= smallFilter {
		return false
	}
	isTiny := min(image[1], image[2]) > 0 && image[1]*image[2] <= tinyImage
	return filter[0] == 1 || slices.Max(n.Attrs["strides"].GetList().GetI()) > 1 || (isTiny && format != kernels.Float32)
}
