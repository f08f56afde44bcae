package data

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/format"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/data/internal/series"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

const maxHorizon, usualBacktestFolds = 1000, 2

func (o Options) checkForecast() error {
	switch forecasts := o.Horizon > 0; {
	case o.Horizon < 0 || o.Horizon > maxHorizon:
		return fmt.Errorf("--horizon is %d; it must be from 1 to %d, so sum the rows up to longer steps if you need more", o.Horizon, maxHorizon)
	case !forecasts && o.Schema == nil && (o.Series != nil || o.Task == task.Forecast.Name()):
		return errors.New("a forecast needs --horizon, the number of steps to forecast")
	case forecasts && o.Task != "" && o.Task != task.Forecast.Name():
		return fmt.Errorf("--horizon asks for a forecast, so it does not go with --task %s", o.Task)
	case forecasts && (o.EvalData != "" || o.EvalSplit > 0):
		return errors.New("a forecast is scored by backtests (--folds), so it takes no --eval-data or --eval-split; `eval --data` scores it on a newer file")
	case forecasts && (o.Text != nil || o.Classes != nil || o.Tokenization != nil || o.Preprocessing != nil):
		return errors.New("--horizon does not go with --text, --class-names or --pretrained")
	}
	return nil
}

// readPanel also returns the label's name.
func readPanel(r *dataset.Request, name string, parts []*dataset.Part, earlier []series.Series) (_ *series.Panel, label string, err error) {
	if len(parts) == 0 {
		return nil, "", fmt.Errorf("%s: the data set is empty", name)
	}
	schema := Schema{LabelName: parts[0].LabelName}
	if r.Schema != nil {
		schema = *r.Schema
	} else if schema.Forecast, err = input.DescribeSeries(r, parts); err != nil {
		return nil, "", err
	}
	rows, err := input.ReadSeries(r, parts, schema.Forecast)
	if err != nil {
		return nil, "", err
	}
	var names []string
	for _, key := range rows.Keys {
		names = append(names, series.NameOf(key))
	}
	r.NoteLookalikes(names, "series")
	p, err := series.Arrange(rows, schema.Forecast, earlier)
	if err == nil {
		r.NoteList("left out, as they have no value: %s", p.Empty)
	}
	return p, schema.LabelName, err
}

// openSeries gives the set its windows, and backtests as its folds.
func openSeries(r *dataset.Request, found *dataset.Contents, set *Set) error {
	p, label, err := readPanel(r, found.Name, found.Train, nil)
	if err != nil {
		return err
	}
	var backtests series.Backtests
	if r.EvalSplit >= 0 {
		backtests = p.PlanBacktests(cmp.Or(r.Folds, usualBacktestFolds))
	}
	if r.Schema == nil {
		p.Fit(backtests)
	}
	windows, folds := p.Training(backtests)
	if windows.Label, set.Train = label, windows; windows.Len() == 0 {
		return fmt.Errorf("%s: no series has two values to learn from; check --series, which must not name the time", found.Name)
	}
	describeSeries(r, found.Name, windows)
	if found.Test != nil {
		r.Notef("a forecast is scored by backtests, so %s is not used", found.TestOrigin)
	}
	if len(folds) == 0 {
		if r.EvalSplit >= 0 {
			r.Notef("warning: the series are too short for a backtest of %s, so the forecast is not scored; add rows, or shorten --horizon",
				words.Count(p.Horizon, "step"))
		}
		return nil
	}
	tested, groups := map[int]bool{}, make([]int, windows.Len())
	for _, fold := range folds {
		for _, index := range fold.Test {
			groups[index], _ = windows.At(index)
			tested[groups[index]] = true
		}
	}
	const enoughSeries = 10 // to tell the score's interval from
	if set.Folds = folds; len(tested) >= enoughSeries {
		set.Groups = groups
	}
	r.Notef("backtesting %s series on the last %s of %s, from %s, with %s (--folds); the final model learns from every row",
		words.Thousands(len(tested)), words.Count(len(backtests.Starts)*backtests.Each, "horizon"), words.Count(p.Horizon, "step"),
		p.Spell(backtests.Starts[0]), words.Count(len(folds), "model"))
	return nil
}

