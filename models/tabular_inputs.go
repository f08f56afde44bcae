package models

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// tableInput returns "features", and describes each. Those of other data than a table are all plain.
func tableInput(g *gb.Graph) (gb.Tensor, []gb.Feature) {
	if fields := g.Fields(); len(fields) > 0 && !slices.Contains(fields, "features") {
		g.Failf("tabular needs a table, but the data has %s; for images, use the model resnet or mlp", fields[0])
	}
	x, features := g.Data("features").Cast(gb.Float32), g.Features()
	if x.Rank() != 2 {
		g.Failf("tabular needs a row of features for each example, but a batch is %v; use the model mlp", x)
	}
	if features == nil {
		features = make([]gb.Feature, x.Dim(1))
	}
	return x, features
}

func countColumns(features []gb.Feature) int {
	columns := map[string]bool{}
	for i, f := range features {
		columns[cmp.Or(f.Column, strconv.Itoa(i))] = true
	}
	return len(columns)
}

func pick(x gb.Tensor, places ...int32) gb.Tensor {
	g := x.Graph()
	return g.Op("GatherV2", nil, x, gb.Const(g, places, len(places)), g.Int(1))[0]
}

// indexName names the variables of an indexed column, whatever characters its own name has.
func indexName(f gb.Feature) string {
	return fmt.Sprintf("index_%08x", crc32.ChecksumIEEE([]byte(f.Column)))
}

// categoryOf returns the whole numbers in the feature at that place, which is an index.
func categoryOf(x gb.Tensor, place int) gb.Tensor {
	return pick(x.Graph().Denormalize("features", x), int32(place)).AddScalar(0.5).Cast(gb.Int32).Reshape(gb.Batch)
}

// firstLayers maps "features" to [Batch, members, memberWidth]. Every kind of feature has variables of its own,
// with an axis that follows those features, so that another run can take them over by name. text may be the zero Tensor.
func firstLayers(name string, g *gb.Graph, noise, text gb.Tensor) gb.Tensor {
	x, features := tableInput(g)
	defer g.Enter(name).Leave()
	var numbers, plain, indices []int32
	for i, f := range features {
		switch {
		case f.Categories > 0:
			indices = append(indices, int32(i))
		case f.Quantiles != nil:
			numbers = append(numbers, int32(i))
		default:
			plain = append(plain, int32(i))
		}
	}
	// A very wide table gets fewer members, so that the weights grow no faster than those of mlp.
	units := memberWidth * min(max(40_000/len(features), 2), mostMembers)
	sum := g.Param("bias", gb.Zeros, units).Value()
	add := func(embedded gb.Tensor) {
		if g.Training() {
			embedded = embedded.Add(g.Uniform(embedded).AddScalar(-0.5).Mul(noise.Scale(math.Sqrt(12))))
		}
		kernel := g.Param("kernel", nn.Normal(1/math.Sqrt(float64(countColumns(features)))), append(embedded.Shape()[1:], units)...).Value()
		embedded = embedded.Flatten()
		sum = embedded.MatMul(kernel.Reshape(embedded.Dim(1), units)).Add(sum)
	}
	if numbers != nil {
		scope := g.Enter("numbers")
		var quantiles [][]float32
		for _, i := range numbers {
			quantiles = append(quantiles, features[i].Quantiles)
		}
		add(embedNumbers(pick(x, numbers...), quantiles))
		scope.Leave()
	}
	if plain != nil { // a trend stays a straight line, which goes on past the training set
		scope := g.Enter("plain")
		add(pick(x, plain...).Mul(g.Param("scale", gb.Ones, len(plain)).Value()))
		scope.Leave()
	}
	for _, i := range indices {
		scope := g.Enter(indexName(features[i]))
		add(nn.Embedding{Count: features[i].Categories + 1, Width: 8, Init: gb.Zeros}.Apply("categories", categoryOf(x, int(i))))
		scope.Leave()
	}
	if !text.IsZero() {
		sum = sum.Add(nn.Dense{Units: units, NoBias: true}.Apply("text", text))
	}
	return sum.Relu().Reshape(gb.Batch, units/memberWidth, memberWidth)
}

