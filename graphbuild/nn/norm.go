package nn

import (
	"cmp"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

const usualEpsilon = 1e-5

// BatchNorm normalises each channel, which is the last axis. Training uses the batch's own mean and variance, and
// updates the states "moving_mean" and "moving_variance". Evaluation, prediction and a frozen layer use those states.
// The parameters "gamma" and "beta" then scale and shift the result.
type BatchNorm struct {
	// Momentum is the share of the moving averages that a step keeps. It is 0.9 if left out. For 0, give [gb.Zero].
	Momentum float64
	// Epsilon is added to the variance. It is 1e-5 if left out.
	Epsilon float64
	// Init gives gamma its first values, which are ones if it is left out.
	Init gb.Initializer
	// Mask, if given, is a Bool tensor with all axes of the input but the last. Where it is false, nothing is measured,
	// and the result is 0.
	Mask   gb.Tensor
	Frozen bool
}

// Apply returns a tensor of x's shape.
func (l BatchNorm) Apply(name string, x gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	channels := width("BatchNorm", x)
	if l.Mask.IsZero() {
		return l.normalize(x)
	}
	needPositionMask("BatchNorm.Mask", l.Mask, x)
	rows := x.Reshape(gb.Batch, channels)
	kept := op("Where", nil, l.Mask.Reshape(gb.Batch)).Reshape(gb.Batch)
	// A filler row stands in if nothing is kept, since the statistics of no rows are NaN. A segment of -1 is dropped.
	filler := op("Fill", nil, g.Int(1).Sub(kept.Size(0)).Maximum(g.Int(0)).Expand(0), gb.Const(g, []int64{-1}))
	kept = kept.Concat(0, filler)
	normalized := l.normalize(rows.Gather(kept.Maximum(gb.Const(g, []int64{0}))))
	return withLastAxis(op("UnsortedSegmentSum", nil, normalized, kept, rows.Size(0)), x, channels)
}

func (l BatchNorm) normalize(x gb.Tensor) gb.Tensor {
	g, channels, momentum := x.Graph(), x.Dim(-1), cmp.Or(l.Momentum, 0.9)
	if !(momentum > 0 && momentum < 1) {
		g.Failf("BatchNorm.Momentum must be between 0 and 1, not %v", momentum)
	}
	if l.Init == nil {
		l.Init = gb.Ones
	}
	gamma, beta := param(g, "gamma", l.Init, l.Frozen, channels), param(g, "beta", gb.Zeros, l.Frozen, channels)
	mean, variance := g.State("moving_mean", gb.Zeros, channels), g.State("moving_variance", gb.Ones, channels)
	if l.Frozen {
		mean.Freeze()
		variance.Freeze()
	}

	images := x
	if x.Rank() != 4 {
		images = x.Reshape(gb.Batch, 1, 1, channels)
	}
	training := g.Training() && !mean.Frozen()
	attrs := gb.Attrs{"epsilon": epsilon(g, "BatchNorm", l.Epsilon), "is_training": training}
	var out []gb.Tensor
	if training {
		none := gb.Const(g, []float32{})
		out = g.Op("FusedBatchNormV3", attrs, images, gamma, beta, none, none)
		share := g.Float(1 - momentum)
		mean.Update(mean.Value().Add(out[1].Sub(mean.Value()).Mul(share)))
		variance.Update(variance.Value().Add(out[2].Sub(variance.Value()).Mul(share)))
	} else {
		out = g.Op("FusedBatchNormV3", attrs, images, gamma, beta, mean.Value(), variance.Value())
	}
	if x.Rank() != 4 {
		return withLastAxis(out[0], x, channels)
	}
	return out[0]
}

// LayerNorm normalises each vector along the last axis. The parameters "gamma" and "beta" then scale and shift it.
type LayerNorm struct {
	// Epsilon is added to the variance. It is 1e-5 if left out.
	Epsilon float64
	// NoOffset leaves out "beta".
	NoOffset bool
	Frozen   bool
}

// Apply returns a tensor of x's shape.
func (l LayerNorm) Apply(name string, x gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	size := width("LayerNorm", x)
	gamma := param(g, "gamma", gb.Ones, l.Frozen, size)
	var beta gb.Tensor
	if l.NoOffset {
		beta = gb.Const(g, make([]float32, size), size)
	} else {
		beta = param(g, "beta", gb.Zeros, l.Frozen, size)
	}
	return normalizeRows(x, epsilon(g, "LayerNorm", l.Epsilon), gamma, beta)
}

// RMSNorm divides each vector along the last axis by its root mean square. The parameter "gamma" then scales it.
type RMSNorm struct {
	// Epsilon is added to the mean square. It is 1e-5 if left out.
	Epsilon float64
	Frozen  bool
}

// Apply returns a tensor of x's shape.
func (l RMSNorm) Apply(name string, x gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	gamma := param(g, "gamma", gb.Ones, l.Frozen, width("RMSNorm", x))
	return normalizeRows(x, epsilon(g, "RMSNorm", l.Epsilon), gamma, gb.Tensor{})
}

// normalizeRows is layer norm, or RMS norm if there is no beta.
func normalizeRows(x gb.Tensor, epsilon float64, gamma, beta gb.Tensor) gb.Tensor {
	mean := func(t gb.Tensor) gb.Tensor { return t.Mean(-1).Expand(-1) }
	center := func(t gb.Tensor) gb.Tensor {
		if beta.IsZero() {
			return t
		}
		return t.Sub(mean(t))
	}
	centered := center(x)
	inverse := mean(centered.Square()).AddScalar(epsilon).Rsqrt()
	normal := centered.Mul(inverse)
	y, inputs := normal.Mul(gamma), []gb.Tensor{x, gamma}
	if !beta.IsZero() {
		y, inputs = y.Add(beta), append(inputs, beta)
	}
	attrs := ir.Attrs{"epsilon": epsilon, "offsets": len(inputs) - 2}
	return fusedOps.Composite(y, ir.RowNorm, attrs, inputs, func(dy gb.Tensor) []gb.Tensor {
		rows := make([]int, x.Rank()-1)
		for i := range rows {
			rows[i] = i
		}
		scaled := dy.Mul(gamma)
		dx := center(scaled).Sub(normal.Mul(mean(scaled.Mul(normal)))).Mul(inverse)
		return []gb.Tensor{dx, dy.Mul(normal).Sum(rows...), dy.Sum(rows...)}[:len(inputs)]
	})
}

func epsilon(g *gb.Graph, layer string, given float64) float64 {
	if !(given >= 0) {
		g.Failf("%s.Epsilon must be positive, not %v", layer, given)
	}
	return cmp.Or(given, usualEpsilon)
}
