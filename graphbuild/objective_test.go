package graphbuild_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/testkit/gradcheck"
)

// game has a minimise x·a·b and b maximise it, from a = 1 and b = 2.
func game(change func(g *gb.Graph, spec *gb.Spec)) gb.Model {
	return func(g *gb.Graph) gb.Spec {
		a, b := g.Param("a", nn.Constant(1)).Value(), g.Param("b", nn.Constant(2)).Value()
		value := g.Input("x", gb.Float32, gb.Batch).Mean().Mul(a).Mul(b)
		spec := gb.Spec{Objectives: []gb.Objective{
			{Name: "min", Params: []string{"a"}, Loss: value, Optimizer: opt.SGD{Rate: opt.Constant(0.1)}},
			{Name: "max", Params: []string{"b"}, Loss: value.Neg(), Optimizer: opt.SGD{Rate: opt.Constant(0.5)}},
		}}
		change(g, &spec)
		return spec
	}
}

// play takes steps with x = 1, and returns the last one's scalars and the variables after it.
func play(t *testing.T, model gb.Model, config engine.Config, steps int) (scalars, variables map[string]float64) {
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	run, err := engine.OpenWith(t.Context(), model, config)
	require.NoError(t, err)
	for range steps {
		step, err := run.Step(t.Context(), data.Batch{"x": data.Of([]float32{1})})
		require.NoError(t, err)
		scalars = step.Scalars
	}
	weights, err := run.Weights()
	require.NoError(t, err)
	require.NoError(t, run.Close())
	variables = map[string]float64{}
	for name, value := range weights {
		variables[name] = data.Values[float64](value.Convert(data.Float64))[0]
	}
	return scalars, variables
}

func TestObjectivesStepAtOnceEachWithItsOwnPenaltiesRateAndLimit(t *testing.T) {
	scalars, after := play(t, game(func(g *gb.Graph, spec *gb.Spec) {
		g.Penalize(g.Params()[0].Value().Scale(3))
		spec.Objectives[1].ClipNorm = 0.25
		spec.Loss, spec.Optimizer = g.Param("c", gb.Ones).Value().Square(), opt.SGD{}
	}), engine.Config{Options: map[string]string{"lr": "0.2", "max-lr": "2"}}, 1)
	assert.InDeltaMapValues(t, map[string]float64{
		"loss": 1, "min/loss": 2 + 3, "max/loss": -2, "max/gradient_norm": 1,
		"learning_rate": 0.2, "min/learning_rate": 0.2, "max/learning_rate": 2,
	}, scalars, 1e-6)
	assert.InDeltaMapValues(t, map[string]float64{"a": 1 - 0.2*(2+3), "b": 2 + 2*0.25, "c": 1 - 0.2*2}, after, 1e-6)
}

func TestAnObjectiveMayHeedOnlyItsOwnOptions(t *testing.T) {
	scalars, _ := play(t, game(func(_ *gb.Graph, spec *gb.Spec) {
		spec.Objectives[0].OwnOptions, spec.Objectives[0].Optimizer = true, opt.SGD{Rate: opt.Constant(0.25)}
	}), engine.Config{Options: map[string]string{"lr": "2"}}, 1)
	assert.InDelta(t, 0.25, scalars["min/learning_rate"], 1e-6)
	assert.InDelta(t, 2, scalars["max/learning_rate"], 1e-6)
}

func TestAnObjectiveSitsOutTheStepsThatAreNotItsTurn(t *testing.T) {
	model := game(func(_ *gb.Graph, spec *gb.Spec) {
		spec.Objectives[0].Turn = func(step int) bool { return step%3 == 0 }
		spec.Objectives[0].Optimizer, spec.Objectives[0].ClipNorm = opt.Adam{Rate: opt.Constant(0.1)}, 100
		spec.Objectives[1].Turn = func(step int) bool { return step%3 != 0 }
	})
	a, b, mean, square, norm := 1.0, 2.0, 0.0, 0.0, 0.0
	for step := 1; step <= 8; step++ {
		if turn := float64(step / 3); step%3 == 0 {
			mean, square, norm = 0.9*mean+0.1*b, 0.999*square+0.001*b*b, b
			a -= 0.1 * mean / (1 - math.Pow(0.9, turn)) / math.Sqrt(square/(1-math.Pow(0.999, turn)))
		} else {
			b += 0.5 * a
		}
	}
	scalars, after := play(t, model, engine.Config{}, 8)
	assert.InDelta(t, a, after["a"], 1e-5)
	assert.InDelta(t, b, after["b"], 1e-5)
	assert.InDelta(t, norm, scalars["min/gradient_norm"], 1e-5, "that of its last turn")

	resumed := engine.Config{Dir: t.TempDir()}
	play(t, model, resumed, 4)
	resumedScalars, resumedAfter := play(t, model, resumed, 4)
	assert.Equal(t, after, resumedAfter)
	assert.Equal(t, scalars, resumedScalars)
}

