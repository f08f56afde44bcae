package ir

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
)

// functionsAttr holds the serialized functions that a node runs, so that they go wherever a pass copies or stores it.
const functionsAttr = "_functions"

// Function is the part of a graph that lies between some arguments and what is made from them.
type Function struct {
	Arguments, Results []Value
	// Effects are the nodes that change variables. Only a function that has some keeps its nodes' control inputs.
	Effects []*Node
	// bound gives a value to each placeholder that is no argument.
	bound map[Value]Value
}

// Attrs returns the attributes of a node that runs f, and names it in the attribute "f".
func (f Function) Attrs() (Attrs, error) {
	def, nested, err := f.def("compiled")
	if err != nil {
		return nil, err
	}
	serialized, err := Marshal(&pb.FunctionDefLibrary{Function: append(nested, def)})
	return Attrs{"f": functionAttr(def), functionsAttr: string(serialized)}, err
}

func functionAttr(def *pb.FunctionDef) *pb.AttrValue {
	return &pb.AttrValue{Value: &pb.AttrValue_Func{Func: &pb.NameAttrList{Name: def.GetSignature().GetName()}}}
}

// def names everything by position or content, so that equal functions are one to a session, and to XLA's cache.
// nested lists the functions of the loops within.
func (f Function) def(kind string) (def *pb.FunctionDef, nested []*pb.FunctionDef, err error) {
	def = &pb.FunctionDef{Signature: &pb.OpDef{}, Ret: map[string]string{}}
	names, nodes := map[Value]string{}, map[*Node]string{}
	for i, v := range f.Arguments {
		names[v] = fmt.Sprint("in", i)
		def.Signature.InputArg = append(def.Signature.InputArg, &pb.OpDef_ArgDef{Name: names[v], Type: pb.DataType(v.Type().DType)})
	}
	var add func(n *Node) string
	reference := func(v Value) string {
		if bound, ok := f.bound[v]; ok {
			v = bound
		}
		if names[v] == "" {
			add(v.Node)
		}
		return names[v]
	}
	add = func(n *Node) string {
		if nodes[n] != "" {
			return nodes[n]
		}
		node := &pb.NodeDef{Op: n.Op, Input: mapped(n.Inputs, reference), Attr: maps.Clone(n.Attrs)}
		if len(f.Effects) > 0 {
			node.Input = append(node.Input, mapped(n.Control, func(c *Node) string { return "^" + add(c) })...)
		}
		node.Name, def.NodeDef = fmt.Sprint(n.Op, "_", len(def.NodeDef)), append(def.NodeDef, node)
		nodes[n], nested = node.Name, append(nested, n.Functions()...)
		op, _ := OpDef(n.Op) // it has been looked up before
		output := 0
		for _, arg := range op.GetOutputArg() {
			for i := range outputTypes(op, n, arg) {
				names[n.Out(output)] = fmt.Sprintf("%s:%s:%d", node.Name, arg.GetName(), i)
				output++
			}
		}
		return node.Name
	}
	for i, v := range f.Results {
		arg := &pb.OpDef_ArgDef{Name: fmt.Sprint("out", i), Type: pb.DataType(v.Type().DType)}
		def.Signature.OutputArg, def.Ret[arg.Name] = append(def.Signature.OutputArg, arg), reference(v)
	}
	for _, n := range f.Effects { // TensorFlow prunes no stateful op from a function
		add(n)
	}
	content, err := Marshal(def)
	sum := sha256.Sum256(content)
	def.Signature.Name = fmt.Sprintf("%s_%x", kind, sum[:8])
	return def, nested, err
}

// Functions returns the functions that a node such as a loop runs. For another node, or a damaged one, there are none.
func (n *Node) Functions() []*pb.FunctionDef {
	var library pb.FunctionDefLibrary
	if proto.Unmarshal(n.Attrs[functionsAttr].GetS(), &library) != nil {
		return nil
	}
	return library.GetFunction()
}

// library returns each function of g's nodes once, or nil without any.
func (g *Graph) library() *pb.FunctionDefLibrary {
	var functions []*pb.FunctionDef
	listed := map[string]bool{}
	for _, n := range g.Nodes {
		for _, f := range n.Functions() {
			if name := f.GetSignature().GetName(); !listed[name] {
				listed[name], functions = true, append(functions, f)
			}
		}
	}
	if functions == nil {
		return nil
	}
	return &pb.FunctionDefLibrary{Function: functions}
}
