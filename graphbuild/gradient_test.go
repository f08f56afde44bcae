package graphbuild_test

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/testkit/gradcheck"
)

func ofOne(f func(gb.Tensor) gb.Tensor, shape ...int) gradcheck.Case {
	if shape == nil {
		shape = []int{gb.Batch, 2, 4}
	}
	return gradcheck.Case{Shapes: gradcheck.Shapes{shape}, F: func(_ *gb.Graph, x []gb.Tensor) gb.Tensor { return f(x[0]) }}
}

func ofTwo(f func(a, b gb.Tensor) gb.Tensor, a, b []int) gradcheck.Case {
	return gradcheck.Case{Shapes: gradcheck.Shapes{a, b}, F: func(_ *gb.Graph, x []gb.Tensor) gb.Tensor {
		return f(x[0], x[1]).Intended() // some cases pair every example with every other
	}}
}

func ofPositive(f func(gb.Tensor) gb.Tensor) gradcheck.Case {
	return ofOne(func(x gb.Tensor) gb.Tensor { return f(x.AddScalar(1.5)) })
}

func rawOp(op string, attrs gb.Attrs, inputs ...gb.Tensor) gb.Tensor {
	return inputs[0].Graph().Op(op, attrs, inputs...)[0]
}

func indices(like gb.Tensor, values ...int32) gb.Tensor {
	return gb.Const(like.Graph(), values, len(values))
}

