package passes

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// PairSingleImages has each stock convolution compute a batch of one image twice. Other batches pass without a copy.
// For one image, TensorFlow hands oneDNN a variable's kernel in its plain layout. Without AVX-512, oneDNN has only
// a reference loop for that layout, which is hundreds of times slower.
func PairSingleImages(p *program.Program) error {
	changed := false
	for _, n := range slices.Clone(p.Graph.Nodes) {
		if n.Op != "Conv2D" {
			continue
		}
		b := &builder{graph: p.Graph, scope: ".pair/" + n.Name + "/", stage: n.Stage, device: n.Device}
		images := b.op("Slice", b.op("Shape", n.Inputs[0]), b.ints(0), b.ints(1))
		isSingle := b.node("Cast", "Cast", ir.Attrs{"DstT": dtype.Int32}, b.op("Equal", images, b.int(1))).Out(0)
		conv := n.Copy()
		conv.Name = b.scope + "Conv2D"
		conv.Inputs[0] = b.op("Tile", n.Inputs[0], b.concat(b.op("AddV2", isSingle, b.int(1)), b.ints(1, 1, 1)))
		first := b.node("Slice", "Slice", nil, p.Graph.Add(conv).Out(0), b.ints(0, 0, 0, 0), b.concat(images, b.ints(-1, -1, -1)))
		if b.err != nil {
			return b.err
		}
		n.Op, n.Inputs, n.Attrs, changed = first.Op, first.Inputs, first.Attrs, true
	}
	if changed {
		prune(p)
	}
	return nil
}
