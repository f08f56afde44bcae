package models

import (
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/task"
)

// Forecast is "forecast", one network for all series. After TiDE (Das et al., 2023), dense layers turn a window's past into
// a few features for each step of the horizon, and a small layer joins those with what is known about that step.
func Forecast() gb.Definition {
	const stepFeatures, stepWidth = 4, 32
	dropout := dropoutOption
	dropout.Default = 0.1
	widthOption := gb.Option[int]{Name: "width", Default: 128, Usage: "units of the hidden layers"}
	return gb.Definition{
		Name:         "forecast",
		About:        "dense layers over windows of series, for --horizon",
		Options:      []gb.Flag{widthOption, dropout},
		BatchSizeFor: func(windows int) int { return min(max(windows/64/8*8, 32), 256) },
		Epochs:       func(windows int) int { return min(max(int(math.Round(1200/math.Sqrt(float64(windows)))), 2), 20) },
		Build: func(g *gb.Graph) gb.Spec {
			if taskOf(g) != task.Forecast {
				g.Failf("the model forecast needs --horizon, the number of steps to forecast")
			}
			units, rate, ahead := width(g, widthOption), fraction(g, dropout), g.Data("ahead")
			scope := g.Enter("encoder")
			x := hiddenLayer("hidden1", g.Data("past"), units, rate)
			x = x.Add(hiddenLayer("hidden2", x, units, rate))
			x = x.Add(hiddenLayer("hidden3", x, units, rate))
			scope.Leave()
			scope = g.Enter("decoder")
			own := nn.Dense{Units: ahead.Dim(1) * stepFeatures, Init: nn.FanInUniform}.Apply("steps", x).Reshape(gb.Batch, ahead.Dim(1), stepFeatures)
			shared := nn.Dense{Units: stepWidth, Init: nn.FanInUniform, NoBias: true}.Apply("shared", x).Expand(1)
			steps := nn.Dense{Units: stepWidth}.Apply("joined", own.Concat(2, ahead)).Add(shared).Relu()
			scope.Leave()
			recipe := opt.AdamW{Rate: opt.Linear(fittedRate(g, 0.003, math.Sqrt)).Warmup(0.05), Beta2: 0.99, WeightDecay: 0.1}
			return task.Forecast.Head(steps, task.HeadOptions{Optimizer: recipe})
		},
	}
}
