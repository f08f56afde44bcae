package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
)

// madeUpData stands in for a data set, where only its shape matters.
type madeUpData struct{ job.MadeUp }

const (
	maxExampleValues = 1 << 24
	// The sizes of Fashion-MNIST, which a benchmark without data of its own imitates.
	fullSetExamples, fullTestExamples = 60000, 10000
)

func (d *madeUpData) register(flags *pflag.FlagSet) {
	d.Examples, d.Classes = fullSetExamples, 10
	flags.Var(&setting.Value{Kind: "SHAPE", Parse: d.parseShape}, "input-shape",
		"HEIGHTxWIDTHxCHANNELS of an image, or the number of a table's features (default 28x28x1)")
	flags.Var(setting.Whole(&d.Classes, 0, 1<<20), "classes", "number of classes, or 0 for regression")
}

func (*madeUpData) given(flags *pflag.FlagSet) bool {
	return flags.Changed("input-shape") || flags.Changed("classes")
}

func (d *madeUpData) parseShape(text string) error {
	wrong := fmt.Errorf("it must be like 32x32x3 for images or 20 for features, with at most %s values",
		words.Thousands(maxExampleValues))
	parts := strings.Split(strings.NewReplacer("X", "x", "×", "x", ",", "x", " ", "").Replace(text), "x")
	if len(parts) != 1 && len(parts) != 3 {
		return wrong
	}
	d.Shape = nil
	values := 1
	for _, part := range parts {
		n, err := strconv.Atoi(part)
		if err != nil || n < 1 || n > maxExampleValues/values {
			return wrong
		}
		d.Shape, values = append(d.Shape, n), values*n
	}
	return nil
}
