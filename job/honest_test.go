package job_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/summaries"
)

func trainOn(t *testing.T, spec job.Spec) *job.Result {
	t.Helper()
	if spec.Dir == "" {
		spec.Dir = t.TempDir()
	}
	spec.Training.Epochs = cmp.Or(spec.Training.Epochs, 6)
	result, err := job.Train(t.Context(), spec)
	require.NoError(t, err)
	return result
}

func rowsOf(count int, row func(i int, random *rand.Rand) map[string]any) (rows []map[string]any) {
	random := rand.New(rand.NewPCG(3, 4))
	for i := range count {
		rows = append(rows, row(i, random))
	}
	return rows
}

func TestCopiesOfCoinTossesScoreAsCoinTosses(t *testing.T) {
	var tosses job.Texts
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 100 {
		text, side := fmt.Sprintf("toss w%d of coin c%d", i, random.Int()), []string{"heads", "tails"}[random.IntN(2)]
		tosses.Texts = append(tosses.Texts, text, strings.ToUpper(text), " "+strings.ReplaceAll(text, " ", "  "))
		tosses.Labels = append(tosses.Labels, side, side, side)
	}
	for _, folds := range []int{0, 1} {
		result := trainOn(t, job.Spec{Rows: tosses, Reading: data.Options{Folds: folds}})
		assert.Greater(t, result.Train["accuracy"], 0.8)
		assert.Less(t, result.Interval[0], 0.5)
		assert.Contains(t, strings.Join(result.Warnings, "\n"), "no better than the baseline")
	}
}

func TestDatesHoldOutTheLatestRowsAndTheModelLearnsFromAll(t *testing.T) {
	// The level jumps where the last fold begins, which no model of earlier rows can know.
	days := rowsOf(200, func(i int, random *rand.Rand) map[string]any {
		return map[string]any{"day": time.Date(2024, 1, 1+i, 0, 0, 0, 0, time.UTC), "y": float64(i/184*100) + random.Float64()}
	})
	byTime := trainOn(t, job.Spec{Rows: days, Training: engine.Config{Epochs: 15}})
	assert.Equal(t, "the latest 80 rows", byTime.ScoredOn)
	assert.InDelta(t, 100*math.Sqrt(0.2), byTime.Scores["rmse"], 2)
	atRandom := trainOn(t, job.Spec{Rows: days, Reading: data.Options{SplitBy: "none"}, Training: engine.Config{Epochs: 15}})
	assert.Less(t, atRandom.Scores["rmse"], 25.0)

	model, err := job.Load(t.Context(), byTime.Dir)
	require.NoError(t, err)
	defer model.Close()
	last, err := model.Predict(t.Context(), days[199])
	require.NoError(t, err)
	assert.Greater(t, last[0].Values[0], float32(50))
}

func TestARunWithFoldsResumesExactlyAndEvaluatesAsItScored(t *testing.T) {
	t.Chdir(t.TempDir())
	table := "x,z,label\n"
	for _, row := range rowsOf(120, func(i int, random *rand.Rand) map[string]any {
		return map[string]any{"x": float64(i%2) + random.NormFloat64(), "z": random.Float64(), "label": i % 2}
	}) {
		table += fmt.Sprint(row["x"], ",", row["z"], ",", row["label"], "\n")
	}
	require.NoError(t, os.WriteFile("t.csv", []byte(table), 0o666))
	whole := trainOn(t, job.Spec{Data: "t.csv", Dir: "whole"})
	assert.Equal(t, "120 examples in 5 folds", whole.ScoredOn)
	for _, steps := range []int{4, 40} {
		trainOn(t, job.Spec{Data: "t.csv", Dir: "pieces", Training: engine.Config{MaxSteps: steps}})
	}
	pieces := trainOn(t, job.Spec{Dir: "pieces"})
	assert.Equal(t, []any{whole.Scores, whole.Interval, whole.Train}, []any{pieces.Scores, pieces.Interval, pieces.Train})
	var curve []float32
	for p, err := range summaries.Scalars(t.Context(), "pieces/epochs/eval", summaries.Query{Tags: []string{"epoch/accuracy"}}) {
		require.NoError(t, err)
		curve = append(curve, p.Value)
	}
	require.Len(t, curve, 6)
	assert.Equal(t, float32(whole.Scores["accuracy"]), curve[5])

	model, err := job.Load(t.Context(), "pieces")
	require.NoError(t, err)
	defer model.Close()
	set, err := model.OpenTestSet(t.Context(), "", data.Options{})
	require.NoError(t, err)
	defer set.Close()
	e, err := model.Evaluate(t.Context(), set.Eval)
	require.NoError(t, err)
	assert.Equal(t, whole.Scores, e.Values)
	assert.InDelta(t, whole.Scores["accuracy"], e.ByClass.Total().Recall(), 1e-6)
	assert.Equal(t, 120, e.Examples)
}

