package ir

import (
	"path"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/pb"
)

// DefWithShapes lowers the graph for display: TensorBoard labels edges from _output_shapes.
func (g *Graph) DefWithShapes() *pb.GraphDef {
	g = g.Clone()
	g.joinEntries()
	def := g.Def("")
	for i, n := range g.Nodes {
		if len(n.Outputs) == 0 {
			continue
		}
		shapes := mapped(n.Outputs, func(t Type) *pb.TensorShapeProto {
			if t.UnknownRank {
				return &pb.TensorShapeProto{UnknownRank: true}
			}
			return ShapeProto(t.Shape)
		})
		if def.Node[i].Attr == nil {
			def.Node[i].Attr = map[string]*pb.AttrValue{}
		}
		def.Node[i].Attr["_output_shapes"] = &pb.AttrValue{Value: &pb.AttrValue_List{List: &pb.AttrValue_ListValue{Shape: shapes}}}
	}
	return def
}

// joinEntries leads a tensor that a layer reads in several places into it through one Identity.
// TensorBoard would label the edge "2 tensors" in place of the shape.
func (g *Graph) joinEntries() {
	consumers := g.Consumers()
	for _, n := range slices.Clone(g.Nodes) {
		for i, t := range n.Outputs {
			v := n.Out(i)
			readers := slices.DeleteFunc(consumers[v], func(reader *Node) bool { return reader.Source == "" })
			scope := commonScope(readers)
			if len(readers) < 2 || n.Stage != Compute || scope == "." || strings.HasPrefix(n.Name, scope+"/") {
				continue
			}
			entry := g.Add(&Node{Name: scope + "/input", Op: "Identity", Inputs: []Value{v}, Outputs: []Type{t}})
			entry.Set("T", t.DType)
			for _, reader := range readers {
				reader.Inputs[slices.Index(reader.Inputs, v)] = entry.Out(0)
			}
		}
	}
}

func commonScope(nodes []*Node) string {
	if len(nodes) == 0 {
		return "."
	}
	scope := path.Dir(nodes[0].Name)
	for scope != "." && slices.ContainsFunc(nodes, func(n *Node) bool { return !strings.HasPrefix(n.Name, scope+"/") }) {
		scope = path.Dir(scope)
	}
	return scope
}
