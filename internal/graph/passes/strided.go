package passes

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

var filterGradientOps = []string{"Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter", "Conv3DBackpropFilterV2"}

// widestVector is the most floats that oneDNN takes at once.
const widestVector = 16

// SubsamplePointwiseGradients takes the stride out of the filter gradient of a 1×1 convolution, by picking the pixels first.
// With less than a vector of input channels, oneDNN's AVX2 code for that overruns its buffer: the gradient is wrong, or it crashes.
func SubsamplePointwiseGradients(p *program.Program) error {
	changed := false
	for _, n := range slices.Clone(p.Graph.Nodes) {
		if !isStridedPointwiseGradient(n) {
			continue
		}
		b := &builder{graph: p.Graph, scope: ".subsample/" + n.Name + "/", stage: n.Stage, device: n.Device}
		strides := n.Ints("strides")
		origin, everyAxis := b.ints(make([]int, len(strides))...), 1<<len(strides)-1
		picked := b.node("StridedSlice", "StridedSlice", ir.Attrs{"begin_mask": everyAxis, "end_mask": everyAxis},
			n.Inputs[0], origin, origin, b.ints(strides...))
		if b.err != nil {
			return b.err
		}
		n.Inputs[0], changed = picked.Out(0), true
		n.Set("strides", slices.Repeat([]int{1}, len(strides)))
	}
	if changed {
		p.Graph.Sort()
	}
	return nil
}

// isStridedPointwiseGradient passes over a padded input, for which oneDNN has other code.
func isStridedPointwiseGradient(n *ir.Node) bool {
	if !slices.Contains(filterGradientOps, n.Op) || len(n.Outputs[0].Shape) < 4 {
		return false
	}
	filter := n.Outputs[0].Shape
	window, channels := filter[:len(filter)-2], filter[len(filter)-2]
	isPositive := func(amount int) bool { return amount > 0 }
	return slices.Max(window) == 1 && slices.Max(n.Ints("strides")) > 1 && !slices.ContainsFunc(n.Ints("explicit_paddings"), isPositive) &&
		(channels < widestVector || n.Op == "DepthwiseConv2dNativeBackpropFilter") // whose groups have one channel each
}
