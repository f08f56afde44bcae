package graphbuild

import "github.com/graphtrain/graphtrain/internal/graph/ir"

// Intended returns t, and says that the line of code which made t means what it does. Without it, the build
// refuses these, which are nearly always mistakes:
//
//   - an operation that lines the examples of one tensor up with another axis, such as [Batch] minus [Batch, 1];
//   - a negative factor that seems to come from Dim or Shape, which give -1 for a size known only at run time;
//   - a ragged input in a model that uses no mask;
//   - a comparison of each example with the others, when the batch is split into shares that do not see each other.
func (t Tensor) Intended() Tensor {
	t.Graph().checkOwner(t)
	t.g.intended[t.v.Node.Source] = true
	return t
}

// suspect is a node that is a mistake, unless the model says that its line is intended.
type suspect struct {
	node *ir.Node
	mistake
}

func (g *Graph) suspect(n *ir.Node, problem string) {
	g.suspects = append(g.suspects, suspect{n, mistake{n.Source, g.scopePath(), problem}})
}

// refuseSuspects follows pruning, since a node that nothing needs does no harm.
func (g *Graph) refuseSuspects() {
	for _, s := range g.suspects {
		if !g.intended[s.site] && g.record.Node(s.node.Name) != nil {
			s.problem += "; if it is meant, call Intended on the result"
			panic(s.mistake)
		}
	}
}
