// Package graphbuild is the language in which models are written.
//
// A [Model] is a function that builds a graph. It runs once for each [Mode], with variables
// shared by path. Whatever it declares is run and recorded, or the build fails and says why.
//
// Nothing here returns an error. A mistake stops the model function, and the engine call that
// was building it returns an error with the file and line of the mistake.
package graphbuild

import (
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Model builds a network in g and says how to train it.
type Model func(g *Graph) Spec

// Spec is what a model function returns.
type Spec struct {
	// Loss is a float32 scalar, a mean over the batch. With the graph's penalties added, it is
	// minimised and recorded as "loss". It may be left out in Predict mode.
	Loss Tensor
	// Optimizer is needed in Train mode only.
	Optimizer Optimizer
	// Outputs is what prediction returns.
	Outputs Named
	// ClipNorm, if not 0, scales the gradients down to that global norm, unless the run sets a limit of its own.
	ClipNorm float64
	// Objectives train some parameters on losses and with optimizers of their own. Loss and Optimizer train the rest. If none
	// are left, both are left out, and "loss" records the sum of the objectives. Each one's gradients are clipped on their own.
	Objectives []Objective
}

// Named holds tensors by name.
type Named map[string]Tensor

// Mode is what a graph is being built for.
type Mode int

// The modes, in the order in which a model is built for them.
const (
	Train   = Mode(program.Train)
	Eval    = Mode(program.Eval)
	Predict = Mode(program.Predict)
)

// String returns "train", "eval" or "predict".
func (m Mode) String() string { return program.Mode(m).String() }

// DType is a tensor's element type.
type DType = dtype.DType

// The element types. Variables are always Float32.
const (
	Float32 = dtype.Float32
	Float64 = dtype.Float64
	Int32   = dtype.Int32
	Int64   = dtype.Int64
	Uint8   = dtype.Uint8
	Bool    = dtype.Bool
)

// Batch stands for the number of examples in a shape, and for any dimension that is known only at run time.
const Batch = -1

// Graph is one mode's graph under construction. It is valid only while the model function runs.
type Graph struct {
	*build
	mode     Mode
	record   *ir.Graph
	checker  *ir.Checker
	out      *program.Program
	stage    ir.Stage
	finished bool

	scopes    []*Scope
	names     map[string]declaration
	variables []*Variable
	inputs    []input
	random    randomState
	declared  declarations
	custom    map[*ir.Node]customGradient
	changes   []*ir.Node // nodes that write to variables
	gate      *ir.Node

	unknownSizes unknownSizes
	suspects     []suspect
	intended     map[string]bool // lines of the model
}

// Mode returns what the graph is being built for.
func (g *Graph) Mode() Mode { return g.mode }

// Training reports whether the mode is Train.
func (g *Graph) Training() bool { return g.mode == Train }

// TotalSteps returns the number of steps planned for the run, or 0 if that is not known.
func (g *Graph) TotalSteps() int { return g.setting.TotalSteps }

// Plan describes a run as it was begun, for a model whose recipe follows the data. It stays the same when the run is
// resumed or extended. It is zero without a training set, and in a stored run that is older than plans.
type Plan struct {
	// Examples is the size of the training set, and BatchSize the most examples in a step.
	Examples, BatchSize int
	Epochs              int
}

// Plan returns the run's plan.
func (g *Graph) Plan() Plan { return Plan(g.setting.Plan) }

// Attrs holds an op's attributes. A value is a bool, int, int64, float32, float64, string
// or DType, or a slice of int, float64, string or DType.
type Attrs map[string]any

// Op adds any TensorFlow op and returns its outputs. Inputs follow the op's definition, with lists
// flattened; attributes that follow from them, such as T and N, are filled in. The op's name,
// attributes, types and shapes are checked here. Ops with side effects are refused, since they
// would break exact resume, and would not run unless something read their output.
func (g *Graph) Op(op string, attrs Attrs, inputs ...Tensor) []Tensor {
	if def, err := ir.OpDef(op); err == nil && (def.GetIsStateful() || len(def.GetOutputArg()) == 0) {
		g.Failf("%s has state or side effects; use State and Update for state, and Uniform or Normal for random draws", op)
	}
	if op == "DepthwiseConv2dNative" && attrs["padding"] == "EXPLICIT" {
		g.Failf("%s with EXPLICIT padding can abort TensorFlow; Pad the input and use VALID", op)
	}
	return g.outputsOf(g.node(op, op, attrs, inputs...))
}

// op adds a node and returns its first output.
func (g *Graph) op(op string, attrs Attrs, inputs ...Tensor) Tensor {
	return Tensor{g, g.node(op, op, attrs, inputs...).Out(0)}
}

func (g *Graph) node(name, op string, attrs Attrs, inputs ...Tensor) *ir.Node {
	values := make([]ir.Value, len(inputs))
	for i, in := range inputs {
		g.checkOwner(in)
		values[i] = in.v
	}
	n, err := g.record.Op(g.path(name), op, ir.Attrs(attrs), values...)
	if err == nil {
		err = g.checkNewNode(n)
	}
	if err != nil {
		g.Failf("%s: %s", describeCall(op, inputs), withoutNodeDump(err))
		return ir.Const(name, []float32{0}) // only a finished graph gets here
	}
	g.checkBroadcast(n)
	g.checkSizeAsFactor(n)
	return n
}

// checkNewNode finishes a node that was just added to the record.
func (g *Graph) checkNewNode(n *ir.Node) error {
	g.noteUse()
	n.Stage = g.stage
	if g.stage == ir.Compute && !g.differentiating {
		n.Source = callSite()
	}
	if err := g.checker.Check(n); err != nil {
		return err
	}
	if n.Op != "Const" && len(n.Outputs) > 0 && g.stage == ir.Compute {
		for _, s := range g.scopes {
			s.noteOutput(n)
		}
	}
	return nil
}

// checkOwner checks that t can be used in g.
func (g *Graph) checkOwner(t Tensor) {
	g.noteUse()
	if t.Graph() != g {
		g.Failf("a tensor of the %v graph is used in the %v graph; "+
			"the model function runs once for each mode, so keep no tensor between calls",
			t.g.mode, g.mode)
	}
}

// in directs new nodes to a stage and a path until the returned function is called.
func (g *Graph) in(stage ir.Stage, path string) (restore func()) {
	oldStage, oldScopes := g.stage, g.scopes
	g.stage, g.scopes = stage, []*Scope{{g: g, path: strings.TrimSuffix(path, "/")}}
	return func() { g.stage, g.scopes = oldStage, oldScopes }
}