// methodCases is keyed by the name of a Tensor method, and after a slash by the variant.
func methodCases() map[string]gradcheck.Case {
	type T = gb.Tensor
	const n = gb.Batch
	cases := map[string]gradcheck.Case{
		"Intended": ofOne(T.Intended),
		"Neg":      ofOne(T.Neg), "Abs": ofOne(T.Abs), "Square": ofOne(T.Square), "Exp": ofOne(T.Exp),
		"Sqrt": ofPositive(T.Sqrt), "Rsqrt": ofPositive(T.Rsqrt), "Log": ofPositive(T.Log),
		"Tanh": ofOne(T.Tanh), "Sigmoid": ofOne(T.Sigmoid), "Softplus": ofOne(T.Softplus),
		"Relu": ofOne(T.Relu), "Elu": ofOne(T.Elu), "Gelu": ofOne(T.Gelu), "Silu": ofOne(T.Silu),
		"Softmax": ofOne(T.Softmax), "LogSoftmax": ofOne(T.LogSoftmax), "Flatten": ofOne(T.Flatten),
		"Softmax/vector": ofOne(T.Softmax, 4), "GeluTanh": ofOne(T.GeluTanh),

		"AddScalar":          ofOne(func(x T) T { return x.AddScalar(2) }),
		"Scale":              ofOne(func(x T) T { return x.Scale(-3) }),
		"Pow/fraction":       ofPositive(func(x T) T { return x.Pow(1.7) }),
		"Pow/negative base":  ofOne(func(x T) T { return x.Pow(3) }),
		"Clip":               ofOne(func(x T) T { return x.Clip(-0.5, 0.25) }),
		"LeakyRelu":          ofOne(func(x T) T { return x.LeakyRelu(0.3) }),
		"LeakyRelu/negative": ofOne(func(x T) T { return x.LeakyRelu(-0.5) }),
		"Cast":               ofOne(func(x T) T { return x.Cast(gb.Float64).Square().Cast(gb.Float32) }),
		"Reshape":            ofOne(func(x T) T { return x.Reshape(n, 4, 2) }),
		"ReshapeTo":          ofOne(func(x T) T { return x.ReshapeTo(x.Graph().Int(2), x.Size(0), x.Graph().Int(4)) }),
		"MaskedMean":         ofOne(func(x T) T { return x.MaskedMean(x.Graph().Data("row").Less(x.Graph().Int(2))) }),
		"Cached":             ofOne(func(x T) T { return x.ReshapeTo(x.Graph().Int(2), x.Size(0), x.Graph().Int(4)).Cached() }),
		"Require":            ofOne(func(x T) T { return x.Require(x.Less(x.Graph().Float(2)), "too large") }),
		"Reshape/into batch": ofOne(func(x T) T { return x.Reshape(n, 4) }),
		"Reshape/batch last": ofOne(func(x T) T { return x.Reshape(2, n).Reshape(n) }),
		"Expand":             ofOne(func(x T) T { return x.Expand(-2).Expand(0) }),
		"Transpose":          ofOne(func(x T) T { return x.Transpose(2, 0, 1) }),
		"Slice":              ofOne(func(x T) T { return x.Slice(-1, 1, 3) }),
		"Pad":                ofOne(func(x T) T { return x.Pad(1, 2, 1) }),
		"Gather/repeats":     ofOne(func(x T) T { return x.Gather(indices(x, 2, 0, 2, 2).Reshape(2, 2)) }),
		"Gather/scalar":      ofOne(func(x T) T { return x.Gather(gb.Const(x.Graph(), []int64{1})) }),
		"SegmentSum":         ofOne(func(x T) T { return x.SegmentSum(indices(x, 3, 0, 3), 5) }),
		"SegmentSum/dropped": ofOne(func(x T) T { return x.SegmentSum(indices(x, 1, -1, 1), 2) }),

		"Concat":            ofTwo(func(a, b T) T { return a.Concat(-1, b, a) }, []int{n, 2}, []int{n, 3}),
		"Concat/batch":      ofTwo(func(a, b T) T { return a.Concat(0, b) }, []int{n, 2}, []int{4, 2}),
		"MatMul":            ofTwo(T.MatMul, []int{n, 4}, []int{4, 2}),
		"MatMul/batched":    ofTwo(T.MatMul, []int{n, 2, 4}, []int{n, 4, 3}),
		"MatMul/one matrix": ofTwo(T.MatMul, []int{n, 2, 4}, []int{4, 3}),
		"MatMul/broadcast":  ofTwo(T.MatMul, []int{n, 1, 2, 4}, []int{2, 4, 3}),
		"WithGradient": ofTwo(func(a, b T) T {
			// Without the rule, no gradient would arrive at all.
			return a.Mul(b).StopGradient().WithGradient([]T{a, b}, func(dy T) []T { return []T{dy.Mul(b), dy.Mul(a)} })
		}, []int{n, 2}, []int{n, 2}),
	}
	for name, f := range map[string]func(a, b T) T{
		"Add": T.Add, "Sub": T.Sub, "Mul": T.Mul, "Maximum": T.Maximum, "Minimum": T.Minimum,
		"Div":   func(a, b T) T { return a.Div(b.AddScalar(2)) },
		"Where": func(a, b T) T { return a.Greater(b).Where(a.Scale(2), b) },
	} {
		for _, shapes := range [][2][]int{
			{{n, 4}, {n, 4}}, {{n, 4}, {4}}, {{}, {n, 2}}, {{n, 1, 2}, {4, 1}},
			{{1, 4}, {n, 4}}, {{n, 2}, {gradcheck.Rows, 2}}, {{n}, {n, 1}},
		} {
			cases[fmt.Sprint(name, "/", shapes)] = ofTwo(f, shapes[0], shapes[1])
		}
	}
	for name, f := range map[string]func(T, ...int) T{"Sum": T.Sum, "Mean": T.Mean, "Max": T.Max, "Min": T.Min} {
		for _, axes := range [][]int{nil, {0}, {-1}, {2, 0}, {1, 2}} {
			cases[fmt.Sprint(name, "/", axes)] = ofOne(func(x T) T { return f(x, axes...) })
		}
	}
	return cases
}

