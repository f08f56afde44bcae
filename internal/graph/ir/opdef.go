package ir

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// registry holds libtensorflow's op definitions. Each is parsed on first use, since a model needs few of the 2,000.
var registry struct {
	sync.Mutex
	raw    map[string][]byte
	parsed map[string]*pb.OpDef
}

// OpDef returns libtensorflow's definition of an op.
func OpDef(op string) (*pb.OpDef, error) {
	registry.Lock()
	defer registry.Unlock()
	if def := registry.parsed[op]; def != nil {
		return def, nil
	}
	if registry.raw[op] == nil { // also when the op was registered after the last look
		if err := indexOps(); err != nil {
			return nil, err
		}
	}
	if registry.raw[op] == nil {
		return nil, fmt.Errorf("TensorFlow %s has no op named %q", tf.Version(), op)
	}
	def := &pb.OpDef{}
	if err := proto.Unmarshal(registry.raw[op], def); err != nil {
		return nil, err
	}
	registry.parsed[op] = def
	return def, nil
}

func indexOps() error {
	const opDefName = 1
	list, err := tf.OpList()
	if err != nil {
		return err
	}
	registry.raw, registry.parsed = map[string][]byte{}, map[string]*pb.OpDef{}
	for _, def := range tf.DelimitedFields(list) {
		for number, name := range tf.DelimitedFields(def) {
			if number == opDefName {
				registry.raw[string(name)] = def
				break
			}
		}
	}
	return nil
}

// Op adds a node. The attributes that follow from the inputs (T, N and the like) and the
// outputs' element types come from the op's definition. Output shapes are left unknown.
func (g *Graph) Op(name, op string, attrs Attrs, inputs ...Value) (*Node, error) {
	def, err := OpDef(op)
	if err != nil {
		return nil, err
	}
	n := &Node{Name: name, Op: op, Inputs: slices.Clone(inputs), Attrs: map[string]*pb.AttrValue{}}
	for key, value := range attrs {
		if attrDef(def, key) == nil && !strings.HasPrefix(key, "_") {
			names := mapped(def.GetAttr(), (*pb.OpDef_AttrDef).GetName)
			return nil, fmt.Errorf("%s has no attribute %q; it has %s", op, key, strings.Join(names, ", "))
		}
		if n.Attrs[key], err = Attr(coerce(attrDef(def, key).GetType(), value)); err != nil {
			return nil, fmt.Errorf("attribute %s of %s: %w", key, op, err)
		}
	}
	groups, err := groupInputs(def, n)
	if err != nil {
		return nil, err
	}
	for i, arg := range def.GetInputArg() {
		if err := n.inferAttrs(arg, groups[i]); err != nil {
			return nil, err
		}
	}
	for _, arg := range def.GetOutputArg() {
		for _, dt := range outputTypes(def, n, arg) {
			n.Outputs = append(n.Outputs, Type{DType: dtype.DType(dt), UnknownRank: true})
		}
	}
	return g.Add(n), nil
}

// coerce lets an untyped Go constant or a plain list stand for the type that the op wants.
func coerce(attrType string, value any) any {
	switch v := value.(type) {
	case int:
		if attrType == "float" {
			return float64(v)
		}
	case []int:
		if attrType == "shape" {
			return Shape(v)
		}
	}
	return value
}

func attrDef(def *pb.OpDef, name string) *pb.OpDef_AttrDef {
	for _, a := range def.GetAttr() {
		if a.GetName() == name {
			return a
		}
	}
	return nil
}

func isList(arg *pb.OpDef_ArgDef) bool {
	return arg.GetNumberAttr() != "" || arg.GetTypeListAttr() != ""
}

// groupInputs divides the node's inputs among the op's arguments.
// Lists whose length no attribute gives share the remaining inputs equally.
func groupInputs(def *pb.OpDef, n *Node) ([][]Value, error) {
	args := def.GetInputArg()
	sizes := make([]int, len(args))
	left, open := len(n.Inputs), 0
	for i, arg := range args {
		switch number, types := n.Attrs[arg.GetNumberAttr()], n.Attrs[arg.GetTypeListAttr()]; {
		case !isList(arg):
			sizes[i] = 1
		case number != nil:
			sizes[i] = max(0, int(number.GetI()))
		case types != nil:
			sizes[i] = len(types.GetList().GetType())
		default:
			sizes[i] = -1
			open++
			continue
		}
		left -= sizes[i]
	}
	if left < 0 || (open == 0 && left > 0) || (open > 0 && left%open != 0) {
		names := mapped(args, (*pb.OpDef_ArgDef).GetName)
		return nil, fmt.Errorf("%s takes the inputs (%s), but got %d", n.Op, strings.Join(names, ", "), len(n.Inputs))
	}
	groups := make([][]Value, len(args))
	rest := n.Inputs
	for i, size := range sizes {
		if size < 0 {
			size = left / open
		}
		groups[i], rest = rest[:size], rest[size:]
	}
	return groups, nil
}

func (n *Node) inferAttrs(arg *pb.OpDef_ArgDef, inputs []Value) error {
	if name := arg.GetNumberAttr(); name != "" {
		n.Set(name, len(inputs))
	}
	if name := arg.GetTypeListAttr(); name != "" {
		n.Set(name, mapped(inputs, func(v Value) dtype.DType { return v.Type().DType }))
		return nil
	}
	for _, in := range inputs {
		got, want := in.Type().DType, dtype.DType(arg.GetType())
		if name := arg.GetTypeAttr(); name != "" {
			if n.Attrs[name] == nil {
				n.Set(name, got)
			}
			want = dtype.DType(n.Attrs[name].GetType())
		}
		if got != want {
			return fmt.Errorf("input %s of %s is %v, but must be %v; nothing is cast for you, so use Cast",
				arg.GetName(), n.Op, got, want)
		}
	}
	return nil
}

func outputTypes(def *pb.OpDef, n *Node, arg *pb.OpDef_ArgDef) []pb.DataType {
	attr := func(name string) *pb.AttrValue {
		if a := n.Attrs[name]; a != nil {
			return a
		}
		return attrDef(def, name).GetDefaultValue()
	}
	if name := arg.GetTypeListAttr(); name != "" {
		return attr(name).GetList().GetType()
	}
	dt, count := arg.GetType(), 1
	if name := arg.GetTypeAttr(); name != "" {
		dt = attr(name).GetType()
	}
	if name := arg.GetNumberAttr(); name != "" {
		count = max(0, int(attr(name).GetI()))
	}
	return slices.Repeat([]pb.DataType{dt}, count)
}
