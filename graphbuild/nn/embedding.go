package nn

import gb "github.com/graphtrain/graphtrain/graphbuild"

// Embedding looks up a trained vector for each index. Its variable is "table", of shape [Count, Width].
type Embedding struct {
	Count, Width int
	// Init is Normal(0.02) if left out.
	Init    gb.Initializer
	Penalty Regularizer
	Frozen  bool
}

// Apply maps integers from 0 to Count-1 to vectors, along a new last axis.
func (l Embedding) Apply(name string, indices gb.Tensor) gb.Tensor {
	g := indices.Graph()
	defer g.Enter(name).Leave()
	needPositive(g, "Embedding.Count", l.Count)
	needPositive(g, "Embedding.Width", l.Width)
	if l.Init == nil {
		l.Init = Normal(0.02)
	}
	table := weights{init: l.Init, penalty: l.Penalty, frozen: l.Frozen}.kernel(g, "table", l.Count, l.Width)
	return table.Gather(asIndices("Embedding", indices))
}

func asIndices(user string, t gb.Tensor) gb.Tensor {
	if t.DType().IsFloat() {
		t.Graph().Failf("%s needs integer indices, but got %v", user, t)
	}
	return t.Cast(gb.Int32)
}