// opCases covers the rules that no method reaches, and some of those that come from libtensorflow.
func opCases() map[string]gradcheck.Case {
	type T = gb.Tensor
	const n = gb.Batch
	image := []int{n, 5, 4, 2}
	cases := map[string]gradcheck.Case{
		"Squeeze": ofOne(func(x T) T { return rawOp("Squeeze", gb.Attrs{"squeeze_dims": []int{1}}, x) }, n, 1, 4),
		"AddN":    ofOne(func(x T) T { return rawOp("AddN", nil, x, x.Square(), x) }),
		"BiasAdd": ofTwo(func(x, b T) T { return rawOp("BiasAdd", nil, x, b) }, image, []int{2}),
		"Sum/keep_dims": ofOne(func(x T) T {
			keep := gb.Attrs{"keep_dims": true}
			return rawOp("Sum", keep, x, indices(x, 1)).Mul(rawOp("Mean", keep, x, indices(x, 0, -1)))
		}),
		"Mean/int64 axes": ofOne(func(x T) T { return rawOp("Mean", nil, x, gb.Const(x.Graph(), []int64{1})) }),
		"GatherV2/axis 1": ofOne(func(x T) T {
			return rawOp("GatherV2", nil, x, indices(x, 1, 1, 0), gb.Const(x.Graph(), []int32{1}))
		}),
		"SparseSoftmaxCrossEntropyWithLogits": ofOne(func(x T) T {
			return rawOp("SparseSoftmaxCrossEntropyWithLogits", nil, x, indices(x, 3, 0, 1))
		}, n, 4),
		"SoftmaxCrossEntropyWithLogits": ofTwo(func(x, y T) T {
			return rawOp("SoftmaxCrossEntropyWithLogits", nil, x, y.Softmax())
		}, []int{n, 4}, []int{n, 4}),

		// libtensorflow returns total derivatives: asked about this one op, it would count the path through x² twice.
		"fallback/x + x²":        ofOne(func(x T) T { return rawOp("Add", nil, x, x.Square()) }),
		"fallback/one input":     ofOne(func(x T) T { return rawOp("Pack", nil, x, x) }),
		"fallback/unused output": ofOne(func(x T) T { return x.Graph().Op("Unpack", gb.Attrs{"num": 2, "axis": 1}, x)[1] }),
		"fallback/Sin":           ofOne(func(x T) T { return rawOp("Sin", nil, x) }),
		"fallback/StridedSlice": ofOne(func(x T) T {
			return rawOp("StridedSlice",
				gb.Attrs{"begin_mask": 7, "end_mask": 7}, x, indices(x, 0, 0, 0), indices(x, 0, 0, 0), indices(x, 1, 1, 2))
		}),
		"flat ops": ofOne(func(x T) T { return x.Mul(rawOp("Sign", nil, x)).Add(rawOp("Floor", nil, x)) }),
		"Share": ofTwo(func(a, b T) T {
			tower := func(x T) T {
				defer x.Graph().Share("tower").Leave()
				return x.MatMul(x.Graph().Param("kernel", gb.Zeros, 4, 2).Value()).Tanh()
			}
			return tower(a).Mul(tower(b))
		}, []int{n, 4}, []int{n, 4}),
	}
	for _, flips := range [][2]bool{{false, true}, {true, false}, {true, true}} {
		cases[fmt.Sprint("MatMul/", flips)] = ofTwo(func(a, b T) T {
			return rawOp("MatMul", gb.Attrs{"transpose_a": flips[0], "transpose_b": flips[1]}, a, b)
		}, []int{3, 3}, []int{3, 3})
		cases[fmt.Sprint("BatchMatMulV2/", flips)] = ofTwo(func(a, b T) T {
			return rawOp("BatchMatMulV2", gb.Attrs{"adj_x": flips[0], "adj_y": flips[1]}, a, b)
		}, []int{n, 2, 2}, []int{2, 2})
	}
	for name, attrs := range map[string]gb.Attrs{
		"same":     {"padding": "SAME", "strides": []int{1, 1, 1, 1}},
		"strided":  {"padding": "SAME", "strides": []int{1, 2, 2, 1}},
		"valid":    {"padding": "VALID", "strides": []int{1, 2, 2, 1}},
		"explicit": {"padding": "EXPLICIT", "strides": []int{1, 2, 2, 1}, "explicit_paddings": []int{0, 0, 1, 0, 1, 1, 0, 0}},
		"dilated":  {"padding": "SAME", "strides": []int{1, 1, 1, 1}, "dilations": []int{1, 2, 2, 1}},
	} {
		if name == "dilated" && runtime.GOARCH != "amd64" {
			continue // only oneDNN has these gradients on a CPU
		}
		cases["Conv2D/"+name] = ofTwo(func(x, w T) T { return rawOp("Conv2D", attrs, x, w) }, image, []int{3, 2, 2, 3})
		cases["Conv2DBackpropInput/"+name] = ofTwo(func(x, w T) T {
			return rawOp("Conv2DBackpropInput", attrs, rawOp("Shape", nil, x), w, rawOp("Conv2D", attrs, x, w))
		}, image, []int{3, 2, 2, 1})
		if name == "dilated" {
			continue
		}
		pooling := maps.Clone(attrs)
		pooling["ksize"] = []int{1, 3, 2, 1}
		cases["MaxPool/"+name] = ofOne(func(x T) T { return rawOp("MaxPool", pooling, x) }, image...)
		if name != "explicit" {
			cases["DepthwiseConv2dNative/"+name] = ofTwo(func(x, w T) T {
				return rawOp("DepthwiseConv2dNative", attrs, x, w)
			}, image, []int{3, 2, 2, 2})
			cases["AvgPool/"+name] = ofOne(func(x T) T { return rawOp("AvgPool", pooling, x) }, image...)
		}
	}
	for _, training := range []bool{true, false} {
		cases[fmt.Sprint("FusedBatchNormV3/training ", training)] = gradcheck.Case{
			Shapes: gradcheck.Shapes{image, {2}, {2}},
			F: func(g *gb.Graph, x []T) T {
				mean, variance := gb.Const(g, []float32{0.1, -0.2}), gb.Const(g, []float32{0.5, 2})
				return rawOp("FusedBatchNormV3",
					gb.Attrs{"is_training": training, "epsilon": 0.01}, x[0], x[1], x[2], mean, variance)
			},
		}
	}
	return cases
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	var checkedOps []string
	complete := true
	for group, cases := range map[string]map[string]gradcheck.Case{"method": methodCases(), "op": opCases()} {
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			ran := false
			t.Run(group+"/"+name, func(t *testing.T) {
				ran = true
				checkedOps = append(checkedOps, cases[name].Check(t)...)
			})
			complete = complete && ran
		}
	}
	if complete { // not under a -run filter
		for _, op := range gb.OpsWithRules() {
			assert.True(t, slices.Contains(checkedOps, op), "the gradient rule of %s has no check", op)
		}
	}
}

