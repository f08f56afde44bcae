package cli

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
)

// classifier is a copy of the model in docs/library.md, since linking that program would take longer than all the guides.
func classifier(g *gb.Graph) gb.Spec {
	x, labels := g.Data("image"), g.Data("label")
	x = nn.Conv{Filters: 32, Size: 3}.Apply("conv", x)
	x = nn.BatchNorm{}.Apply("norm", x).Relu() // declares its own updates
	logits := nn.Dense{Units: g.Classes()}.Apply("logits", x.Flatten())
	g.Scalar("accuracy", nn.Accuracy(logits, labels)) // recorded by step, by epoch and on the test set
	return gb.Spec{
		Loss:      nn.CrossEntropy(logits, labels),
		Optimizer: opt.Adam{Rate: opt.Cosine(1e-3)},
		Outputs:   gb.Named{"classes": logits.ArgMax(-1), "probabilities": logits.Softmax()},
	}
}

func TestTheGuidesProgramIsTheOneThatRuns(t *testing.T) {
	guide, model := textOf(t, "../docs/library.md"), regexp.MustCompile(`(?ms)^func classifier.*?^}`)
	assert.Equal(t, model.FindString(textOf(t, "guides_program_test.go")), model.FindString(guide))
	assert.Contains(t, guide, `func main() { cli.Main(gb.Definition{Name: "classifier", Build: classifier}) }`)
}
