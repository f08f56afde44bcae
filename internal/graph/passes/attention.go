package passes

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// BlockAttention makes attention over a varying length a loop over blocks of at most that many queries, with its products
// in the given type. Only one block's scores exist at a time, and the gradient computes them again.
func BlockAttention(p *program.Program, block int, products dtype.DType) error {
	type use struct {
		ir.Composite
		results []*ir.Node // the attention, or the gradients of its queries, keys and values
	}
	var uses []*use
	for _, n := range p.Graph.Nodes {
		c, ok := p.Graph.Composite(n)
		if !ok || (c.Op != ir.Attention && c.Op != ir.Attention.Gradient()) {
			continue
		}
		i := slices.IndexFunc(uses, func(u *use) bool { return u.Op == c.Op && c.Op != ir.Attention && slices.Equal(u.Inputs, c.Inputs) })
		if i < 0 {
			i, uses = len(uses), append(uses, &use{c, make([]*ir.Node, 3)})
		}
		uses[i].results[c.Output] = n
	}
	replaced := map[ir.Value]ir.Value{}
	for _, u := range uses {
		l := attentionLoop{builder: builder{graph: p.Graph, scope: ".blocks/", stage: ir.Compute}, products: products}
		for i, result := range l.run(u.Composite, u.results, block) {
			if n := u.results[i]; n != nil {
				result.Node.Outputs[result.Index], replaced[n.Out(0)] = n.Outputs[0], result
			}
		}
		if l.err != nil {
			return l.err
		}
	}
	p.Graph.Replace(replaced)
	prune(p)
	return nil
}

// attentionLoop repeats the nodes that the model recorded for an attention, on one block of its queries in each turn.
type attentionLoop struct {
	builder
	products dtype.DType
	loop     ir.Loop
	first    []ir.Value
	// inBody maps a recorded value to what stands for it in the loop.
	inBody map[ir.Value]ir.Value
}

// run returns the loop's value for each of results that is not nil, or nothing if the length is fixed.
func (l *attentionLoop) run(c ir.Composite, results []*ir.Node, block int) []ir.Value {
	inputs, byQuery := c.Inputs, map[ir.Value]int{}
	if c.Op != ir.Attention {
		byQuery[inputs[0]], inputs = 1, inputs[1:]
	}
	queries, keys, values := inputs[0], inputs[1], inputs[2]
	if queries.Type().Shape[1] != -1 || queries == keys || queries == values {
		return nil
	}
	if byQuery[queries] = 1; c.Count("draws") > 0 {
		byQuery[inputs[len(inputs)-1]] = 2
	}
	divideUp := func(a, b ir.Value) ir.Value { return l.op("FloorDiv", l.op("AddV2", a, l.op("Sub", b, l.int(1))), b) }
	length := l.size(queries, 1)
	blocks := divideUp(length, l.int(block))
	each := divideUp(length, blocks)

	turn := l.variable(l.int(0))
	l.loop.Next, l.loop.Continue = []ir.Value{l.op("AddV2", turn, l.int(1))}, l.op("Less", turn, blocks)
	l.inBody = map[ir.Value]ir.Value{}
	var queryBlocks ir.Value
	for _, in := range c.Inputs {
		if axis, ok := byQuery[in]; ok {
			stacked := l.inBlocks(in, axis, blocks, each)
			if l.inBody[in] = l.op("GatherV2", stacked, turn, l.int(0)); in == queries {
				queryBlocks = stacked
			}
		} else if l.inBody[in] = in; in == keys || in == values { // as variables, their shapes are constants in the body
			l.inBody[in] = l.variable(in)
			l.loop.Next = append(l.loop.Next, l.inBody[in])
		}
	}
	if c.Count("starts") > 0 {
		l.inBody[inputs[3]] = l.op("AddV2", inputs[3], l.op("Mul", turn, each))
	}
	places := make([]int, len(results))
	for i, n := range results {
		if places[i] = len(l.first); n == nil {
			continue
		}
		if part := l.repeat(n.Out(0)); i == 0 {
			all := l.variable(l.op("ZerosLike", queryBlocks))
			l.loop.Next = append(l.loop.Next, l.op("TensorScatterUpdate", all, l.op("Reshape", turn, l.ints(1, 1)), l.op("ExpandDims", part, l.int(0))))
		} else {
			l.loop.Next = append(l.loop.Next, l.op("AddV2", l.variable(l.op("ZerosLike", inputs[i])), part))
		}
	}
	if l.err != nil {
		return nil
	}
	attrs, captured, err := l.loop.Attrs()
	if l.err = err; err != nil {
		return nil
	}
	node, out := l.node("loop", ir.LoopOp, attrs, slices.Concat(l.first, captured)...), make([]ir.Value, len(results))
	for i, n := range results {
		if n != nil {
			out[i] = node.Out(places[i])
		}
	}
	if shape := queries.Type().Shape; results[0] != nil {
		joined := l.op("Reshape", l.op("Transpose", out[0], l.ints(1, 0, 2, 3, 4)), l.op("Pack", l.size(queries, 0), l.int(-1), l.int(shape[2]), l.int(shape[3])))
		out[0] = l.op("Slice", joined, l.ints(0, 0, 0, 0), l.op("Shape", queries))
	}
	return out
}

// variable adds one to the loop. The caller appends its next value.
func (l *attentionLoop) variable(first ir.Value) ir.Value {
	v := l.node("variable", "Placeholder", ir.Attrs{"dtype": first.Type().DType}).Out(0)
	l.loop.Variables, l.first = append(l.loop.Variables, v), append(l.first, first)
	return v
}

// inBlocks pads an axis of v with zeros, and cuts it into blocks, which a new first axis counts.
func (l *attentionLoop) inBlocks(v ir.Value, axis int, blocks, each ir.Value) ir.Value {
	var padding, sizes []ir.Value
	order := []int{axis}
	for i := range v.Type().Shape {
		after := l.int(0)
		if i == axis {
			after, sizes = l.op("Sub", l.op("Mul", blocks, each), l.size(v, i)), append(sizes, blocks, each)
		} else {
			sizes = append(sizes, l.size(v, i))
		}
		if padding = append(padding, l.op("Pack", l.int(0), after)); i < axis {
			order = append(order, i)
		} else {
			order = append(order, i+1)
		}
	}
	return l.op("Transpose", l.op("Reshape", l.op("Pad", v, l.op("Pack", padding...)), l.op("Pack", sizes...)), l.ints(order...))
}

// repeat returns what stands for a recorded value in the loop.
func (l *attentionLoop) repeat(v ir.Value) ir.Value {
	if known, ok := l.inBody[v]; ok || v.Node.Op == "Const" {
		if !ok {
			return v
		}
		return known
	}
	n := v.Node.Copy()
	n.Name, n.Control = l.scope+n.Name, nil
	n.ClearComposite()
	for i, in := range n.Inputs {
		if n.Inputs[i] = l.repeat(in); IsProduct(n.Op) {
			n.Inputs[i], n.Outputs[0].DType = l.cast(n.Inputs[i], l.products), l.products
			n.Set("T", l.products)
		}
	}
	l.inBody[v] = l.cast(l.graph.Add(n).Out(v.Index), v.Type().DType)
	return l.inBody[v]
}
