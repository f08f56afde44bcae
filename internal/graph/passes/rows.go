package passes

import (
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Once an op has changed rows of a variable in place, TensorFlow copies the whole variable on every read.
// So the lookups in such a table must go to the variable itself, in every graph of the session.

// Tables returns the keys of the variables whose rows a training program changes in place.
func Tables(train *program.Program) map[string]bool {
	tables := map[string]bool{}
	for _, n := range train.Graph.Nodes {
		if !strings.HasPrefix(n.Op, "ResourceScatter") && !strings.HasPrefix(n.Op, "ResourceSparseApply") {
			continue
		}
		for _, in := range n.Inputs {
			if in.Node.Op == "VarHandleOp" {
				tables[string(in.Node.Attrs["shared_name"].GetS())] = true
			}
		}
	}
	return tables
}

// ReadRows makes the lookups in tables read their rows alone. Only what a step always computes is then ordered
// before its writes, so a training program's Details must be fetched in a call of their own.
func ReadRows(p *program.Program, tables map[string]bool) {
	if len(tables) == 0 {
		return
	}
	var always, reduced map[*ir.Node]bool
	if p.Step != nil {
		always, reduced = spareReads(p, tables), map[*ir.Node]bool{}
		for _, r := range p.Step.Reduced {
			addAncestors(reduced, p.Graph.Node(r.Node))
		}
	}
	consumers := p.Graph.Consumers()
	for _, n := range p.Graph.Nodes {
		if !readsRows(n) || !tables[keyRead(n.Inputs[0])] {
			continue
		}
		handle := n.Inputs[0].Node.Inputs[0]
		if n.Op == sumRows {
			n.Op, n.Inputs[0] = "GraphtrainResourceSumRows", handle
		} else {
			n.Op, n.Inputs, n.Attrs = "ResourceGather", []ir.Value{handle, n.Inputs[1]}, nil
			n.Set("dtype", dtype.Float32)
			n.Set("Tindices", n.Inputs[1].Type().DType)
		}
		for _, writer := range consumers[handle] {
			if always[n] && !reduced[n] && len(writer.Outputs) == 0 { // the barrier waits for the others
				writer.Control = append(writer.Control, n)
			}
		}
	}
	prune(p)
}

const sumRows = "GraphtrainSumRows"

func readsRows(n *ir.Node) bool { return isLookup(n) || n.Op == sumRows || n.Op == "GraphtrainTake" }

func isLookup(n *ir.Node) bool {
	if n.Op != "GatherV2" || n.Attrs["batch_dims"].GetI() != 0 {
		return false
	}
	axis, _ := ir.ConstValues[int32](n.Inputs[2])
	return slices.Equal(axis, []int32{0})
}

// spareReads stops the barrier from reading a table that no step needs whole. It returns the nodes that every step runs.
func spareReads(p *program.Program, tables map[string]bool) (always map[*ir.Node]bool) {
	barrier := p.Graph.Node(p.Step.Barrier)
	isTable := func(n *ir.Node) bool { return n.Op == "ReadVariableOp" && tables[keyRead(n.Out(0))] }
	barrier.Control, always = slices.DeleteFunc(barrier.Control, isTable), map[*ir.Node]bool{}
	everyStep := []string{p.Step.Target, p.Step.Summary}
	for _, m := range p.Metrics {
		everyStep = append(everyStep, m.Statistics)
	}
	for _, name := range everyStep {
		addAncestors(always, p.Graph.Node(ir.NodeName(name)))
	}
	for _, n := range p.Graph.Nodes {
		for _, in := range n.Inputs {
			read := in.Node
			if always[n] && !readsRows(n) && isTable(read) && read.Stage == ir.Shared && !slices.Contains(barrier.Control, read) {
				barrier.Control = append(barrier.Control, read)
			}
		}
	}
	return always
}

func addAncestors(reached map[*ir.Node]bool, n *ir.Node) {
	if reached[n] {
		return
	}
	reached[n] = true
	for _, in := range n.Inputs {
		addAncestors(reached, in.Node)
	}
	for _, control := range n.Control {
		addAncestors(reached, control)
	}
}

// Rows names the tensors of a sparse gradient whose batch is computed in shares. Shares are joined, not added up.
type Rows struct {
	// Found is this call's ids and rows, each times its share's number of examples, after those that Carried is fed.
	// With workers, the later stages read only Exchanged, which is fed every worker's Found.
	Found, Carried, Exchanged RowTensors
	// Shape is that of a row.
	Shape []int
}

// RowTensors names an Int32 vector, and a tensor with a row for each of its elements.
type RowTensors struct{ IDs, Values string }

// rowShares collects the shares of one sparse gradient.
type rowShares struct {
	reducedIDs, reducedValues *ir.Node
	ids, values               []ir.Value
}

// addShare adds a replica's rows. Those of an empty share become zeros, which count as not looked up.
func (b *builder) addShare(s *rowShares, copies *replicator, count ir.Value) {
	zero := b.float(0)
	weighted := b.op("Mul", copies.value(s.reducedValues.Inputs[0]), count)
	s.ids = append(s.ids, copies.value(s.reducedIDs.Inputs[0]))
	s.values = append(s.values, b.op("SelectV2", b.op("Greater", count, zero), weighted, zero))
}

// joinShares makes the reduce stage give the whole batch's rows, each once.
func (b *builder) joinShares(s *rowShares, among Sharing, examples ir.Value) Rows {
	rows := Rows{Shape: s.reducedValues.Outputs[0].Shape[1:]}
	fed := func(name string, names *RowTensors) (ids, values ir.Value) {
		ids = b.placeholder(name+"_ids", dtype.Int32, -1)
		values = b.placeholder(name+"_rows", dtype.Float32, append([]int{-1}, rows.Shape...)...)
		*names = RowTensors{ids.String(), values.String()}
		return ids, values
	}
	ids, values := fed("carried", &rows.Carried)
	ids, values = b.concat(append([]ir.Value{ids}, s.ids...)...), b.concat(append([]ir.Value{values}, s.values...)...)
	rows.Found = RowTensors{ids.String(), values.String()}
	if among.Workers {
		ids, values = fed("exchanged", &rows.Exchanged)
	}
	unique := b.node("Unique", "Unique", nil, ids)
	sums := b.op("UnsortedSegmentSum", values, unique.Out(1), b.op("Size", unique.Out(0)))
	s.reducedIDs.Inputs[0], s.reducedValues.Inputs[0] = unique.Out(0), b.op("RealDiv", sums, examples)
	return rows
}
