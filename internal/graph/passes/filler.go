package passes

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Padding says how a program's batches may be padded, so that XLA meets few shapes.
type Padding struct {
	// Rows allows filler examples at the end of a batch. Each must be a copy of a real one.
	Rows bool
	// Lengths allows more padding after each sequence.
	Lengths bool
}

// IgnorePadding makes a program give the same results for a padded batch, as far as it can prove that, and sets p.Sizes.
//
// Filler examples are left out of every sum over the batch, and get no gradient from it, so the backward pass needs no
// other change. A model that mixes examples in another way, as in-batch negatives do, gets no filler.
func IgnorePadding(p *program.Program, masked bool) (Padding, error) {
	keepSkippedRows(p.Graph)
	prune(p)
	if len(p.Inputs) == 0 {
		return Padding{}, nil
	}
	f := &filler{builder: builder{graph: p.Graph, scope: ".padding/", stage: ir.Compute}, flow: followRows(p)}
	padding := Padding{Rows: f.flow.separable, Lengths: masked}
	nodes := slices.Clone(p.Graph.Nodes)
	for _, port := range p.Inputs {
		fed := p.Graph.Node(ir.NodeName(port.Tensor)).Out(0)
		if len(f.padded) == 0 {
			f.padded = append(f.padded, f.size(fed, 0))
		}
		if len(port.Shape) > 1 && port.Shape[1] == -1 {
			f.padded = append(f.padded, f.size(fed, 1))
		}
	}
	f.sizes = f.placeholder("sizes", dtype.Int32, len(f.padded))
	f.real = f.op("GatherV2", f.sizes, f.int(0), f.int(0))
	f.share = f.op("RealDiv", f.cast(f.real, dtype.Float32), f.cast(f.padded[0], dtype.Float32))
	if padding.Rows {
		for _, n := range nodes {
			f.leaveOutFiller(n)
		}
	}
	f.trimResults(p, nodes, padding)
	p.Sizes = f.sizes.String()
	prune(p)
	return padding, f.err
}

// keepSkippedRows undoes the choice of rows that a model marks as a mere saving, since their number varies.
func keepSkippedRows(g *ir.Graph) {
	isChoice := func(v ir.Value) bool {
		return origin(v, []string{"Cast", "Reshape"}).Node.Attrs[ir.SavingAttr] != nil
	}
	for _, n := range slices.Clone(g.Nodes) {
		if (n.Op == "GatherV2" || n.Op == "UnsortedSegmentSum") && isChoice(n.Inputs[1]) {
			g.Replace(map[ir.Value]ir.Value{n.Out(0): n.Inputs[0]})
		}
	}
}

type filler struct {
	builder
	flow rowFlow
	// padded holds the number of rows and each ragged input's length, and sizes is fed those from before the padding.
	padded []ir.Value
	// real is the number of real examples, and share their part of the rows.
	sizes, real, share ir.Value
}

func (b *builder) size(v ir.Value, axis int) ir.Value {
	return b.op("GatherV2", b.op("Shape", v), b.int(axis), b.int(0))
}

// realRows returns how many of v's first rows belong to real examples.
func (f *filler) realRows(v ir.Value) ir.Value {
	return f.op("Mul", f.real, f.op("FloorDiv", f.size(v, 0), f.padded[0]))
}

// cleared returns v, which has that many axes, with zeros in the rows of filler examples.
func (f *filler) cleared(v ir.Value, axes int) ir.Value {
	isReal := f.op("Less", f.op("Range", f.int(0), f.size(v, 0), f.int(1)), f.realRows(v))
	column := append([]int{-1}, slices.Repeat([]int{1}, axes-1)...)
	kept := f.op("SelectV2", f.op("Reshape", isReal, f.ints(column...)), v, f.cast(f.float(0), v.Type().DType))
	kept.Node.Outputs[0] = v.Type()
	return kept
}

// likeProduct marks a result to be kept in the precision of the products, as that of the op which it replaces would be.
func (f *filler) likeProduct(v ir.Value) ir.Value {
	return f.node("Identity", "Identity", ir.Attrs{narrowAttr: true}, v).Out(0)
}

func (f *filler) leaveOutFiller(n *ir.Node) {
	switch flow := f.flow; {
	case flow.sums[n]:
		if n.Inputs[0] = f.cleared(n.Inputs[0], len(n.Inputs[0].Type().Shape)); n.Op == "Mean" {
			f.follow(n, func(mean ir.Value) ir.Value { return f.op("RealDiv", mean, f.cast(f.share, mean.Type().DType)) })
		}
	case flow.counts[n]:
		n.Inputs[0] = f.op("Mul", f.real, f.op("FloorDiv", n.Inputs[0], f.padded[0]))
	case flow.spreads[n] > 0:
		f.follow(n, func(gradient ir.Value) ir.Value { return f.cleared(gradient, flow.spreads[n]) })
	case isBatchNorm(n, true) && flow.hasRows(n.Inputs[0]):
		f.batchNorm(n)
	}
}

