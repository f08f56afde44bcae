// Package kerneltest builds and runs small graphs for the tests of packages kernels and fuse.
package kerneltest

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/machine/tuning"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// Main registers the kernels and runs a package's tests, with a fixed seed unless -rapid.seed gives another.
func Main(m *testing.M) int {
	if flag.Lookup("rapid.seed") != nil {
		_ = flag.Set("rapid.seed", "1")
		_ = flag.Set("rapid.nofailfile", "true")
	}
	if err := kernels.Register(); err != nil {
		fmt.Fprintln(os.Stderr, "these tests need libtensorflow, which `make test` installs:", err)
		return 1
	}
	if !kernels.Available() {
		fmt.Fprintln(os.Stderr, "nothing to test, since this machine uses", kernels.Describe())
		return 0
	}
	return m.Run()
}

// Graph is a graph under test, with a value for each of its placeholders.
type Graph struct {
	ir.Graph
	T      require.TestingT
	Random *rand.Rand
	Feeds  []machine.Feed
	// Integers asks for the products of the fused graph in 16-bit integers.
	Integers bool
}

// New returns an empty graph.
func New(t require.TestingT) *Graph { return &Graph{T: t, Random: rand.New(rand.NewPCG(1, 2))} }

// Normal draws the elements of a tensor.
func (g *Graph) Normal(shape ...int) []float32 {
	values := make([]float32, program.Size(shape))
	for i := range values {
		values[i] = float32(g.Random.NormFloat64())
	}
	return values
}

// Feed adds a placeholder with the given value.
func (g *Graph) Feed(value data.Tensor) ir.Value {
	require.NoError(g.T, value.Err())
	v := g.Op("Placeholder", ir.Attrs{"dtype": value.DType(), "shape": value.Shape()})
	v.Node.Outputs[0] = ir.Type{DType: value.DType(), Shape: value.Shape()}
	g.Feeds = append(g.Feeds, machine.Feed{Tensor: v.String(), Value: value})
	return v
}

// Input adds a placeholder with normally distributed values.
func (g *Graph) Input(shape ...int) ir.Value {
	if len(shape) == 0 {
		return g.Feed(data.Scalar(g.Normal()[0]))
	}
	return g.Feed(data.Of(g.Normal(shape...), shape...))
}

// Float adds a scalar constant.
func (g *Graph) Float(value float32) ir.Value {
	return g.Add(ir.Const("float", []float32{value})).Out(0)
}

// Ints adds a constant, which is a vector unless a shape is given.
func (g *Graph) Ints(values []int, shape ...int) ir.Value {
	converted := make([]int32, len(values))
	for i, v := range values {
		converted[i] = int32(v)
	}
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	return g.Add(ir.Const("ints", converted, shape...)).Out(0)
}

// Variable adds a variable, and the node that gives it its first value.
func (g *Graph) Variable(first ir.Value, shape ...int) (handle ir.Value, assign *ir.Node) {
	handle = g.Op("VarHandleOp", ir.Attrs{"dtype": first.Type().DType, "shape": shape})
	handle.Node.Set("shared_name", handle.Node.Name)
	return handle, g.Op("AssignVariableOp", nil, handle, first).Node
}

// Read adds a read of a float32 variable that waits for the given nodes.
func (g *Graph) Read(handle ir.Value, after ...*ir.Node) ir.Value {
	v := g.Op("ReadVariableOp", ir.Attrs{"dtype": dtype.Float32}, handle)
	v.Node.Control = after
	return v
}

// Op adds a node, and returns its first output.
func (g *Graph) Op(op string, attrs ir.Attrs, inputs ...ir.Value) ir.Value {
	n, err := g.Graph.Op(op, op, attrs, inputs...)
	require.NoError(g.T, err)
	return n.Out(0)
}

// InferShapes fills in the static shapes of all nodes.
func (g *Graph) InferShapes() {
	var checker ir.Checker
	defer checker.Reset()
	for _, n := range g.Nodes {
		require.NoError(g.T, checker.Check(n))
	}
}

// Run computes tensors of graph, which is g's own or a rewritten copy.
func (g *Graph) Run(graph *ir.Graph, fetches ...string) ([]data.Tensor, error) {
	session, err := machine.NewSession("", tuning.SessionConfig(2, true))
	require.NoError(g.T, err)
	defer session.Close()
	if err := session.Import(graph.Def("")); err != nil {
		return nil, err
	}
	feeds := slices.DeleteFunc(slices.Clone(g.Feeds), func(f machine.Feed) bool { return graph.Node(ir.NodeName(f.Tensor)) == nil })
	return session.Run(machine.Call{Feeds: feeds, Fetches: fetches})
}

// Floats returns a copy of a float32 tensor's elements.
func Floats(t data.Tensor) []float32 {
	raw := t.Bytes()
	values := make([]float32, len(raw)/4)
	for i := range values {
		values[i] = math.Float32frombits(uint32(raw[4*i]) | uint32(raw[4*i+1])<<8 | uint32(raw[4*i+2])<<16 | uint32(raw[4*i+3])<<24)
	}
	return values
}

// NeedUpdates skips a test of the kernels that change variables, with a libtensorflow that cannot run them.
func NeedUpdates(t testing.TB) {
	if !kernels.CanUpdateVariables() {
		t.Skip("this machine uses " + kernels.Describe())
	}
}
