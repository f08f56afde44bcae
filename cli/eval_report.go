package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/graphtrain/graphtrain/cli/internal/chart"
	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

const (
	// Past these numbers of classes a report leaves out the matrix, or lists only the weakest classes.
	mostClassesInTextMatrix = 20
	mostClassesInJSONMatrix = 2000
	mostClassesListed       = 100
	// worstListed is the length of a list of the weakest classes, or of the commonest confusions.
	worstListed = 20
)

// evalReport writes an evaluation.
type evalReport struct {
	*job.Evaluation
	model engine.ModelInfo
	names []string
	// confusions holds the pairs of different classes that occur, commonest first.
	confusions [][2]int
	// worst lists some of the wrong examples. It is nil without --mistakes.
	worst []int
	wrong int
	// series are a forecast's, the worst first.
	series []job.SeriesScore
}

func newEvalReport(model engine.ModelInfo, e *job.Evaluation) *evalReport {
	confusions := slices.DeleteFunc(slices.Collect(maps.Keys(e.Confusion)), func(pair [2]int) bool { return pair[0] == pair[1] })
	slices.SortFunc(confusions, func(a, b [2]int) int { return cmp.Or(e.Confusion[b]-e.Confusion[a], a[0]-b[0], a[1]-b[1]) })
	return &evalReport{Evaluation: e, model: model, names: task.DistinctNames(e.Classes), confusions: confusions, series: e.WorstSeries()}
}

// tags puts the loss and the accuracy first.
func (r *evalReport) tags() []string {
	rank := map[string]int{"loss": -3, "accuracy": -2, "error": -1}
	tags := scoreOrder(r.Values)
	slices.SortStableFunc(tags, func(a, b string) int { return rank[a] - rank[b] })
	return tags
}

// scoreOrder puts what the model records before the scores that the engine adds, so that a script finds the former in place.
func scoreOrder(values map[string]float64) []string {
	rank := map[string]int{"balanced_accuracy": 1, "macro_f1": 2, "r2": 3}
	if _, scored := values["macro_f1"]; scored {
		rank["auc"] = 3
	}
	return slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(rank[a]-rank[b], cmp.Compare(a, b)) })
}

func (r *evalReport) writeText(out *bufio.Writer) {
	fmt.Fprintf(out, "%s on %s\n\n", describeLoaded(r.model), words.Count(r.Examples, "example"))
	var rows [][]string
	for _, tag := range r.tags() {
		rows = append(rows, []string{tag, strconv.FormatFloat(r.Values[tag], 'g', 6, 64)})
	}
	(&textColumns{}).write(out, rows)
	if r.ByClass != nil {
		r.writeScores(out)
	}
	if r.Confusion != nil && len(r.names) > mostClassesInTextMatrix {
		r.writeConfusions(out)
	} else if r.Confusion != nil {
		r.writeMatrix(out)
	}
	r.writeWorstSeries(out)
	if r.wrong > 0 {
		fmt.Fprintf(out, "\nThe worst mistakes (%d of %d):\n", len(r.worst), r.wrong)
		_ = (&recordWriter{out: out, note: func(string) {}, format: task.Table}).write(r.mistakes(task.Table)) // out keeps its error
	} else if r.worst != nil {
		fmt.Fprintln(out, "\nThe model makes no mistake.")
	}
}

func (r *evalReport) mistakes(format task.Format) (records []task.Record) {
	for _, example := range r.worst {
		records = append(records, r.Describe(example, format))
	}
	return records
}

func (r *evalReport) writeScores(out *bufio.Writer) {
	var listed []int
	for class, c := range r.ByClass {
		if c.Support > 0 || len(r.ByClass) <= mostClassesListed {
			listed = append(listed, class)
		}
	}
	if len(r.ByClass) > mostClassesListed {
		slices.SortStableFunc(listed, func(a, b int) int { return cmp.Compare(r.ByClass[a].F1(), r.ByClass[b].F1()) })
		listed = listed[:min(len(listed), worstListed)]
		fmt.Fprintf(out, "\nThe %d weakest of %d classes (--json has all):", len(listed), len(r.ByClass))
	}
	ratio := func(value float64, of int) string {
		if of == 0 {
			return "-"
		}
		return fmt.Sprintf("%.4f", value)
	}
	rows := [][]string{{"class", "precision", "recall", "f1", "support"}}
	for _, class := range listed {
		c := r.ByClass[class]
		rows = append(rows, []string{shortened(r.names[class]), ratio(c.Precision(), c.Predicted), ratio(c.Recall(), c.Support),
			ratio(c.F1(), c.Predicted+c.Support), strconv.Itoa(c.Support)})
	}
	rows = append(rows, []string{"macro average", ratio(r.ByClass.Macro(task.Counts.Precision), 1),
		ratio(r.ByClass.Macro(task.Counts.Recall), 1), ratio(r.ByClass.Macro(task.Counts.F1), 1), strconv.Itoa(r.ByClass.Total().Support)})
	fmt.Fprintln(out)
	(&textColumns{right: func(column int) bool { return column > 0 }}).write(out, rows)
}

