package ir

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/pb"
)

// The composite ops that a loop computes. Their inputs are those of the kernel Recurrence.
const (
	LSTM CompositeOp = "LSTM"
	GRU  CompositeOp = "GRU"
)

// LoopOp is the op of a Loop.
const LoopOp = "StatelessWhile"

// LowerLoopAttr has TensorFlow run a loop as Switch and Merge.
const LowerLoopAttr = "_lower_using_switch_merge"

// Loop describes a while loop by nodes that were recorded once, on placeholders.
type Loop struct {
	// Variables are placeholders. While Continue is true, each takes the value at its place in Next.
	Variables, Next []Value
	Continue        Value
	// Bound gives a value, computed from the variables, to each of the other placeholders.
	Bound map[Value]Value
}

// Body lists, each after its inputs, the nodes that change from turn to turn, and then what else they read, constants aside.
func (l Loop) Body(results ...Value) (nodes []*Node, captured []Value) {
	changes := map[*Node]bool{}
	for _, v := range l.Variables {
		changes[v.Node] = true
	}
	var visit func(v Value) bool
	capture := func(v Value) {
		if !visit(v) && v.Node.Op != "Const" && !slices.Contains(captured, v) {
			captured = append(captured, v)
		}
	}
	visit = func(v Value) bool {
		n := l.resolve(v).Node
		if _, seen := changes[n]; !seen {
			changes[n] = slices.Contains(mapped(n.Inputs, visit), true)
			if changes[n] {
				for _, in := range n.Inputs {
					capture(in)
				}
				nodes = append(nodes, n)
			}
		}
		return changes[n]
	}
	for _, v := range results {
		capture(v)
	}
	return nodes, captured
}

func (l Loop) resolve(v Value) Value {
	if bound, ok := l.Bound[v]; ok {
		return bound
	}
	return v
}

// Attrs returns the attributes of the loop's node. Its inputs are the first values of the variables, and then captured.
func (l Loop) Attrs() (attrs Attrs, captured []Value, err error) {
	_, captured = l.Body(append(slices.Clone(l.Next), l.Continue)...)
	arguments := slices.Concat(l.Variables, captured)
	// As Switch and Merge, a loop hands its lists on without a copy, and does not hold up the host of a GPU.
	attrs = Attrs{LowerLoopAttr: true}
	var library pb.FunctionDefLibrary
	for i, results := range [][]Value{{l.Continue}, slices.Concat(l.Next, captured)} {
		function, _, err := Function{Arguments: arguments, Results: results, bound: l.Bound}.def("loop")
		if err != nil {
			return nil, nil, err
		}
		library.Function = append(library.Function, function)
		attrs[[]string{"cond", "body"}[i]] = functionAttr(function)
	}
	serialized, err := Marshal(&library)
	attrs[functionsAttr] = string(serialized)
	return attrs, captured, err
}