func TestEveryTensorMethodHasAGradientCheck(t *testing.T) {
	// Nothing smooth goes through these.
	checked := map[string]bool{"Equal": true, "Greater": true, "Less": true, "ArgMax": true, "OneHot": true, "Size": true}
	checked["StopGradient"] = true // see the next test
	for name := range methodCases() {
		method, _, _ := strings.Cut(name, "/")
		checked[method] = true
	}
	for _, name := range gradcheck.Returning(t, ".", "Tensor") {
		if method, ok := strings.CutPrefix(name, "Tensor."); ok {
			assert.True(t, checked[method], "%s has no gradient check", name)
		}
	}
}

// Finite differences cannot show this: they agree with the gradient exactly when nothing is hidden.
func TestStopGradientHidesAPath(t *testing.T) {
	model, m := gradcheck.Load(t, func(g *gb.Graph) gb.Spec {
		w := g.Param("w", nn.Constant(3)).Value()
		loss := w.Mul(w.Square().StopGradient()).Mul(g.Input("x", gb.Float32, gb.Batch).Mean())
		return gb.Spec{Loss: loss, Optimizer: opt.SGD{}, Outputs: gb.Named{"loss": loss}}
	}, program.Setting{})
	got, err := m.Fetch(data.Batch{"x": data.Of([]float32{2})}, model.Train.Outputs[0].Tensor, model.Train.Step.Gradients["w"])
	require.NoError(t, err)
	assert.Equal(t, []float32{2 * 3 * 9}, data.Values[float32](got[0]))
	assert.Equal(t, []float32{2 * 9}, data.Values[float32](got[1]), "through both paths it would be three times that")
}

func TestTheCheckCatchesAGradientThatIsOffByOnePercent(t *testing.T) {
	_, mismatch := ofOne(func(x gb.Tensor) gb.Tensor {
		return x.Square().WithGradient([]gb.Tensor{x}, func(dy gb.Tensor) []gb.Tensor { return []gb.Tensor{dy.Mul(x).Scale(2.02)} })
	}).Compare(t)
	require.ErrorContains(t, mismatch, "finite differences give")
}
