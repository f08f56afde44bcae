package nn

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/words"
)

// Recurrent is what an [LSTM] or a [GRU] returns.
type Recurrent struct {
	// Outputs has the shape [Batch, length, directions × Units], with the forward direction first. It is 0 where masked.
	Outputs gb.Tensor
	// Last, of shape [Batch, directions × Units], is the output of each direction once it has read the whole sequence.
	Last gb.Tensor
	// State, given to the layer again, makes it go on where it stopped.
	State gb.Tensor
}

// recurrent holds the settings of both layers.
type recurrent struct {
	Units, Layers int
	Bidirectional bool
	Dropout       float64
	Mask, State   gb.Tensor
	Init          gb.Initializer
	Frozen        bool
}

// cell is what tells them apart.
type cell struct {
	op ir.CompositeOp
	// Each gate and each part of the state has Units values.
	gates, parts int
	bias         gb.Initializer
	// moreWeights declares any weights after the recurrent kernel.
	moreWeights func() []gb.Tensor
	step        func(x gb.Tensor, state, weights []gb.Tensor) []gb.Tensor
}

func (l recurrent) apply(name string, c cell, x gb.Tensor) (r Recurrent) {
	g := x.Graph()
	defer g.Enter(name).Leave()
	directions := []string{"forward"}
	if l.Bidirectional {
		directions = append(directions, "backward")
	}
	l.Layers = cmp.Or(l.Layers, 1)
	stateShape := l.check(c, x, len(directions))
	x = fillMasked(string(c.op)+".Mask", l.Mask, x, 0) // a NaN in the padding would reach the kernel's gradient
	var states, last []gb.Tensor
	for layer := range l.Layers {
		scope := g.Enter(fmt.Sprint("layer", layer+1))
		if layer > 0 {
			x = Dropout{Rate: l.Dropout}.Apply("dropout", x)
		}
		var outputs []gb.Tensor
		last = nil
		for _, direction := range directions {
			y, state := l.read(direction, c, x, len(states))
			outputs, states = append(outputs, y), append(states, state)
			last = append(last, state.Slice(1, 0, 1).Flatten())
		}
		x = outputs[0].Concat(2, outputs[1:]...)
		scope.Leave()
	}
	r.State, r.Last = states[0].Concat(1, states[1:]...).Reshape(stateShape...), last[0].Concat(1, last[1:]...)
	r.Outputs = op("Identity", nil, x) // the table of layers shows a scope's latest tensor
	return r
}

// check returns the shape of the state.
func (l recurrent) check(c cell, x gb.Tensor, directions int) []int {
	g, layer := x.Graph(), string(c.op)
	needSequences(layer, x)
	needPositive(g, layer+".Units", l.Units)
	needPositive(g, layer+".Layers", l.Layers)
	if l.Dropout != 0 && l.Layers == 1 {
		g.Failf("%s.Dropout acts between layers, but there is one; set Layers, or apply Dropout to the outputs", layer)
	}
	if !l.Mask.IsZero() {
		needPositionMask(layer+".Mask", l.Mask, x)
	}
	shape := []int{x.Dim(0), l.Layers * directions, c.parts, l.Units}
	if c.parts == 1 {
		shape = slices.Delete(shape, 2, 3)
	}
	if !l.State.IsZero() && (l.State.DType() != gb.Float32 || !slices.Equal(l.State.Shape(), shape)) {
		g.Failf("%s.State must be float32%s, but is %v", layer, words.Shape(shape), l.State)
	}
	return shape
}

// read runs one direction of one layer, which has the given place in the state.
func (l recurrent) read(direction string, c cell, x gb.Tensor, place int) (outputs, state gb.Tensor) {
	g, gates := x.Graph(), c.gates*l.Units
	defer g.Enter(direction).Leave()
	if l.State.IsZero() {
		state = op("Fill", nil, op("Pack", nil, x.Size(0), g.Int(c.parts), g.Int(l.Units)), g.Float(0))
	} else {
		state = l.State.Slice(1, place, place+1).Reshape(x.Dim(0), c.parts, l.Units)
	}
	// What the inputs give to the gates is one large product, outside the loop.
	kernel := weights{init: l.Init, frozen: l.Frozen}.kernel(g, "kernel", x.Dim(2), gates)
	rows := op("BiasAdd", nil, x.Reshape(gb.Batch, x.Dim(2)).MatMul(kernel), param(g, "bias", c.bias, l.Frozen, gates))
	if l.Init == nil {
		l.Init = Uniform(1 / math.Sqrt(float64(l.Units)))
	}
	w := []gb.Tensor{param(g, "recurrent_kernel", l.Init, l.Frozen, l.Units, gates)}
	if c.moreWeights != nil {
		w = append(w, c.moreWeights()...)
	}
	both := fusedOps.Recurrence(c.op, direction == "backward", withLastAxis(rows, x, gates), state, l.Mask, w,
		func(x gb.Tensor, state []gb.Tensor) []gb.Tensor { return c.step(x, state, w) })
	return positionsFrom(both, g.Int(0), x.Size(1)), positionsFrom(both, x.Size(1), g.Int(c.parts))
}

// splitGates cuts the columns of a matrix into equal parts.
func splitGates(t gb.Tensor, count int) []gb.Tensor {
	return t.Graph().Op("Split", gb.Attrs{"num_split": count}, t.Graph().Int(1), t)
}
