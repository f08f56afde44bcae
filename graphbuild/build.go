package graphbuild

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// build holds what a model's three graphs share.
type build struct {
	setting         program.Setting
	modelSite       string
	trained         map[string]*Variable
	options         map[string]string
	freezeMatched   map[string]bool
	layers          []*Scope
	differentiating bool
	gradientOf      map[*ir.Node]*ir.Node // from each node of a gradient to the model's node
	madeFromRows    map[*ir.Node]bool     // the dense forms of sparse gradients
	objective       *objective            // whose optimizer is running
	askedForData    bool
	weighsClasses   bool
	noClasses       bool // Classes has answered 0
	warnings        []string
	misnested       *mistake
	lateUse         atomic.Pointer[mistake]
}

// Compile builds and audits the graph of each mode. It is for package engine: its types are internal, and may change.
func (model Model) Compile(setting program.Setting) (built *program.Model, err error) {
	if model == nil {
		return nil, errors.New("there is no model function")
	}
	if err := tf.Load(); err != nil {
		return nil, err
	}
	b := newBuild(model, setting)
	defer func() {
		if late := b.lateError(); late != nil {
			built, err = nil, late
		} else if m, ok := err.(mistake); ok && b.askedForData && len(setting.Fields) == 0 { //nolint:errorlint // never wrapped
			err = noData{m}
		}
	}()
	defer recoverMistake(&err)
	m := &program.Model{Tags: map[string]bool{}, UseAfterBuild: b.lateError}
	m.Train = b.graph(Train, model, func(g *Graph, spec Spec) {
		m.Structure = g.structure(spec)
		m.Layers = g.describeLayers(spec)
		m.ClipNorm = g.clipNorm(spec)
		g.finishTraining(spec)
		for tag := range g.declared.tags {
			m.Tags[tag] = true
		}
		for _, v := range g.variables {
			m.Variables = append(m.Variables, v.spec)
		}
	})
	m.Eval, m.Predict = b.graph(Eval, model, finishEvaluation), b.graph(Predict, model, func(*Graph, Spec) {})
	m.Options, m.Warnings = maps.Clone(b.options), b.warnings
	return m, b.checkOptionsRead()
}

// CompileForUse is Compile for a model that comes with its weights: it builds Predict, and Eval if that is asked for.
func (model Model) CompileForUse(setting program.Setting, evaluates bool) (built *program.Model, err error) {
	if err := tf.Load(); err != nil {
		return nil, err
	}
	defer recoverMistake(&err)
	b := newBuild(model, setting)
	b.trained = nil
	m := &program.Model{Predict: b.graph(Predict, model, func(*Graph, Spec) {})}
	if evaluates {
		m.Eval = b.graph(Eval, model, finishEvaluation)
	}
	return m, nil
}

func newBuild(model Model, setting program.Setting) *build {
	return &build{
		setting: setting, modelSite: definitionSite(model),
		trained: map[string]*Variable{}, options: map[string]string{}, freezeMatched: map[string]bool{},
		gradientOf: map[*ir.Node]*ir.Node{}, madeFromRows: map[*ir.Node]bool{},
	}
}

func finishEvaluation(g *Graph, spec Spec) {
	g.declareObjectives(spec)
	g.reportScalars()
	g.reportDetails()
}

// graph runs the model function for one mode, and lets complete add what the mode needs.
func (b *build) graph(mode Mode, model Model, complete func(*Graph, Spec)) *program.Program {
	g := &Graph{
		build: b, mode: mode, record: &ir.Graph{}, checker: &ir.Checker{}, stage: ir.Compute,
		names: map[string]declaration{}, custom: map[*ir.Node]customGradient{}, intended: map[string]bool{},
		random:   randomState{draws: map[string]int{}},
		declared: declarations{tags: map[string]string{lossTag: "", program.SettingsTag: ""}},
	}
	defer g.finish()
	g.out = &program.Program{Graph: g.record}
	if mode == Train {
		g.out.Step = &program.Step{Gradients: map[string]string{}}
	}
	g.engineVariable(program.Variable{Name: program.StepVariable, DType: Int64}, program.StepVariable)

	spec := model(g)
	if len(g.scopes) > 0 {
		open := g.scopes[len(g.scopes)-1]
		failAt(open.site, "scope %s is never left; write `defer g.Enter(name).Leave()`", open.path)
	}
	if b.misnested != nil {
		panic(*b.misnested)
	}
	g.settleFreezing()
	g.declareOutputs(spec.Outputs)
	complete(g, spec)
	g.prune()
	if mode == Train {
		g.checkPaddingIsMasked()
		g.out.Step.ComparesExamples = g.comparisonOfExamples()
	}
	g.refuseSuspects()
	return g.out
}