// embedNumbers maps [Batch, numbers] to [Batch, numbers, width]: a learned multiple of each number, robustly scaled and
// smoothly clipped, and a learned sum of ramps between its quantiles (Gorishniy et al., 2022). The ramps start at 0 and
// learn slowly, so a column bends only where much data asks for it.
func embedNumbers(x gb.Tensor, quantiles [][]float32) gb.Tensor {
	const rampPace = 0.16
	g, count, width, ramps := x.Graph(), len(quantiles), 4, 48
	if count > 256 {
		ramps = 8
	}
	if count > 1000 {
		width = 1
	}
	fromQuantiles := func(name string, size int, of func(quantiles []float32, i int) float32) gb.Tensor {
		return fitted(g, name, func(values []float32) {
			for i := range values {
				values[i] = of(quantiles[i/size], i%size)
			}
		}, count, 1, size)
	}
	x = x.Transpose(1, 0).Expand(2)
	scaled := x.Sub(fromQuantiles("median", 1, median)).Mul(fromQuantiles("inverse_spread", 1, inverseSpread))
	clipped := clipSmoothly(scaled)

	// Relu6 is one op for both ends of a ramp.
	starts := fromQuantiles("ramp_starts", ramps, func(q []float32, i int) float32 { return rampOf(q, i, ramps).start })
	slopes := fromQuantiles("ramp_slopes", ramps, func(q []float32, i int) float32 { return 6 * rampOf(q, i, ramps).slope })
	means := fromQuantiles("ramp_means", ramps, func(q []float32, i int) float32 { return 6 * rampOf(q, i, ramps).mean })
	climbed := g.Op("Relu6", nil, x.Sub(starts).Mul(slopes))[0]

	rises := g.Param("ramps", gb.Zeros, count, ramps, width).Value().Scale(rampPace / 6)
	y := climbed.MatMul(rises).Sub(means.MatMul(rises))
	y = y.Add(clipped.Mul(g.Param("line", nn.Normal(0.5), count, 1, width).Value()))
	return y.Mul(g.Param("scale", gb.Ones, count).Value().Reshape(count, 1, 1)).Transpose(1, 0, 2)
}

// clipSmoothly keeps small values, and brings large ones within 3.
func clipSmoothly(x gb.Tensor) gb.Tensor {
	const clipAt = 3
	return x.Mul(x.Square().Scale(1.0 / (clipAt * clipAt)).AddScalar(1).Rsqrt())
}

func median(quantiles []float32, _ int) float32 { return quantiles[len(quantiles)/2] }

// inverseSpread goes by the quartiles, or where those are equal, by those of a standard normal distribution.
func inverseSpread(quantiles []float32, _ int) float32 {
	last := len(quantiles) - 1
	if spread := quantiles[3*last/4] - quantiles[last/4]; spread > narrowest {
		return 1 / spread
	}
	return 1 / 1.35
}

// narrowest keeps a reciprocal's square finite.
const narrowest = 1e-9

// A ramp rises from 0 to 1. mean is its mean over the training set.
type ramp struct{ start, slope, mean float32 }

// rampOf spreads count ramps evenly over the different quantiles.
func rampOf(quantiles []float32, i, count int) (r ramp) {
	different := slices.Compact(slices.Clone(quantiles))
	knot := func(i int) float32 {
		place, part := i*(len(different)-1)/count, float32(i*(len(different)-1)%count)/float32(count)
		return different[place] + part*(different[min(place+1, len(different)-1)]-different[place])
	}
	if r.start = knot(i); knot(i+1)-r.start > narrowest {
		r.slope = 1 / (knot(i+1) - r.start)
	}
	for _, q := range quantiles {
		r.mean += min(max((q-r.start)*r.slope, 0), 1) / float32(len(quantiles))
	}
	return r
}
