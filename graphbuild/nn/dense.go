package nn

import gb "github.com/graphtrain/graphtrain/graphbuild"

// Dense is a fully connected layer over the last axis. Its variables are "kernel", of shape [inputs, Units], and "bias".
type Dense struct {
	Units  int
	NoBias bool
	// Init is GlorotUniform if left out.
	Init    gb.Initializer
	Penalty Regularizer
	Frozen  bool
}

// Apply maps [Batch, ..., inputs] to [Batch, ..., Units].
func (l Dense) Apply(name string, x gb.Tensor) gb.Tensor {
	g := x.Graph()
	defer g.Enter(name).Leave()
	needPositive(g, "Dense.Units", l.Units)
	inputs, w := width("Dense", x), weights{l.Init, l.Penalty, l.NoBias, l.Frozen}
	kernel := w.kernel(g, "kernel", inputs, l.Units)
	if x.Rank() == 2 {
		return w.addBias(x.MatMul(kernel))
	}
	// One large product is faster than one for each example.
	return withLastAxis(w.addBias(x.Reshape(gb.Batch, inputs).MatMul(kernel)), x, l.Units)
}
