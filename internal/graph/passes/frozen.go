package passes

import (
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// CastFrozenOnce makes a program read a 16-bit copy of each frozen variable that it would cast in every call.
// It returns a graph whose last node fills in the copies, or nil if there are none.
func CastFrozenOnce(p *program.Program, frozen map[string]bool, device string) (*ir.Graph, error) {
	b := &builder{graph: p.Graph, scope: ".frozen/", stage: ir.Shared}
	fill := &builder{graph: &ir.Graph{}, scope: ".cast_frozen/", device: device}
	copies := map[ir.Value]ir.Value{}
	var assignments []*ir.Node
	for _, n := range p.Graph.Nodes {
		if n.Op != "Cast" || !frozen[keyRead(n.Inputs[0])] || !n.Outputs[0].DType.IsFloat() || n.Outputs[0].DType.Size() != 2 {
			continue
		}
		key, t := keyRead(n.Inputs[0]), n.Outputs[0]
		attrs := ir.Attrs{"dtype": t.DType, "shape": ir.Shape(t.Shape), "shared_name": ".frozen/" + key}
		copied := b.node("read", "ReadVariableOp", ir.Attrs{"dtype": t.DType}, b.node("variable", "VarHandleOp", attrs).Out(0))
		copied.Outputs[0], copies[n.Out(0)] = t, copied.Out(0)
		_, original := fill.variable(key, t.Shape...)
		assignments = append(assignments, fill.node("assign", "AssignVariableOp", nil, fill.node("copy", "VarHandleOp", attrs).Out(0), fill.cast(original, t.DType)))
	}
	if len(copies) == 0 || b.err != nil {
		return nil, b.err
	}
	p.Graph.Replace(copies)
	prune(p)
	fill.node("all", "NoOp", nil).Control = assignments
	return fill.graph, fill.err
}
