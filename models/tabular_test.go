package models_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/resumecheck"
	"github.com/graphtrain/graphtrain/models"
)

func tableOf(t *testing.T, header string, rows int, row func(i int, random *rand.Rand) string) *data.Set {
	text, random, path := []byte(header+"\n"), rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "t.csv")
	for i := range rows {
		text = fmt.Appendln(text, row(i, random))
	}
	require.NoError(t, os.WriteFile(path, text, 0o666))
	set, err := data.Open(t.Context(), path, data.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	return set
}

func predictRows(t *testing.T, dir, output string, rows ...map[string]any) []float32 {
	model, err := engine.Load(dir)
	require.NoError(t, err)
	defer model.Close()
	batch, err := data.EncodeRows(*model.Info().Schema, rows...)
	require.NoError(t, err)
	outputs, err := model.Predict(t.Context(), batch)
	require.NoError(t, err)
	return data.Values[float32](outputs[output])
}

func TestTabularLearnsEachKindOfColumnAndResumesExactly(t *testing.T) {
	// The amounts span twelve powers of ten, and the shops are too many for a feature each.
	set := tableOf(t, "amount,colour,shop,label", 9000, func(i int, random *rand.Rand) string {
		power, shop := 12*random.Float64(), i%1200
		return fmt.Sprintf("%.4g,%s,s%d,%.3f", math.Pow(10, power), []string{"red", "tan"}[i/1200%2], shop,
			math.Sin(power)+float64(i/1200%2)+float64(shop%3))
	})
	require.Equal(t, []int{4}, set.Train.Schema().Fields[0].Shape)
	dir := resumecheck.Run(t, 100, func(dir string, maxSteps int) {
		require.NoError(t, engine.Train(t.Context(), models.Tabular().Build,
			engine.Config{Dir: dir, Train: set.Train, Epochs: 8, MaxSteps: maxSteps}))
	})
	assert.InDeltaSlice(t, []float32{1, 2, 2}, predictRows(t, dir, "values",
		map[string]any{"amount": math.Pow(10, math.Pi/2), "colour": "red", "shop": "s3"},
		map[string]any{"amount": math.Pow(10, 3*math.Pi/2), "colour": "tan", "shop": "s1199"},
		map[string]any{"amount": math.Pow(10, 5*math.Pi/2), "colour": "red", "shop": "s400"}), 0.35)
}

func TestTabularGivesTrueProbabilitiesThoughItSmoothsItsLabels(t *testing.T) {
	chances := []float64{0.02, 0.5, 0.9}
	set := tableOf(t, "group,label", 6000, func(i int, _ *rand.Rand) string {
		return fmt.Sprintf("g%d,%t", i%3, float64(i/3%100) < 100*chances[i%3])
	})
	dir := t.TempDir()
	require.NoError(t, engine.Train(t.Context(), models.Tabular().Build, engine.Config{Dir: dir, Train: set.Train, Epochs: 10}))
	for i, chance := range chances {
		assert.InDeltaSlice(t, []float64{1 - chance, chance}, predictRows(t, dir, "probabilities", map[string]any{"group": fmt.Sprint("g", i)}), 0.025)
	}
}

func TestTabularCarriesALinePastTheTrainingRange(t *testing.T) {
	set := tableOf(t, "a,b,label", 600, func(_ int, random *rand.Rand) string {
		a, b := 100*random.Float64(), 100*random.Float64()
		return fmt.Sprintf("%.3f,%.3f,%.3f", a, b, 20+3*a+b+random.NormFloat64())
	})
	dir := t.TempDir()
	require.NoError(t, engine.Train(t.Context(), models.Tabular().Build, engine.Config{Dir: dir, Train: set.Train, BatchSize: 32, Epochs: 15}))
	// No label was below 0, so the line stops there.
	assert.InDeltaSlice(t, []float32{220, 520, 970, 0}, predictRows(t, dir, "values",
		map[string]any{"a": 50, "b": 50}, map[string]any{"a": 150, "b": 50},
		map[string]any{"a": 300, "b": 50}, map[string]any{"a": -300, "b": 50}), 5)
}

func TestSkewedLabelsGetTheScaleThatSuitsThem(t *testing.T) {
	for name, c := range map[string]struct {
		label                    func(x, noise float64) float64
		logarithmic, nonNegative bool
	}{
		"a product":                 {func(x, noise float64) float64 { return math.Exp(9 + 1.3*x + 0.3*noise) }, true, true},
		"a product with zeros":      {func(x, noise float64) float64 { return math.Floor(math.Exp(2+1.3*x+0.3*noise)) / 2 }, true, true},
		"a line of a skewed column": {func(x, noise float64) float64 { return 5 + 10*math.Exp(x) + noise }, false, true},
		"a product less its cost":   {func(x, noise float64) float64 { return math.Exp(1.3*x+0.3*noise) - 1 }, false, false},
	} {
		set := tableOf(t, "x,grown,label", 500, func(_ int, random *rand.Rand) string {
			x := random.NormFloat64()
			return fmt.Sprintf("%.3f,%.3f,%.3f", x, math.Exp(x), c.label(x, random.NormFloat64()))
		})
		label, _ := set.Train.Schema().Field("label")
		assert.Equal(t, c.logarithmic, label.LogUpTo > 0, name)
		assert.Equal(t, c.nonNegative, label.NonNegative, name)
	}
}

func TestALogarithmicScaleGivesTheMeanPrice(t *testing.T) {
	// A price is a half or one and a half times its mean, so the mean of the logarithms would be 13% too low.
	set := tableOf(t, "size,label", 640, func(i int, _ *rand.Rand) string {
		return fmt.Sprintf("%d,%.2f", i%8, 100*math.Exp(float64(i%8))*(0.5+float64(i/8%2)))
	})
	dir := t.TempDir()
	require.NoError(t, engine.Train(t.Context(), models.Tabular().Build, engine.Config{Dir: dir, Train: set.Train, BatchSize: 32, Epochs: 15}))
	prices := predictRows(t, dir, "values", map[string]any{"size": 2}, map[string]any{"size": 6}, map[string]any{"size": 500})
	assert.InEpsilonSlice(t, []float32{738.9, 40343}, prices[:2], 0.08)
	assert.Less(t, prices[2], float32(1e9), "past the greatest label, growth is linear")
}
