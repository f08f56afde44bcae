package task

import (
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// A labelScale says what a regression's last layer stands for. Targets are standardised labels.
type labelScale interface {
	// loss is about 1 for always answering the mean.
	loss(predictions, targets gb.Tensor) gb.Tensor
	// values turns predictions into the label's own units.
	values(predictions gb.Tensor) gb.Tensor
}

func scaleOfLabel(g *gb.Graph) labelScale {
	s := g.Scaling(tensor.LabelField)
	if s.LogUpTo == 0 {
		return linearScale{s.NonNegative}
	}
	mean, variation := float64(s.Mean[0]), float64(s.Std[0]/s.Mean[0])
	return logScale{mean, variation, math.Sqrt(math.Log1p(variation * variation)), math.Log(float64(s.LogUpTo) / mean)}
}

type linearScale struct{ nonNegative bool }

func (linearScale) loss(predictions, targets gb.Tensor) gb.Tensor {
	return nn.MeanSquaredError(predictions, targets)
}

func (s linearScale) values(predictions gb.Tensor) gb.Tensor {
	values := predictions.Graph().Denormalize(tensor.LabelField, predictions)
	if s.nonNegative {
		return values.Relu()
	}
	return values
}

// logScale predicts the logarithm of the label's expected value. A squared error of logarithms would give too low a mean,
// and fail on a label of 0, so the loss is a deviance, as in a generalised linear model.
type logScale struct {
	// variation is the label's deviation over its mean, and spread that of its logarithm, were that normal.
	mean, variation, spread float64
	// top is the logarithm of the greatest label over the mean.
	top float64
}

// logRatio is the logarithm of a value over the mean. Past the top, values grow along a line, so that an odd row cannot explode.
func (s logScale) logRatio(predictions gb.Tensor) gb.Tensor {
	z := predictions.Scale(s.spread)
	return z.Minimum(z.Graph().Float(s.top)).Add(z.AddScalar(-s.top).Relu().AddScalar(1).Log())
}

// loss is Poisson's deviance.
func (s logScale) loss(predictions, targets gb.Tensor) gb.Tensor {
	g := predictions.Graph()
	defer g.Share("deviance").Leave()
	z, truth := s.logRatio(predictions), targets.Scale(s.variation).AddScalar(1).Maximum(g.Float(1e-12))
	return z.Exp().Sub(truth).Add(truth.Mul(truth.Log().Sub(z))).Mean().Scale(2 / (s.spread * s.spread))
}

func (s logScale) values(predictions gb.Tensor) gb.Tensor {
	return s.logRatio(predictions).Exp().Scale(s.mean)
}
