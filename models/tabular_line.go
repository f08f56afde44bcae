package models

import (
	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// linearPath is a ridge regression on the raw features, of which the network learns only the misses.
// It is trained on its own loss, so it holds the whole of a straight line, which then goes on past the training range.
type linearPath struct {
	// recentLoss is what the line leaves to the network.
	recentLoss *gb.Variable
	// pull is 0, with the gradient of the line's loss and penalty. So the recorded loss stays that of the whole model.
	pull gb.Tensor
}

// left is the share of the label's variance that the line does not explain.
func (p *linearPath) left() gb.Tensor { return p.recentLoss.Value().AddScalar(1e-12) }

// add puts the line under the members' predictions, of shape [Batch, members, outputs]. Those are scaled to the line's
// misses, so that the network can add little noise to a label that is nearly a line.
func (p *linearPath) add(members gb.Tensor, loss func(gb.Tensor) gb.Tensor) gb.Tensor {
	g, outputs := members.Graph(), members.Dim(2)
	defer g.Enter("linear").Leave()
	x, features := tableInput(g)
	isValue := make([]float32, len(features))
	line := g.Param("bias", gb.Zeros, outputs).Value()
	slopes := g.Param("slopes", gb.Zeros, len(features), outputs).Value()
	squares := slopes.Square().Sum()
	for i, f := range features {
		if f.Categories == 0 {
			isValue[i] = 1
			continue
		}
		effects := g.Param(indexName(f), gb.Zeros, f.Categories+1, outputs).Value()
		line, squares = effects.Gather(categoryOf(x, i)).Add(line), squares.Add(effects.Square().Sum())
	}
	if g.Scaling("label").LogUpTo != 0 { // a far value would multiply the prediction
		x = clipSmoothly(x)
	}
	line = x.MatMul(slopes.Mul(gb.Const(g, isValue, len(features), 1))).Add(line)
	if g.Training() {
		own := loss(line)
		p.recentLoss.Update(average(p.recentLoss, own))
		// This is the penalty of a prior in which the columns share the label's variance evenly.
		if examples := g.Plan().Examples; examples > 0 {
			own = own.Add(squares.Mul(p.left()).Scale(float64(countColumns(features)) / float64(examples*outputs)))
		}
		p.pull = own.Sub(own.StopGradient())
	}
	return members.Mul(p.left().Sqrt()).Add(line.StopGradient().Expand(1))
}

// average moves a recent loss a little towards that of this step.
func average(recent *gb.Variable, loss gb.Tensor) gb.Tensor {
	const pace = 0.05
	return recent.Value().Scale(1 - pace).Add(loss.StopGradient().Scale(pace))
}