const lossTag = "loss"

func (g *Graph) declareOutputs(outputs Named) {
	defer g.in(ir.Compute, "outputs")()
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		t := outputs[name]
		if t.g != g || !validName.MatchString(name) {
			failAt(g.modelSite, "output %q must be a tensor of the %v graph, named with letters, digits, '_', '-' and '.'",
				name, g.mode)
		}
		g.out.Outputs = append(g.out.Outputs, program.Port{
			Name: name, Tensor: t.fetchName(name), DType: t.DType(), Shape: t.Shape(),
		})
	}
}

// prune drops what nothing needs, such as the labels in the predict graph.
func (g *Graph) prune() {
	offset := g.out.Offset
	g.out.Offset = ""
	g.record.Prune(g.out.Keep())
	present := func(tensor string) bool { return g.record.Node(ir.NodeName(tensor)) != nil }
	if present(offset) {
		g.out.Offset = offset
	}
	for _, in := range g.inputs {
		if name := in.fed.v.String(); present(name) {
			g.out.Inputs = append(g.out.Inputs, program.Port{
				Name: in.name, Tensor: name, DType: in.fed.DType(), Shape: in.fed.Shape(),
			})
		}
	}
	g.out.Variables = slices.DeleteFunc(g.out.Variables, func(b program.Binding) bool { return !present(b.Node) })
}

// ancestors returns the part of the graph that computes the tensors. It passes over any that are not of g.
func (g *Graph) ancestors(tensors ...Tensor) *ir.Graph {
	keep := map[string]bool{}
	for _, t := range tensors {
		if t.g == g {
			keep[t.v.Node.Name] = true
		}
	}
	part := g.record.Clone()
	part.Prune(keep)
	return part
}

// structure hashes the arithmetic that leads to the loss, so that a resumed run can tell that the model's code has changed.
func (g *Graph) structure(spec Spec) string {
	forward := g.ancestors(append(spec.losses(), g.declared.penalties...)...)
	position := map[*ir.Node]int{}
	hash := sha256.New()
	for i, n := range forward.Nodes {
		position[n] = i
		text := fmt.Append(nil, n.Op)
		for _, in := range n.Inputs {
			text = fmt.Append(text, " ", position[in.Node], ":", in.Index)
		}
		for _, name := range slices.Sorted(maps.Keys(n.Attrs)) {
			if ir.IsCompositeAttr(name) { // these name nodes, and change no arithmetic
				continue
			}
			value, _ := ir.Marshal(n.Attrs[name]) // the checker has serialized it before
			text = fmt.Appendf(text, " %s=%x", name, value)
		}
		hash.Write(append(text, '\n'))
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

func (b *build) matchFreeze(name string) bool {
	frozen := false
	for _, pattern := range b.setting.Freeze {
		if pattern != "" && program.Matches(pattern, name) {
			b.freezeMatched[pattern], frozen = true, true
		}
	}
	return frozen
}

func (b *build) checkOptionsRead() error {
	if b.setting.ClassWeights != nil && !b.weighsClasses {
		return program.BadOption("balance", true, "this model does not weight its classes; its loss must take Graph.ClassWeights")
	}
	for _, name := range slices.Sorted(maps.Keys(b.setting.Options)) {
		if _, read := b.options[name]; !read {
			known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(b.options)), ", "), "none")
			return program.BadOption(name, b.setting.Options[name], "this model and its optimizer do not use it; they use "+known)
		}
	}
	return nil
}
