package fuse

import "github.com/graphtrain/graphtrain/internal/graph/ir"

// histogram fuses HistogramSummary with the mask that turns values that are not finite into 0.
func (r *rewriter) histogram(n *ir.Node) {
	if n.Op != "HistogramSummary" || !r.feedsOnly(n.Inputs[1], "SelectV2", n) {
		return
	}
	mask := n.Inputs[1].Node
	if !is(mask, "SelectV2") || !r.feedsOnly(mask.Inputs[0], "IsFinite", mask) {
		return
	}
	finite, values, otherwise := mask.Inputs[0].Node, mask.Inputs[1], mask.Inputs[2]
	zero, _ := ir.ConstValues[float32](otherwise)
	fewAxes := !values.Type().UnknownRank && len(dims(values)) <= maxRank
	if finite.Inputs[0] == values && fewAxes && len(zero) == 1 && zero[0] == 0 && !r.keep[otherwise.Node.Name] {
		r.become(n, "GraphtrainHistogramSummary", nil, n.Inputs[0], values)
		r.absorb(n, mask, finite)
	}
}
