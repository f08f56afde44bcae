package nn_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/testkit/gradcheck"
)

// everyMetric treats class 0 of three as the true case of the binary metrics.
func everyMetric(g *gb.Graph) gb.Spec {
	scores, labels := g.Input("scores", gb.Float32, gb.Batch, 3), g.Input("label", gb.Int32, gb.Batch)
	first, truth := scores.Slice(1, 0, 1).Sum(1), labels.Equal(gb.Const(g, []int32{0}))
	g.Scalar("accuracy", nn.Accuracy(scores, labels))
	g.Scalar("top2", nn.TopKAccuracy(scores, labels, 2))
	nn.RecordStreamingAccuracy("streaming", scores, labels)
	nn.RecordPrecision("precision", first, truth)
	nn.RecordRecall("recall", first, truth)
	nn.RecordAUC("auc", first, truth)
	nn.RecordConfusionMatrix("confusion", scores, labels)
	nn.RecordPRCurve("curve", first, truth)
	return gb.Spec{Loss: g.Param("unused", gb.Ones).Value().Square(), Optimizer: opt.SGD{}}
}

func TestMetricsOverUnevenBatchesMatchCountingOverTheWholeSet(t *testing.T) {
	const examples, thresholds = 103, 101
	random := rand.New(rand.NewPCG(3, 4))
	scores, labels := make([]float32, 3*examples), make([]int32, examples)
	for i := range labels {
		labels[i] = random.Int32N(3)
		for c := range 3 {
			// Clear of every threshold, and with ties between examples but none within one.
			scores[3*i+c] = (float32(random.IntN(35)) + 0.11*float32(c+1)) / 50
		}
		scores[3*i+int(labels[i])] += 0.2
	}

	var hits, topTwo, pairs, ordered float64
	confusion, curve := make([]float64, 9), make([]float64, 4*thresholds)
	for i, label := range labels {
		row, best, above := scores[3*i:3*i+3], 0, 0
		for c, score := range row {
			if score > row[best] {
				best = c
			}
			above += int(count(score > row[label]))
		}
		hits, topTwo = hits+count(above == 0), topTwo+count(above < 2)
		confusion[3*int(label)+best]++
		for k := range thresholds {
			chosen := float64(row[0]) >= float64(k)/(thresholds-1)
			for r, holds := range []bool{chosen && label == 0, chosen && label != 0, !chosen && label != 0, !chosen && label == 0} {
				curve[r*thresholds+k] += count(holds)
			}
		}
		for j, other := range labels {
			if gap := float64(row[0] - scores[3*j]); label == 0 && other != 0 {
				pairs, ordered = pairs+1, ordered+count(gap > 1e-4)+count(math.Abs(gap) <= 1e-4)/2
			}
		}
	}
	truePositives, falsePositives, falseNegatives := curve[50], curve[thresholds+50], curve[3*thresholds+50]
	want := map[string]float64{
		"accuracy": hits / examples, "streaming": hits / examples, "top2": topTwo / examples, "auc": ordered / pairs,
		"precision": truePositives / (truePositives + falsePositives), "recall": truePositives / (truePositives + falseNegatives),
	}

	source, err := data.FromTensors(data.Batch{"scores": data.Of(scores, examples, 3), "label": data.Of(labels)})
	require.NoError(t, err)
	loader, err := data.NewLoader(source, data.LoaderConfig{BatchSize: 20})
	require.NoError(t, err)
	_, m := gradcheck.Load(t, everyMetric, program.Setting{})
	got, err := m.Eval.Evaluate(t.Context(), loader.Epoch(t.Context(), 1, 0), machine.EvalOptions{})
	require.NoError(t, err)
	for tag, value := range want {
		assert.InDelta(t, value, got.Values[tag], 1e-6, tag)
	}
	assert.Equal(t, confusion, got.Sums[4])
	assert.Equal(t, curve, got.Sums[5])
}

func count(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func TestMetricsStartAtZeroAndAccumulateOverSteps(t *testing.T) {
	run := open(t, everyMetric, engine.Config{})
	step, err := run.Step(t.Context(), data.Batch{"scores": data.Of([]float32{0, 1, 0}, 1, 3), "label": data.Of([]int32{1})})
	require.NoError(t, err)
	for _, tag := range []string{"precision", "recall", "auc"} {
		assert.Zero(t, step.Scalars[tag], "%s has no true case yet", tag)
	}
	step, err = run.Step(t.Context(), data.Batch{
		"scores": data.Of([]float32{1, 0, 0, 0.4, 0.6, 0}, 2, 3), "label": data.Of([]int32{0, 0}),
	})
	require.NoError(t, err)
	for tag, want := range map[string]float64{"accuracy": 0.5, "streaming": 2.0 / 3, "precision": 1, "recall": 0.5, "auc": 1} {
		assert.InDelta(t, want, step.Scalars[tag], 1e-6, tag)
	}
}
