package passes

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// LaunchOp runs a function as one XLA program, which it compiles for each new set of shapes. That takes the attribute
// which Python's tf.function(jit_compile=True) sets, and so Keras.
const LaunchOp = "StatefulPartitionedCall"

// LaunchName starts the name of each node of that op.
const LaunchName = ".xla/launch"

// Signature is a kind of call to a program.
type Signature struct {
	Feeds, Fetches, Targets []string
	// Optional is what only some such calls fetch. All compute what it needs, so that they share one XLA program.
	Optional []string
}

// Compiled is a graph for one Signature, in which a LaunchOp stands for all that XLA can compile.
type Compiled struct {
	Graph *ir.Graph
	// Names gives the name in Graph of each fetch and target. Feeds keep theirs.
	Names map[string]string
	// Left lists the ops that had to stay outside, and so kept out all that follows them.
	Left []string
}

// unfitOps have a result whose shape or existence depends on values. A program has one shape.
var unfitOps = []string{"Where", "Unique", "UniqueV2", "UniqueWithCounts", "DynamicPartition", "Switch", "Merge"}

// Compile returns the graph for a kind of call to p, which has been placed on devices. With several, each replica is a
// program of its own, and what follows them is another.
func Compile(p *program.Program, call Signature, devices []string) (*Compiled, error) {
	g := p.Graph.Clone()
	c := &Compiled{Graph: g, Names: map[string]string{}}
	keep := map[string]bool{}
	for _, name := range call.Feeds {
		n := g.Node(ir.NodeName(name))
		n.Op, n.Inputs, keep[n.Name] = "Placeholder", nil, true
	}
	b := &builder{graph: g, scope: ".call/", stage: ir.Report}
	if devices[0] != "" {
		b.device = Host
	}
	always := map[*ir.Node]bool{}
	for i, name := range slices.Concat(call.Targets, call.Fetches, call.Optional) {
		var end *ir.Node
		if i < len(call.Targets) {
			end = b.node("target", "NoOp", nil)
			end.Control = []*ir.Node{g.Node(name)}
		} else if v, err := g.Value(name); err != nil {
			return nil, err
		} else {
			end = b.op("Identity", v).Node
		}
		if i < len(call.Targets)+len(call.Fetches) {
			addAncestors(always, end)
		} else if needsAnotherFeed(end, keep) {
			continue
		}
		c.Names[name], keep[end.Name] = end.Name, true
	}
	g.Prune(keep)
	if err := cmp.Or(b.err, suitXLA(g)); err != nil {
		return nil, err
	}
	g.Prune(keep)

	outlineOn := func(device string, wanted func(*ir.Node) bool) error {
		o := &outliner{builder: builder{graph: g, scope: ".xla/", stage: ir.Compute, device: device}, host: b.device, always: always}
		if p.Step != nil {
			o.gate = g.Node(p.Step.Gate)
		}
		o.outline(wanted)
		c.Left = append(c.Left, o.left...)
		g.Prune(keep)
		return o.err
	}
	earlier := map[*ir.Node]bool{}
	if p.Step != nil && len(devices) > 1 {
		for i, device := range devices {
			if err := outlineOn(device, func(n *ir.Node) bool { return inReplica(n, i) }); err != nil {
				return nil, err
			}
		}
		for _, n := range g.Nodes {
			if n.Op == LaunchOp {
				addAncestors(earlier, n)
			}
		}
	}
	return c, outlineOn(devices[0], func(n *ir.Node) bool { return !earlier[n] })
}

func needsAnotherFeed(n *ir.Node, fed map[string]bool) bool {
	ancestors := map[*ir.Node]bool{}
	addAncestors(ancestors, n)
	for a := range ancestors {
		if a.Op == "Placeholder" && !fed[a.Name] {
			return true
		}
	}
	return false
}

func inReplica(n *ir.Node, i int) bool {
	return strings.HasPrefix(n.Name, fmt.Sprintf(".replica%d/", i)) ||
		(i == 0 && n.Stage == ir.Compute && !strings.HasPrefix(n.Name, ".replica") && !strings.HasPrefix(n.Name, ".xla/"))
}

// suitXLA rewrites what XLA would refuse, or compute otherwise than TensorFlow's own kernels.
func suitXLA(g *ir.Graph) error {
	b := &builder{graph: g}
	for _, n := range slices.Clone(g.Nodes) {
		n.ClearComposite()
		delete(n.Attrs, ir.LowerLoopAttr)
		b.scope, b.stage, b.device = n.Name+"/.suited/", n.Stage, n.Device
		switch n.Op {
		case "PlaceholderWithDefault": // it is not fed
			n.Op, n.Attrs = "Identity", nil
			n.Set("T", n.Outputs[0].DType)
		case "Assert":
			b.scope += CheckScope
			b.shortenReport(n)
		case "MaxPool", "MaxPoolGrad":
			b.padBeforePooling(n)
		case uniformOp, normalOp:
			b.drawFromBits(n)
		}
	}
	return b.err
}

// padBeforePooling takes explicit padding, which XLA refuses, out of a max pooling or its gradient.
func (b *builder) padBeforePooling(n *ir.Node) {
	amounts, x := n.Ints("explicit_paddings"), n.Inputs[0]
	if len(amounts) == 0 {
		return
	}
	lowest := b.cast(b.float(float32(math.Inf(-1))), x.Type().DType)
	n.Inputs[0] = b.op("PadV2", x, b.op("Reshape", b.ints(amounts...), b.ints(-1, 2)), lowest)
	n.Set("padding", "VALID")
	if delete(n.Attrs, "explicit_paddings"); n.Op == "MaxPoolGrad" {
		b.follow(n, func(padded ir.Value) ir.Value {
			return b.op("Slice", padded, b.ints(amounts[0], amounts[2], amounts[4], amounts[6]), b.op("Shape", x))
		})
	}
}

// shortenReport gives an Assert single numbers. Of a list of culprits it prints only the first anyway.
func (b *builder) shortenReport(assert *ir.Node) {
	for i, in := range assert.Inputs {
		if in.Node.Op == "Const" {
			continue
		}
		if in.Node.Op == "GatherV2" {
			if where := origin(in.Node.Inputs[1], reshapingOps).Node; where.Op == "Where" {
				in = b.op("GatherV2", in.Node.Inputs[0], b.op("ArgMax", b.cast(where.Inputs[0], dtype.Float32), b.int(0)), b.int(0))
			}
		}
		first := b.op("GatherV2", b.op("Reshape", in, b.ints(-1)), b.int(0), b.int(0))
		first.Node.Outputs[0] = ir.Type{DType: in.Type().DType}
		assert.Inputs[i] = first
	}
}