func describeSeries(r *dataset.Request, name string, w *series.Windows) {
	first, values := w.End, -w.Missing
	for _, s := range w.Series {
		first, values = min(first, s.Start), values+len(s.Values)
	}
	r.Notef("%s: %s series with %s of %.80q, from %s to %s", name, words.Thousands(len(w.Series)), words.Count(values, "value"),
		w.Label, w.Spell(first), w.Spell(w.End-1))
	seasons := "no season"
	if w.Seasons[0] > 1 {
		seasons = "a season of " + strconv.Itoa(w.Seasons[0]) + " steps"
	}
	if len(w.Seasons) > 1 {
		seasons = fmt.Sprintf("seasons of %d and %d steps", w.Seasons[0], w.Seasons[1])
	}
	r.Notef("the time is column %.80q (--split-by), in steps of %s, with %s; a forecast looks back up to %s",
		w.Time.Name, w.Step(), seasons, words.Count(w.Context, "step"))
	if w.Missing > 0 {
		r.Notef("no value for %s; a missing value counts as unknown, and not as 0", words.Count(w.Missing, "step"))
	}
	var past []string
	for _, c := range w.Covariates {
		if !slices.Contains(w.Known, c.Name) {
			past = append(past, c.Name)
		}
	}
	r.NoteList("known ahead, as rows without a label give their future values: %s", w.Known)
	r.NoteList("used only up to each forecast's start, as no row gives their future values: %s", past)
}

func openSeriesTests(r *dataset.Request, found *dataset.Contents, set *Set) error {
	p, label, err := readPanel(r, found.Name, found.Test, nil)
	if err != nil {
		return err
	}
	windows, start := p.Tests()
	if windows.Label, set.Eval = label, windows; windows.Len() == 0 {
		return fmt.Errorf("%s is too short to score a forecast of %s; include the rows before those", found.Name, words.Count(p.Horizon, "step"))
	}
	if r.Notef("%s: forecasting from %s on", found.Name, p.Spell(start)); start < p.End {
		r.Notef("warning: the model has learned from rows up to %s, so the figures flatter it if these are the same series", p.Spell(p.End-1))
	}
	return nil
}

// OpenNext gives the window that follows each series of a forecast, as the set's Eval. The series are those in rows: the paths of
// tables, as a []string, or a table in memory as for [OpenRows].
// A series goes on from recent if its rows begin within that or right after it. With nil for rows, the series are those of recent.
func OpenNext(ctx context.Context, rows any, recent Recent, like Schema, options Options) (*Set, error) {
	if options.Schema = &like; like.Forecast == nil {
		return nil, errors.New("the model was not trained with --horizon, so it does not forecast")
	}
	return openWith(ctx, options, func(r *dataset.Request, set *Set) (err error) {
		r.NoLabels = true
		found, p := &dataset.Contents{}, (*series.Panel)(nil)
		switch paths, isPaths := rows.([]string); {
		case rows == nil:
			p, err = series.Restore(like.Forecast, slices.Clone(recent.series))
		case isPaths:
			found.Name = words.List(paths)
			found.Train, err = format.ReadForPrediction(r, paths)
		default:
			found, err = format.ReadRows(r, rows)
		}
		if err == nil && p == nil {
			p, _, err = readPanel(r, found.Name, found.Train, recent.series)
		}
		if err == nil {
			r.NoteList("warning: the backtests had the future values of %s, and without them the forecast may be worse; "+
				"add rows for the horizon, with an empty label", p.Unsupplied())
			set.Eval = p.Next()
		}
		return err
	})
}

// Recent is the latest part of each series of a forecast, for [OpenNext]. Its zero value has none.
type Recent struct{ series []series.Series }

// RecentOf returns that of a forecast's source, and false for any other source.
func RecentOf(source Source) (Recent, bool) {
	windows, ok := source.(*series.Windows)
	if !ok {
		return Recent{}, false
	}
	return Recent{windows.Recent()}, true
}

// MarshalBinary gives the form in which a run stores it.
func (r Recent) MarshalBinary() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(r.series)
	return encoded.Bytes(), err
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (r *Recent) UnmarshalBinary(encoded []byte) error {
	return gob.NewDecoder(bytes.NewReader(encoded)).Decode(&r.series)
}

// WindowAt says where an example of a forecast's source lies. It returns false for any other source.
func WindowAt(source Source, index int) (task.Window, bool) {
	if v, ok := source.(*view); ok {
		return WindowAt(v.source, v.at(index))
	}
	windows, ok := source.(*series.Windows)
	if !ok {
		return task.Window{}, false
	}
	number, origin := windows.At(index)
	s := &windows.Series[number]
	return task.Window{Key: s.Key, History: s.Values[:origin], Time: func(step int) string { return windows.Spell(s.Start + origin + step) }}, true
}
