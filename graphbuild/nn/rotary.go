package nn

import (
	"cmp"
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// Rotary gives queries and keys their positions by rotation (Su et al., 2021). As in Llama, element i of a vector's
// first half is paired with element i of its second, and the pair turns by position / Base^(2i/size) radians.
type Rotary struct {
	// Base is 10,000 if left out.
	Base float64
	// Rescale, if given, changes each pair's radians per position, as models do to take longer texts.
	Rescale func(frequency float64) float64
	// Offset is the first position, such as the length of a key-value cache: an integer scalar, or one for each example.
	// It is 0 if left out.
	Offset gb.Tensor
	// Positions, if given, replaces 0, 1, 2, ... before Offset is added. Its shape is [length] or [Batch, length].
	Positions gb.Tensor
}

// Apply returns a tensor of x's shape, which is [Batch, length, size] or [Batch, length, heads, size] with an even size.
func (l Rotary) Apply(name string, x gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	size, base := width("Rotary", x), cmp.Or(l.Base, 10_000)
	if x.Rank() < 3 || x.Rank() > 4 || size%2 != 0 {
		g.Failf("Rotary needs the shape [Batch, length, size] or [Batch, length, heads, size] with an even size, but got %v", x)
	}
	if !(base > 0) {
		g.Failf("Rotary.Base must be positive, not %v", base)
	}
	frequencies := make([]float32, size/2)
	for i := range frequencies {
		frequency := math.Pow(base, -float64(2*i)/float64(size))
		if l.Rescale != nil {
			frequency = l.Rescale(frequency)
		}
		frequencies[i] = float32(frequency)
	}
	angles := l.positions(x).Expand(-1).Mul(gb.Const(g, frequencies, size/2))
	if x.Rank() == 4 {
		angles = angles.Expand(-2)
	}
	return rotate(x, op("Cos", nil, angles), op("Sin", nil, angles))
}

func (l Rotary) positions(x gb.Tensor) gb.Tensor {
	g, at := x.Graph(), l.Positions
	if at.IsZero() {
		at = g.Range(x.Size(1))
	} else if at.Rank() < 1 || at.Rank() > 2 || (at.Dim(-1) != x.Dim(1) && min(at.Dim(-1), x.Dim(1)) != gb.Batch) {
		g.Failf("Rotary.Positions must have the shape [length] or [Batch, length] of %v, but is %v", x, at)
	}
	at = at.Cast(gb.Float32)
	if l.Offset.IsZero() {
		return at
	}
	if l.Offset.Rank() > 1 {
		g.Failf("Rotary.Offset must be one number, or one for each example, but is %v", l.Offset)
	}
	return at.Add(l.Offset.Cast(gb.Float32).Expand(-1))
}

// rotate's gradient is the opposite rotation, which is cheaper than going back through each op.
func rotate(x, cos, sin gb.Tensor) gb.Tensor {
	g := x.Graph()
	halves := g.Op("Split", gb.Attrs{"num_split": 2}, g.Int(x.Rank()-1), x)
	first, second := halves[0], halves[1]
	y := first.Mul(cos).Sub(second.Mul(sin)).Concat(-1, second.Mul(cos).Add(first.Mul(sin)))
	return y.WithGradient([]gb.Tensor{x}, func(dy gb.Tensor) []gb.Tensor { return []gb.Tensor{rotate(dy, cos, sin.Neg())} })
}
