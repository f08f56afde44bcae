package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// recentFile holds the latest part of each series, so that a run forecasts without its data.
const recentFile = "recent.gob"

func (j *Job) keepRecent(s engine.Status) error {
	recent, forecasts := data.RecentOf(j.Config.Train)
	if !forecasts || s.Dir == "" || s.Worker > 0 {
		return nil
	}
	encoded, err := recent.MarshalBinary()
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(s.Dir, recentFile), encoded)
}

// recentRows reads a model's recentFile once, as a server forecasts again and again.
type recentRows struct {
	data.Recent
	once sync.Once
	err  error
}

func (r *recentRows) read(dir string) error {
	r.once.Do(func() {
		path := filepath.Join(dir, recentFile)
		encoded, err := os.ReadFile(path)
		if r.err = err; err != nil {
			return
		}
		if err := r.UnmarshalBinary(encoded); err != nil {
			r.err = fmt.Errorf("%s is damaged; repeat the training command, which writes it again: %w", path, err)
		}
	})
	return r.err
}

// suggestForecast is for a regression on rows that are ordered in time.
func (j *Job) suggestForecast() {
	if s := j.Config.Train.Schema(); s.HeldOutBy != "" && task.Of(&s) == task.Regression && s.ValueNames == nil && s.Tokenization == nil {
		j.note(fmt.Sprintf("If the rows are series along %.80q and you want their future, add --horizon with the number of steps, "+
			"and --series with any columns that tell the series apart.", s.HeldOutBy))
	}
}

// adjustForecast has a finished model follow what its backtests showed. held then has the outcomes of the forecast that the user gets.
func (j *Job) adjustForecast(run *engine.Run, held *engine.HeldOut) error {
	weights, err := run.Weights()
	before, adjustable := weights[task.AdjustmentVariable]
	if err != nil || !adjustable || held.Outcomes == nil {
		return err
	}
	network := task.Forecast.Score(nil, held.Outcomes).Values
	a := task.Adjust(held.Outcomes)
	if a.Naive && !math.IsNaN(network["mase"]) { // series that never change have no MASE
		j.dataWarnings = append(j.dataWarnings, fmt.Sprintf("the network does not beat the seasonal naive forecast in the backtests (mase %s against %s), "+
			"so the run gives the naive forecast, and the scores are that one's. More series, a longer history or columns known ahead may help.",
			words.Score(network["mase"]), words.Score(network["naive_mase"])))
	}
	if math.Abs(a.Band-1) >= 0.05 {
		j.note(fmt.Sprintf("The band from q10 to q90 held %.0f%% of the backtests' values, so forecasts get one %.2f times as wide.",
			100*task.Forecast.Score(nil, held.Outcomes).Values["coverage"], a.Band))
	}
	if slices.Equal(data.Values[float32](before), a.Values()) {
		return nil
	}
	if err := run.SetWeights(map[string]data.Tensor{task.AdjustmentVariable: data.Of(a.Values())}); err != nil {
		return err
	}
	return run.Checkpoint()
}

// withForecastScores replaces the scores that the outcomes define.
func withForecastScores(scores map[string]float64, outcomes []task.Outcome) map[string]float64 {
	scores = maps.Clone(scores)
	maps.Copy(scores, task.Forecast.Score(nil, outcomes).Values)
	maps.DeleteFunc(scores, func(_ string, value float64) bool { return math.IsNaN(value) })
	return scores
}

