package job_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/job"
)

type sale struct {
	Day   time.Time `json:"day"`
	Shop  string    `json:"shop"`
	Units *float64  `json:"units"`
	Offer bool      `json:"offer"`
}

const salesDays = 120

func saleOn(day int, shop string) sale {
	return sale{Day: time.Date(2024, 1, 1+day, 0, 0, 0, 0, time.UTC), Shop: shop}
}

func forecastSpec(t *testing.T, rows []sale, epochs int) job.Spec {
	return job.Spec{Rows: rows, Label: "units", Dir: t.TempDir(), Training: engine.Config{Epochs: epochs},
		Reading: data.Options{Horizon: 7, Series: []string{"shop"}, Folds: 1}}
}

func loadRun(t *testing.T, dir string) *job.Model {
	model, err := job.Load(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model
}

func TestAForecastFollowsTheSeasonAndAnOfferAtAnySize(t *testing.T) {
	random, sizes := rand.New(rand.NewPCG(1, 1)), map[string]float64{"large": 1e6, "small": 1, "closed": 0}
	expected := func(day int, offer bool) float64 { return float64(20 + 2*(day%7) + map[bool]int{true: 15}[offer]) }
	var rows []sale
	for day := range salesDays + 7 {
		for _, shop := range []string{"large", "small", "closed"} {
			row := saleOn(day, shop)
			if row.Offer = day == salesDays+2; day < salesDays {
				row.Offer = random.IntN(6) == 0
				row.Units = new(sizes[shop] * (expected(day, row.Offer) + random.NormFloat64()))
			}
			rows = append(rows, row)
		}
	}
	result, err := job.Train(t.Context(), forecastSpec(t, rows, 10))
	require.NoError(t, err)
	assert.Less(t, result.Scores["mase"], 0.5*result.Baseline.Value)

	model := loadRun(t, result.Dir)
	steps, err := model.Forecast(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, steps, 3*7)
	for i, step := range steps {
		size := sizes[step.Series[0]]
		assert.Equal(t, saleOn(salesDays+i%7, "").Day.Format(time.DateOnly), step.Time)
		assert.InDelta(t, size*expected(salesDays+i%7, i%7 == 2), step.Value, 5*size, "%+v", step)
		assert.True(t, step.Q10 <= step.Value && step.Value <= step.Q90)
	}
	for name, given := range map[string][]sale{"all rows": rows, "only the future's": rows[3*salesDays:]} {
		again, err := model.Forecast(t.Context(), given)
		require.NoError(t, err, name)
		assert.Equal(t, steps, again, name)
	}
	newer := saleOn(salesDays, "small")
	newer.Units = new(expected(salesDays, false))
	later, err := model.Forecast(t.Context(), []sale{newer})
	require.NoError(t, err)
	require.Len(t, later, 7)
	assert.Equal(t, "2024-05-07", later[6].Time)
	assert.InDelta(t, expected(salesDays+7, false), later[6].Value, 5)
}

// weeks drift upwards, until from the day changed on each is a copy of the one before.
func weeks(changed int) (rows []sale) {
	random := rand.New(rand.NewPCG(2, 2))
	for day := range salesDays {
		row := saleOn(day, "a")
		if row.Units = new(float64(day + 5*(day%7) + random.IntN(20))); day >= changed {
			row.Units = rows[day-7].Units
		}
		rows = append(rows, row)
	}
	return rows
}

func TestABacktestsModelIsTheSameWhateverFollowsItsStart(t *testing.T) {
	const start = salesDays - 4*7
	var forecasts [][][3]float64
	for _, changed := range []int{salesDays, start, start - 1} {
		j, err := job.Open(t.Context(), forecastSpec(t, weeks(changed), 2))
		require.NoError(t, err)
		defer j.Close()
		run, err := engine.OpenWith(t.Context(), j.Model, j.Config)
		require.NoError(t, err)
		defer run.Close()
		require.NoError(t, run.Train(t.Context()))
		held, err := run.HeldOut(t.Context())
		require.NoError(t, err)
		window, _ := data.WindowAt(j.Config.Train, held.Examples[0])
		require.Len(t, window.History, start)
		forecasts = append(forecasts, window.Chart(new(j.Config.Train.Schema()), held.Outcomes[0]).Forecast)
	}
	assert.Equal(t, forecasts[0], forecasts[1])
	assert.NotEqual(t, forecasts[0], forecasts[2])
}

func TestARegressionOnSeriesSuggestsAForecast(t *testing.T) {
	result, err := job.Train(t.Context(), job.Spec{Rows: weeks(salesDays), Label: "units", Dir: t.TempDir(), Model: "mlp",
		Reading: data.Options{Task: "regression", Folds: 1}, Training: engine.Config{Epochs: 1}})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(result.Notes, "\n"), `series along "day" and you want their future, add --horizon`)
}

func TestTheNaiveForecastIsGivenWhereItWins(t *testing.T) {
	rows := weeks(salesDays - 4*7)
	spec := forecastSpec(t, rows, 2)
	for range 2 { // the second finds the run finished
		result, err := job.Train(t.Context(), spec)
		require.NoError(t, err)
		assert.Zero(t, result.Scores["mase"])
		assert.True(t, slices.ContainsFunc(result.Warnings, func(w string) bool { return strings.Contains(w, "the run gives the naive forecast") }))
	}
	steps, err := loadRun(t, spec.Dir).Forecast(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, steps, 7)
	for i, step := range steps {
		assert.EqualValues(t, *rows[salesDays-7+i].Units, step.Value)
	}
}
