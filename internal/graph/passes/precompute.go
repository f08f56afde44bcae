package passes

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// Precompute cuts a program at the tensors that the model marked for it. frozen computes them, and rest takes them as
// inputs of the same names. Both are nil unless those tensors never change, and rest needs nothing else of their inputs.
func Precompute(p *program.Program, variables []program.Variable) (frozen, rest *program.Program) {
	frozen, rest = &program.Program{Graph: p.Graph.Clone()}, Clone(p)
	for _, name := range p.Precomputed {
		if n := rest.Graph.Node(name); n != nil {
			t := n.Outputs[0]
			port := program.Port{Name: "." + name, Tensor: n.Out(0).String(), DType: t.DType, Shape: t.Shape}
			frozen.Outputs = append(frozen.Outputs, port)
			n.Op, n.Inputs, n.Attrs = "Placeholder", nil, nil
			n.Set("dtype", t.DType)
			n.Set("shape", ir.Shape(t.Shape))
		}
	}
	prune(frozen)
	frozen.Inputs = presentIn(frozen.Graph, p.Inputs)
	if len(frozen.Inputs) == 0 || !neverChanges(frozen, variables) {
		return nil, nil
	}
	dropImageSummaries(rest, frozen.Inputs)
	countRowsOf(rest.Graph, rest.Graph.Node(ir.NodeName(frozen.Outputs[0].Tensor)), frozen.Inputs)
	rest.Inputs = nil
	prune(rest)
	if len(presentIn(rest.Graph, frozen.Inputs)) > 0 {
		return nil, nil
	}
	rest.Inputs = presentIn(rest.Graph, slices.Concat(frozen.Outputs, p.Inputs))
	return frozen, rest
}

func presentIn(g *ir.Graph, ports []program.Port) []program.Port {
	return slices.DeleteFunc(slices.Clone(ports), func(p program.Port) bool { return g.Node(ir.NodeName(p.Tensor)) == nil })
}

// neverChanges is false for a random draw too, since that reads the step.
func neverChanges(p *program.Program, variables []program.Variable) bool {
	frozen := map[string]bool{}
	for _, v := range variables {
		frozen[v.Name] = v.Frozen
	}
	fed := 0
	for _, n := range p.Graph.Nodes {
		if n.Op == "Placeholder" {
			fed++
		} else if n.Op == "VarHandleOp" && !frozen[string(n.Attrs["shared_name"].GetS())] {
			return false
		}
	}
	return fed == len(p.Inputs)
}

// countRowsOf has whatever takes the batch's size from one of the inputs, as a random draw does, take it from other.
func countRowsOf(g *ir.Graph, other *ir.Node, inputs []program.Port) {
	b := builder{graph: g, scope: ".precomputed/", stage: ir.Compute}
	for _, n := range slices.Clone(g.Nodes) {
		if n.Op != "GatherV2" || n.Inputs[0].Node.Op != "Shape" {
			continue
		}
		shape := n.Inputs[0].Node
		index, _ := ir.ConstValues[int32](n.Inputs[1])
		ofInput := slices.ContainsFunc(inputs, func(p program.Port) bool { return p.Tensor == shape.Inputs[0].String() })
		if ofInput && slices.Equal(index, []int32{0}) {
			n.Inputs[0] = b.node("shape", "Shape", ir.Attrs{"out_type": shape.Outputs[0].DType}, other.Out(0)).Out(0)
		}
	}
}

// dropImageSummaries takes the pictures of inputs that are no longer fed out of the details.
func dropImageSummaries(p *program.Program, inputs []program.Port) {
	merge := p.Graph.Node(ir.NodeName(p.Details))
	if merge == nil || merge.Op != "MergeSummary" {
		return
	}
	merge.Inputs = slices.DeleteFunc(merge.Inputs, func(summary ir.Value) bool {
		if summary.Node.Op != "ImageSummary" {
			return false
		}
		upstream := p.Graph.Clone()
		upstream.Prune(map[string]bool{summary.Node.Name: true})
		return len(presentIn(upstream, inputs)) > 0
	})
	if merge.Set("N", len(merge.Inputs)); len(merge.Inputs) == 0 {
		p.Details = ""
	}
}
