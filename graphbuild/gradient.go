package graphbuild

import (
	"path"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

type customGradient struct {
	inputs []ir.Value
	rule   func(dy Tensor) []Tensor
}

// WithGradient returns t with a gradient rule of your own. Gradients skip the ops that computed t.
// Instead, rule gets the gradient of the result and returns one for each of inputs, or the zero Tensor for none.
func (t Tensor) WithGradient(inputs []Tensor, rule func(dy Tensor) []Tensor) Tensor {
	g := t.Graph()
	y := t.apply("Identity", nil)
	custom := customGradient{rule: rule}
	for _, in := range inputs {
		g.own(in)
		custom.inputs = append(custom.inputs, in.v)
	}
	if rule == nil {
		g.Failf("WithGradient needs a rule; use StopGradient for no gradient")
	}
	g.custom[y.v.Node] = custom
	return y
}

// backward is one op's part in the reverse walk.
type backward struct {
	g      *Graph
	node   *ir.Node
	x      []Tensor
	y, dy  Tensor   // of the first output
	dys    []Tensor // of all outputs; zero where none arrives
	wanted []bool   // for each input
}

// differentiate returns the gradient of loss for each of xs, or the zero Tensor where none arrives.
func (g *Graph) differentiate(loss Tensor, xs []Tensor) []Tensor {
	g.differentiating = true
	defer func() { g.differentiating = false }()
	defer g.in(ir.Compute, "gradients")()

	forward := slices.Clone(g.record.Nodes)
	varies := g.varyingValues(forward, xs)
	seed := g.constant(ir.Const("seed", []float32{1}))
	g.out.Step.LossSeed = seed.v.Node.Name
	arrived := map[ir.Value][]Tensor{loss.v: {seed}}
	total := func(v ir.Value) Tensor {
		if len(arrived[v]) == 0 || !varies[v] {
			return Tensor{}
		}
		return g.sum(arrived[v])
	}

	for _, n := range slices.Backward(forward) {
		inputs := g.gradientInputs(n)
		if !slices.ContainsFunc(inputs, func(v ir.Value) bool { return varies[v] }) {
			continue
		}
		restore := g.in(ir.Compute, path.Join("gradients", n.Name))
		b := backward{g: g, node: n}
		for i := range n.Outputs {
			b.dys = append(b.dys, total(n.Out(i)))
		}
		if slices.ContainsFunc(b.dys, func(dy Tensor) bool { return !dy.IsZero() }) {
			b.y, b.dy = Tensor{g, n.Out(0)}, b.dys[0]
			for _, in := range inputs {
				b.x, b.wanted = append(b.x, Tensor{g, in}), append(b.wanted, varies[in])
			}
			for i, dx := range b.inputGradients() {
				if b.wanted[i] && !dx.IsZero() {
					arrived[inputs[i]] = append(arrived[inputs[i]], b.checkGradientShape(dx, b.x[i]))
				}
			}
		}
		restore()
	}
	gradients := make([]Tensor, len(xs))
	for i, x := range xs {
		restore := g.in(ir.Compute, path.Join("gradients", x.v.Node.Name))
		gradients[i] = total(x.v)
		restore()
	}
	return gradients
}

// varyingValues finds the floating-point values that change smoothly with xs.
func (g *Graph) varyingValues(nodes []*ir.Node, xs []Tensor) map[ir.Value]bool {
	varies := map[ir.Value]bool{}
	for _, x := range xs {
		varies[x.v] = true
	}
	for _, n := range nodes {
		if zeroGradientOps[n.Op] || !slices.ContainsFunc(g.gradientInputs(n), func(v ir.Value) bool { return varies[v] }) {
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
