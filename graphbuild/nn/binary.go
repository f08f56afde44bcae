package nn

import gb "github.com/graphtrain/graphtrain/graphbuild"

const (
	aucThresholds = 2001
	prThresholds  = 101
)

// RecordPrecision records the share of true cases among those with a probability above 0.5, or 0 if there are none.
// truth has the shape of probabilities, and is true or 1 for a true case, and false or 0 for any other.
// Like the other Record functions it counts over a whole evaluation, and in training over the epoch so far.
func RecordPrecision(tag string, probabilities, truth gb.Tensor) {
	defer probabilities.Graph().Share("precision").Leave()
	chosen, actual := decisions("RecordPrecision", probabilities, truth)
	recordRatio(tag, chosen.Mul(actual).Sum(), chosen.Sum())
}

// RecordRecall records the share of true cases that have a probability above 0.5. Its arguments are as for [RecordPrecision].
func RecordRecall(tag string, probabilities, truth gb.Tensor) {
	defer probabilities.Graph().Share("recall").Leave()
	chosen, actual := decisions("RecordRecall", probabilities, truth)
	recordRatio(tag, chosen.Mul(actual).Sum(), actual.Sum())
}

// RecordAUC records the area under the ROC curve, or 0 until both kinds of case have been seen. Probabilities are
// counted in steps of 0.0005, and those within one step are ties. Its arguments are as for [RecordPrecision].
func RecordAUC(tag string, probabilities, truth gb.Tensor) {
	g := probabilities.Graph()
	defer g.Share("auc").Leave()
	g.Metric(tag, histograms("RecordAUC", probabilities, truth, aucThresholds), func(sums gb.Tensor) gb.Tensor {
		positives, negatives := sums.Slice(0, 0, 1), sums.Slice(0, 1, 2)
		outranking := atOrAbove(positives).Sub(positives.Scale(0.5))
		return op("DivNoNan", nil, outranking.Mul(negatives).Sum(), positives.Sum().Mul(negatives.Sum()))
	})
}

// RecordPRCurve records a precision-recall curve in every evaluation. Its arguments are as for [RecordPrecision].
func RecordPRCurve(tag string, probabilities, truth gb.Tensor) {
	g := probabilities.Graph()
	defer g.Share("pr_curve").Leave()
	counts := histograms("RecordPRCurve", probabilities, truth, prThresholds)
	chosen := atOrAbove(counts)
	passedOver := counts.Sum(1).Expand(1).Sub(chosen)
	g.PRCurve(tag, chosen.Concat(0, passedOver.Gather(ints(g, 1, 0))))
}

func binaryCases(user string, probabilities, truth gb.Tensor) (flat, actual gb.Tensor) {
	needSameShape(user, probabilities, truth)
	if probabilities.DType() != gb.Float32 {
		probabilities.Graph().Failf("%s needs Float32 probabilities, but got %v", user, probabilities)
	}
	return probabilities.Reshape(gb.Batch), truth.Cast(gb.Float32).Reshape(gb.Batch)
}

func decisions(user string, probabilities, truth gb.Tensor) (chosen, actual gb.Tensor) {
	probabilities, actual = binaryCases(user, probabilities, truth)
	return probabilities.Greater(probabilities.Graph().Float(0.5)).Cast(gb.Float32), actual
}

// histograms counts the true cases, in row 0, and the false ones by the highest threshold that they reach.
func histograms(user string, probabilities, truth gb.Tensor, thresholds int) gb.Tensor {
	probabilities, actual := binaryCases(user, probabilities, truth)
	last := float64(thresholds - 1)
	// Clipping comes last, so that NaN too lands in a bucket and does not fail the step that would report it.
	buckets := probabilities.Scale(last).Cast(gb.Int32).Clip(0, last)
	return op("Pack", nil, actual.SegmentSum(buckets, thresholds), actual.Neg().AddScalar(1).SegmentSum(buckets, thresholds))
}

func atOrAbove(histograms gb.Tensor) gb.Tensor {
	return op("Cumsum", gb.Attrs{"reverse": true}, histograms, gb.Const(histograms.Graph(), []int32{1}))
}
