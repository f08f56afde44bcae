package ir_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// node adds a node of two outputs, which TensorFlow never sees.
func node(g *ir.Graph, name string, inputs ...ir.Value) *ir.Node {
	outputs := []ir.Type{{DType: dtype.Float32, Shape: []int{-1, 3}}, {DType: dtype.Float32, UnknownRank: true}}
	return g.Add(&ir.Node{Name: name, Op: "Op", Inputs: inputs, Outputs: outputs, Stage: ir.Compute, Source: "model.go:1"})
}

func namesOf(nodes []*ir.Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

func TestATakenNameGetsTheNextFreeNumber(t *testing.T) {
	var g ir.Graph
	for _, name := range []string{"a", "a_2", "a", "a", "a_1"} {
		n := node(&g, name)
		assert.Same(t, n, g.Node(n.Name))
	}
	assert.Equal(t, []string{"a", "a_2", "a_1", "a_3", "a_1_1"}, namesOf(g.Nodes))
}

func TestValuesAreFoundByName(t *testing.T) {
	var g ir.Graph
	n := node(&g, "scope/a")
	for name, want := range map[string]ir.Value{"scope/a": n.Out(0), "scope/a:0": n.Out(0), n.Out(1).String(): n.Out(1)} {
		got, err := g.Value(name)
		require.NoError(t, err)
		assert.Equal(t, want, got, name)
	}
	for _, name := range []string{"", "a", "scope/a:2", "scope/a:-1", "scope/a:x"} {
		_, err := g.Value(name)
		assert.ErrorContains(t, err, "has no tensor", name)
	}
}

func TestPruneDropsWhatIsUnneededAndRestoresTheOrder(t *testing.T) {
	var g ir.Graph
	old := node(&g, "old")
	sum := node(&g, "sum", old.Out(0), old.Out(0))
	node(&g, "unread", sum.Out(0))
	sum.Control = []*ir.Node{node(&g, "awaited")}
	assert.Equal(t, []string{"sum", "sum"}, namesOf(g.Consumers()[old.Out(0)]))

	g.Replace(map[ir.Value]ir.Value{old.Out(0): node(&g, "new").Out(1)})
	g.Prune(map[string]bool{"sum": true})
	assert.Equal(t, []string{"new", "awaited", "sum"}, namesOf(g.Nodes))
	assert.Nil(t, g.Node("old"))
	assert.Equal(t, []string{"p/new:1", "p/new:1", "^p/awaited"}, g.Def("p/").GetNode()[2].GetInput())
}

func TestACloneSharesNothingThatAPassChanges(t *testing.T) {
	var g ir.Graph
	a := node(&g, "a")
	b := node(&g, "b", a.Out(1))
	b.Control = []*ir.Node{a}
	b.Set("n", 1)
	before := g.DefWithShapes().String()

	clone := g.Clone()
	require.Equal(t, before, clone.DefWithShapes().String())
	copied := clone.Node("b")
	copied.Inputs[0].Node.Name, copied.Control[0].Op = "renamed", "Other"
	copied.Inputs[0].Index, copied.Outputs[0] = 0, ir.Type{}
	copied.Set("n", 2)
	assert.Equal(t, before, g.DefWithShapes().String())
}

func TestForDisplayEdgesHaveShapesAndEnterALayerOnce(t *testing.T) {
	var g ir.Graph
	x := node(&g, "x")
	node(&g, "block/conv/a", x.Out(0))
	node(&g, "block/sum", x.Out(0))
	inputs := map[string][]string{}
	def := g.DefWithShapes()
	for _, n := range def.GetNode() {
		inputs[n.GetName()] = n.GetInput()
	}
	assert.Equal(t, map[string][]string{
		"x": nil, "block/input": {"x"}, "block/conv/a": {"block/input"}, "block/sum": {"block/input"},
	}, inputs)
	assert.Len(t, g.Nodes, 3, "the graph that runs stays as it is")

	shapes := def.GetNode()[0].GetAttr()["_output_shapes"].GetList().GetShape()
	require.Len(t, shapes, 2)
	assert.Equal(t, ir.ShapeProto([]int{-1, 3}).String(), shapes[0].String())
	assert.True(t, shapes[1].GetUnknownRank())
}

func TestAConstantKeepsItsOwnValues(t *testing.T) {
	values := []int32{1, -2, 3, 4}
	v := ir.Const("c", values, 2, 2).Out(0)
	values[0] = 9
	got, ok := ir.ConstValues[int32](v)
	require.True(t, ok)
	assert.Equal(t, []int32{1, -2, 3, 4}, got)
	assert.Equal(t, ir.Type{DType: dtype.Int32, Shape: []int{2, 2}}, v.Type())

	_, ok = ir.ConstValues[float32](v)
	assert.False(t, ok, "another element type")
	_, ok = ir.ConstValues[float32](node(&ir.Graph{}, "a").Out(0))
	assert.False(t, ok, "no constant")
}
