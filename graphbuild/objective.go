package graphbuild

import (
	"cmp"
	"math"
	"path"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// Objective trains some of a model's parameters on a loss of their own, as each half of a GAN needs.
// All objectives of a step see the weights from before it.
type Objective struct {
	// Name starts the tags of the objective's loss and of what its optimizer records, as in "critic/loss" and
	// "critic/learning_rate". The optimizer's options, such as "lr", can be given for it alone as "critic-lr".
	Name string
	// OwnOptions keeps a plain "lr" and the like from this optimizer, where values that suit the others would ruin it.
	OwnOptions bool
	// Params holds patterns, as for [Variable.Matches]. Each must match a parameter, and none belongs to two objectives.
	Params []string
	// Loss is a Float32 scalar. The penalties that depend on the objective's parameters are added to it.
	Loss      Tensor
	Optimizer Optimizer
	// ClipNorm, if not 0, limits the norm of these gradients in place of the Spec's or the run's limit.
	ClipNorm float64
	// Turn, if given, says on which steps the objective is trained, counted from 1. Other steps skip its gradients and
	// leave its optimizer's state alone. For a run to resume exactly, it must depend on nothing else.
	Turn func(step int) bool
}

// objective is an Objective, or the Spec's own loss and optimizer, which have no name.
type objective struct {
	Objective
	params    []*Variable // frozen ones included
	gradients []reducedGradient
	turns     turns
}

// reducedGradient is a parameter's gradient for the whole batch. With ids, it has only those rows of the parameter.
type reducedGradient struct {
	param      *Variable
	value, ids Tensor
}

// tag returns the name under which the objective records something. A nil objective is the model itself.
func (o *objective) tag(name string) string {
	if o == nil || o.Name == "" {
		return name
	}
	return o.Name + "/" + name
}

func (o *objective) String() string {
	if o.Name == "" {
		return "the model's Spec"
	}
	return "the objective " + o.Name
}

// losses lists what the model minimises.
func (s Spec) losses() []Tensor {
	losses := []Tensor{s.Loss}
	for _, o := range s.Objectives {
		losses = append(losses, o.Loss)
	}
	return losses
}

// declareObjectives shares the parameters and the penalties out among the objectives, and records their losses.
func (g *Graph) declareObjectives(spec Spec) []*objective {
	own := &objective{Objective: Objective{Loss: spec.Loss, Optimizer: spec.Optimizer}}
	var named []*objective
	for _, o := range spec.Objectives {
		named = append(named, &objective{Objective: o})
		if !validName.MatchString(o.Name) {
			failAt(g.modelSite, "objective %d is named %q; it needs a name of letters, digits, '_', '-' and '.'", len(named), o.Name)
		}
	}
	all := named
	hasOwn := len(named) == 0 || !spec.Loss.IsZero() || spec.Optimizer != nil
	if hasOwn {
		all = slices.Insert(slices.Clone(named), 0, own)
	}
	for _, o := range all {
		g.checkLoss(o)
	}
	g.shareParams(named, own, hasOwn)

	defer g.in(ir.Compute, "penalties")()
	var unpenalized []Tensor
	unclaimed := slices.Clone(g.declared.penalties)
	for _, o := range named {
		unpenalized = append(unpenalized, o.Loss)
		penalties := slices.DeleteFunc(slices.Clone(g.declared.penalties), func(p Tensor) bool { return !g.dependsOn(p, o.params) })
		unclaimed = slices.DeleteFunc(unclaimed, func(p Tensor) bool {
			return slices.Contains(penalties, p) && !g.dependsOn(p, own.params)
		})
		o.Loss = g.penalized(o.Loss, penalties)
		if site, taken := g.declared.tags[o.tag(lossTag)]; taken {
			failAt(cmp.Or(site, g.modelSite), "the tag %q is recorded for %v; give each objective and scalar a name of its own",
				o.tag(lossTag), o)
		}
		g.Scalar(o.tag(lossTag), o.Loss)
	}
	if hasOwn {
		own.Loss = g.penalized(own.Loss, unclaimed)
	} else {
		own.Loss = g.penalized(g.sum(unpenalized), g.declared.penalties)
	}
	g.declared.scalars = slices.Insert(g.declared.scalars, 0, tagged{lossTag, own.Loss})
	return all
}

func (g *Graph) checkLoss(o *objective) {
	if loss := o.Loss; loss.g != g || loss.DType() != Float32 || loss.Rank() != 0 {
		whose := "the"
		if o.Name != "" {
			whose = o.String() + " in the"
		}
		failAt(g.modelSite, "the Loss of %s %v graph is %v; "+
			"it must be a Float32 scalar of that graph, such as a Mean over the batch", whose, g.mode, loss)
	}
	if g.Training() && o.Optimizer == nil {
		failAt(g.modelSite, "%v has no Optimizer", o)
	}
}

func (g *Graph) penalized(loss Tensor, penalties []Tensor) Tensor {
	if len(penalties) == 0 {
		return loss
	}
	return loss.Add(g.sum(penalties))
}

func (g *Graph) dependsOn(t Tensor, params []*Variable) bool {
	ancestors := g.ancestors(t)
	return slices.ContainsFunc(params, func(v *Variable) bool { return ancestors.Node(v.read.v.Node.Name) != nil })
}

// shareParams gives each parameter to the objective that names it, or else to own.
func (g *Graph) shareParams(named []*objective, own *objective, hasOwn bool) {
	params := g.Params()
	for _, v := range params {
		owner := own
		for _, o := range named {
			if !slices.ContainsFunc(o.Params, v.Matches) {
				continue
			}
			if owner != own {
				failAt(v.site, "the parameter %s belongs to both %v and %v, whose updates would undo each other's state; "+
					"give it to one, with the sum of the losses", v.Name(), owner, o)
			}
			owner = o
		}
		if owner == own && !hasOwn && !v.Frozen() && g.Training() {
			failAt(v.site, "no objective has the parameter %s, so it would never be trained; "+
				"add it to the Params of one, or Freeze it", v.Name())
		}
		owner.params = append(owner.params, v)
	}
	if !g.Training() || len(named) == 0 {
		return
	}
	for _, o := range named {
		if len(o.Params) == 0 {
			failAt(g.modelSite, "%v has no Params; list patterns of the parameters that it trains", o)
		}
		for _, pattern := range o.Params {
			if !slices.ContainsFunc(params, func(v *Variable) bool { return v.Matches(pattern) }) {
				failAt(g.modelSite, "%q, in the Params of %v, matches no parameter; the model's top level has %s",
					pattern, o, topLevelScopes(params))
			}
		}
	}
	if hasOwn && len(own.params) == 0 {
		failAt(g.modelSite, "the Objectives leave no parameter for the Spec's own Loss and Optimizer; leave those two out")
	}
}

// takeGradients differentiates the objective's loss, and passes the results through the reduce stage.
func (g *Graph) takeGradients(o *objective, w walk, seed Tensor) {
	var params []*Variable
	var reads []Tensor
	for _, v := range o.params {
		if !v.Frozen() {
			params, reads = append(params, v), append(reads, v.read)
		}
	}
	if len(params) == 0 {
		return
	}
	defer g.withObjective(o)()
	w.scope = path.Join("gradients", o.Name)
	defer g.in(ir.Compute, w.scope)()
	o.turns = g.declareTurns(o)
	for i, value := range g.differentiate(w, o.Loss, o.turns.whenComputed(seed), reads) {
		gradient := reducedGradient{param: params[i]}
		name := gradient.param.Name()
		if value.IsZero() {
			loss := "the loss"
			if o.Name != "" {
				loss += " of " + o.String()
			}
			failAt(gradient.param.site,
				"no gradient reaches the parameter %s, so it would never be trained; use it in %s, or Freeze it", name, loss)
		}
		if lookups := g.sparseLookups(o, gradient.param, value); lookups != nil {
			gradient.ids, gradient.value = g.reducedRows(gradient.param, lookups, o.turns)
		} else {
			value = o.turns.orZeros(value, func() Tensor { return g.ints(gradient.param.spec.Shape...) })
			gradient.value = g.reduced(name, value, program.Gradient)
			g.out.Step.Gradients[name] = gradient.value.v.String()
		}
		o.gradients = append(o.gradients, gradient)
	}
}

// withObjective makes o the objective whose optimizer is running, until the returned function is called.
func (g *Graph) withObjective(o *objective) (restore func()) {
	g.objective = o
	return func() { g.objective = nil }
}

// optimize clips the objective's gradients to the given norm, and lets its optimizer apply them.
func (g *Graph) optimize(o *objective, limit float64) {
	if len(o.gradients) == 0 {
		return
	}
	if !(o.ClipNorm >= 0) {
		failAt(g.modelSite, "%v has a ClipNorm of %v; it must be 0 or more", o, o.ClipNorm)
	}
	defer g.withObjective(o)()
	defer g.in(ir.Apply, path.Join("optimizer", o.Name))()
	defer o.turns.gateUpdates()()
	values := make([]Tensor, len(o.gradients))
	for i, gradient := range o.gradients {
		values[i] = o.turns.whenComputed(gradient.value)
	}
	if limit = cmp.Or(o.ClipNorm, limit); limit > 0 && !math.IsInf(limit, 1) {
		g.clip(values, limit)
	}
	gradients := make([]Gradient, len(values))
	for i, gradient := range o.gradients {
		gradients[i] = Gradient{Param: gradient.param, Value: values[i]}
		if !gradient.ids.IsZero() {
			gradients[i].Value = g.fromRows(gradient.param, o.turns.whenComputed(gradient.ids), values[i])
		}
	}
	o.Optimizer.Apply(g, gradients)
	for _, gradient := range o.gradients {
		if v := gradient.param; v.lastChange == nil {
			failAt(v.site, "the optimizer, a %T, does not update the parameter %s", o.Optimizer, v.Name())
		}
	}
}

// clip scales gradients down to a global norm.
func (g *Graph) clip(gradients []Tensor, limit float64) {
	defer g.in(ir.Apply, g.path("clip"))()
	halves := make([]Tensor, len(gradients))
	for i, gradient := range gradients {
		halves[i] = gradient.apply("L2Loss", nil)
	}
	norm := g.sum(halves).Scale(2).Sqrt()
	g.Scalar("gradient_norm", norm)
	factor := g.Float(limit).Div(norm.Maximum(g.Float(limit)))
	for i := range gradients {
		gradients[i] = gradients[i].Mul(factor)
	}
}
