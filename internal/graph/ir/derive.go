package ir

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// Emit adds an op to the graph under construction, and returns its node.
type Emit func(op string, attrs Attrs, inputs ...Value) *Node

// Derive asks libtensorflow for the gradient of the single op n and replays the answer through emit.
// dys has one entry for each output of n, and the result one for each input; a zero Value is no gradient.
//
// TF_AddGradients returns total derivatives, so the op is first rebuilt alone, on placeholders.
func Derive(n *Node, dys []Value, wanted []bool, emit Emit) ([]Value, error) {
	var c Checker
	defer c.Reset()
	var alone Graph
	actual := map[string]Value{} // by name in the scratch graph
	standIn := func(v Value) (Value, error) {
		stand := v.Node.Copy()
		if v.Node.Op != "Const" { // constants stay, since some rules read them
			stand = &Node{Op: "Placeholder", Outputs: []Type{v.Type()}}
			stand.Set("dtype", v.Type().DType)
			if !v.Type().UnknownRank {
				stand.Set("shape", Shape(v.Type().Shape))
			}
		}
		if err := c.Check(alone.Add(stand)); err != nil {
			return Value{}, err
		}
		actual[c.output(stand.Out(0)).String()] = v
		return stand.Out(0), nil
	}

	op := n.Copy()
	var xs, ys, seeds []tf.Output
	for i, in := range n.Inputs {
		var err error
		if op.Inputs[i], err = standIn(in); err != nil {
			return nil, err
		}
		if wanted[i] {
			xs = append(xs, c.output(op.Inputs[i]))
		}
	}
	if err := c.Check(op); err != nil {
		return nil, err
	}
	for i, dy := range dys {
		actual[c.output(op.Out(i)).String()] = n.Out(i)
		if dy.Node == nil {
			continue
		}
		seed, err := standIn(dy)
		if err != nil {
			return nil, err
		}
		ys, seeds = append(ys, c.output(op.Out(i))), append(seeds, c.output(seed))
	}
	dxs, err := c.scratch.AddGradients("gradient", ys, xs, seeds)
	if err != nil {
		return nil, err
	}
	r, err := newReplay(c.scratch, actual, emit)
	if err != nil {
		return nil, err
	}
	result := make([]Value, len(n.Inputs))
	for i := range result {
		if !wanted[i] {
			continue
		}
		if dxs[0].Valid() {
			result[i] = r.value(dxs[0].String())
		}
		dxs = dxs[1:]
	}
	return result, nil
}

// replay copies the nodes that a value depends on out of a scratch graph.
type replay struct {
	defs   map[string]*pb.NodeDef
	actual map[string]Value
	emit   Emit
}

func newReplay(scratch *tf.Graph, actual map[string]Value, emit Emit) (*replay, error) {
	serialized, err := scratch.Def()
	if err != nil {
		return nil, err
	}
	var def pb.GraphDef
	if err := proto.Unmarshal(serialized, &def); err != nil {
		return nil, fmt.Errorf("reading a gradient's graph: %w", err)
	}
	r := &replay{defs: map[string]*pb.NodeDef{}, actual: actual, emit: emit}
	for _, node := range def.GetNode() {
		r.defs[node.GetName()] = node
	}
	return r, nil
}

func (r *replay) value(name string) Value {
	if !strings.Contains(name, ":") {
		name += ":0"
	}
	if v, ok := r.actual[name]; ok {
		return v
	}
	def := r.defs[NodeName(name)]
	attrs := Attrs{}
	for key, attr := range def.GetAttr() {
		if !strings.HasPrefix(key, "_") { // those name nodes of the scratch graph
			attrs[key] = attr
		}
	}
	// Control inputs in TensorFlow's rules only delay work; they change no value.
	inputs := slices.DeleteFunc(slices.Clone(def.GetInput()), func(in string) bool { return in[0] == '^' })
	n := r.emit(def.GetOp(), attrs, mapped(inputs, r.value)...)
	for i := range n.Outputs {
		r.actual[def.GetName()+":"+strconv.Itoa(i)] = n.Out(i)
	}
	return r.actual[name]
}