// drawF1 is for tasks that have no confusion matrix. The weakest classes come first, as only so many bars fit.
func (r *evalReport) drawF1(format string) ([]byte, error) {
	var classes []int
	for class, c := range r.ByClass {
		if c.Support+c.Predicted > 0 {
			classes = append(classes, class)
		}
	}
	if classes == nil {
		return nil, errors.New("--plot has nothing to draw, as no example has a label and none was predicted")
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(r.ByClass[a].F1(), r.ByClass[b].F1()) })
	names, scores := make([]string, len(classes)), make([]float64, len(classes))
	for i, class := range classes {
		names[i], scores[i] = r.names[class], r.ByClass[class].F1()
	}
	return chart.Bars("the weakest labels first", "F1", names, scores, format)
}

// writeMatrix heads the columns with numbers, so that its width does not depend on the names.
func (r *evalReport) writeMatrix(out *bufio.Writer) {
	rows := [][]string{{"", ""}}
	for truth, name := range r.names {
		rows[0] = append(rows[0], strconv.Itoa(truth))
		row := []string{strconv.Itoa(truth), shortened(name)}
		for predicted := range r.names {
			row = append(row, strconv.Itoa(r.Confusion[[2]int{truth, predicted}]))
		}
		rows = append(rows, row)
	}
	fmt.Fprintln(out, "\nConfusion matrix, with a row for each true class and a column for each predicted one:")
	(&textColumns{right: func(column int) bool { return column != 1 }}).write(out, rows)
}

func (r *evalReport) writeConfusions(out *bufio.Writer) {
	if len(r.confusions) == 0 {
		fmt.Fprintln(out, "\nNo class was taken for another.")
		return
	}
	rows := [][]string{{"true", "predicted", "count"}}
	for _, pair := range r.confusions[:min(len(r.confusions), worstListed)] {
		rows = append(rows, []string{shortened(r.names[pair[0]]), shortened(r.names[pair[1]]), strconv.Itoa(r.Confusion[pair])})
	}
	fmt.Fprintf(out, "\nThe %d commonest of %d confusions (--json has all):\n", len(rows)-1, len(r.confusions))
	(&textColumns{right: func(column int) bool { return column == 2 }}).write(out, rows)
}

func (r *evalReport) writeJSON(out *bufio.Writer) {
	report := task.NewRecord("model", r.model.Name, "checkpoint", r.model.Checkpoint, "step", r.model.Step, "examples", r.Examples)
	var scalars task.Record
	for _, tag := range r.tags() {
		if scalars = scalars.With(tag, r.Values[tag]); tag == "loss" || tag == "accuracy" {
			report = report.With(tag, r.Values[tag])
		}
	}
	report = report.With("scalars", scalars)
	var classes, confusions []task.Record
	for class, c := range r.ByClass {
		classes = append(classes, task.NewRecord("index", class, "name", r.Classes[class],
			"precision", c.Precision(), "recall", c.Recall(), "f1", c.F1(), "support", c.Support))
	}
	if classes != nil {
		report = report.With("macro_average", task.NewRecord("precision", r.ByClass.Macro(task.Counts.Precision),
			"recall", r.ByClass.Macro(task.Counts.Recall), "f1", r.ByClass.Macro(task.Counts.F1)), "classes", classes)
	}
	for _, pair := range r.confusions {
		confusions = append(confusions, task.NewRecord("true", pair[0], "predicted", pair[1], "count", r.Confusion[pair]))
	}
	if r.Confusion != nil {
		report = report.With("confusions", confusions)
	}
	if size := len(classes); r.Confusion != nil && size <= mostClassesInJSONMatrix {
		matrix := make([]int64, size*size)
		for pair, count := range r.Confusion {
			matrix[pair[0]*size+pair[1]] = int64(count)
		}
		report = report.With("confusion_matrix", data.Of(matrix, size, size))
	}
	if r.series != nil {
		report = report.With("series", r.seriesRecords(r.series, func(x float64) any { return x }))
	}
	if r.worst != nil {
		report = report.With("mistakes", r.mistakes(task.JSON))
	}
	for i, field := range report {
		text, _ := task.Record{field}.MarshalJSON() // never fails
		fmt.Fprintf(out, "%c\n  %s", "{,"[min(i, 1)], text[1:len(text)-1])
	}
	fmt.Fprint(out, "\n}\n")
}
