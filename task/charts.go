package task

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

// Chart is points that show how a model does. They would all lie on the diagonal, or for a ROC curve far above it.
type Chart struct {
	Title, XLabel, YLabel string
	X, Y                  []float64
	// Joined draws a line through the points.
	Joined bool
	// Forecast, if set, has the lower end of a band, the forecast and the upper end for each of the last points. There is then no diagonal.
	Forecast [][3]float64
}

// Charts gives a regression's predicted values against the actual ones, or a classifier's ROC and calibration curves.
func Charts(s *tensor.Schema, outcomes []Outcome) (charts []Chart) {
	switch {
	case len(outcomes) == 0:
	case Of(s) == Regression:
		for column := range len(outcomes[0]) / 2 {
			chart := Chart{Title: cmp.Or(s.LabelName, "label"), XLabel: "actual", YLabel: "predicted"}
			if column < len(s.ValueNames) {
				chart.Title = s.ValueNames[column]
			} else if len(outcomes[0])/2 > 1 {
				chart.Title += fmt.Sprintf(" [%d]", column)
			}
			for _, o := range outcomes {
				truth, guess := truthAndGuess(o)
				chart.X, chart.Y = append(chart.X, truth[column]), append(chart.Y, guess[column])
			}
			charts = append(charts, chart)
		}
	case Of(s) == Classification && len(s.Classes) <= mostClassesKept && len(outcomes[0]) > allLogs:
		return []Chart{rocCurve(s, outcomes), calibrationCurve(outcomes)}
	case Of(s) == Classification && len(outcomes[0]) > allLogs:
		return []Chart{calibrationCurve(outcomes)}
	}
	return charts
}

// rocCurve is that of the second of two classes, or of every class against the rest.
func rocCurve(s *tensor.Schema, outcomes []Outcome) Chart {
	chart := Chart{Title: "ROC, each class against the rest", XLabel: "false positive rate", YLabel: "true positive rate", Joined: true}
	var scores []float64
	var positive []bool
	for _, o := range outcomes {
		if len(s.Classes) == 2 {
			chart.Title, scores, positive = "ROC of "+s.Classes[1], append(scores, o[margin]), append(positive, o[trueClass] == 1)
			continue
		}
		for class, log := range o[allLogs:] {
			scores, positive = append(scores, log), append(positive, class == int(o[trueClass]))
		}
	}
	stat.SortWeightedLabeled(scores, positive, nil)
	chart.Y, chart.X, _ = stat.ROC(nil, scores, positive, nil)
	return chart
}

// calibrationCurve has a point for each tenth of the answers, by how sure the model was.
func calibrationCurve(outcomes []Outcome) Chart {
	const fewestInPoint = 10
	chart := Chart{Title: "calibration", XLabel: "probability of the answer", YLabel: "share that is right", Joined: true}
	sorted := slices.SortedFunc(slices.Values(outcomes), func(a, b Outcome) int { return cmp.Compare(a[chosenProbability], b[chosenProbability]) })
	points := min(max(len(sorted)/fewestInPoint, 1), 10)
	for point := range points {
		some, sure, right := sorted[point*len(sorted)/points:(point+1)*len(sorted)/points], 0.0, 0.0
		for _, o := range some {
			if sure += o[chosenProbability]; o.Badness() == 0 {
				right++
			}
		}
		chart.X, chart.Y = append(chart.X, sure/float64(len(some))), append(chart.Y, right/float64(len(some)))
	}
	return chart
}
