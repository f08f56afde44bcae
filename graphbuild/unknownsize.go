package graphbuild

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// Dim and Shape give Batch, which is -1, for a size that is known only at run time. Reshape takes that, but arithmetic
// on it changes a sign. A Go number carries no trace of where it came from, so this goes by circumstances.

// unknownSizes is what the model's own code has been told of such sizes.
type unknownSizes struct {
	site string
	// unused counts the answers of Dim that no Reshape has taken.
	unused int
}

// calledByModel reports whether the caller of the method that calls this is the user's code.
func calledByModel() bool {
	_, file, _, _ := runtime.Caller(2)
	file, inModule := strings.CutPrefix(file, sourceRoot)
	ours := slices.ContainsFunc([]string{"graphbuild/", "internal/", "models/", "pretrained/"}, func(dir string) bool {
		return strings.HasPrefix(file, dir)
	})
	return !inModule || !ours || strings.HasSuffix(file, "_test.go")
}

// checkSizeAsFactor notices a product with a negative constant that was probably computed from such a size.
func (g *Graph) checkSizeAsFactor(n *ir.Node) {
	asked := g.unknownSizes
	if asked.site == "" || n.Source == "" || !slices.Contains([]string{"Mul", "RealDiv", "DivNoNan", "FloorDiv"}, n.Op) {
		return
	}
	for i, in := range n.Inputs {
		factor, negative := negativeScalar(in)
		if negative && (asked.site == n.Source || asked.unused > 0 || sumsUnknownAxis(n.Inputs[1-i])) {
			g.suspect(n, fmt.Sprintf("the factor %v may come from Dim or Shape at %s, which give -1 for a size that is "+
				"known only at run time; use Mean, or Size(axis).Cast(Float32)", factor, asked.site))
		}
	}
}

// negativeScalar also takes NaN, which is the root of a negative size.
func negativeScalar(v ir.Value) (float32, bool) {
	if v.Node.Op == "Cast" {
		v = v.Node.Inputs[0]
	}
	if whole, _ := ir.ConstValues[int32](v); len(whole) == 1 {
		return float32(whole[0]), whole[0] < 0
	}
	if values, _ := ir.ConstValues[float32](v); len(values) == 1 {
		return values[0], !(values[0] >= 0)
	}
	return 0, false
}

// sumsUnknownAxis reports whether v is a Sum over a size that is known only at run time, or scalar arithmetic on one.
func sumsUnknownAxis(v ir.Value) bool {
	seen := map[*ir.Node]bool{}
	var sums func(v ir.Value) bool
	sums = func(v ir.Value) bool {
		n := v.Node
		if seen[n] {
			return false
		}
		if seen[n] = true; n.Op == "Sum" && varyingAxes(v.Type().Shape) < varyingAxes(n.Inputs[0].Type().Shape) {
			return true
		}
		return len(v.Type().Shape) == 0 && n.Op != "Mean" && slices.ContainsFunc(n.Inputs, sums)
	}
	return sums(v)
}
