// Package passes rewrites a recorded training graph for the way it will run: in reduced precision,
// in parts, and on several devices. No pass changes a variable's name.
package passes

import (
	"cmp"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Clone returns a program that passes can rewrite without changing p.
func Clone(p *program.Program) *program.Program {
	clone := *p
	clone.Graph, clone.Variables = p.Graph.Clone(), slices.Clone(p.Variables)
	return &clone
}

// Keep returns the nodes that earlier rewrites must leave for the passes here.
func Keep(p *program.Program) map[string]bool {
	keep := p.Keep()
	if p.Step != nil {
		for _, r := range p.Step.Reduced {
			keep[r.Node], keep[cmp.Or(r.IDs, r.Node)] = true, true
		}
		for _, count := range p.Step.Counts {
			keep[count] = true
		}
	}
	return keep
}

// prune orders the graph after a rewrite, and drops what neither p nor the extra tensors need.
func prune(p *program.Program, extra ...string) {
	keep := Keep(p)
	for _, name := range extra {
		keep[ir.NodeName(name)] = true
	}
	p.Graph.Prune(keep)
}

// builder adds nodes under one scope, and remembers the first error.
// Scopes start with a dot, which no name of a model does.
type builder struct {
	graph  *ir.Graph
	scope  string
	stage  ir.Stage
	device string
	err    error
}

func (b *builder) node(name, op string, attrs ir.Attrs, inputs ...ir.Value) *ir.Node {
	n, err := b.graph.Op(b.scope+name, op, attrs, inputs...)
	if err != nil {
		b.err = cmp.Or(b.err, err)
		return &ir.Node{Outputs: make([]ir.Type, 2)}
	}
	n.Stage, n.Device = b.stage, b.device
	return n
}

func (b *builder) op(op string, inputs ...ir.Value) ir.Value {
	return b.node(op, op, nil, inputs...).Out(0)
}

func (b *builder) constant(n *ir.Node) ir.Value {
	n.Name, n.Stage, n.Device = b.scope+n.Name, b.stage, b.device
	return b.graph.Add(n).Out(0)
}

func (b *builder) float(value float32) ir.Value {
	return b.constant(ir.Const("Const", []float32{value}))
}

func (b *builder) int(value int) ir.Value {
	return b.constant(ir.Const("Const", []int32{int32(value)}))
}

func (b *builder) ints(values ...int) ir.Value {
	narrow := make([]int32, len(values))
	for i, v := range values {
		narrow[i] = int32(v)
	}
	return b.constant(ir.Const("Const", narrow, len(narrow)))
}

func (b *builder) placeholder(name string, dt dtype.DType, shape ...int) ir.Value {
	return b.node(name, "Placeholder", ir.Attrs{"dtype": dt, "shape": ir.Shape(shape)}).Out(0)
}

func (b *builder) cast(v ir.Value, to dtype.DType) ir.Value {
	if v.Type().DType == to {
		return v
	}
	return b.node("Cast", "Cast", ir.Attrs{"DstT": to}, v).Out(0)
}

// follow makes n's readers read a function of its result.
func (b *builder) follow(n *ir.Node, function func(ir.Value) ir.Value) {
	inner := n.Copy()
	inner.Name = b.scope + n.Name
	inner.ClearComposite()
	result := function(b.graph.Add(inner).Out(0))
	n.Op, n.Inputs, n.Attrs = "Identity", []ir.Value{result}, nil
	n.Set("T", n.Outputs[0].DType)
}

// variable adds a float32 variable under a key.
func (b *builder) variable(key string, shape ...int) (handle, read ir.Value) {
	handle = b.node("variable", "VarHandleOp", ir.Attrs{
		"dtype": dtype.Float32, "shape": ir.Shape(shape), "shared_name": key,
	}).Out(0)
	return handle, b.node("read", "ReadVariableOp", ir.Attrs{"dtype": dtype.Float32}, handle).Out(0)
}

// concat joins vectors.
func (b *builder) concat(vectors ...ir.Value) ir.Value {
	if len(vectors) == 1 {
		return vectors[0]
	}
	return b.op("ConcatV2", append(slices.Clone(vectors), b.int(0))...)
}
