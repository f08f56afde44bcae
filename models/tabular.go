package models

import (
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/task"
)

const (
	memberWidth, mostMembers = 64, 8
	// The inputs get noise of this deviation, times a measure of the recent loss: the less a label can be known, the more.
	inputNoise = 0.15
)

// Tabular is "tabular", for the input "features". After RealMLP (Holzmüller et al., 2024) and TabM (Gorishniy et al., 2025),
// it embeds each number, and is an ensemble whose members share all but their first layer.
func Tabular() gb.Definition {
	smoothingOption := smoothingOption
	smoothingOption.Default = 0.1
	linearOption := gb.Option[bool]{Name: "linear-path", Default: true,
		Usage: "in a regression, fit a line too, and have the network learn its misses"}
	return gb.Definition{
		Name:         "tabular",
		About:        "an ensemble on embedded numbers and categories, for tables",
		Options:      []gb.Flag{dropoutOption, smoothingOption, linearOption},
		BatchSizeFor: tabularBatchSize,
		Epochs:       tabularEpochs,
		Build: func(g *gb.Graph) gb.Spec {
			refuseBareText(g, "tabular")
			scope := g.Enter("noise")
			recentLoss := g.State("recent_loss", nn.Constant(0.5))
			noise := recentLoss.Value().Sqrt()
			var line *linearPath
			var head task.HeadOptions
			if linearOption.Get(g) && taskOf(g) == task.Regression {
				line = &linearPath{recentLoss: g.State("recent_line_loss", gb.Ones)}
				noise, head.Adjust = recentLoss.Value().Div(line.left()).Minimum(g.Float(1)), line.add
			}
			noise = noise.Scale(inputNoise)
			scope.Leave()
			x := nn.Dropout{Rate: fraction(g, dropoutOption)}.Apply("dropout", firstLayers("hidden1", g, noise, gb.Tensor{}))
			x = sharedLayer("hidden3", sharedLayer("hidden2", x))
			smoothing := smoothingOption
			if g.Classes() == 0 || g.ClassWeights() != nil {
				smoothing.Default = 0
			}
			head.Optimizer, head.Smoothing = tabularRecipe(g, line != nil), fraction(g, smoothing)
			spec := taskOf(g).Head(x, head)
			defer g.Enter("noise_update").Leave()
			recentLoss.Update(average(recentLoss, spec.Loss))
			if line != nil && g.Training() {
				spec.Loss = spec.Loss.Add(line.pull)
			}
			return spec
		},
	}
}

// sharedLayer maps [Batch, members, memberWidth] to the same.
func sharedLayer(name string, x gb.Tensor) gb.Tensor {
	defer x.Graph().Enter(name).Leave()
	return nn.Dense{Units: memberWidth}.Apply("dense", x.Reshape(gb.Batch, memberWidth)).Relu().Reshape(x.Shape()...)
}
