package models

import (
	"math"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// CNN is "cnn": two 5×5 convolutions with pooling, then a dense layer of 1,024 units with dropout.
func CNN() gb.Definition {
	filtersOption, dropout := widthOption(32), dropoutOption
	dropout.Default = 0.4
	return gb.Definition{
		Name:    "cnn",
		About:   "two convolutions with pooling, and a dense layer",
		Options: []gb.Flag{filtersOption, dropout, smoothingOption},
		Build: func(g *gb.Graph) gb.Spec {
			filters := width(g, filtersOption)
			x := images(g, "cnn", 4)
			x = convAndPool("block1", x, filters)
			x = convAndPool("block2", x, 2*filters)
			x = hiddenLayer("hidden", x, 1024, fraction(g, dropout))
			return Head{Optimizer: fittedRecipe(g, 0.05, math.Sqrt), Smoothing: fraction(g, smoothingOption)}.Apply(x)
		},
	}
}

func convAndPool(name string, x gb.Tensor, filters int) gb.Tensor {
	defer x.Graph().Enter(name).Leave()
	x = nn.Conv{Filters: filters, Size: 5, Init: nn.FanInUniform}.Apply("conv", x).Relu()
	return nn.MaxPool{Size: 2, Padding: nn.Valid}.Apply("pool", x)
}