func (j *Job) judgeForecast(r *Result, held *engine.HeldOut) {
	if r.Headline = "loss"; held == nil || held.Outcomes == nil {
		return
	}
	r.Scores, r.Headline = withForecastScores(r.Scores, held.Outcomes), "mase"
	if _, defined := r.Scores["mase"]; !defined {
		r.Headline = "mae"
	}
	r.Eval, r.ScoredOn = r.Scores, words.Count(len(held.Outcomes), "backtest")+" of "+words.Count(j.Config.Train.Schema().Forecast.Horizon, "step")
	r.Baseline = &Baseline{r.Headline, r.Scores["naive_"+r.Headline], "the value of one season before"}
	if j.Config.Train.Schema().Forecast.Seasons[0] == 1 {
		r.Baseline.Answer = "the last value"
	}
	if len(held.Outcomes) > 1 {
		r.Interval = measureSpreads(len(held.Outcomes), j.groupsOf(held.Examples), func(draw []int) (_, _ map[string]float64) {
			return task.Forecast.Score(nil, pick(held.Outcomes, draw)).Values, nil
		}).interval(r.Headline, r.Scores[r.Headline], true)
	}
}

// Forecast continues each series in rows, for a model that was trained with a horizon. rows are a table as for Spec.Rows, or the
// paths of tables as a []string, or nil for the run's own data. Rows with an empty label give the other columns' future values.
//
// If a series' rows begin within the run's own, or right after them, the forecast also reads the run's rows before them.
func (m *Model) Forecast(ctx context.Context, rows any) (all []task.Step, err error) {
	err = m.ForecastEach(ctx, rows, data.Options{}, func(steps []task.Step) error {
		all = append(all, steps...)
		return nil
	})
	return all, err
}

// ForecastEach is Forecast with options for reading. It passes the steps to each, for some series at a time.
func (m *Model) ForecastEach(ctx context.Context, rows any, options data.Options, each func([]task.Step) error) error {
	info := m.Trained.Info()
	schema := cmp.Or(info.Schema, &data.Schema{})
	err := m.recent.read(info.Dir)
	if errors.Is(err, fs.ErrNotExist) && rows == nil && schema.Forecast != nil {
		return fmt.Errorf("%s holds no rows of its own; give a table with the latest rows of each series", info.Dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	set, err := data.OpenNext(ctx, rows, m.recent.Recent, *schema, options)
	if err != nil {
		return err
	}
	defer set.Close()
	m.note(set.Notes...)
	loader, err := data.NewLoader(set.Eval, data.LoaderConfig{BatchSize: usualBatchSize})
	if err != nil {
		return err
	}
	for shard, err := range loader.Epoch(ctx, 1, 0) {
		if err != nil {
			return err
		}
		predictions, err := m.predictBatch(ctx, shard.Batch, shard.Count)
		if err != nil {
			return err
		}
		var steps []task.Step
		for row, p := range predictions {
			window, _ := data.WindowAt(set.Eval, shard.Indices[row])
			steps = append(steps, window.Steps(schema, p)...)
		}
		if err := each(steps); err != nil {
			return err
		}
	}
	return nil
}

// SeriesScore is how well one series was forecast.
type SeriesScore struct {
	// Window and Outcome are those of its latest forecast.
	Window  task.Window
	Outcome task.Outcome
	// Scores are over all of them.
	Scores map[string]float64
}

// WorstSeries returns every series of a forecast's evaluation, the one with the highest MASE first. It is nil for another task.
func (e *Evaluation) WorstSeries() (all []SeriesScore) {
	places, outcomes := map[string]int{}, [][]task.Outcome(nil)
	for example, o := range e.Outcomes {
		window, ok := data.WindowAt(e.Source, example)
		if !ok {
			return nil
		}
		key := fmt.Sprintf("%q", window.Key)
		if _, known := places[key]; !known {
			places[key], all, outcomes = len(all), append(all, SeriesScore{}), append(outcomes, nil)
		}
		all[places[key]], outcomes[places[key]] = SeriesScore{Window: window, Outcome: o}, append(outcomes[places[key]], o)
	}
	for i := range all {
		all[i].Scores = task.Forecast.Score(nil, outcomes[i]).Values
	}
	slices.SortStableFunc(all, func(a, b SeriesScore) int { return cmp.Compare(b.Scores["mase"], a.Scores["mase"]) })
	return all
}
