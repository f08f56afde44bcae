package cli

import (
	"bufio"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

// forecast writes what follows the series in the files, or without any in the run's own data.
func (f *inputFlags) forecast(cmd *cobra.Command, model *job.Model, paths []string, options data.Options, out *recordWriter) error {
	if f.id != "" {
		return setting.Usagef("a forecast's rows are named by their series and time; leave --id out")
	}
	var rows any
	if len(paths) > 0 {
		rows = paths
	}
	return model.ForecastEach(cmd.Context(), rows, options, func(steps []task.Step) error {
		records := make([]task.Record, len(steps))
		for i, step := range steps {
			records[i] = step.Record()
		}
		return out.write(records)
	})
}

func (r *evalReport) seriesRecords(series []job.SeriesScore, number func(float64) any) (records []task.Record) {
	for _, s := range series {
		record := task.NewRecord("series", s.Window.Name())
		for _, tag := range []string{"mase", "naive_mase", "mae", "naive_mae", "coverage"} {
			if score := s.Scores[tag]; math.IsNaN(score) { // a series that never changed has no MASE
				record = record.With(tag, nil)
			} else {
				record = record.With(tag, number(score))
			}
		}
		records = append(records, record)
	}
	return records
}

func (r *evalReport) writeWorstSeries(out *bufio.Writer) {
	const mostListed = 10
	if len(r.series) < 2 {
		return
	}
	worst := r.series[:min(len(r.series), mostListed)]
	fmt.Fprintf(out, "\nThe worst series (%d of %s; --json has all):\n", len(worst), words.Thousands(len(r.series)))
	records := r.seriesRecords(worst, func(x float64) any { return words.Score(x) })
	_ = (&recordWriter{out: out, note: func(string) {}, format: task.Table}).write(records) // out keeps its error
}

// seriesCharts draws the latest forecast of a few series, evenly spaced from the worst to the best.
func (r *evalReport) seriesCharts() (charts []task.Chart) {
	const mostDrawn = 6
	count := min(len(r.series), mostDrawn)
	for i := range count {
		s := r.series[i*(len(r.series)-1)/max(count-1, 1)]
		chart := s.Window.Chart(r.model.Schema, s.Outcome)
		if mase := s.Scores["mase"]; !math.IsNaN(mase) {
			chart.Title += " (mase " + words.Score(mase) + ")"
		}
		charts = append(charts, chart)
	}
	return charts
}
