package fuse_test

import (
	"flag"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/fuse"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/testkit/kerneltest"
)

func TestMain(m *testing.M) { os.Exit(kerneltest.Main(m)) }

// tolerance is the largest error allowed, as a share of the tensor's largest magnitude.
const tolerance, integerTolerance = 1e-4, 2e-3

// outcome is a graph's results on stock ops and on ours.
type outcome struct {
	t            require.TestingT
	stock, fused []data.Tensor
	graph        *ir.Graph
	tolerance    float64
}

// runBoth fuses a copy of g and runs both. It checks that the thread count changes no bit of the fused results.
func runBoth(g *kerneltest.Graph, kept []*ir.Node, results ...ir.Value) outcome {
	keep := map[string]bool{}
	for _, n := range kept {
		keep[n.Name] = true
	}
	var fetches []string
	for _, v := range results {
		fetch := g.Op("Identity", nil, v)
		keep[fetch.Node.Name], fetches = true, append(fetches, fetch.String())
	}
	g.InferShapes()
	return runFetches(g, keep, fetches)
}

func runFetches(g *kerneltest.Graph, keep map[string]bool, fetches []string) outcome {
	o, serial := outcome{t: g.T, graph: g.Clone(), tolerance: tolerance}, g.Clone()
	threads := []int{3, 3, 2, 64}[g.Random.IntN(4)]
	require.NoError(g.T, fuse.Apply(o.graph, keep, threads))
	require.NoError(g.T, fuse.Apply(serial, keep, 1))
	if g.Integers {
		passes.MultiplyInIntegers(o.graph)
		passes.MultiplyInIntegers(serial)
		o.tolerance = integerTolerance
	}

	var err error
	o.stock, err = g.Run(&g.Graph, fetches...)
	require.NoError(g.T, err)
	o.fused, err = g.Run(o.graph, fetches...)
	require.NoError(g.T, err)
	alone, err := g.Run(serial, fetches...)
	require.NoError(g.T, err)
	for i := range alone {
		require.True(g.T, slices.Equal(alone[i].Bytes(), o.fused[i].Bytes()), "result %d depends on the thread count", i)
	}
	return o
}

// compare requires that fusing g leaves its results as they are.
func compare(g *kerneltest.Graph, results ...ir.Value) outcome {
	return runBoth(g, nil, results...).agrees()
}

func (o outcome) agrees() outcome {
	for i := range o.stock {
		require.Equal(o.t, o.stock[i].Shape(), o.fused[i].Shape(), "result %d", i)
		require.LessOrEqual(o.t, relativeError(o.stock[i], o.fused[i]), o.tolerance, "result %d", i)
	}
	return o
}

// relativeError is NaN, which passes no comparison, if just one of the two has a NaN somewhere.
func relativeError(want, got data.Tensor) float64 {
	largest, worst, values := math.SmallestNonzeroFloat32, 0.0, kerneltest.Floats(got)
	for i, w := range kerneltest.Floats(want) {
		if w != values[i] && (!isNaN(w) || !isNaN(values[i])) {
			worst = max(worst, math.Abs(float64(w-values[i])))
		}
		if magnitude := math.Abs(float64(w)); magnitude <= math.MaxFloat32 {
			largest = max(largest, magnitude)
		}
	}
	return worst / largest
}

func isNaN(f float32) bool { return math.IsNaN(float64(f)) }

// uses requires that the fused graph computes with exactly these ops. Ours are named without their prefix, after a "+".
func (o outcome) uses(want ...string) {
	plumbing := []string{"Placeholder", "Const", "Identity", "VarHandleOp", "ReadVariableOp", "AssignVariableOp"}
	var got []string
	for _, n := range o.graph.Nodes {
		if !slices.Contains(plumbing, n.Op) {
			got = append(got, strings.Replace(n.Op, "Graphtrain", "+", 1))
		}
	}
	require.ElementsMatch(o.t, want, got)
}

var activations = []string{"", "Relu", "LeakyRelu"}

// activate applies an activation, and returns its gradient rule as graphbuild writes it.
func activate(g *kerneltest.Graph, op string, x ir.Value) (y ir.Value, gradient func(dy ir.Value) ir.Value) {
	switch op {
	case "Relu":
		y = g.Op(op, nil, x)
		return y, func(dy ir.Value) ir.Value { return g.Op("ReluGrad", nil, dy, y) }
	case "LeakyRelu":
		attrs := ir.Attrs{"alpha": 0.1}
		return g.Op(op, attrs, x), func(dy ir.Value) ir.Value { return g.Op("LeakyReluGrad", attrs, dy, x) }
	}
	return x, func(dy ir.Value) ir.Value { return dy }
}

// arriving makes a gradient for y that vanishes with y, so that it does not matter on which side of an
// activation's kink a rounding error puts a value.
func arriving(g *kerneltest.Graph, y ir.Value, shape ...int) ir.Value {
	return g.Op("Mul", nil, y, g.Input(shape...))
}

// checkSome is rapid.Check on one in so many of its usual number of cases, for properties that build a whole model.
func checkSome(t *testing.T, oneIn int, property func(*rapid.T)) {
	checks := flag.Lookup("rapid.checks")
	usual := checks.Value.String()
	count, err := strconv.Atoi(usual)
	require.NoError(t, err)
	require.NoError(t, checks.Value.Set(strconv.Itoa(1+count/oneIn)))
	defer func() { require.NoError(t, checks.Value.Set(usual)) }()
	rapid.Check(t, property)
}
