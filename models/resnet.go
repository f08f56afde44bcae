package models

import (
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// maxDepth is that of the deepest network in the paper.
const maxDepth = 1202

// ResNet is "resnet", the CIFAR network of He et al. (2015): three stages of basic blocks with identity shortcuts.
func ResNet() gb.Definition {
	depthOption := gb.Option[int]{Name: "depth", Default: 20, Usage: "number of layers, 6n+2: 8, 14, 20, 32, 56, 110, ..."}
	filtersOption := widthOption(16)
	return gb.Definition{
		Name:    "resnet",
		About:   "the CIFAR ResNet of He et al., for small images",
		Options: []gb.Flag{depthOption, filtersOption, dropoutOption, momentumOption, smoothingOption},
		Flip:    true,
		Shift:   1, // with 2, a short run is still underfitted at its end
		Build: func(g *gb.Graph) gb.Spec {
			depth := depthOption.Get(g)
			if depth < 8 || depth > maxDepth || depth%6 != 2 {
				depthOption.Refuse(g, "it must be 6n+2 from 8 to 1202, such as 8, 14, 20, 32, 56 or 110")
			}
			blocks, filters := depth/6, width(g, filtersOption)
			r := Residual{Norm: nn.BatchNorm{Momentum: normMomentum(g)}}

			x := images(g, "resnet", 4)
			stem := g.Enter("stem")
			x = r.Conv("a", x, filters, 3, 1).Relu()
			stem.Leave()
			x = Stages(x, r.Basic, filters, blocks, blocks, blocks)
			return pooledHead(g, x, 0.2)
		},
	}
}

func pooledHead(g *gb.Graph, x gb.Tensor, peakRate float64) gb.Spec {
	x = nn.GlobalAvgPool{}.Apply("pool", x)
	x = nn.Dropout{Rate: fraction(g, dropoutOption)}.Apply("dropout", x)
	return Head{Optimizer: fittedRecipe(g, peakRate, withBatchNorm), Smoothing: fraction(g, smoothingOption)}.Apply(x)
}
