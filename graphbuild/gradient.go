package graphbuild

import (
	"cmp"
	"path"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

type customGradient struct {
	inputs []ir.Value
	rule   func(dy Tensor) []Tensor
	// ofAll takes the place of rule for a node with several outputs.
	ofAll func(dys []Tensor) []Tensor
}

// WithGradient returns t with a gradient rule of your own. Gradients skip the ops that computed t.
// Instead, rule gets the gradient of the result and returns one for each of inputs, or the zero Tensor for none.
func (t Tensor) WithGradient(inputs []Tensor, rule func(dy Tensor) []Tensor) Tensor {
	g := t.Graph()
	y := t.apply("Identity", nil)
	custom := customGradient{rule: rule}
	for _, in := range inputs {
		g.checkOwner(in)
		custom.inputs = append(custom.inputs, in.v)
	}
	if rule == nil {
		g.Failf("WithGradient needs a rule; use StopGradient for no gradient")
	}
	g.custom[y.v.Node] = custom
	return y
}

// Gradients returns the gradient of the sum of y's elements with respect to each of xs, which may be inputs, the values
// of variables, or any tensors on the way to y. It works in every mode, and a loss may depend on the result.
//
// For a gradient of each example, as in saliency or a gradient penalty, give a y with a value for each example. The
// gradient of a Mean over the batch would depend on how the batch is split.
func (g *Graph) Gradients(y Tensor, xs ...Tensor) []Tensor {
	for _, t := range append([]Tensor{y}, xs...) {
		if g.checkOwner(t); !t.DType().IsFloat() {
			g.Failf("Gradients needs floating-point tensors, but got %v", t)
		}
	}
	if len(xs) == 0 {
		g.Failf("Gradients needs, after y, the tensors with respect to which it is taken")
	}
	if g.stage != ir.Compute {
		g.Failf("an optimizer or a metric cannot take Gradients; take them in the model function")
	}
	w := walk{nodes: g.record.Nodes, scope: g.path("gradients"), again: true}
	gradients := g.differentiate(w, y, y.apply("OnesLike", nil), xs)
	for i, dx := range gradients {
		if dx.IsZero() {
			g.Failf("no gradient of y reaches tensor %d of Gradients, %v: y is not computed from it, "+
				"or only through StopGradient, integers or comparisons", i+1, xs[i])
		}
		gradients[i] = dx.apply("Identity", nil) // a gradient that passed unchanged is still a tensor of its own
	}
	return gradients
}

// walk describes one reverse walk.
type walk struct {
	nodes []*ir.Node
	// scope is the path of the nodes that the walk adds.
	scope string
	// again is true if the result may be differentiated in its turn.
	again bool
	// frozen holds the inputs that no gradient passes.
	frozen map[edge]bool
}

// edge is one node's use of a value.
type edge struct {
	reader *ir.Node
	value  ir.Value
}

// backward is one op's part in the reverse walk.
type backward struct {
	g      *Graph
	node   *ir.Node
	x      []Tensor
	y, dy  Tensor   // of the first output
	dys    []Tensor // of all outputs; zero where none arrives
	wanted []bool   // for each input
	again  bool     // the rule may use only ops that have rules themselves
}

// differentiate returns the gradient for each of xs, given y's, or the zero Tensor where none arrives.
func (g *Graph) differentiate(w walk, y, dy Tensor, xs []Tensor) []Tensor {
	defer func(before bool) { g.differentiating = before }(g.differentiating)
	g.differentiating = true

	varies := g.varyingValues(w, xs)
	arrived := map[ir.Value][]Tensor{y.v: {dy}}
	total := func(v ir.Value) Tensor {
		if len(arrived[v]) == 0 || !varies[v] {
			return Tensor{}
		}
		arrived[v] = []Tensor{g.sum(arrived[v])}
		return arrived[v][0]
	}

	for at := len(w.nodes) - 1; at >= 0; at-- { // an iterator's frame would pass for the user's line in errors
		n := w.nodes[at]
		inputs := g.gradientInputs(n)
		wanted := func(v ir.Value) bool { return varies[v] && !w.frozen[edge{n, v}] }
		if !slices.ContainsFunc(inputs, wanted) {
			continue
		}
		restore, first := g.in(ir.Compute, path.Join(w.scope, n.Name)), len(g.record.Nodes)
		b := backward{g: g, node: n, again: w.again}
		for i := range n.Outputs {
			b.dys = append(b.dys, total(n.Out(i)))
		}
		if slices.ContainsFunc(b.dys, func(dy Tensor) bool { return !dy.IsZero() }) && !zeroGradientOps[n.Op] {
			b.y, b.dy = Tensor{g, n.Out(0)}, b.dys[0]
			for _, in := range inputs {
				b.x, b.wanted = append(b.x, Tensor{g, in}), append(b.wanted, wanted(in))
			}
			for i, dx := range b.inputGradients() {
				if b.wanted[i] && !dx.IsZero() {
					arrived[inputs[i]] = append(arrived[inputs[i]], b.checkGradientShape(dx, b.x[i]))
				}
			}
		}
		for _, made := range g.record.Nodes[first:] {
			if g.gradientOf[made] = g.forwardNode(n); w.again {
				made.Source = n.Source
			}
		}
		restore()
	}
	gradients := make([]Tensor, len(xs))
	for i, x := range xs {
		restore := g.in(ir.Compute, path.Join(w.scope, x.v.Node.Name))
		gradients[i] = total(x.v)
		restore()
	}
	return gradients
}

// forwardNode returns the model's own node, in whose gradient n takes part, or else n.
func (g *Graph) forwardNode(n *ir.Node) *ir.Node { return cmp.Or(g.gradientOf[n], n) }

// viaSimplerOps differentiates the op as stock writes it, in simpler ops. It serves a rule whose own ops have no rules.
func (b backward) viaSimplerOps(stock func(x []Tensor) Tensor) []Tensor {
	g, first := b.g, len(b.g.record.Nodes)
	x := slices.Clone(b.x)
	var varying []Tensor
	for i := range x {
		if b.wanted[i] {
			x[i] = x[i].apply("Identity", nil) // two inputs may be one tensor
			varying = append(varying, x[i])
		}
	}
	y := stock(x)
	found := g.differentiate(walk{nodes: g.record.Nodes[first:], again: true}, y, b.dy, varying)
	dxs := make([]Tensor, len(x))
	for i := range x {
		if b.wanted[i] {
			dxs[i], found = found[0], found[1:]
		}
	}
	return dxs
}

// varyingValues finds the floating-point values that change smoothly with xs.
func (g *Graph) varyingValues(w walk, xs []Tensor) map[ir.Value]bool {
	varies := map[ir.Value]bool{}
	for _, x := range xs {
		varies[x.v] = true
	}
	for _, n := range w.nodes {
		passes := func(v ir.Value) bool { return varies[v] && !w.frozen[edge{n, v}] }
		if zeroGradientOps[n.Op] || !slices.ContainsFunc(g.gradientInputs(n), passes) {
			continue
		}
		for i, t := range n.Outputs {
			varies[n.Out(i)] = t.DType.IsFloat() || t.DType.Size() == 0 // an unusual type gets as far as its rule
		}
	}
	return varies
}

func (g *Graph) gradientInputs(n *ir.Node) []ir.Value {
	if custom, ok := g.custom[n]; ok {
		return custom.inputs
	}
	return n.Inputs
}

func (b backward) inputGradients() []Tensor {
	n := b.node
	if custom, ok := b.g.custom[n]; ok {
		if custom.ofAll != nil {
			return custom.ofAll(b.dys)
		}
		dxs := custom.rule(b.dy)
		if len(dxs) != len(b.x) {
			failAt(n.Source, "the gradient rule returns %d tensors for %d inputs", len(dxs), len(b.x))
		}
		return dxs
	}
	rule := rules[n.Op]
	if rule == nil {
		return b.libraryGradients()
	}
	if slices.ContainsFunc(b.dys[1:], func(dy Tensor) bool { return !dy.IsZero() }) {
		failAt(n.Source, "only the first output of %s has a gradient rule; use StopGradient on the others", n.Op)
	}
	return rule(b)
}

// libraryGradients falls back on libtensorflow's own rule for the op.
func (b backward) libraryGradients() []Tensor {
	g := b.g
	dys := make([]ir.Value, len(b.dys))
	for i, dy := range b.dys {
		dys[i] = dy.v
	}
	values, err := ir.Derive(b.node, dys, b.wanted, func(op string, attrs ir.Attrs, inputs ...ir.Value) *ir.Node {
		tensors := make([]Tensor, len(inputs))
		for i, in := range inputs {
			tensors[i] = Tensor{g, in}
		}
		return g.node(op, op, Attrs(attrs), tensors...)
	})
	if err != nil {
		b.failWithoutRule()
	}
	dxs := make([]Tensor, len(values))
	for i, v := range values {
		if v.Node != nil {
			dxs[i] = Tensor{g, v}
		} else if b.wanted[i] {
			b.failWithoutRule()
		}
	}
	return dxs
}

func (b backward) failWithoutRule() {
	if forward := b.g.gradientOf[b.node]; forward != nil {
		failAt(b.node.Source, "the gradient of %s cannot be differentiated again, since %s has no gradient rule; "+
			"write the layer in simpler ops, or use StopGradient on the result of Gradients", forward.Op, b.node.Op)
	}
	if b.again {
		failAt(b.node.Source, "%s has no gradient rule, but the Gradients at %s pass through it; "+
			"supply one with WithGradient, or use StopGradient", describeCall(b.node.Op, b.x), callSite())
	}
	failAt(b.node.Source, "%s has no gradient rule, but the loss depends on a parameter through it; "+
		"supply one with WithGradient, or use StopGradient",
		describeCall(b.node.Op, b.x))
}

// checkGradientShape checks a gradient against its tensor, and gives it that tensor's static shape.
func (b backward) checkGradientShape(dx, x Tensor) Tensor {
	ok := dx.g == b.g && dx.DType() == x.DType()
	if t := x.v.Type(); ok && !t.UnknownRank {
		ok = b.g.checker.Refine(dx.v, t.Shape) == nil
	}
	if !ok {
		failAt(b.node.Source, "the gradient rule of %s gives %v for an input that is %v", b.node.Op, dx, x)
	}
	return dx
}

// wantedGradients builds the wanted ones among the input gradients.
func (b backward) wantedGradients(builders ...func() Tensor) []Tensor {
	dxs := make([]Tensor, len(b.x))
	for i, build := range builders {
		if b.wanted[i] {
			dxs[i] = build()
		}
	}
	return dxs
}

// attrs returns those of the named attributes that the op has, for its gradient op.
func (b backward) attrs(names ...string) Attrs {
	attrs := Attrs{}
	for _, name := range names {
		if value := b.node.Attrs[name]; value != nil {
			attrs[name] = value
		}
	}
	return attrs
}
