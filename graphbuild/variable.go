package graphbuild

import (
	"math/rand/v2"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// maxElements is the size limit of one variable: 8 GiB, and what TensorFlow's 32-bit indexing covers.
const maxElements = 1<<31 - 1

// Initializer fills in a variable's first values, in row-major order. They start as zeros.
// The random source depends only on the run's seed and the variable's path.
type Initializer func(values []float32, shape []int, random *rand.Rand)

// Zeros is the Initializer for all zeros.
func Zeros(values []float32, _ []int, _ *rand.Rand) { clear(values) }

// Ones is the Initializer for all ones.
func Ones(values []float32, _ []int, _ *rand.Rand) {
	for i := range values {
		values[i] = 1
	}
}

// Variable is a Float32 tensor that lasts from step to step and is saved in checkpoints.
type Variable struct {
	g            *Graph
	spec         program.Variable
	site         string
	handle, read Tensor
	uses         []use    // one, or more in a shared scope
	frozenIn     []*Scope // the uses of shared scopes in which Freeze was called
	updates      []update // declared by the model, and applied after the reduce stage
	lastChange   *ir.Node
}

// Param declares a variable that the optimizer trains. Unless it is frozen, a gradient must reach it.
func (g *Graph) Param(name string, init Initializer, shape ...int) *Variable {
	return g.declare(name, program.Param, init, shape)
}

// State declares a variable that the model itself changes. Unless it is frozen, it needs exactly one Update.
func (g *Graph) State(name string, init Initializer, shape ...int) *Variable {
	return g.declare(name, program.State, init, shape)
}

// RequireWeights declares that the variables so far that match a pattern, as in [Variable.Matches], are of no use at random.
// A run is refused unless engine.Config's Pretrained or InitFrom gives them their first values.
func (g *Graph) RequireWeights(pattern string) {
	for _, v := range g.variables {
		v.spec.Required = v.spec.Required || v.Matches(pattern)
	}
}

func (g *Graph) declare(name string, kind program.VariableKind, init Initializer, shape []int) *Variable {
	spec := program.Variable{Name: g.path(name), Kind: kind, DType: Float32, Shape: slices.Clone(shape)}
	if g.stage != ir.Compute {
		g.Failf("an optimizer or a metric cannot declare %q; optimizers keep their state in a Slot", name)
	}
	if v := g.names[spec.Name].variable; v != nil && g.Reusing() {
		g.checkSame(v.spec, spec, "its first use")
		v.uses = append(v.uses, slices.Clone(g.scopes))
		return v
	}
	if g.Reusing() {
		g.Failf("variable %q is new, but every use of a shared scope must declare the same variables", spec.Name)
	}
	size := 1
	for _, d := range shape {
		if d < 1 || d > maxElements/size {
			g.Failf("variable %q has shape %s; sizes must be fixed and positive, with at most %d elements in all",
				spec.Name, formatShape(shape), maxElements)
		}
		size *= max(d, 1)
	}
	if init == nil {
		g.Failf("variable %q has no Initializer", spec.Name)
	}
	spec.Frozen = g.matchFreeze(spec.Name)
	spec.Init = g.initializer(spec, init)
	v := &Variable{g: g, spec: spec, site: callSite(), uses: []use{slices.Clone(g.scopes)}}
	g.claim(name, declaration{variable: v})
	return g.addVariableNodes(v, spec.Name)
}

func (g *Graph) initializer(spec program.Variable, init Initializer) func([]float32) error {
	seed := g.setting.Seed
	return func(values []float32) (err error) {
		defer recoverMistake(&err)
		init(values, slices.Clone(spec.Shape), randomSource(seed, spec.Name))
		return nil
	}
}

func (g *Graph) checkSame(first, again program.Variable, where string) {
	if first.Kind != again.Kind || !slices.Equal(first.Shape, again.Shape) {
		g.Failf("variable %q is a %s of shape %s here, but a %s of shape %s in %s",
			first.Name, again.Kind, formatShape(again.Shape), first.Kind, formatShape(first.Shape), where)
	}
}

// addVariableNodes adds v's nodes, under the given node name. Graphs share a variable through its key.
func (g *Graph) addVariableNodes(v *Variable, nodeName string) *Variable {
	key := v.spec.Name
	if g.Training() {
		g.trained[key] = v
	} else if g.trained != nil { // which it is unless there is no train graph
		trained := g.trained[key]
		if trained == nil {
			g.Failf("variable %q exists in the %v graph but not in the train graph, so it would never be trained", key, g.mode)
		} else {
			g.checkSame(trained.spec, v.spec, "the train graph")
		}
		if average := g.trained[key+"/"+averageSlot]; average != nil && average.spec.AverageOf == key {
			key = average.spec.Name
		}
	}
	defer g.in(ir.Shared, "")()
	attrs := Attrs{"dtype": v.spec.DType, "shape": v.spec.Shape, "shared_name": key}
	v.handle = Tensor{g, g.node(nodeName, "VarHandleOp", attrs).Out(0)}
	v.read = Tensor{g, g.node(nodeName+"/read", "ReadVariableOp", Attrs{"dtype": v.spec.DType}, v.handle).Out(0)}
	g.variables = append(g.variables, v)
	g.out.Variables = append(g.out.Variables, program.Binding{
		Key: key, Node: v.handle.v.Node.Name, DType: v.spec.DType, Shape: v.spec.Shape,
	})
	return v
}

// engineVariable declares a variable that belongs to the optimizer or the engine.
func (g *Graph) engineVariable(spec program.Variable, nodeName string) *Variable {
	if first, taken := g.names[spec.Name]; taken {
		g.Failf("the name %q is already used%s", spec.Name, usedAt(first.site))
	}
	spec.Kind = program.Slot
	v := &Variable{g: g, spec: spec, site: callSite()}
	g.names[spec.Name] = declaration{site: v.site, variable: v}
	return g.addVariableNodes(v, nodeName)
}

// Name returns the variable's path, which is also its key in checkpoints.
func (v *Variable) Name() string { return v.spec.Name }

// Value returns the value from before the step, wherever in the model it is used.
func (v *Variable) Value() Tensor { return v.read }

// Update declares the variable's next value. It is assigned on every training step, and never in
// evaluation or prediction, or if the variable is frozen. When a batch is split among devices,
// workers or accumulated parts, the variable gets the mean of their updates.
//
// A model updates its states. An [Optimizer] updates parameters and their slots.
func (v *Variable) Update(next Tensor) {
	g := v.g
	g.checkOwner(next)
	if next.DType() != Float32 || !slices.Equal(next.Shape(), v.spec.Shape) {
		g.Failf("%s is %v, but its update is %v", v.Name(), v.read, next)
	}
	switch {
	case g.stage == ir.Apply && v.lastChange != nil, g.stage == ir.Compute && len(v.updates) == len(v.uses):
		g.Failf("%s is updated twice in one step; combine the updates into one", v.Name())
	case g.stage == ir.Apply:
		v.change("AssignVariableOp", nil, v.handle, next)
	case g.stage != ir.Compute:
		g.Failf("a metric cannot update %s", v.Name())
	case v.spec.Kind != program.State:
		g.Failf("%s is a Param, which only the optimizer changes; declare it with State to update it yourself", v.Name())
	default:
		v.updates = append(v.updates, update{next, slices.Clone(g.scopes)})
	}
}

// change adds a node that writes to v, after every read and after v's earlier changes.
func (v *Variable) change(op string, attrs Attrs, inputs ...Tensor) *ir.Node {
	g := v.g
	defer g.in(ir.Apply, "optimizer/"+v.Name())()
	n := g.node(op, op, attrs, inputs...)
	n.Control = []*ir.Node{g.gate}
	if v.lastChange != nil {
		n.Control = append(n.Control, v.lastChange)
	}
	v.lastChange = n
	g.changes = append(g.changes, n)
	return n
}
