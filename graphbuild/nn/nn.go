// Package nn has layers, losses, metrics, initialisers and regularisers.
//
// A layer is a small struct whose zero fields take the usual defaults. Its Apply method opens a scope
// with the given name, declares the layer's variables there, and takes their sizes from its input:
//
//	x = nn.Conv{Filters: 32, Size: 3}.Apply("conv", x).Relu()
//
// Images have the shape [Batch, height, width, channels]. Activations are methods of [gb.Tensor].
// A layer's Frozen field makes training leave its variables as they are.
package nn

import (
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/internal/fused"
)

var fusedOps = fused.Registered.(fused.Ops[gb.Tensor])

func param(g *gb.Graph, name string, init gb.Initializer, frozen bool, shape ...int) gb.Tensor {
	v := g.Param(name, init, shape...)
	if frozen {
		v.Freeze()
	}
	return v.Value()
}

// weights holds what the layers with a kernel and a bias have in common.
type weights struct {
	init           gb.Initializer
	penalty        Regularizer
	noBias, frozen bool
}

func (w weights) kernel(g *gb.Graph, name string, shape ...int) gb.Tensor {
	if w.init == nil {
		w.init = GlorotUniform
	}
	kernel := param(g, name, w.init, w.frozen, shape...)
	if w.penalty != nil && !g.Reusing() {
		g.Penalize(w.penalty(kernel))
	}
	return kernel
}

func (w weights) addBias(x gb.Tensor) gb.Tensor {
	if w.noBias {
		return x
	}
	return op("BiasAdd", nil, x, param(x.Graph(), "bias", gb.Zeros, w.frozen, x.Dim(-1)))
}

func op(name string, attrs gb.Attrs, inputs ...gb.Tensor) gb.Tensor {
	return inputs[0].Graph().Op(name, attrs, inputs...)[0]
}

func ints(g *gb.Graph, values ...int) gb.Tensor {
	converted := make([]int32, len(values))
	for i, v := range values {
		converted[i] = int32(v)
	}
	return gb.Const(g, converted, len(values))
}

func needPositive(g *gb.Graph, field string, value int) {
	if value < 1 {
		g.Failf("%s must be at least 1, not %d", field, value)
	}
}

// width returns the size of the last axis, from which a layer takes the size of its variables.
func width(layer string, x gb.Tensor) int {
	if x.DType() != gb.Float32 || x.Rank() < 2 || x.Dim(-1) < 1 {
		x.Graph().Failf("%s needs a Float32 tensor of shape [Batch, ..., width], but got %v", layer, x)
	}
	return x.Dim(-1)
}

// withLastAxis reshapes rows, a matrix, to the shape of like with another last axis.
func withLastAxis(rows, like gb.Tensor, size int) gb.Tensor {
	shape := like.Shape()
	shape[len(shape)-1] = size
	return reshapeFrom(rows, like, shape)
}
