package graphbuild

import (
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// SparseOptimizer is an [Optimizer] that can update a table at the cost of the rows that a batch looks up.
type SparseOptimizer interface {
	Optimizer
	// UpdatesRows is asked about each parameter that the loss reaches through Gather. If it says yes, and the loss
	// has no other use for the parameter, the gradient has Rows, and the histograms show only those rows.
	UpdatesRows(g *Graph, table *Variable) bool
}

// Rows returns the gradient as distinct Int32 row numbers and a row of values for each, or two zero Tensors if it is dense.
// No row is all zeros. Value is then computed only if something uses it. To change those rows, read them with Gather
// from a variable's Value, and give ApplyOp an op such as ResourceScatterSub.
func (gradient Gradient) Rows() (ids, values Tensor) {
	g, n := gradient.Value.Graph(), gradient.Value.v.Node
	if !g.madeFromRows[n] {
		return Tensor{}, Tensor{}
	}
	return Tensor{g, n.Inputs[1]}, Tensor{g, n.Inputs[0]}
}

// fromRows returns the dense gradient that an optimizer gets, from which Rows finds the way back.
func (g *Graph) fromRows(table *Variable, ids, values Tensor) Tensor {
	dense := values.SegmentSum(ids, table.spec.Shape[0])
	g.madeFromRows[dense.v.Node] = true
	return dense
}

// manyRows is the size of a table from which a dense update is worth a warning.
const manyRows = 100_000

// sparseLookups returns the segment sums that make up a gradient, if it comes from lookups alone and o can use that.
func (g *Graph) sparseLookups(o *objective, table *Variable, gradient Tensor) []*ir.Node {
	terms := []ir.Value{gradient.v}
	if gradient.v.Node.Op == "AddN" {
		terms = gradient.v.Node.Inputs
	}
	var lookups []*ir.Node
	for _, term := range terms {
		if term.Node.Op == "UnsortedSegmentSum" && g.forwardNode(term.Node).Op == "GatherV2" {
			lookups = append(lookups, term.Node)
		}
	}
	sparse, ok := o.Optimizer.(SparseOptimizer)
	switch {
	case len(lookups) == 0 || !ok || !sparse.UpdatesRows(g, table):
		return nil
	case len(lookups) == len(terms):
		return lookups
	case table.spec.Shape[0] >= manyRows:
		g.warnings = append(g.warnings, fmt.Sprintf("%s: every step updates all %d rows of %s, since the loss also uses it whole, "+
			"as a Penalty does; penalize the rows that are looked up instead", table.site, table.spec.Shape[0], table.Name()))
	}
	return nil
}

// reducedRows adds up the gradients of each row that was looked up, and passes them through the reduce stage.
func (g *Graph) reducedRows(table *Variable, lookups []*ir.Node, s turns) (ids, values Tensor) {
	defer g.in(ir.Compute, g.path(table.Name()))()
	row := table.spec.Shape[1:]
	var allIDs, allValues []Tensor
	for _, n := range lookups {
		allIDs = append(allIDs, Tensor{g, n.Inputs[1]}.Cast(Int32).Reshape(Batch))
		allValues = append(allValues, Tensor{g, n.Inputs[0]}.apply("Reshape", nil, g.ints(slices.Insert(slices.Clone(row), 0, -1)...)))
	}
	unique := g.Op("Unique", nil, allIDs[0].Concat(0, allIDs[1:]...))
	count := unique[0].apply("Size", nil)
	values = allValues[0].Concat(0, allValues[1:]...).apply("UnsortedSegmentSum", nil, unique[1], count)
	values = s.orZeros(values, func() Tensor { return count.Expand(0).Concat(0, g.ints(row...)) })
	values = g.reduced(table.Name(), values, program.Gradient)

	defer g.in(ir.Reduce, "optimizer/reduce")()
	n := g.node(table.Name()+"/ids", "Identity", nil, unique[0])
	g.out.Step.Reduced[len(g.out.Step.Reduced)-1].IDs = n.Name

	// A row without a gradient counts as not looked up. Otherwise a batch's padding would move it, by its momentum.
	defer g.in(ir.Apply, "optimizer/"+table.Name()+"/rows")()
	width := program.Size(row)
	moving := values.Reshape(Batch, width).apply("NotEqual", nil, g.Float(0)).apply("Any", nil, g.int(1))
	kept := moving.apply("Where", nil).Reshape(Batch)
	return Tensor{g, n.Out(0)}.Gather(kept), values.Gather(kept)
}
