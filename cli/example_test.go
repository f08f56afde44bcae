package cli_test

import (
	"github.com/graphtrain/graphtrain/cli"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/models"
)

// This is the whole main function of a program that has every command, and the flag --units.
func ExampleMain() {
	units := gb.Option[int]{Name: "units", Default: 64, Usage: "width of the hidden layer"}
	cli.Main(gb.Definition{Name: "mine", Options: []gb.Flag{units}, Build: func(g *gb.Graph) gb.Spec {
		x := nn.Dense{Units: units.Get(g)}.Apply("hidden", g.Data("image").Flatten()).Relu()
		return models.Head{Optimizer: models.Recipe(0.05)}.Apply(x)
	}})
}
