package graphbuild

import (
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

type input struct {
	name  string
	fed   Tensor // before any cast or normalisation
	value Tensor
}

// Input declares a tensor that each batch supplies. Its shape starts with [Batch], and a later Batch is a size that varies,
// such as the length of a ragged field. That comes padded with zeros: see [Graph.Mask].
//
// If the data's schema gives the field a mean and a standard deviation, a Float32 input is
// normalised inside the graph, so an exported model takes raw values.
// In Predict mode an input need not be in the data: declare a latent vector or a temperature under `if g.Mode() == Predict`.
func (g *Graph) Input(name string, dt DType, shape ...int) Tensor {
	g.checkName(name)
	if len(shape) == 0 || shape[0] != Batch || slices.ContainsFunc(shape[1:], func(d int) bool { return d < 1 && d != Batch }) {
		g.Failf("input %q has shape %s; it must start with Batch and go on with positive sizes or Batch", name, formatShape(shape))
	}
	if _, declared := g.declaredInput(name); declared {
		g.Failf("the input %q is declared twice; Data returns it again", name)
	}
	field := program.Field{DType: dt}
	if len(g.setting.Fields) > 0 && (g.mode != Predict || slices.Contains(g.Fields(), name)) {
		field = g.field(name)
		if !tensor.Fits(field.Shape, shape[1:]) || (field.DType.IsFloat() && !dt.IsFloat()) {
			g.Failf("input %q is declared as %v%s, but the data has %v%s; use Data to take it as it is",
				name, dt, formatShape(shape), field.DType, formatShape(append([]int{Batch}, field.Shape...)))
		}
	}
	// Training takes bytes as they are, which is cheapest. Stored graphs take the declared type, so that they suit any data.
	fedType := dt
	if g.Training() && field.DType == Uint8 {
		fedType = Uint8
	}
	defer g.in(ir.Compute, "inputs")()
	fed := Tensor{g, g.node(name, "Placeholder", Attrs{"dtype": fedType, "shape": shape}).Out(0)}
	x := fed.Cast(dt)
	if dt == Float32 && field.Mean != nil {
		inverse := make([]float32, len(field.Std))
		for i, std := range field.Std {
			inverse[i] = 1 / std
		}
		x = x.Sub(g.alongLastAxis(field.Mean)).Mul(g.alongLastAxis(inverse))
	}
	g.inputs = append(g.inputs, input{name, fed, x})
	return x
}

// Data is Input with the shape that the data has. Integer fields other than bytes become Int32, and the rest Float32.
// For an input that is already declared, it returns that tensor, so several parts of a model can ask for "label".
func (g *Graph) Data(name string) Tensor {
	if in, declared := g.declaredInput(name); declared {
		return in.value
	}
	field := g.field(name)
	dt := Float32
	if field.Mean == nil && (field.DType == Int32 || field.DType == Int64) {
		dt = Int32
	}
	return g.Input(name, dt, append([]int{Batch}, field.Shape...)...)
}

// Denormalize maps x from the units in which the model sees a field back to the data's own.
// A regression model applies it to its predictions of "label".
func (g *Graph) Denormalize(field string, x Tensor) Tensor {
	if len(g.setting.Fields) == 0 || g.field(field).Mean == nil {
		return x
	}
	f := g.field(field)
	return x.Mul(g.alongLastAxis(f.Std)).Add(g.alongLastAxis(f.Mean))
}

// Scaling is what the data's schema says about the size of a field's values. See data.Field.
type Scaling struct {
	Mean, Std   []float32
	NonNegative bool
	LogUpTo     float32
}

// Scaling describes a field, for a regression's head. Inputs and [Graph.Denormalize] follow only its Mean and Std.
func (g *Graph) Scaling(field string) Scaling {
	if len(g.setting.Fields) == 0 {
		return Scaling{}
	}
	f := g.field(field)
	return Scaling{slices.Clone(f.Mean), slices.Clone(f.Std), f.NonNegative, f.LogUpTo}
}

// Precompute returns x, and declares that each of its rows depends on that example alone. If all the variables behind
// it are frozen and the data is not augmented, training then computes it once for each example, and not in every epoch.
func (g *Graph) Precompute(x Tensor) Tensor {
	marked := g.node("precomputed", "Identity", nil, x)
	if shape := x.Shape(); len(shape) == 0 || shape[0] != Batch || slices.Contains(shape[1:], Batch) {
		g.Failf("Precompute needs a row of one size for each example, but got %v", x)
	}
	g.out.Precomputed = append(g.out.Precomputed, marked.Name)
	return Tensor{g, marked.Out(0)}
}

// Fields returns the names of the data's tensors, such as "image" and "label".
// It is empty in a hand-written loop that was given no data set.
func (g *Graph) Fields() []string {
	g.askedForData = true
	names := make([]string, len(g.setting.Fields))
	for i, f := range g.setting.Fields {
		names[i] = f.Name
	}
	return names
}

// Classes returns the number of classes in the data, or 0 if it has none.
func (g *Graph) Classes() int {
	g.askedForData, g.noClasses = true, g.setting.Classes == 0
	return g.setting.Classes
}

// Task names what the data's labels are for, such as "classification" or "regression". It is empty without data.
func (g *Graph) Task() string {
	g.askedForData = true
	return g.setting.Task
}

func (g *Graph) field(name string) program.Field {
	if i := slices.Index(g.Fields(), name); i >= 0 {
		return g.setting.Fields[i]
	}
	if len(g.setting.Fields) == 0 {
		g.Failf("the model takes the shape of %q from the data, but there is none; "+
			"give the engine a data set or a Schema, or declare the shape with Input", name)
	}
	g.Failf("the model needs the input %q, but the data has %s", name, strings.Join(g.Fields(), ", "))
	return program.Field{DType: Float32}
}

// alongLastAxis makes a single value a scalar, which TensorFlow broadcasts much faster.
func (g *Graph) alongLastAxis(values []float32) Tensor {
	if len(values) == 1 {
		return Const(g, values)
	}
	return Const(g, values, len(values))
}
