package graphbuild

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

const averageSlot = "moving_average"

// finishTraining turns the model's graph into a whole step: compute, reduce, apply and report.
func (g *Graph) finishTraining(spec Spec) {
	objectives := g.declareObjectives(spec)
	modelVariables := slices.DeleteFunc(slices.Clone(g.variables), func(v *Variable) bool { return v.spec.Kind == program.Slot })
	g.auditFreeze(modelVariables)
	g.takeAllGradients(objectives)
	nextStates := g.stateUpdates(modelVariables)

	for i, s := range g.declared.scalars {
		g.declared.scalars[i].value = g.reducedScalar(nodeNameFor(s.tag), s.value)
	}
	for i, m := range g.declared.metrics {
		if m.kind == program.ScalarMetric {
			g.declared.metrics[i].value = g.reduced(nodeNameFor(m.tag), m.value, program.Sum)
		}
	}
	g.declareDefaultDetails(objectives)

	defer g.in(ir.Apply, "optimizer")()
	barrier := g.node("barrier", "NoOp", nil)
	g.gate = g.node("gate", "NoOp", nil)
	g.gate.Control = []*ir.Node{barrier}
	for _, v := range modelVariables {
		if next, ok := nextStates[v]; ok {
			v.Update(g.reduced(v.Name(), next, program.StateUpdate))
		}
	}
	for _, o := range objectives {
		g.optimize(o, g.clipNorm(spec))
	}
	g.auditSlots()
	g.addMovingAverages(modelVariables)
	g.reportScalars()
	g.reportDetails()
	g.addStepTarget(barrier)
}

func (g *Graph) auditFreeze(variables []*Variable) {
	for _, pattern := range g.setting.Freeze {
		if !g.freezeMatched[pattern] {
			panic(&program.OptionError{Name: "freeze", Value: pattern,
				Reason: "it matches no variable; the model's top level has " + topLevelScopes(variables)})
		}
	}
}

// topLevelScopes lists the first parts of the variables' paths.
func topLevelScopes(variables []*Variable) string {
	var layers []string
	for _, v := range variables {
		top, _, _ := strings.Cut(v.Name(), "/")
		layers = append(layers, top)
	}
	return strings.Join(slices.Compact(layers), ", ")
}

func (g *Graph) takeAllGradients(objectives []*objective) {
	if !slices.ContainsFunc(g.Params(), func(v *Variable) bool { return !v.Frozen() }) {
		if len(g.setting.Freeze) > 0 {
			panic(program.BadOption("freeze", strings.Join(g.setting.Freeze, ","), "it leaves no parameter to train"))
		}
		failAt(g.modelSite, "the model has no parameter to train; declare one with Param, or freeze less")
	}
	defer g.in(ir.Compute, "gradients")()
	w := walk{nodes: g.record.Nodes, frozen: g.frozenReads()}
	seed := g.constant(ir.Const("seed", []float32{1}))
	g.out.Step.LossSeed = seed.v.Node.Name
	for _, o := range objectives {
		g.takeGradients(o, w, seed)
	}
}

func (g *Graph) stateUpdates(variables []*Variable) map[*Variable]Tensor {
	next := map[*Variable]Tensor{}
	for _, v := range variables {
		if v.spec.Kind != program.State || v.Frozen() {
			continue
		}
		updates, uses := v.unfrozenUpdates()
		if len(updates) != uses {
			failAt(v.site, "the state %s is never updated; call its Update in Train mode, once for each use, or Freeze it",
				v.Name())
		}
		restore := g.in(ir.Compute, v.Name())
		if next[v] = g.sum(updates); uses > 1 {
			next[v] = next[v].Scale(1 / float64(uses))
		}
		restore()
	}
	return next
}

// reduced passes a result of the compute stage through the reduce stage.
func (g *Graph) reduced(name string, t Tensor, kind program.ReduceKind) Tensor {
	defer g.in(ir.Reduce, "optimizer/reduce")()
	n := g.node(name, "Identity", nil, t)
	g.out.Step.Reduced = append(g.out.Step.Reduced, program.Reduced{Node: n.Name, Kind: kind})
	return Tensor{g, n.Out(0)}
}

func (g *Graph) declareDefaultDetails(objectives []*objective) {
	defer g.in(ir.Apply, "summaries")()
	for _, o := range objectives {
		for _, gradient := range o.gradients {
			weights := gradient.param.read
			if !gradient.ids.IsZero() {
				weights = weights.Gather(gradient.ids)
			}
			g.Histogram("weights/"+gradient.param.Name(), weights)
			g.Histogram("gradients/"+gradient.param.Name(), gradient.value)
		}
	}
	for _, in := range g.inputs {
		if in.name == "image" && isImages(in.fed) {
			g.Image("inputs", in.fed)
		}
	}
}

// clipNorm returns 0 for no limit.
func (g *Graph) clipNorm(spec Spec) float64 {
	if !(spec.ClipNorm >= 0) {
		failAt(g.modelSite, "the model's Spec has a ClipNorm of %v; it must be 0 or more", spec.ClipNorm)
	}
	if limit := cmp.Or(g.setting.ClipNorm, spec.ClipNorm); !math.IsInf(limit, 1) {
		return limit
	}
	return 0
}

func (g *Graph) auditSlots() {
	for _, v := range g.variables {
		if v.spec.Kind == program.Slot && v.lastChange == nil && v.Name() != program.StepVariable {
			failAt(v.site, "the optimizer never updates its slot %s", v.Name())
		}
	}
}

// addMovingAverages keeps a moving average of each variable's value after the step.
func (g *Graph) addMovingAverages(variables []*Variable) {
	decay := g.setting.EMA
	if decay == 0 {
		return
	}
	// Early on the decay is lower, or the average would be mostly the random initial weights.
	share := g.PerStep("average_share", func(step int) float64 { return 1 - min(decay, float64(1+step)/float64(10+step)) })
	for _, v := range variables {
		if v.Frozen() {
			continue
		}
		name := v.Name() + "/" + averageSlot
		average := g.engineVariable(program.Variable{
			Name: name, DType: Float32, Shape: v.spec.Shape, AverageOf: v.Name(),
		}, "optimizer/"+name)
		restore := g.in(ir.Apply, "optimizer/"+name)
		after := v.handle.apply("ReadVariableOp", Attrs{"dtype": Float32})
		after.v.Node.Control = []*ir.Node{v.lastChange}
		average.ApplyOp("AssignAddVariableOp", nil, nil, after.Sub(average.read).Mul(share))
		restore()
	}
}

// addStepTarget closes the step: the barrier orders all reads before all writes, and one target runs every write.
func (g *Graph) addStepTarget(barrier *ir.Node) {
	step := g.out.Step
	consumers := g.record.Consumers()
	for _, v := range g.variables {
		if len(consumers[v.read.v]) > 0 {
			barrier.Control = append(barrier.Control, v.read.v.Node)
		}
	}
	// Waiting for the gradients too lets the weights change in place: nothing holds their old values any more.
	for _, r := range step.Reduced {
		barrier.Control = append(barrier.Control, g.record.Node(r.Node))
	}
	counter := g.names[program.StepVariable].variable
	count := g.node("count_step", "AssignAddVariableOp", nil, counter.handle, Const(g, []int64{1}))
	count.Control = []*ir.Node{barrier}
	target := g.node("step", "NoOp", nil)
	target.Control = append(slices.Clone(g.changes), count)
	step.Target, step.Barrier, step.Gate = target.Name, barrier.Name, g.gate.Name
}
