package opt_test

import (
	"encoding/json"
	"maps"
	"os"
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

type options = map[string]string

// keras returns what interop/reference_values.py computed.
func keras(t *testing.T, name string) []float64 {
	t.Helper()
	var values map[string][]float64
	text, err := os.ReadFile("testdata/keras.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &values))
	require.NotEmpty(t, values[name])
	return values[name]
}

// bowl has the gradient w³ + w - 0.3 for each of the parameters a, b and c, given an input of 0.3.
func bowl(optimizer gb.Optimizer) gb.Model {
	return func(g *gb.Graph) gb.Spec {
		center, loss := g.Input("center", gb.Float32, gb.Batch).Mean(), g.Float(0)
		for i, first := range []float64{1, -2, 0.5} {
			w := g.Param("abc"[i:i+1], nn.Constant(first)).Value()
			loss = loss.Add(w.Pow(4).Scale(0.25)).Add(w.Sub(center).Square().Scale(0.5))
		}
		return gb.Spec{Loss: loss, Optimizer: optimizer}
	}
}

func descend(t *testing.T, optimizer gb.Optimizer, config engine.Config, steps int) (weights, rates []float64) {
	t.Helper()
	config.Dir = t.TempDir()
	run, err := engine.OpenWith(t.Context(), bowl(optimizer), config)
	require.NoError(t, err)
	defer run.Close()
	for range steps {
		step, err := run.Step(t.Context(), data.Batch{"center": data.Of([]float32{0.3})})
		require.NoError(t, err)
		rates = append(rates, step.Scalars["learning_rate"])
	}
	values, err := run.Weights()
	require.NoError(t, err)
	for _, name := range []string{"a", "b", "c"} {
		weights = append(weights, float64(data.Values[float32](values[name])[0]))
	}
	return weights, rates
}

func TestOptimizersMatchKeras(t *testing.T) {
	for name, optimizer := range map[string]gb.Optimizer{
		"sgd":        opt.SGD{Rate: opt.Constant(0.05)},
		"momentum":   opt.SGD{Rate: opt.Constant(0.05), Momentum: 0.8, WeightDecay: 0.1},
		"nesterov":   opt.SGD{Rate: opt.Constant(0.05), Nesterov: true},
		"adam":       opt.Adam{Rate: opt.Staircase(0.1, 4, 0.5), WeightDecay: 0.5},
		"adam_tuned": opt.Adam{Rate: opt.Constant(0.1), Beta1: 0.5, Beta2: 0.9, Epsilon: 0.1},
		"adamw":      opt.AdamW{Rate: opt.Constant(0.1), WeightDecay: 0.5},
	} {
		weights, _ := descend(t, optimizer, engine.Config{}, 6)
		assert.InDeltaSlice(t, keras(t, name), weights, 2e-5, name)
	}
}

func TestOverridesGiveTheOptimizerThatTheyName(t *testing.T) {
	recipe := opt.SGD{Rate: opt.Cosine(0.2).Warmup(0.25), Nesterov: true, WeightDecay: 5e-4}
	for name, overrides := range map[string]options{
		"sgd":      {"optimizer": "sgd", "lr": "0.05", "weight-decay": "0"},
		"momentum": {"optimizer": "momentum", "lr": "0.05", "momentum": "0.8", "weight-decay": "0.1"},
		"adam":     {"optimizer": "adam", "lr": "0.1", "schedule": "staircase:4,0.5", "weight-decay": "0.5"},
		"adamw":    {"optimizer": "adamw", "lr": "0.1", "weight-decay": "0.5"},
	} {
		given := options{"schedule": "constant", "warmup": "0"}
		maps.Copy(given, overrides)
		weights, _ := descend(t, recipe, engine.Config{Options: given}, 6)
		assert.InDeltaSlice(t, keras(t, name), weights, 2e-5, name)
	}
}

func TestSchedulesMatchKeras(t *testing.T) {
	for name, c := range map[string]struct {
		schedule opt.Schedule
		text     string
	}{
		"cosine":    {opt.Cosine(0.1), "cosine"},
		"linear":    {opt.Linear(0.1), "linear"},
		"staircase": {opt.Staircase(0.1, 4, 0.5), "staircase:4,0.5"},
		"piecewise": {opt.Piecewise(0.1, map[int]float64{3: 0.1, 8: 0.5}), "piecewise:8=0.5, 3=0.1"},
	} {
		want := keras(t, name)
		for i, rate := range want {
			assert.InDelta(t, rate, c.schedule.At(i+1, 10), 1e-6, "%s at step %d", name, i+1)
		}
		_, recorded := descend(t, opt.Adam{}, engine.Config{TotalSteps: 10, Options: options{"lr": "0.1", "schedule": c.text}},
			len(want))
		assert.InDeltaSlice(t, want, recorded, 1e-6, name)
	}
}

func TestWarmupRisesToThePeakAndThenTheDecayStarts(t *testing.T) {
	for _, length := range []float64{4, 0.5} {
		for i, want := range []float64{0.25, 0.5, 0.75, 1, 1, 0.75, 0.5, 0.25, 0, 0} {
			assert.InDelta(t, want, opt.Linear(1).Warmup(length).At(i+1, 8), 1e-12, "step %d", i+1)
		}
	}
}

func TestLrRescalesACustomSchedule(t *testing.T) {
	schedule := opt.Custom(1, func(step, total int) float64 { return float64(total) / float64(step) })
	_, rates := descend(t, opt.SGD{Rate: schedule}, engine.Config{TotalSteps: 6, Options: options{"lr": "0.01"}}, 3)
	assert.InDeltaSlice(t, []float64{0.06, 0.03, 0.02}, rates, 1e-7)
}

func TestGroupsScaleRateAndDecay(t *testing.T) {
	groups := []opt.Group{{Match: "a", RateScale: 0.5}, {Match: "b", NoDecay: true}, {Match: "*", DecayScale: 2}}
	optimizer := opt.SGD{Rate: opt.Constant(0.1), WeightDecay: 0.5, Groups: groups}
	weights, _ := descend(t, optimizer, engine.Config{}, 1)
	assert.InDeltaSlice(t, []float64{1 - 0.05*(1.7+1), -2 + 0.1*10.3, 0.5 - 0.1*(0.325+0.5)}, weights, 1e-6)

	weights, _ = descend(t, optimizer, engine.Config{Freeze: []string{"a"}}, 1)
	assert.InDelta(t, 1, weights[0], 0, "a group whose parameters are all frozen is no mistake")

	// Adam's first step has the length of the rate.
	weights, _ = descend(t, opt.AdamW{Rate: opt.Constant(0.1), WeightDecay: 0.5, Groups: groups}, engine.Config{}, 1)
	assert.InDeltaSlice(t, []float64{1 - 0.05 - 0.05, -2 + 0.1, 0.5 - 0.05 - 0.1}, weights, 1e-5)
}

func TestResolvedOptionsAreSensibleAndCanBeGivenAgain(t *testing.T) {
	recipe := opt.SGD{Rate: opt.Linear(0.2).Warmup(0.25), Nesterov: true, WeightDecay: 5e-4}
	custom := opt.AdamW{Rate: opt.Custom(3e-4, func(int, int) float64 { return 1 }), Beta1: 0.5, WeightDecay: 0.1}
	for _, c := range []struct {
		optimizer   gb.Optimizer
		given, want options
	}{
		{recipe, nil, options{
			"optimizer": "nesterov", "lr": "0.2", "schedule": "linear", "warmup": "0.25", "momentum": "0.9", "weight-decay": "0.0005",
		}},
		{recipe, options{"optimizer": "adamw"}, options{"lr": "0.001", "schedule": "linear", "weight-decay": "0.01"}},
		{recipe, options{"optimizer": "sgd"}, options{"lr": "0.2", "momentum": "0"}},
		{custom, options{"optimizer": "momentum"},
			options{"lr": "0.01", "schedule": "custom", "momentum": "0.9", "weight-decay": "0"}},
		{custom, options{"optimizer": "adam"}, options{"lr": "0.0003", "momentum": "0.5"}},
		{opt.SGD{}, options{"optimizer": "nesterov"}, options{"lr": "0.01", "momentum": "0.9"}},
	} {
		first, err := gradcheck.Build(t, bowl(c.optimizer), program.Setting{TotalSteps: 100, Options: c.given})
		require.NoError(t, err)
		assert.Subset(t, first.Options, c.want)
		assert.Len(t, first.Options, len(opt.Options()))
		for _, given := range []options{c.given, first.Options} {
			longer, err := gradcheck.Build(t, bowl(c.optimizer), program.Setting{TotalSteps: 333, Options: given})
			require.NoError(t, err)
			assert.Equal(t, first.Options, longer.Options)
		}
	}
}

func TestBadOverridesAreWrongUsage(t *testing.T) {
	for name, values := range map[string][]string{
		"optimizer": {"lion", ""}, "lr": {"-1", "NaN", "1e39", "fast"}, "warmup": {"-1"}, "momentum": {"1", "-0.1"},
		"weight-decay": {"-1"},
		"schedule": {
			"", "custom", "cosine:3", "staircase", "staircase:0,0.5", "staircase:10,2", "staircase:10,NaN",
			"piecewise:", "piecewise:5=0.1,5=0.2", "piecewise:0=1", "piecewise:5=-1", "piecewise:5=Inf",
		},
	} {
		for _, value := range values {
			_, err := gradcheck.Build(t, bowl(opt.Adam{}), program.Setting{TotalSteps: 10, Options: options{name: value}})
			var refusal *program.OptionError
			if assert.ErrorAs(t, err, &refusal, "%s=%s", name, value) {
				assert.Equal(t, name, refusal.Name)
			}
		}
	}
}

func TestMistakesInARecipeNameTheFix(t *testing.T) {
	for want, optimizer := range map[string]gb.Optimizer{
		"a cosine schedule needs the length of the run, which is not known; set engine.Config.TotalSteps": opt.SGD{Rate: opt.Cosine(1)},

		"a warm-up over a share of the run needs": opt.SGD{Rate: opt.Constant(1).Warmup(0.1)},
		"a staircase needs at least 1 step":       opt.SGD{Rate: opt.Staircase(1, 0, 0.5)},
		"a custom schedule needs a function":      opt.SGD{Rate: opt.Custom(1, nil)},
		`the group "d" matches no parameter`:      opt.Adam{Groups: []opt.Group{{Match: "d"}}},
		"a RateScale and a DecayScale of 0":       opt.Adam{Groups: []opt.Group{{Match: "a", RateScale: -1}}},
		"Adam needs a Beta2 between 0 and 1":      opt.Adam{Beta2: 1},
	} {
		_, err := gradcheck.Build(t, bowl(optimizer), program.Setting{})
		assert.ErrorContains(t, err, want)
	}
}
