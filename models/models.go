// Package models has the built-in models, and the blocks from which they are made.
//
// Each takes its input's shape and the number of classes from the data. With a label that is a number and not a class,
// all but vgg-center, gpt and forecast do regression. They use the public API alone, so any of them can be copied and changed.
package models

import (
	"math/rand/v2"
	"slices"
	"strings"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// All returns the built-in models. The first is the default.
func All() []gb.Definition {
	return []gb.Definition{ResNet(), CNN(), MLP(), Tabular(), VGGCenter(), ResNet18(), ResNet34(), ResNet50(), Sprint(), Text(), GPT(), Forecast()}
}

var (
	dropoutOption   = gb.Option[float64]{Name: "dropout", Usage: "share of the hidden features dropped in training"}
	smoothingOption = gb.Option[float64]{Name: "label-smoothing", Usage: "share of each label spread over all classes"}
	momentumOption  = gb.Option[float64]{Name: "bn-momentum", Default: 0.9,
		Usage: "share of batch norm's moving averages that a step keeps; they matter only without a training set to measure on"}
)

func widthOption(channels int) gb.Option[int] {
	return gb.Option[int]{Name: "width", Default: channels, Usage: "channels of the first convolution; later ones are multiples"}
}

// maxWidth keeps every kernel within the size limit of a variable.
const maxWidth = 512

func width(g *gb.Graph, o gb.Option[int]) int { return bounded(g, o, maxWidth) }

func fraction(g *gb.Graph, o gb.Option[float64]) float64 {
	value := o.Get(g)
	if value < 0 || value >= 1 {
		o.Refuse(g, "it must be at least 0 and below 1")
	}
	return value
}

func normMomentum(g *gb.Graph) float64 {
	value := momentumOption.Get(g)
	if value <= 0 || value >= 1 {
		momentumOption.Refuse(g, "it must be above 0 and below 1")
	}
	return value
}

// refuseBareText is for the models of tables.
func refuseBareText(g *gb.Graph, model string) {
	if fields := g.Fields(); slices.Contains(fields, tokensField) && !slices.Contains(fields, "features") {
		g.Failf("%s needs numbers or categories, but the data has only text; use the model text, or name the column in --categorical", model)
	}
}

// images returns the input of a convolutional model that needs at least the given height and width.
func images(g *gb.Graph, model string, smallest int) gb.Tensor {
	if fields := g.Fields(); len(fields) > 0 && !slices.Contains(fields, "image") {
		g.Failf("%s needs images, but the data has %s; for a table, use the model tabular", model, strings.Join(fields, ", "))
	}
	x := g.Data("image").Cast(gb.Float32)
	if x.Rank() == 3 {
		x = x.Expand(3)
	}
	if x.Rank() != 4 {
		g.Failf("%s needs images of shape [height, width, channels], but a batch is %v; use the model mlp", model, x)
	}
	if min(x.Dim(1), x.Dim(2)) < smallest {
		g.Failf("%s needs images of at least %d×%d pixels, but these are %d×%d; enlarge them, or use the model mlp",
			model, smallest, smallest, x.Dim(1), x.Dim(2))
	}
	return x
}

// fitted declares values that come from the data. They belong to the weights, and so are a variable.
func fitted(g *gb.Graph, name string, fill func(values []float32), shape ...int) gb.Tensor {
	return g.State(name, func(values []float32, _ []int, _ *rand.Rand) { fill(values) }, shape...).Freeze().Value()
}
