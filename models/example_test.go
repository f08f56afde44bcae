package models_test

import (
	"fmt"
	"log"

	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/models"
)

// A ResNet of your own: two stages, with projection shortcuts.
func ExampleStages() {
	shallow := func(g *gb.Graph) gb.Spec {
		r := models.Residual{Project: true}
		x := r.Conv("stem", g.Data("image"), 8, 3, 1).Relu()
		x = models.Stages(x, r.Basic, 8, 1, 1)
		fmt.Println(g.Mode(), x)
		return models.Head{Optimizer: models.Recipe(0.1)}.Apply(nn.GlobalAvgPool{}.Apply("pool", x))
	}
	if _, err := engine.ExportGraphWith(shallow, engine.GraphConfig{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// train float32[?,14,14,16]
	// eval float32[?,14,14,16]
	// predict float32[?,14,14,16]
}
