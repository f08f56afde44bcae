package passes

import (
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// The checkpoint keys of loss scaling. LossScale is also the tag of its scalar.
const (
	LossScale = "loss_scale"
	GoodSteps = "loss_scale/good_steps"
)

const lossScaleScope = ".loss_scale/"

// The first scale and the interval are Keras's.
const (
	firstScale, minScale, maxScale = 1 << 15, 1, 1 << 24
	growthInterval                 = 2000
)

// ScaleLoss multiplies the loss by a variable scale on the way to the gradients, so that small ones do
// not vanish in float16, and returns the variables that it adds.
//
// A step whose gradients overflow changes nothing but the step count, and halves the scale.
// After growthInterval good steps in a row, the scale doubles.
func ScaleLoss(p *program.Program) ([]program.Variable, error) {
	if slices.ContainsFunc(p.Variables, func(b program.Binding) bool { return b.Key == LossScale || b.Key == GoodSteps }) ||
		slices.ContainsFunc(p.Scalars, func(s program.Scalar) bool { return s.Tag == LossScale }) ||
		slices.ContainsFunc(p.Metrics, func(m program.Metric) bool { return m.Tag == LossScale }) {
		return nil, fmt.Errorf("training in float16 needs the name %q, which the model uses; choose another", LossScale)
	}
	g, step := p.Graph, p.Step
	b := &builder{graph: g, scope: lossScaleScope, stage: ir.Shared}
	scaleHandle, scale := b.variable(LossScale)
	goodHandle, good := b.variable(GoodSteps)
	if seed := g.Node(step.LossSeed); seed != nil {
		g.Replace(map[ir.Value]ir.Value{seed.Out(0): scale})
	}

	// Overflow is judged after the reduce stage, so that all devices and workers agree.
	var checks []ir.Value
	for _, r := range step.Reduced {
		if n := g.Node(r.Node); r.Kind == program.Gradient {
			b.stage = ir.Compute
			n.Inputs[0] = b.op("RealDiv", n.Inputs[0], scale)
			b.stage = ir.Apply
			checks = append(checks, b.op("All", b.op("IsFinite", b.op("Reshape", n.Out(0), b.ints(-1))), b.int(0)))
		}
	}
	finite := b.op("All", b.op("Pack", checks...), b.int(0))

	// At the lowest scale the fault is not ours. The step then goes ahead, so that the divergence shows.
	apply := b.op("LogicalOr", finite, b.op("LessEqual", scale, b.float(minScale)))
	taken := b.node("Switch", "Switch", nil, apply, apply).Out(1)
	gate := g.Node(step.Gate)
	gate.Control = append(gate.Control, b.op("Identity", taken).Node)

	zero := b.float(0)
	run := b.op("SelectV2", finite, b.op("AddV2", good, b.float(1)), zero)
	grow := b.op("GreaterEqual", run, b.float(growthInterval))
	factor := b.op("SelectV2", finite, b.op("SelectV2", grow, b.float(2), b.float(1)), b.float(0.5))
	next := b.op("Minimum", b.op("Maximum", b.op("Mul", scale, factor), b.float(minScale)), b.float(maxScale))
	target := g.Node(step.Target)
	for _, change := range [][]ir.Value{{scaleHandle, next}, {goodHandle, b.op("SelectV2", grow, zero, run)}} {
		assign := b.node("update", "AssignVariableOp", nil, change...)
		assign.Control = []*ir.Node{g.Node(step.Barrier)}
		target.Control = append(target.Control, assign)
	}

	b.stage = ir.Report
	merge := g.Node(ir.NodeName(step.Summary))
	merge.Inputs = append(merge.Inputs, b.op("ScalarSummary", b.constant(ir.Const("tag", []string{LossScale})), scale))
	merge.Set("N", len(merge.Inputs))
	if b.err != nil {
		return nil, b.err
	}
	prune(p)
	return []program.Variable{
		{Name: LossScale, Kind: program.Slot,
			DType: dtype.Float32, Init: func(values []float32) error { values[0] = firstScale; return nil }},
		{Name: GoodSteps, Kind: program.Slot, DType: dtype.Float32},
	}, nil
}