func TestGradientsAreNotComputedOutOfTurn(t *testing.T) {
	model := game(func(g *gb.Graph, spec *gb.Spec) {
		first := &spec.Objectives[0]
		step := g.PerStep("step", func(step int) float64 { return float64(step) })
		first.Loss = first.Loss.WithGradient([]gb.Tensor{first.Loss}, func(dy gb.Tensor) []gb.Tensor {
			// The first step computes every gradient, for its histograms.
			return []gb.Tensor{dy.Require(step.Mul(dy).Sub(g.Float(2)).Abs().Greater(g.Float(0.5)), "computed on step 2")}
		})
		first.Turn = func(step int) bool { return step == 3 }
	})
	_, after := play(t, model, engine.Config{}, 3)
	assert.InDelta(t, 1-0.1*3, after["a"], 1e-6)
}

func TestFreezingAllOfAnObjectiveLeavesTheOthers(t *testing.T) {
	_, after := play(t, game(func(*gb.Graph, *gb.Spec) {}), engine.Config{Freeze: []string{"a"}}, 1)
	assert.Equal(t, map[string]float64{"a": 1, "b": 2.5}, after)
}

func TestObjectivesAreAudited(t *testing.T) {
	type S = *gb.Spec
	for want, mistake := range map[string]func(*gb.Graph, S){
		`objective 2 is named ""`:                    func(_ *gb.Graph, s S) { s.Objectives[1].Name = "" },
		`the tag "min/loss" is recorded for`:         func(_ *gb.Graph, s S) { s.Objectives[1].Name = "min" },
		"the objective max has no Optimizer":         func(_ *gb.Graph, s S) { s.Objectives[1].Optimizer = nil },
		"the Loss of the objective max in the train": func(_ *gb.Graph, s S) { s.Objectives[1].Loss = gb.Tensor{} },
		"a belongs to both the objective min and":    func(_ *gb.Graph, s S) { s.Objectives[1].Params = []string{"*"} },
		"no objective has the parameter c":           func(g *gb.Graph, _ S) { g.Param("c", gb.Ones) },
		`"z", in the Params of the objective max`:    func(_ *gb.Graph, s S) { s.Objectives[1].Params = []string{"b", "z"} },
		"use it in the loss of the objective max":    func(g *gb.Graph, s S) { s.Objectives[1].Loss = g.Params()[0].Value() },
		"leave no parameter for the Spec's own":      func(g *gb.Graph, s S) { s.Loss, s.Optimizer = g.Float(0), opt.SGD{} },
		"the objective max has no Turn in":           func(_ *gb.Graph, s S) { s.Objectives[1].Turn = func(int) bool { return false } },
		"the objective max has a ClipNorm of -1":     func(_ *gb.Graph, s S) { s.Objectives[1].ClipNorm = -1 },
		"does not update the parameter b":            func(_ *gb.Graph, s S) { s.Objectives[1].Optimizer = applyFunc(idle) },
	} {
		_, err := gradcheck.Build(t, game(mistake), program.Setting{})
		if assert.ErrorContains(t, err, want) {
			assert.Regexp(t, `^\S*objective_test.go:\d+: `, err.Error())
		}
	}
	_, err := gradcheck.Build(t, game(func(_ *gb.Graph, s S) {
		s.Objectives[1].Optimizer = opt.SGD{Groups: []opt.Group{{Match: "a", RateScale: 2}}}
	}), program.Setting{})
	assert.ErrorContains(t, err, `in optimizer/max: the group "a" matches no parameter`, "that of another objective")
}

func idle(*gb.Graph, []gb.Gradient) {}
