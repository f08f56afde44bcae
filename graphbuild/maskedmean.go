package graphbuild

import (
	"cmp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// MaskedMean averages a Float32 tensor over the places where mask is true, such as the tokens that are not padding.
// The mask is Bool, and has the first axes of t. With nothing to average, the result is 0.
//
// It is for losses and recorded scalars, where it is the mean over the whole batch, however that is split, and in
// evaluation over the whole set. A Sum divided by a count would weigh each share by its examples instead.
func (t Tensor) MaskedMean(mask Tensor) Tensor {
	g := t.Graph()
	g.checkOwner(mask)
	if t.DType() != Float32 || mask.DType() != Bool || mask.Rank() > t.Rank() || !slices.Equal(mask.Shape(), t.Shape()[:mask.Rank()]) {
		g.Failf("MaskedMean needs a Float32 tensor and a Bool mask with its first axes, but got %v and %v", t, mask)
	}
	count := mask.Cast(Float32).Sum()
	if inner := t.Shape()[mask.Rank():]; !isStatic(inner) {
		g.Failf("the mask %v of MaskedMean must cover every axis of %v that varies", mask, t)
	} else if len(inner) > 0 {
		count = count.Scale(float64(program.Size(inner)))
	}
	for mask.Rank() < t.Rank() {
		mask = mask.Expand(-1)
	}
	sum, divisor := mask.Where(t, g.Float(0)).Sum(), g.node("count", "Identity", nil, count)
	if g.Training() && g.stage == ir.Compute {
		g.out.Step.Counts = append(g.out.Step.Counts, divisor.Name)
	}
	mean := sum.Mul(g.Float(1).apply("DivNoNan", nil, Tensor{g, divisor.Out(0)}))
	g.declared.maskedMeans = append(g.declared.maskedMeans, maskedMean{mean, sum, count})
	return mean
}

// maskedMean is a MaskedMean, with the sum and count of this share of the batch.
type maskedMean struct{ mean, sum, count Tensor }

func (g *Graph) maskedMeanAt(v ir.Value) (maskedMean, bool) {
	for _, m := range g.declared.maskedMeans {
		if m.mean.v == v {
			return m, true
		}
	}
	return maskedMean{}, false
}

// meanTerms finds the means from which scalar arithmetic makes value. It returns none unless one is a MaskedMean.
// rebuild repeats the arithmetic on other values for them.
func (g *Graph) meanTerms(value Tensor) (_ []Tensor, rebuild func(with []Tensor) Tensor) {
	arithmetic := map[*ir.Node]bool{}
	var leadsToMasked func(v ir.Value) bool
	leadsToMasked = func(v ir.Value) bool {
		n := v.Node
		if _, masked := g.maskedMeanAt(v); masked {
			return true
		}
		if _, seen := arithmetic[n]; !seen {
			arithmetic[n] = !slices.ContainsFunc(n.Inputs, func(in ir.Value) bool {
				t := in.Type()
				return in.Node.Op != "Const" && (t.DType != Float32 || t.UnknownRank || len(t.Shape) > 0)
			}) && slices.ContainsFunc(n.Inputs, leadsToMasked)
		}
		return arithmetic[n]
	}
	if !leadsToMasked(value.v) {
		return nil, nil
	}
	var terms []Tensor
	var steps []*ir.Node
	seen := map[ir.Value]bool{}
	var visit func(v ir.Value)
	visit = func(v ir.Value) {
		if seen[v] || v.Node.Op == "Const" {
			return
		}
		if seen[v] = true; !leadsToMasked(v) || !arithmetic[v.Node] {
			terms = append(terms, Tensor{g, v})
			return
		}
		for _, in := range v.Node.Inputs {
			visit(in)
		}
		steps = append(steps, v.Node)
	}
	visit(value.v)
	return slices.Clone(terms), func(with []Tensor) Tensor { return g.replay(steps, terms, with, value) }
}

// replay adds copies of nodes, in which each of old is replaced, and returns the copy of result.
func (g *Graph) replay(nodes []*ir.Node, old, replacements []Tensor, result Tensor) Tensor {
	copies := map[ir.Value]Tensor{}
	for i, t := range old {
		copies[t.v] = replacements[i]
	}
	for _, n := range nodes {
		attrs, inputs := Attrs{}, make([]Tensor, len(n.Inputs))
		for name, attr := range n.Attrs {
			if !strings.HasPrefix(name, "_") {
				attrs[name] = attr
			}
		}
		for i, in := range n.Inputs {
			inputs[i] = cmp.Or(copies[in], Tensor{g, in})
		}
		for i, out := range g.Op(n.Op, attrs, inputs...) {
			copies[n.Out(i)] = out
		}
	}
	return copies[result.v]
}

// reducedScalar combines a recorded scalar over the shares of a batch. Arithmetic on masked means comes afterwards,
// since a share's part of one is no mean in itself.
func (g *Graph) reducedScalar(name string, value Tensor) Tensor {
	terms, rebuild := g.meanTerms(value)
	if terms == nil {
		return g.reduced(name, value, program.Mean)
	}
	for i, term := range terms {
		terms[i] = g.reduced(name, term, program.Mean)
	}
	defer g.in(ir.Report, "summaries/"+name)()
	return rebuild(terms)
}

// evaluateMaskedMeans turns each scalar that is made of masked means into a metric of their sums and counts.
func (g *Graph) evaluateMaskedMeans() {
	g.declared.scalars = slices.DeleteFunc(g.declared.scalars, func(s tagged) bool {
		terms, rebuild := g.meanTerms(s.value)
		if terms == nil || len(g.inputs) == 0 {
			return false
		}
		defer g.in(ir.Compute, "summaries/"+nodeNameFor(s.tag))()
		var statistics []Tensor
		for _, term := range terms {
			r, masked := g.maskedMeanAt(term.v)
			if !masked {
				r.count = g.inputs[0].fed.Size(0).Cast(Float32)
				r.sum = term.Mul(r.count)
			}
			statistics = append(statistics, r.sum, r.count)
		}
		finalize := func(sums Tensor) Tensor {
			means := make([]Tensor, len(terms))
			for i := range means {
				means[i] = sums.Gather(g.int(2*i)).apply("DivNoNan", nil, sums.Gather(g.int(2*i+1)))
			}
			return rebuild(means)
		}
		packed := tagged{s.tag, g.op("Pack", nil, statistics...)}
		g.declared.metrics = append(g.declared.metrics, metric{tagged: packed, kind: program.ScalarMetric, finalize: finalize})
		return true
	})
}
