package fuse

import (
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/pb"
)

// repeatedOps are those that layers repeat on the same inputs, for their shapes and their positions. None has a state.
var repeatedOps = []string{
	"Const", "Shape", "GatherV2", "GraphtrainTake", "Pack", "Reshape", "Range", "Cast", "ExpandDims", "AddV2", "Sub", "Mul", "Cos", "Sin",
}

// Simplify computes once what a fused graph without a training step repeats. Most of a transformer's nodes only ask again
// for the length of its sequences, and for one short input they take as long as its products.
func Simplify(g *ir.Graph, keep map[string]bool) error {
	if slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool { return n.Op == "Switch" }) { // a node's inputs then also say when it runs
		return nil
	}
	g.Prune(keep)
	s := simplifier{rewriter: newRewriter(g, keep), sizes: sizes{shapes: map[ir.Value][]size{}}, seen: map[string]*ir.Node{}}
	for _, n := range slices.Clone(g.Nodes) {
		if s.note(n, keep[n.Name]); !s.removable(n) || len(n.Control) > 0 {
			continue
		}
		if same, ok := s.equivalent(n); ok {
			s.replace(n, same)
		}
	}
	g.Prune(keep)
	return s.err
}

type simplifier struct {
	*rewriter
	sizes
	seen map[string]*ir.Node
	err  error
}

// equivalent returns an earlier value that can stand for n's.
func (s *simplifier) equivalent(n *ir.Node) (ir.Value, bool) {
	switch n.Op {
	case "Identity", "StopGradient":
		return n.Inputs[0], true
	case "Reshape":
		x := s.unreshaped(n.Inputs[0])
		if len(dims(x)) > 0 && slices.EqualFunc(s.shapes[x], s.shapes[n.Out(0)], size.equals) {
			return x, true
		}
		s.setInputs(n, x, n.Inputs[1])
	case "GatherV2":
		if length := s.valueOf(n.Out(0)); length.factor == 1 && len(length.unknown) == 1 {
			s.askAtOrigin(n, length.unknown[0])
		}
	}
	if !slices.Contains(repeatedOps, n.Op) {
		return ir.Value{}, false
	}
	first := s.firstLike(n)
	return first.Out(0), first != n
}

// askAtOrigin has a node that reads a length take it from the first tensor that has it, so that all such nodes become alike.
func (s *simplifier) askAtOrigin(n *ir.Node, origin unknownAxis) {
	asked := n.Inputs[0].Node
	attrs := ir.Attrs{"T": origin.of.Type().DType, "out_type": asked.Outputs[0].DType}
	shape := s.add(asked, "Shape", attrs, []ir.Type{{DType: asked.Outputs[0].DType, Shape: []int{len(dims(origin.of))}}}, origin.of)
	index := s.graph.Add(ir.Const(n.Name+"/axis", []int32{int32(origin.axis)}))
	s.setInputs(n, s.firstLike(shape).Out(0), s.firstLike(index).Out(0), n.Inputs[2])
}

// firstLike returns the first node with n's op, inputs and attributes.
func (s *simplifier) firstLike(n *ir.Node) *ir.Node {
	n.ClearComposite()
	attrs, err := ir.Marshal(&pb.NodeDef{Attr: n.Attrs})
	if err != nil {
		s.err = err
		return n
	}
	key := fmt.Sprint(n.Op, n.Device, n.Inputs, string(attrs))
	if s.seen[key] == nil {
		s.seen[key] = n
	}
	return s.seen[key]
}
