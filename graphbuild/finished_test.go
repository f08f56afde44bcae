package graphbuild_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
)

// kept is what careless code might hold on to after the model function has returned.
type kept struct {
	*gb.Graph
	rows, number, square gb.Tensor
	state                *gb.Variable
}

func TestAnyUseOfAFinishedGraphIsAnError(t *testing.T) {
	tftest.Load(t)
	for name, use := range map[string]func(k kept){
		"op":        func(k kept) { k.rows.Relu() },
		"constant":  func(k kept) { k.Float(1) },
		"scope":     func(k kept) { k.Enter("late").Leave() },
		"input":     func(k kept) { k.Input("late", gb.Float32, gb.Batch, 2) },
		"data":      func(k kept) { k.Data("missing") },
		"param":     func(k kept) { k.Param("late", gb.Ones, 2) },
		"freeze":    func(k kept) { k.state.Freeze() },
		"update":    func(k kept) { k.state.Update(k.number) },
		"slot":      func(k kept) { k.state.Slot("late", gb.Zeros) },
		"apply":     func(k kept) { k.state.ApplyOp("AssignAddVariableOp", nil, nil, k.number) },
		"scalar":    func(k kept) { k.Scalar("late", k.number) },
		"histogram": func(k kept) { k.Histogram("late", k.rows) },
		"image":     func(k kept) { k.Image("late", k.rows) },
		"metric":    func(k kept) { k.Metric("late", k.number, nil) },
		"confusion": func(k kept) { k.ConfusionMatrix("late", k.square) },
		"curve":     func(k kept) { k.PRCurve("late", k.number) },
		"embedding": func(k kept) { k.Embedding("late", k.rows, gb.Tensor{}) },
		"penalty":   func(k kept) { k.Penalize(k.number) },
		"draw":      func(k kept) { k.Normal(k.rows) },
		"per step":  func(k kept) { k.PerStep("late", func(int) float64 { return 1 }) },
		"option":    func(k kept) { gb.Option[int]{Name: "late"}.Get(k.Graph) },
		"gradient":  func(k kept) { k.rows.WithGradient(nil, nil) },
		"unknown":   func(k kept) { k.Op("NoSuchOp", nil, k.rows) },
		"misfit":    func(k kept) { k.rows.MatMul(k.number).Relu() },
		"bad shape": func(k kept) { k.State("late", gb.Ones, 0, 2) },
		"layers, which compute with shapes": func(k kept) {
			x := nn.Conv{Filters: 3, Size: 1}.Apply("conv", k.rows.Reshape(gb.Batch, 1, 2, 1))
			x = nn.Dropout{Rate: 0.5}.Apply("dropout", nn.BatchNorm{}.Apply("norm", x).Flatten())
			assert.Equal(t, []int{gb.Batch, 5}, nn.Dense{Units: 5}.Apply("dense", x).Shape())
		},
	} {
		for _, mode := range []gb.Mode{gb.Train, gb.Eval, gb.Predict} {
			t.Run(name+"/"+mode.String(), func(t *testing.T) {
				var k kept
				built, err := soundModelWith(func(g *gb.Graph, y gb.Tensor, _ *gb.Spec) {
					if state := g.State("state", gb.Ones).Freeze(); g.Mode() == mode {
						k = kept{g, y, y.Mean(), gb.Const(g, []float32{1}, 1, 1), state}
					}
				}).Compile(program.Setting{})
				require.NoError(t, err)
				require.NoError(t, built.UseAfterBuild())
				p := []*program.Program{built.Train, built.Eval, built.Predict}[mode]
				graph, tensors, variables := p.Graph.Def(""), p.Tensors(), len(p.Variables)

				use(k)
				assert.ErrorContains(t, built.UseAfterBuild(), "the "+mode.String()+" graph is used after its build")
				assert.ErrorContains(t, built.UseAfterBuild(), "finished_test.go:")
				use(k) // now its names are taken too
				assert.True(t, proto.Equal(graph, p.Graph.Def("")), "the graph has changed")
				assert.Equal(t, tensors, p.Tensors())
				assert.Len(t, p.Variables, variables)
				assert.NotContains(t, built.Options, "late")
			})
		}
	}
}

func TestUsingTheTrainGraphWhileAnotherIsBuiltFailsTheBuild(t *testing.T) {
	tftest.Load(t)
	var first gb.Tensor
	_, err := soundModelWith(func(g *gb.Graph, y gb.Tensor, spec *gb.Spec) {
		if g.Training() {
			first = y
		}
		spec.Loss = first.Add(y).Mean()
	}).Compile(program.Setting{})
	assert.ErrorContains(t, err, "the train graph is used after its build")
}