func TestProbabilitiesAreAsSureAsTheyAreRightInRunsAndExports(t *testing.T) {
	// Every word is right four times in five, and the numbers let the model learn the other fifth by heart.
	texts := func(seed uint64) (rows job.Texts) {
		random := rand.New(rand.NewPCG(seed, 0))
		for i := range 600 {
			rows.Texts = append(rows.Texts, fmt.Sprint([]string{"good", "bad"}[i%2], " ", random.IntN(1000), " ", random.IntN(1000)))
			rows.Labels = append(rows.Labels, fmt.Sprint(i%2 == 0 == (random.IntN(5) > 0)))
		}
		return rows
	}
	result, fresh := trainOn(t, job.Spec{Rows: texts(1), Reading: data.Options{Folds: 3}, Training: engine.Config{Epochs: 10}}), texts(2)
	run, err := job.Load(t.Context(), result.Dir)
	require.NoError(t, err)
	defer run.Close()
	dir, err := run.Trained.Export(t.TempDir())
	require.NoError(t, err)
	export, err := job.Load(t.Context(), dir)
	require.NoError(t, err)
	defer export.Close()
	for _, model := range []*job.Model{run, export} {
		predictions, err := model.Predict(t.Context(), fresh.Texts)
		require.NoError(t, err)
		var sure, right float64
		for i, p := range predictions {
			if sure += float64(p.Probability) / 600; p.Class == fresh.Labels[i] {
				right += 1.0 / 600
			}
		}
		assert.InDelta(t, right, sure, 0.07)
		assert.True(t, result.Interval[0] < right && right < result.Interval[1], "%v holds %v", result.Interval, right)
	}
}

func TestAModelThatRanksARareClassIsNotCalledUseless(t *testing.T) {
	loans := rowsOf(1500, func(_ int, random *rand.Rand) map[string]any {
		debt := random.Float64()
		return map[string]any{"debt": debt, "age": random.Float64(), "label": random.Float64() < 0.3*debt*debt}
	})
	result := trainOn(t, job.Spec{Rows: loans, Reading: data.Options{Folds: 2}, Training: engine.Config{Epochs: 20}})
	assert.NotContains(t, strings.Join(result.Warnings, "\n"), "no better")
	assert.Contains(t, result.Warnings[0], "does tell the classes apart (auc 0.")
}

func TestATestOnOneDayHasAnIntervalWithAWidth(t *testing.T) {
	rows := rowsOf(120, func(i int, random *rand.Rand) map[string]any {
		return map[string]any{"day": time.Date(2024, 1, 1+i/60, 0, 0, 0, 0, time.UTC), "x": random.Float64(), "y": random.NormFloat64()}
	})
	result := trainOn(t, job.Spec{Rows: rows, Training: engine.Config{Epochs: 1}})
	require.Equal(t, "the latest 60 rows", result.ScoredOn)
	// The error of the deviation of 60 normal numbers is 9% of it.
	assert.Less(t, result.Interval[0], 0.85*result.Scores["rmse"])
	assert.Greater(t, result.Interval[1], 1.15*result.Scores["rmse"])
}

func TestRowsResumeWithTheWayInWhichTheyWereRead(t *testing.T) {
	rows := rowsOf(60, func(i int, random *rand.Rand) map[string]any {
		return map[string]any{"cost": random.Float64(), "shop": i % 6, "x": random.Float64()}
	})
	first := trainOn(t, job.Spec{Rows: rows, Label: "cost", Reading: data.Options{SplitBy: "shop", Folds: 2}, Training: engine.Config{MaxSteps: 1}})
	_, err := job.Train(t.Context(), job.Spec{Dir: first.Dir})
	require.ErrorContains(t, err, "was trained on rows in memory")
	assert.Equal(t, "60 examples in 2 folds", trainOn(t, job.Spec{Rows: rows, Dir: first.Dir}).ScoredOn)

	model, err := job.Load(t.Context(), first.Dir)
	require.NoError(t, err)
	defer model.Close()
	_, err = model.OpenTestSet(t.Context(), "", data.Options{})
	assert.ErrorContains(t, err, "a Go program supplied the data")
}

func TestAProgramMayReplaceTheTestSetOfAJobWithGroups(t *testing.T) {
	rows := rowsOf(60, func(i int, random *rand.Rand) map[string]any {
		return map[string]any{"shop": i % 10, "x": random.Float64(), "y": random.Float64()}
	})
	j, err := job.Open(t.Context(), job.Spec{Rows: rows, Dir: t.TempDir(), Model: "mlp",
		Reading: data.Options{SplitBy: "shop", Folds: 1}, Training: engine.Config{Epochs: 1}})
	require.NoError(t, err)
	defer j.Close()
	j.Config.Eval = j.Config.Train
	result, err := j.Train(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "54 test examples", result.ScoredOn)
}

func TestFoldsBesideTheRunScoreAsFoldsBeforeItAndSurviveAStop(t *testing.T) {
	rows := rowsOf(90, func(i int, random *rand.Rand) map[string]any {
		return map[string]any{"x": float64(i%2) + random.NormFloat64(), "label": i % 2}
	})
	// MaxSteps makes the folds train first.
	curveOf := func(dir string, maxSteps, stopAfter int) (curve []map[string]float64) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		_, err := job.Train(ctx, job.Spec{Rows: rows, Dir: dir, Model: "mlp", Reading: data.Options{Folds: 2}, Training: engine.Config{
			Epochs: 5, Threads: 2, MaxSteps: maxSteps,
			OnEpoch: func(_ *engine.Run, e engine.EpochResult) error {
				if curve = append(curve, e.Eval); e.Epoch == stopAfter {
					stop()
				}
				return nil
			},
		}})
		require.ErrorIs(t, err, ctx.Err())
		return curve
	}
	want, dir := curveOf(t.TempDir(), 1000, 0), t.TempDir()
	require.Len(t, want, 5)
	assert.Equal(t, want, curveOf(t.TempDir(), 0, 0))
	assert.Equal(t, want, append(curveOf(dir, 0, 2), curveOf(dir, 0, 0)...))
}
