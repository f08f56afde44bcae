package input

import (
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/task"
)

// chooseLabelScale has a regression learn a skewed label on a logarithmic scale, if a sample of the training rows favours that.
func chooseLabelScale(r *dataset.Request, schema *tensor.Schema, train *dataset.Examples) error {
	const fewestRows, mostRows, mostCells, leastSkew = 50, 3000, 1 << 18, 0.75
	count := min(train.Len(), mostRows, mostCells/len(schema.Columns))
	// A pretrained model brings its tokenizer, and its export for transformers can end only in a linear layer.
	if task.Of(schema) != task.Regression || schema.ValueNames != nil || count < fewestRows || r.Tokenization != nil {
		return nil
	}
	all := make([]float64, train.Len())
	for i := range all {
		all[i] = float64(train.Label(i))
	}
	if slices.Min(all) < 0 || !(skewness(all) > leastSkew) {
		return nil
	}
	var labels []float64
	columns := make([][]cell, len(schema.Columns))
	for i := range columns {
		columns[i] = make([]cell, count)
	}
	pick := func(i int) int {
		labels = append(labels, all[i*len(all)/count])
		return i * len(all) / count
	}
	err := eachValue(r, train, schema.Columns, 0, len(columns), count, pick, func(i int, b *boundColumn, _ string, v value) {
		c := cell{value: v.number}
		if b.Categories != nil {
			c.group, _ = slices.BinarySearch(b.Categories, v.category)
			c.value = 1
		} else if v.missing {
			c.value = float64(b.Fill)
		}
		columns[i][len(labels)-1] = c
	})
	if err != nil {
		return err
	}
	for i, c := range schema.Columns {
		if c.Categories == nil {
			standardise(columns[i])
		}
	}
	if logarithmsFitBetter(columns, labels) {
		label := slices.IndexFunc(schema.Fields, func(f tensor.Field) bool { return f.Name == tensor.LabelField })
		schema.Fields[label].LogUpTo = float32(slices.Max(all))
		r.Notef("the label is skewed, so it is learned on a logarithmic scale; predictions and scores are in its own units")
	}
	return nil
}

// A cell adds its value, times the slope of its group, to a linear model. A number's cells are one group, and so is each category.
type cell struct {
	group int
	value float64
}

func standardise(column []cell) {
	var m tensor.Moments
	for _, c := range column {
		m.Add(c.value)
	}
	for i, c := range column {
		column[i].value = (c.value - float64(m.Mean())) / float64(m.Std(m.Count))
	}
}

func meanAndDeviation(values []float64) (mean, deviation float64) {
	var m tensor.Moments
	for _, v := range values {
		m.Add(v)
	}
	return float64(m.Mean()), float64(m.Std(m.Count))
}

func skewness(values []float64) (skew float64) {
	mean, deviation := meanAndDeviation(values)
	for _, v := range values {
		z := (v - mean) / deviation
		skew += z * z * z
	}
	return skew / float64(len(values))
}

// logarithmsFitBetter compares ridge regressions of the labels and of their logarithms, by the likelihood of rows that they
// were not fitted to (after Box and Cox, 1964).
func logarithmsFitBetter(columns [][]cell, labels []float64) bool {
	const leastGain = 0.05 // in nats for each row, which is like an error that is 5% lower
	shift := 0.0
	if slices.Min(labels) == 0 {
		mean, _ := meanAndDeviation(labels)
		shift = mean / 10
	}
	logs := make([]float64, len(labels))
	for i, label := range labels {
		logs[i] = math.Log(label + shift)
	}
	stretch, _ := meanAndDeviation(logs) // the mean logarithm of what a miss grows by, on the way back to the label's units
	return math.Log(validatedError(columns, labels)/validatedError(columns, logs))-stretch > leastGain
}

// validatedError is the mean absolute miss of a ridge regression in cross-validation. A few odd rows would decide a squared one.
func validatedError(columns [][]cell, labels []float64) (sum float64) {
	const folds, passes = 3, 12
	mean, _ := meanAndDeviation(labels)
	columns = append(slices.Clip(columns), slices.Repeat([]cell{{value: 1}}, len(labels)))
	for fold := range folds {
		misses, slopes := make([]float64, len(labels)), make([][]float64, len(columns))
		for i, label := range labels {
			misses[i] = label - mean
		}
		for c, column := range columns {
			slopes[c] = make([]float64, 1+slices.MaxFunc(column, func(a, b cell) int { return a.group - b.group }).group)
		}
		for range passes {
			for c, column := range columns {
				refit(column, slopes[c], misses, func(row int) bool { return row%folds != fold })
			}
		}
		for i := fold; i < len(labels); i += folds {
			sum += math.Abs(misses[i])
		}
	}
	return sum / float64(len(labels))
}

// refit is a step of coordinate descent: it gives one column the best slopes for the rows that train, and updates all misses.
func refit(column []cell, slopes, misses []float64, trains func(row int) bool) {
	const ridge = 1
	along, size := make([]float64, len(slopes)), make([]float64, len(slopes))
	for row, c := range column {
		misses[row] += slopes[c.group] * c.value
		if trains(row) {
			along[c.group] += c.value * misses[row]
			size[c.group] += c.value * c.value
		}
	}
	for group := range slopes {
		slopes[group] = along[group] / (size[group] + ridge)
	}
	for row, c := range column {
		misses[row] -= slopes[c.group] * c.value
	}
}
