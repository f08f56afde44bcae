package passes

import (
	"fmt"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Parts names the tensors of a step whose batch is computed in shares.
//
// All results of the compute stage travel as one vector: first the means, each times its share's number
// of examples, then the sums. Such vectors add up over devices, calls and workers.
type Parts struct {
	// Replicas holds a copy of the compute stage for each device. The first is the original.
	Replicas []Replica
	// Sums is the vector for this call, plus what is carried.
	Sums string
	// Exchanged is empty for one worker. Otherwise it is fed the sum of all workers' Sums, and the later stages read only that.
	Exchanged string
	// Length is the number of elements in Sums.
	Length int
	// Examples is fed the number of examples in the whole batch, as a float32.
	Examples string

	// Counts is empty unless the model has masked means. It is then a vector of CountsLength, with what each of them counts
	// in this call's shares, and Counted is fed its sum over the whole batch.
	Counts, Counted string
	CountsLength    int

	// Save stores Sums on the device, and the next call adds it if Carried is fed true.
	// Reset must run once before either. All three are empty without accumulation.
	Save, Carried, Reset string
	// Rows holds the sparse gradients, which travel beside the vector.
	Rows []Rows
}

// Replica is what one copy of the compute stage is fed.
type Replica struct {
	Inputs        []program.Port
	Offset, Sizes string
	// Count is fed the share's number of examples, as a float32. With 0 the inputs count for nothing.
	Count string
}

// Sharing says among what a batch is shared.
type Sharing struct {
	// Devices each get a replica. A single name may be empty.
	Devices []string
	// Calls accumulate on the first device, and Workers add up their vectors outside the graph.
	Calls, Workers bool
}

// Split makes the reduce stage of a training program add up shares of a batch.
func Split(p *program.Program, among Sharing) (*Parts, error) {
	if line := p.Step.ComparesExamples; line != "" {
		return nil, fmt.Errorf("%s: this compares examples with each other, but each share of a split batch would see only its own; "+
			"train on one device and one worker without accumulating, or if that is meant, call Intended on the result", line)
	}
	var means, sums []*ir.Node
	var sparse []*rowShares
	for _, r := range p.Step.Reduced {
		if n := p.Graph.Node(r.Node); r.IDs != "" {
			sparse = append(sparse, &rowShares{reducedIDs: p.Graph.Node(r.IDs), reducedValues: n})
		} else if r.Kind == program.Sum {
			sums = append(sums, n)
		} else {
			means = append(means, n)
		}
	}
	reduced := slices.Concat(means, sums)
	parts := &Parts{}
	for _, n := range reduced {
		parts.Length += size(n)
	}
	if parts.Length > math.MaxInt32 {
		return nil, fmt.Errorf("a step's gradients and states have %d elements, "+
			"but at most %d can be added up over parts of a batch",
			parts.Length, math.MaxInt32)
	}

	b := &builder{graph: p.Graph, stage: ir.Reduce}
	var vectors, counts []ir.Value
	var replicas []*replicator
	var fed []string
	for i, device := range among.Devices {
		b.scope, b.device = fmt.Sprintf(".replica%d/", i), device
		copies := replicator{graph: p.Graph, scope: b.scope, device: device, original: i == 0, done: map[*ir.Node]*ir.Node{}}
		count := b.placeholder("count", dtype.Float32)
		vectors = append(vectors, b.pack(&copies, means, sums, count))
		replicas, counts = append(replicas, &copies), append(counts, count)
		for _, shares := range sparse {
			b.addShare(shares, &copies, count)
		}
		replica := Replica{Inputs: slices.Clone(p.Inputs), Offset: copies.tensor(p.Offset), Sizes: copies.tensor(p.Sizes), Count: count.String()}
		for j, port := range replica.Inputs {
			replica.Inputs[j].Tensor = copies.tensor(port.Tensor)
			fed = append(fed, replica.Inputs[j].Tensor)
		}
		parts.Replicas, fed = append(parts.Replicas, replica), append(fed, replica.Offset, replica.Sizes)
	}

	b.scope, b.device = ".reduce/", among.Devices[0]
	total := b.op("AddN", vectors...)
	if among.Calls {
		total = b.carry(parts, total)
	}
	examples := b.placeholder("examples", dtype.Float32)
	parts.Sums, parts.Examples = total.String(), examples.String()
	b.shareCounts(p, parts, replicas, counts, examples)
	if among.Workers { // with Grappler on, feeding Sums itself does not cut off the compute stage
		total = b.placeholder("exchanged", dtype.Float32, parts.Length)
		parts.Exchanged = total.String()
	}
	b.unpack(total, means, sums, examples)
	for _, shares := range sparse {
		rows := b.joinShares(shares, among, examples)
		parts.Rows, fed = append(parts.Rows, rows), append(fed, rows.Found.IDs, rows.Found.Values)
	}
	if b.err != nil {
		return nil, b.err
	}
	prune(p, append(fed, parts.Sums, parts.Save, parts.Reset, parts.Counts)...)
	return parts, nil
}

func size(n *ir.Node) int { return program.Size(n.Outputs[0].Shape) }

// pack returns one replica's vector.
func (b *builder) pack(copies *replicator, means, sums []*ir.Node, count ir.Value) ir.Value {
	flat := b.ints(-1)
	joined := func(reduced []*ir.Node) ir.Value {
		vectors := make([]ir.Value, len(reduced))
		for i, n := range reduced {
			vectors[i] = b.op("Reshape", copies.value(n.Inputs[0]), flat)
		}
		return b.concat(vectors...)
	}
	vector := b.op("Mul", joined(means), count)
	if len(sums) > 0 {
		vector = b.concat(vector, joined(sums))
	}
	if copies.original { // its share is never empty
		return vector
	}
	// An empty share runs on a filler example, whose results may be NaN: times 0, they still would be.
	zero := b.float(0)
	return b.op("SelectV2", b.op("Greater", count, zero), vector, zero)
}

// carry adds the vector that the last call saved. The first part of a step ignores it, so a failed step leaves no trace.
func (b *builder) carry(parts *Parts, vector ir.Value) ir.Value {
	handle, saved := b.variable(".accumulated", parts.Length)
	carried, zero := b.placeholder("carried", dtype.Bool), b.float(0)
	total := b.op("AddV2", vector, b.op("SelectV2", carried, saved, zero))
	parts.Carried = carried.String()
	parts.Save = b.node("save", "AssignVariableOp", nil, handle, total).Name
	parts.Reset = b.node("reset", "AssignVariableOp", nil, handle, b.op("Fill", b.ints(parts.Length), zero)).Name
	return total
}

// unpack makes the reduce stage read from the whole batch's vector.
func (b *builder) unpack(vector ir.Value, means, sums []*ir.Node, examples ir.Value) {
	reduced := slices.Concat(means, sums)
	sizes := make([]int, len(reduced))
	for i, n := range reduced {
		sizes[i] = size(n)
	}
	split := b.node("SplitV", "SplitV", ir.Attrs{"num_split": len(sizes)}, vector, b.ints(sizes...), b.int(0))
	if b.err != nil {
		return
	}
	for i, n := range reduced {
		total := split.Out(i)
		if i < len(means) {
			total = b.op("RealDiv", total, examples)
		}
		n.Inputs[0] = b.op("Reshape", total, b.ints(n.Outputs[0].Shape...))
	}
}

// replicator copies the compute stage to another device, as far as it is asked for.
type replicator struct {
	graph         *ir.Graph
	scope, device string
	original      bool // nothing is copied
	done          map[*ir.Node]*ir.Node
}

func (r *replicator) value(v ir.Value) ir.Value { return r.node(v.Node).Out(v.Index) }

func (r *replicator) tensor(name string) string {
	v, err := r.graph.Value(name)
	if err != nil {
		return ""
	}
	return r.value(v).String()
}

func (r *replicator) node(n *ir.Node) *ir.Node {
	if r.original || n.Stage == ir.Shared {
		return n
	}
	if c := r.done[n]; c != nil {
		return c
	}
	c := n.Copy()
	c.Name, c.Device = r.scope+n.Name, r.device
	if n.Op == "ResourceGather" { // a table stays on the first device, and only its rows travel
		c.Device = ""
	}
	for i, in := range c.Inputs {
		c.Inputs[i] = r.value(in)
	}
	for i, control := range c.Control {
		c.Control[i] = r.node(control)
	}
	r.done[n] = r.graph.Add(c)
	return c
}
