package nn

import (
	"cmp"
	"maps"
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// hiddenScore is finite, so that a query with nothing to see gives no NaN.
const hiddenScore = -1e9

// DotProductAttention is the core of [Attention], for a model that makes its own queries, keys and values.
// It has no variables.
type DotProductAttention struct {
	// Causal hides from each query the keys after its own position.
	Causal bool
	// Start, if given, is an Int32 scalar: the first query's position among the keys, as when earlier keys are cached.
	Start gb.Tensor
	// Mask, if given, is a Bool tensor of shape [Batch, keys] that is false at the keys to hide, such as padding.
	Mask gb.Tensor
	// Window, if above 0, hides from each query the keys that lie more than that many positions from it.
	Window int
	// Dropout is the rate at which attention weights are dropped.
	Dropout float64
	// Scale multiplies the scores. It is one over the square root of a head's size if left out.
	Scale float64
}

// Apply takes queries of shape [Batch, queries, heads, size], and keys and values of shape [Batch, keys, groups, size].
// Consecutive heads share a group, so groups must divide heads. The result has the shape of the queries.
func (l DotProductAttention) Apply(name string, queries, keys, values gb.Tensor) gb.Tensor {
	defer queries.Graph().Enter(name).Leave()
	return l.attend(queries, keys, values)
}

func (l DotProductAttention) attend(queries, keys, values gb.Tensor) gb.Tensor {
	g := queries.Graph()
	if l.Start.IsZero() {
		l.Start = g.Int(0)
	}
	l.check(queries, keys, values)
	heads, groups, size := queries.Dim(2), keys.Dim(2), queries.Dim(3)
	scale := cmp.Or(l.Scale, 1/math.Sqrt(float64(size)))
	swap := func(t gb.Tensor) gb.Tensor { return t.Transpose(0, 2, 1, 3) }
	q, k, v := swap(queries).Scale(scale), swap(repeatGroups(keys, heads)), swap(repeatGroups(values, heads))

	attrs := ir.Attrs{"scale": scale, "starts": 0, "masks": 0, "draws": 0}
	inputs := []gb.Tensor{queries, keys, values}
	scores := op("BatchMatMulV2", gb.Attrs{"adj_y": true}, q, k)
	if l.Causal {
		later := positions(keys).Expand(0).Greater(positions(queries).Add(l.Start).Expand(1))
		scores = scores.Add(later.Where(g.Float(hiddenScore), g.Float(0)))
		attrs["starts"], inputs = 1, append(inputs, l.Start)
	}
	if !l.Mask.IsZero() {
		scores = scores.Add(l.Mask.Expand(1).Expand(1).Where(g.Float(0), g.Float(hiddenScore)))
		attrs["masks"], inputs = 1, append(inputs, l.Mask)
	}
	if l.Window > 0 {
		distances := op("Abs", nil, positions(keys).Expand(0).Sub(positions(queries).Add(l.Start).Expand(1)))
		scores = scores.Add(distances.Greater(g.Int(l.Window)).Where(g.Float(hiddenScore), g.Float(0)))
	}
	shares := scores.Softmax()
	kept, draws := Dropout{Rate: l.Dropout}.applyWithKeys("dropout", shares, batchOf(queries, keys), g.Int(heads), queries.Size(1))
	y := swap(kept.MatMul(v))
	if l.Window > 0 || keys.Dim(0) != queries.Dim(0) || !l.Mask.IsZero() && l.Mask.Dim(0) != keys.Dim(0) {
		return y // the kernel allows for no window, and neither it nor the rule below for one tensor that all examples share
	}
	if !draws.IsZero() {
		maps.Copy(attrs, ir.DropoutAttrs(1-l.Dropout))
		attrs["draws"], inputs = 1, append(inputs, draws)
	} else if kept != shares {
		return y
	}
	return fusedOps.Composite(y, ir.Attention, attrs, inputs, func(dy gb.Tensor) []gb.Tensor {
		dy = swap(dy)
		weighted := op("BatchMatMulV2", gb.Attrs{"adj_y": true}, dy, v).Mul(kept)
		dScores := weighted.Sub(shares.Mul(weighted.Sum(-1).Expand(-1)))
		toGroups := func(weights, rows gb.Tensor) gb.Tensor {
			d := swap(op("BatchMatMulV2", gb.Attrs{"adj_x": true}, weights, rows))
			if groups == heads {
				return d
			}
			return op("Reshape", nil, op("Reshape", nil, d, ints(g, -1, groups, heads/groups, size)).Sum(2), op("Shape", nil, keys))
		}
		return []gb.Tensor{swap(dScores.MatMul(k)).Scale(scale), toGroups(dScores, q), toGroups(kept, dy)}
	})
}

func (l DotProductAttention) check(queries, keys, values gb.Tensor) {
	g := queries.Graph()
	for _, t := range []gb.Tensor{queries, keys, values} {
		if t.DType() != gb.Float32 || t.Rank() != 4 || t.Dim(2) < 1 || t.Dim(3) < 1 {
			g.Failf("DotProductAttention needs Float32 tensors of shape [Batch, length, heads, size], but got %v", t)
		}
	}
	needSameShape("DotProductAttention, for its keys and values,", keys, values)
	differ := func(a, b int) bool { return a != b && a != gb.Batch && b != gb.Batch }
	if queries.Dim(3) != keys.Dim(3) || queries.Dim(2)%keys.Dim(2) != 0 || differ(queries.Dim(0), keys.Dim(0)) {
		g.Failf("DotProductAttention needs keys with the batch and the size of the queries, in groups that divide the heads, "+
			"but the queries are %v and the keys %v", queries, keys)
	}
	if m := l.Mask; !m.IsZero() && (m.DType() != gb.Bool || m.Rank() != 2 || differ(m.Dim(1), keys.Dim(1))) {
		g.Failf("DotProductAttention.Mask must be Bool of shape [Batch, keys], but is %v for the keys %v", m, keys)
	}
	if l.Start.DType() != gb.Int32 || l.Start.Rank() != 0 {
		g.Failf("DotProductAttention.Start must be an Int32 scalar, but is %v", l.Start)
	}
}

func batchOf(queries, keys gb.Tensor) gb.Tensor {
	if queries.Dim(0) == 1 {
		return keys.Size(0)
	}
	return queries.Size(0)
}

// repeatGroups gives each head its own copy of its group's keys or values.
func repeatGroups(t gb.Tensor, heads int) gb.Tensor {
	groups := t.Dim(2)
	if groups == heads {
		return t
	}
	groupOf := make([]int, heads)
	for head := range groupOf {
		groupOf[head] = head / (heads / groups)
	}
	return op("GatherV2", nil, t, ints(t.Graph(), groupOf...), t.Graph().Int(2))
}
