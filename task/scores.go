package task

import "math"

// Outcome is what an evaluation keeps of one example. After its Badness come numbers that only its task reads.
type Outcome []float64

// Badness is 0 for a right answer, and larger for a worse mistake.
func (o Outcome) Badness() float64 {
	if math.IsNaN(o[0]) {
		return math.Inf(1)
	}
	return o[0]
}

// Scores are a task's figures for some examples.
type Scores struct {
	// Values holds each score by its tag. One that the examples leave undefined is NaN.
	Values map[string]float64
	// ByClass has a place for each class. Confusion counts each pair {true class, predicted class} that occurs.
	ByClass   ByClass
	Confusion map[[2]int]int
}

// Counts are the examples that have a class, those that were predicted to, and those that are both.
type Counts struct{ Support, Predicted, Right int }

// Precision is 0 if the class was never predicted, as in scikit-learn.
func (c Counts) Precision() float64 { return float64(c.Right) / float64(max(c.Predicted, 1)) }

// Recall is 0 if the class has no examples.
func (c Counts) Recall() float64 { return float64(c.Right) / float64(max(c.Support, 1)) }

// F1 is the harmonic mean of the precision and the recall.
func (c Counts) F1() float64 { return 2 * float64(c.Right) / float64(max(c.Predicted+c.Support, 1)) }

// ByClass holds the counts of each class.
type ByClass []Counts

// CountByClass sums a confusion matrix up.
func CountByClass(confusion map[[2]int]int, classes int) ByClass {
	counts := make(ByClass, classes)
	for pair, count := range confusion {
		counts[pair[0]].Support += count
		counts[pair[1]].Predicted += count
		if pair[0] == pair[1] {
			counts[pair[0]].Right += count
		}
	}
	return counts
}

// Total adds up all classes.
func (b ByClass) Total() (total Counts) {
	for _, c := range b {
		total = Counts{total.Support + c.Support, total.Predicted + c.Predicted, total.Right + c.Right}
	}
	return total
}

// Macro averages a figure over the classes that occur, as truth or as prediction.
func (b ByClass) Macro(figure func(Counts) float64) float64 {
	sum, classes := 0.0, 0
	for _, c := range b {
		if c.Support+c.Predicted > 0 {
			sum, classes = sum+figure(c), classes+1
		}
	}
	return sum / float64(max(classes, 1))
}

// NeverPredicted lists the classes that have examples, and were never the answer.
func (b ByClass) NeverPredicted() (classes []int) {
	for class, c := range b {
		if c.Support > 0 && c.Predicted == 0 {
			classes = append(classes, class)
		}
	}
	return classes
}
