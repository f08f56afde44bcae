package passes

import (
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
)

// KeepDrawsFromXLA leaves random ops to TensorFlow's own kernels. XLA makes other
// values from the same counter, which would depend on how the batch is shared out.
func KeepDrawsFromXLA(g *ir.Graph) {
	for _, n := range g.Nodes {
		if strings.HasPrefix(n.Op, "Stateless") {
			n.Set("_XlaCompile", false)
		}
	}
}
