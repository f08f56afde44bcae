package passes

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// FixCaches returns a program that takes one token at a time into caches that keep the size at which they are fed, and the
// name of the Int32 scalar that says where the token goes. Causal attention hides the places after it. If anything else
// reads a cache's values, the program is nil.
func FixCaches(p *program.Program) (_ *program.Program, position string, err error) {
	p = Clone(p)
	g, b := p.Graph, &builder{graph: p.Graph, scope: ".caches/", stage: ir.Compute}
	attending := map[*ir.Node]bool{}
	for _, n := range g.Nodes {
		if c, ok := g.Composite(n); ok && c.Op == ir.Attention && c.Count("starts") > 0 {
			addWithin(attending, n, c.Inputs)
		}
	}
	at, consumers := b.placeholder("position", dtype.Int32), g.Consumers()
	for _, cache := range p.Caches {
		joined := g.Node(ir.NodeName(cache.Joined))
		past, token, axes := joined.Inputs[0], joined.Inputs[1], len(joined.Outputs[0].Shape)
		for _, reader := range consumers[joined.Out(0)] {
			switch {
			case attending[reader]:
			case reader.Op == "Shape":
				second := make([]int, axes)
				second[1] = 1
				replace(g, reader, []ir.Value{b.op("AddV2", b.op("Shape", token), b.op("Mul", b.ints(second...), at))})
			default:
				return nil, "", b.err
			}
		}
		here := b.op("Equal", b.op("Range", b.int(0), b.size(past, 1), b.int(1)), at)
		joined.Inputs = []ir.Value{b.op("Reshape", here, b.ints(append([]int{1, -1}, slices.Repeat([]int{1}, axes-2)...)...)), token, past}
		joined.Op, joined.Attrs = "SelectV2", nil
		joined.Set("T", token.Type().DType)
	}
	prune(p)
	return p, at.String(), b.err
}

// addWithin adds n and its ancestors, as far back as the inputs.
func addWithin(reached map[*ir.Node]bool, n *ir.Node, inputs []ir.Value) {
	reached[n] = true
	for _, in := range n.Inputs {
		if !reached[in.Node] && !slices.Contains(inputs, in) {
			addWithin(reached, in.Node, inputs)
		}
	}
}
