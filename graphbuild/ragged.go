package graphbuild

import (
	"fmt"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// OnlySavesWork is an attribute for the op Where, if all that reads its result is Gather, and a mask leaves out the other rows
// anyway. It is also for the op Unique, if Gather picks rows by its first result and puts them back by its second.
// XLA, which needs fixed shapes, then computes every row.
const OnlySavesWork = ir.SavingAttr

// Lengths returns each example's length in the named sequence, before padding, as an Int32 vector.
// For a ragged one, that adds the input NAME_lengths, which the engine feeds, and an exported model takes.
func (g *Graph) Lengths(name string) Tensor {
	sequence := g.sequence(name)
	if sequence.Dim(1) != Batch {
		return g.op("Fill", nil, sequence.Size(0).Expand(0), sequence.Size(1))
	}
	name += tensor.LengthsSuffix
	if in, ok := g.declaredInput(name); ok {
		return in.value
	}
	defer g.in(ir.Compute, "inputs")()
	fed := Tensor{g, g.node(name, "Placeholder", Attrs{"dtype": Int32, "shape": []int{Batch}}).Out(0)}
	g.inputs = append(g.inputs, input{name: name, fed: fed, value: fed})
	return fed
}

// Mask returns a Bool tensor of shape [Batch, length] that is false where the named sequence is padding.
func (g *Graph) Mask(name string) Tensor {
	return g.Range(g.sequence(name).Size(1)).Expand(0).Less(g.Lengths(name).Expand(1))
}

func (g *Graph) sequence(name string) Tensor {
	x := g.Data(name)
	if x.Rank() < 2 {
		g.Failf("the input %q is %v, so it has no length", name, x)
	}
	return x
}

func (g *Graph) declaredInput(name string) (input, bool) {
	i := slices.IndexFunc(g.inputs, func(in input) bool { return in.name == name })
	if i < 0 {
		return input{}, false
	}
	return g.inputs[i], true
}

func (in input) isRagged() bool { return varyingAxes(in.fed.Shape()) > 1 }

// checkPaddingIsMasked notices a model that trains on a ragged field, and never asks where any ends.
func (g *Graph) checkPaddingIsMasked() {
	if slices.ContainsFunc(g.out.Inputs, func(in program.Port) bool { return strings.HasSuffix(in.Name, tensor.LengthsSuffix) }) {
		return
	}
	for _, f := range g.setting.Fields {
		if in, declared := g.declaredInput(f.Name); declared && !isStatic(f.Shape) {
			g.suspect(in.fed.v.Node, fmt.Sprintf("%q is ragged, but the model uses no mask, so its padding counts as data; "+
				"give Mask(%q) to the layers and the loss", f.Name, f.Name))
		}
	}
}
