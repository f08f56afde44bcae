package graphbuild

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// turns lets an objective sit steps out. A Switch makes its result dead on the side not taken, TensorFlow skips all that
// depends on a dead tensor, and a Merge passes on whichever of its inputs lives. The zero value is an objective that always runs.
type turns struct {
	// taken and computed are Bool scalars. Gradients are also computed for a step that records their histograms.
	taken, computed Tensor
}

// firstTurnWithin is how long a run of unknown length may wait for an objective's first turn.
const firstTurnWithin = 1 << 20

func (g *Graph) declareTurns(o *objective) turns {
	if o.Turn == nil {
		return turns{}
	}
	for step, last := 1, max(g.TotalSteps(), firstTurnWithin); !o.Turn(step); step++ {
		if step == last {
			failAt(g.modelSite, "%v has no Turn in %d steps, so it would never be trained", o, last)
		}
	}
	fed := program.Fed{Value: func(step int) float64 {
		if o.Turn(step) {
			return 1
		}
		return 0
	}}
	defer g.in(ir.Shared, "schedule")()
	taken := g.feed(o.tag("turn"), fed).Greater(g.Float(0))
	fed.OneForDetails = true
	return turns{taken, g.feed(o.tag("computed"), fed).Greater(g.Float(0))}
}

// byOwnUpdates turns a function of the objective's own number of updates into one of the run's step.
func (o *objective) byOwnUpdates(value func(step int) float64) func(step int) float64 {
	if o == nil || o.Turn == nil {
		return value
	}
	var upTo, count int
	return func(step int) float64 {
		if step < upTo {
			upTo, count = 0, 0
		}
		for ; upTo < step; upTo++ {
			if o.Turn(upTo + 1) {
				count++
			}
		}
		return value(max(count, 1))
	}
}

// branch returns t as it is if the condition is false, and as it is if it is true. One of the two is dead.
func branch(t, condition Tensor) (ifFalse, ifTrue Tensor) {
	n := t.g.node("Switch", "Switch", nil, t, condition)
	return Tensor{t.g, n.Out(0)}, Tensor{t.g, n.Out(1)}
}

// whenComputed returns t, which is dead on the steps that skip the gradients.
func (s turns) whenComputed(t Tensor) Tensor {
	if s.taken.IsZero() {
		return t
	}
	_, t = branch(t, s.computed)
	return t
}

// orZeros returns a gradient that lives on every step, as the reduce stage needs.
func (s turns) orZeros(gradient Tensor, shape func() Tensor) Tensor {
	if s.taken.IsZero() {
		return gradient
	}
	zero, _ := branch(gradient.g.Float(0), s.computed)
	merged := gradient.apply("Merge", nil, shape().apply("Fill", nil, zero))
	return merged.Reshape(gradient.Shape()...)
}

// gateUpdates makes the updates that are declared until the returned function is called wait for their turn.
func (s turns) gateUpdates() (finish func()) {
	if s.taken.IsZero() {
		return func() {}
	}
	g := s.taken.g
	gate, first := g.gate, len(g.declared.scalars)
	_, taken := branch(s.taken, s.taken)
	g.gate = g.node("gate", "NoOp", nil)
	g.gate.Control = []*ir.Node{gate, taken.apply("Identity", nil).v.Node}
	return func() {
		for i, scalar := range g.declared.scalars[first:] {
			if s.mayBeDead(scalar.value.v.Node, map[*ir.Node]bool{}) {
				g.declared.scalars[first+i].value = s.ofLastTurn(scalar)
			}
		}
		g.gate = gate
	}
}

func (s turns) mayBeDead(n *ir.Node, seen map[*ir.Node]bool) bool {
	if n.Stage != ir.Apply || seen[n] {
		return false
	}
	seen[n] = true
	return n.Op == "Switch" || slices.ContainsFunc(n.Inputs, func(in ir.Value) bool { return s.mayBeDead(in.Node, seen) })
}

// ofLastTurn keeps a scalar that is made from the gradients, such as their norm, for the steps that have none.
func (s turns) ofLastTurn(scalar tagged) Tensor {
	g, name := s.taken.g, "last_turn/"+nodeNameFor(scalar.tag)
	kept := g.engineVariable(program.Variable{Name: name, DType: Float32}, "optimizer/"+name)
	kept.Update(scalar.value)
	_, now := branch(scalar.value, s.taken)
	before, _ := branch(kept.read, s.taken)
	return now.apply("Merge", nil, before)
}
