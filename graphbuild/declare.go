package graphbuild

import (
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
)

// declarations holds what the model asked to have recorded.
type declarations struct {
	tags                        map[string]string // to the site of the declaration
	scalars, histograms, images []tagged
	metrics                     []metric
	penalties                   []Tensor
	maskedMeans                 []maskedMean
}

type tagged struct {
	tag   string
	value Tensor
}

type metric struct {
	tagged
	kind     program.MetricKind
	finalize func(sums Tensor) Tensor
}

// Scalar records a number on every training step, and its mean over examples for every epoch and
// evaluation. So the value should be a mean over the batch; for anything else, use [Graph.Metric].
// A scalar tagged "accuracy" also gives the curve "error".
func (g *Graph) Scalar(tag string, value Tensor) {
	tag = g.objective.tag(tag)
	g.claimTag(tag, value)
	if value.Rank() != 0 {
		g.Failf("scalar %q is %v, not one number; take its Mean, or use Histogram", tag, value)
	}
	g.declared.scalars = append(g.declared.scalars, tagged{tag, value.Cast(Float32)})
}

// Histogram records a tensor's distribution on the first step, on each epoch's last step and for the
// first batch of each evaluation. Non-finite values count as 0. Weights and gradients get histograms unasked.
func (g *Graph) Histogram(tag string, values Tensor) {
	tag = g.objective.tag(tag)
	g.claimTag(tag, values)
	g.declared.histograms = append(g.declared.histograms, tagged{tag, values.Cast(Float32)})
}

// Image records the first few of a batch of images, of shape [Batch, height, width, 1, 3 or 4], as often as
// a histogram. Float32 images are scaled to their own range. An input named "image" is recorded unasked.
func (g *Graph) Image(tag string, images Tensor) {
	tag = g.objective.tag(tag)
	g.claimTag(tag, images)
	if !isImages(images) {
		g.Failf("image %q is %v; it must be Float32 or Uint8 of shape [Batch, height, width, 1, 3 or 4]", tag, images)
	}
	g.declared.images = append(g.declared.images, tagged{tag, images})
}

func isImages(t Tensor) bool {
	return t.Rank() == 4 && (t.DType() == Float32 || t.DType() == Uint8) && (t.Dim(3) == 1 || t.Dim(3) == 3 || t.Dim(3) == 4)
}

// Metric records a number that cannot be averaged batch by batch, such as precision or AUC.
// The engine adds up statistics, a tensor of fixed shape, over batches, and finalize builds the scalar
// from those sums. Evaluation gives the value over the whole set, and each training step the value
// over the epoch so far. finalize may use its argument and constants only.
func (g *Graph) Metric(tag string, statistics Tensor, finalize func(sums Tensor) Tensor) {
	if finalize == nil {
		g.Failf("metric %q has no function to finalize it", tag)
	}
	g.addMetric(tag, program.ScalarMetric, statistics, finalize)
}

// ConfusionMatrix records counts[true class, predicted class], summed over each evaluation, as a picture and a table.
func (g *Graph) ConfusionMatrix(tag string, counts Tensor) {
	if counts.Rank() != 2 || counts.Dim(0) != counts.Dim(1) {
		g.Failf("confusion matrix %q is %v; it must be square", tag, counts)
	}
	g.addMetric(tag, program.ConfusionMetric, counts, nil)
}

// PRCurve records a precision-recall curve for each evaluation. The four rows of counts hold true positives,
// false positives, true negatives and false negatives, at thresholds evenly spaced from 0 to 1.
func (g *Graph) PRCurve(tag string, counts Tensor) {
	if counts.Rank() != 2 || counts.Dim(0) != 4 || counts.Dim(1) < 2 {
		g.Failf("PR curve %q is %v; it must have shape [4, thresholds], with at least 2 thresholds", tag, counts)
	}
	g.addMetric(tag, program.PRCurveMetric, counts, nil)
}

func (g *Graph) addMetric(tag string, kind program.MetricKind, statistics Tensor, finalize func(Tensor) Tensor) {
	g.claimTag(tag, statistics)
	g.checkInModelFunction("metric " + tag)
	if !statistics.hasStaticShape() {
		g.Failf("the statistics of %q are %v; sum them over the batch, so that their shape is fixed", tag, statistics)
	}
	g.declared.metrics = append(g.declared.metrics, metric{tagged{tag, statistics.Cast(Float32)}, kind, finalize})
}

// Embedding shows vectors of shape [Batch, width] in TensorBoard's projector, for the first 5,000 examples of
// the latest evaluation. labels holds an integer for each example, or is the zero Tensor.
func (g *Graph) Embedding(tag string, vectors, labels Tensor) {
	g.claimTag(tag, vectors)
	g.checkInModelFunction("embedding " + tag)
	if vectors.Rank() != 2 || vectors.Dim(0) != Batch || vectors.Dim(1) < 1 {
		g.Failf("embedding %q is %v; it must have shape [Batch, width]", tag, vectors)
	}
	if !labels.IsZero() {
		if g.checkOwner(labels); labels.Rank() != 1 || labels.DType().IsFloat() {
			g.Failf("the labels of embedding %q are %v; they must be one integer for each example", tag, labels)
		}
	}
	if g.mode == Eval {
		defer g.in(ir.Compute, "summaries")()
		e := program.Embedding{Tag: tag, Vectors: vectors.Cast(Float32).fetchName("vectors")}
		if !labels.IsZero() {
			e.Labels = labels.Cast(Int32).fetchName("labels")
		}
		g.out.Embeddings = append(g.out.Embeddings, e)
	}
}

// Penalize adds a Float32 scalar, such as a regulariser, to the loss.
func (g *Graph) Penalize(penalty Tensor) {
	g.checkOwner(penalty)
	g.checkInModelFunction("a penalty")
	if penalty.DType() != Float32 || penalty.Rank() != 0 {
		g.Failf("a penalty must be a Float32 scalar, not %v; take its Sum", penalty)
	}
	g.declared.penalties = append(g.declared.penalties, penalty)
}

// Penalties returns the sum of the penalties so far, for recording. The engine adds them to the loss itself.
func (g *Graph) Penalties() Tensor { return g.sum(g.declared.penalties) }

func (g *Graph) sum(terms []Tensor) Tensor {
	switch len(terms) {
	case 0:
		return g.Float(0)
	case 1:
		return terms[0]
	}
	return g.op("AddN", nil, terms...)
}

// fetchName returns the name of a node of t's own, which can be fetched whatever a pass does to t's op.
func (t Tensor) fetchName(name string) string {
	return t.g.node(name, "Identity", nil, t).Out(0).String()
}

func (g *Graph) checkInModelFunction(what string) {
	if g.stage != ir.Compute || g.differentiating {
		g.Failf("%s can be declared only by the model function", what)
	}
}

// claimTag reserves a tag.
func (g *Graph) claimTag(tag string, value Tensor) {
	g.checkOwner(value)
	if g.stage == ir.Report {
		g.Failf("%q cannot be declared inside a metric's finalize function", tag)
	}
	if !program.ValidTag(tag) {
		g.Failf("%q cannot be a tag; it must be text on one line", tag)
	}
	if site, taken := g.declared.tags[tag]; taken {
		if callSite() == "" {
			failAt(site, "the tag %q is recorded by the engine or the optimizer; choose another", tag)
		}
		g.Failf("the tag %q is already recorded%s; choose another", tag, usedAt(site))
	}
	g.declared.tags[tag] = callSite()
}
