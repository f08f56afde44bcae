package graphbuild

import (
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// Optimizer turns gradients into updates. Package opt has the usual ones.
type Optimizer interface {
	// Apply must change every parameter that it is given, through Update or ApplyOp.
	Apply(g *Graph, gradients []Gradient)
}

// Gradient is the gradient of the loss for one parameter, over the whole batch.
type Gradient struct {
	Param *Variable
	Value Tensor
}

// Params returns the parameters declared so far, frozen ones included. The optimizer of an [Objective] gets only its own.
func (g *Graph) Params() []*Variable {
	if g.objective != nil && g.stage == ir.Apply {
		return slices.Clone(g.objective.params)
	}
	return slices.DeleteFunc(slices.Clone(g.variables), func(v *Variable) bool { return v.spec.Kind != program.Param })
}

// Slot declares an optimizer's own variable of v's shape, such as its momentum, stored as "<v's path>/<name>".
func (v *Variable) Slot(name string, init Initializer) *Variable {
	g := v.g
	g.checkName(name)
	if g.stage != ir.Apply || init == nil {
		g.Failf("only an optimizer can declare the slot %q, and it needs an Initializer", name)
	}
	spec := program.Variable{Name: v.Name() + "/" + name, DType: Float32, Shape: v.spec.Shape}
	spec.Init = g.initializer(spec, init)
	return g.engineVariable(spec, "optimizer/"+spec.Name)
}

// ApplyOp changes v in place, for an optimizer, with an op such as ResourceApplyAdam whose inputs are
// v, then the slots, then args. Several calls on one variable run in the order given.
func (v *Variable) ApplyOp(op string, attrs Attrs, slots []*Variable, args ...Tensor) {
	if v.g.stage != ir.Apply {
		v.g.Failf("only an optimizer can apply %s to %s; a model uses State and Update", op, v.Name())
	}
	inputs := []Tensor{v.handle}
	for _, slot := range slots {
		inputs = append(inputs, slot.handle)
	}
	n := v.change(op, attrs, append(inputs, args...)...)
	for _, slot := range slots {
		if slot.lastChange != nil && !slices.Contains(n.Control, slot.lastChange) {
			n.Control = append(n.Control, slot.lastChange)
		}
		slot.lastChange = n
	}
}

// Matches reports whether a pattern selects the variable. In a pattern, * stands for any text,
// and a scope's path selects all that is inside it: "stage1", "stage*" and "*/bias" are patterns.
func (v *Variable) Matches(pattern string) bool { return program.Matches(pattern, v.Name()) }

// PerStep returns a Float32 scalar that Go computes for each step, counted from 1, such as the weight of
// a loss that is phased in. Evaluation and prediction see the value of the last step.
// The optimizer of an [Objective] that takes turns is given the count of those instead, as Adam's bias correction needs.
func (g *Graph) PerStep(name string, value func(step int) float64) Tensor {
	if value != nil {
		value = g.objective.byOwnUpdates(value)
	}
	return g.perStep(name, program.Fed{Value: value})
}

// Rate is PerStep for a learning rate, which the engine lowers further when it reduces on a plateau.
// It always follows the run's steps.
func (g *Graph) Rate(name string, value func(step int) float64) Tensor {
	return g.perStep(name, program.Fed{Value: value, IsRate: true})
}

func (g *Graph) perStep(name string, fed program.Fed) Tensor {
	if fed.Value == nil {
		g.Failf("%q has no function to compute it", name)
	}
	var kept *Variable
	if g.stage == ir.Compute { // stored graphs have no Go code, so they read the value from a variable
		kept = g.State(name, Zeros)
		if !g.Training() {
			return kept.read
		}
		kept.spec.Frozen = false
		kept.spec.Init = func(values []float32) error { values[0] = float32(fed.Value(1)); return nil }
	} else if g.checkName(name); !g.Training() {
		g.Failf("a metric cannot declare %q; declare it in the model function", name)
	}
	t := g.feed(g.objective.tag(name), fed)
	if kept != nil {
		kept.Update(t)
	}
	return t
}

func (g *Graph) feed(name string, fed program.Fed) Tensor {
	// At the top level, like the step. TensorBoard sets gradients and optimizer aside only in a graph of 15 groups or more.
	defer g.in(ir.Shared, "schedule")()
	t := Tensor{g, g.node(name, "Placeholder", Attrs{"dtype": Float32, "shape": []int{}}).Out(0)}
	fed.Tensor = t.v.String()
	g.out.Step.Fed = append(g.out.Step.Fed, fed)
	return t
}

// Zero asks for 0 in a field where 0 itself means the default, such as an Adam's Beta1, a Group's RateScale
// or a BatchNorm's Momentum. It is the smallest positive float64, which is exactly 0 in a graph.
const Zero = math.SmallestNonzeroFloat64