// batchNorm writes out a batch norm and its gradient, as XLA would, with statistics of the real examples.
func (f *filler) batchNorm(n *ir.Node) {
	x, scale, offset, pixels := n.Inputs[0], n.Inputs[1], n.Inputs[2], f.ints(0, 1, 2)
	count := f.op("Mul", f.cast(f.op("FloorDiv", f.op("Size", x), f.op("Size", scale)), dtype.Float32), f.share)
	average := func(sum ir.Value) ir.Value { return f.op("RealDiv", sum, count) }
	// Both sums come from one pass over x. They are taken about one of its pixels, or a large mean would cancel the variance.
	pivot := f.op("Reshape", f.op("Slice", x, f.ints(0, 0, 0, 0), f.ints(1, 1, 1, -1)), f.ints(-1))
	moved := f.cleared(f.op("Sub", x, pivot), 4)
	shift := average(f.op("Sum", moved, pixels))
	variance := f.op("Maximum", f.op("Sub", average(f.op("Sum", f.op("Square", moved), pixels)), f.op("Square", shift)), f.float(0))
	mean, inverse := f.op("AddV2", pivot, shift), f.op("Rsqrt", f.op("AddV2", variance, f.float(epsilonOf(n))))
	normal := f.op("Mul", f.op("Sub", x, mean), inverse)
	for _, grad := range f.graph.Nodes {
		if grad.Op == "FusedBatchNormGradV3" && grad.Inputs[3].Node == n {
			dy := grad.Inputs[0]
			dScale, dOffset := f.op("Sum", f.op("Mul", dy, normal), pixels), f.op("Sum", dy, pixels)
			dx := f.op("Sub", f.op("Sub", dy, average(dOffset)), f.op("Mul", normal, average(dScale)))
			replace(f.graph, grad, []ir.Value{f.likeProduct(f.cleared(f.op("Mul", dx, f.op("Mul", scale, inverse)), 4)), dScale, dOffset})
		}
	}
	unbiased := f.op("Mul", variance, f.op("RealDiv", count, f.op("Maximum", f.op("Sub", count, f.float(1)), f.float(1))))
	replace(f.graph, n, []ir.Value{f.likeProduct(f.op("AddV2", f.op("Mul", normal, scale), offset)), f.op("Identity", mean), unbiased})
}

// trimResults cuts the padding off outputs, embeddings, histograms and images, once they are on the host.
func (f *filler) trimResults(p *program.Program, nodes []*ir.Node, padding Padding) {
	f.stage = ir.Report
	padded := f.op("Pack", f.padded...)
	trimmed := func(v ir.Value) ir.Value {
		shape := v.Type().Shape
		if v.Node.Stage != ir.Compute || !slices.Contains(shape, -1) {
			return v
		}
		sizes := make([]ir.Value, len(shape))
		for axis := range shape {
			sizes[axis] = f.size(v, axis)
			switch {
			case shape[axis] != -1:
			case axis == 0 && padding.Rows && f.flow.hasRows(v):
				rows := f.op("GatherV2", padded, f.int(0), f.int(0))
				sizes[0] = f.op("Mul", f.op("GatherV2", f.sizes, f.int(0), f.int(0)), f.op("FloorDiv", sizes[0], rows))
			case axis > 0 && padding.Lengths && len(f.padded) > 1: // the longest of the inputs that were padded to this length
				lengths := func(all ir.Value) ir.Value { return f.op("Slice", all, f.ints(1), f.ints(-1)) }
				longest := f.op("Max", f.op("SelectV2", f.op("Equal", lengths(padded), sizes[axis]), lengths(f.sizes), f.int(0)), f.int(0))
				sizes[axis] = f.op("SelectV2", f.op("Greater", longest, f.int(0)), longest, sizes[axis])
			}
		}
		return f.op("Slice", v, f.ints(make([]int, len(shape))...), f.op("Pack", sizes...))
	}
	padded.Node.Stage, padded.Node.Outputs[0] = ir.Compute, f.sizes.Type()
	for _, n := range nodes {
		if n.Stage == ir.Report {
			for i, in := range n.Inputs {
				n.Inputs[i] = trimmed(in)
			}
		}
	}
	trim := func(name *string) {
		if v, err := p.Graph.Value(*name); err == nil {
			*name = trimmed(v).String()
		}
	}
	p.Outputs, p.Embeddings = slices.Clone(p.Outputs), slices.Clone(p.Embeddings)
	for i := range p.Outputs {
		trim(&p.Outputs[i].Tensor)
	}
	for i := range p.Embeddings {
		trim(&p.Embeddings[i].Vectors)
		trim(&p.Embeddings[i].Labels)
	}
}
