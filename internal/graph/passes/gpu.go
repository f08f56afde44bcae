package passes

import (
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// SuitGPU rewrites what TensorFlow's GPU kernels would compute otherwise than its CPU kernels do. With deterministic,
// it also rewrites the ops that refuse to be so, or are not.
func SuitGPU(p *program.Program, deterministic bool) error {
	if err := checkIndices(p.Graph); err != nil {
		return err
	}
	for _, n := range slices.Clone(p.Graph.Nodes) {
		b := &builder{graph: p.Graph, scope: ".gpu/" + n.Name + "/", stage: n.Stage}
		var results []ir.Value
		switch {
		case isBatchNorm(n, true):
			b.guardVariance(n)
		case !deterministic:
		case n.Op == sparseCrossEntropy || n.Op == denseCrossEntropy:
			results = b.crossEntropy(n)
		case n.Op == "FusedBatchNormGradV3" && !isTraining(n) && isChannelsLast(n) && n.Outputs[0].DType == dtype.Float32:
			results = b.frozenNormGradient(n)
		case n.Op == "AddN" && len(n.Inputs) > 2:
			// AddN starts from whichever input's memory is free to reuse, which depends on timing.
			sum := n.Inputs[0]
			for _, term := range n.Inputs[1:] {
				sum = b.op("AddV2", sum, term)
			}
			results = []ir.Value{sum}
		}
		if b.err != nil {
			return b.err
		}
		replace(p.Graph, n, results)
	}
	prune(p)
	return nil
}

// replace makes the readers of n's first outputs read results, which wait for all that n waited for.
func replace(g *ir.Graph, n *ir.Node, results []ir.Value) {
	if len(results) == 0 {
		return
	}
	with := map[ir.Value]ir.Value{}
	for i, result := range results {
		with[n.Out(i)] = result
		result.Node.Outputs[result.Index], result.Node.Source = n.Outputs[i], n.Source
		result.Node.Control = append(result.Node.Control, n.Control...)
	}
	g.Replace(with)
}

func isTraining(n *ir.Node) bool {
	return n.Attrs["is_training"] == nil || n.Attrs["is_training"].GetB()
}

func isChannelsLast(n *ir.Node) bool {
	return n.Attrs["data_format"] == nil || string(n.Attrs["data_format"].GetS()) == "NHWC"
}

func epsilonOf(norm *ir.Node) float32 {
	if given := norm.Attrs["epsilon"]; given != nil {
		return given.GetF()
	}
	return 1e-4 // the op's default
}

// guardVariance gives one value per channel the variance 0. cuDNN divides by one less than their number.
func (b *builder) guardVariance(n *ir.Node) {
	x := n.Inputs[0]
	if shape := x.Type().Shape; len(shape) == 4 && isChannelsLast(n) && slices.Max(shape[:3]) > 1 {
		return
	}
	variance := n.Out(2)
	several := b.op("Greater", b.op("Size", x), b.op("Size", n.Inputs[1]))
	guarded := b.op("SelectV2", several, variance, b.float(0))
	if b.err == nil {
		guarded.Node.Outputs[0] = variance.Type()
		b.graph.Replace(map[ir.Value]ir.Value{variance: guarded})
		guarded.Node.Inputs[1] = variance
	}
}

// crossEntropy returns each row's loss, and its gradient for the logits.
func (b *builder) crossEntropy(n *ir.Node) []ir.Value {
	logits, labels := n.Inputs[0], n.Inputs[1]
	number := func(v float32) ir.Value { return b.cast(b.float(v), logits.Type().DType) }
	logarithms := b.op("LogSoftmax", logits)
	if n.Op == denseCrossEntropy {
		return []ir.Value{
			b.op("Neg", b.op("Sum", b.op("Mul", labels, logarithms), b.int(1))), b.op("Sub", b.op("Exp", logarithms), labels),
		}
	}
	ofLabels := b.node("GatherV2", "GatherV2", ir.Attrs{"batch_dims": 1}, logarithms, labels, b.int(1))
	ofLabels.Control = slices.Clone(n.Control) // the check of the labels
	classes := b.op("GatherV2", b.op("Shape", logits), b.int(1), b.int(0))
	return []ir.Value{
		b.op("Neg", ofLabels.Out(0)),
		b.op("Sub", b.op("Exp", logarithms), b.op("OneHot", labels, classes, number(1), number(0))),
	}
}

// frozenNormGradient returns the gradients for the input, scale and offset of a batch norm that uses stored statistics.
func (b *builder) frozenNormGradient(n *ir.Node) []ir.Value {
	dy, x, scale, mean, variance := n.Inputs[0], n.Inputs[1], n.Inputs[2], n.Inputs[3], n.Inputs[4]
	inverse, pixels := b.op("Rsqrt", b.op("AddV2", variance, b.float(epsilonOf(n)))), b.ints(0, 1, 2)
	return []ir.Value{
		b.op("Mul", dy, b.op("Mul", scale, inverse)),
		b.op("Mul", b.op("Sum", b.op("Mul", dy, b.op("Sub", x, mean)), pixels), inverse),
		b.op("Sum", dy, pixels),
	}
}

// nondeterministicOps have GPU kernels that fail when determinism is required, as of TensorFlow 2.21. The CPU's do not.
var nondeterministicOps = []string{
	sparseCrossEntropy, denseCrossEntropy, "AdjustContrast", "AdjustContrastv2", "Bincount", "DenseBincount",
	"CropAndResizeGradBoxes", "CropAndResizeGradImage", "Dilation2DBackpropFilter", "Dilation2DBackpropInput",
	"FakeQuantWithMinMaxVarsGradient", "FakeQuantWithMinMaxVarsPerChannelGradient", "MaxPoolGradWithArgmax",
	"ResizeNearestNeighborGrad", "SparseTensorDenseMatMul",
}

func refusesDeterminism(n *ir.Node) bool {
	return slices.Contains(nondeterministicOps, n.Op) || (strings.HasPrefix(n.Op, "FusedBatchNormGrad") && !isTraining(n))
}
