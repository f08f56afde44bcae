package models

import (
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// ResNet18 is "resnet18", the ImageNet network of 18 layers, laid out as in torchvision.
func ResNet18() gb.Definition { return imageNetResNet("18", Residual.Basic, 2, 2, 2, 2) }

// ResNet34 is "resnet34", the ImageNet network of 34 layers, laid out as in torchvision.
func ResNet34() gb.Definition { return imageNetResNet("34", Residual.Basic, 3, 4, 6, 3) }

// ResNet50 is "resnet50", the ImageNet network of 50 layers, laid out as in torchvision.
func ResNet50() gb.Definition { return imageNetResNet("50", Residual.Bottleneck, 3, 4, 6, 3) }

func imageNetResNet(depth string, block func(Residual, string, gb.Tensor, int, int) gb.Tensor, counts ...int) gb.Definition {
	name, filtersOption := "resnet"+depth, widthOption(64)
	return gb.Definition{
		Name:    name,
		About:   "the ImageNet ResNet of " + depth + " layers, for large images",
		Options: []gb.Flag{filtersOption, dropoutOption, momentumOption, smoothingOption},
		Flip:    true,
		Shift:   2,
		Build: func(g *gb.Graph) gb.Spec {
			filters := width(g, filtersOption)
			r := Residual{Norm: nn.BatchNorm{Momentum: normMomentum(g)}, Project: true}

			x := images(g, name, 8)
			stem := g.Enter("stem")
			x = r.Conv("a", x, filters, 7, 2).Relu()
			x = nn.MaxPool{Size: 3, Stride: 2, Padding: nn.Centered}.Apply("pool", x)
			stem.Leave()
			x = Stages(x, func(name string, x gb.Tensor, filters, stride int) gb.Tensor {
				return block(r, name, x, filters, stride)
			}, filters, counts...)
			return pooledHead(g, x, 0.05)
		},
	}
}
