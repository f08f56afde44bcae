package machine

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// precision is how products are taken: by stock ops in a type, or by our kernels in a format. One of the two is float32.
type precision struct {
	stock dtype.DType
	own   kernels.Format
}

var fullPrecision = precision{dtype.Float32, kernels.Float32}

// AutoPrecision is bfloat16 for training on GPUs that multiply in it, int16 for training a transformer on x86-64, and otherwise float32.
const AutoPrecision = "auto"

// suitsBFloat16 reports whether every card is Ampere or later, and the step has a product that they would take in bfloat16.
func suitsBFloat16(cards []tf.Card, train *program.Program, kind string) bool {
	const ampere = 8.0
	return len(cards) > 0 && !slices.ContainsFunc(cards, func(c tf.Card) bool { return c.Capability < ampere }) &&
		train.Step != nil && slices.ContainsFunc(train.Graph.Nodes, func(n *ir.Node) bool {
		if n.Stage != ir.Compute || !passes.IsProduct(n.Op) || n.Outputs[0].DType != dtype.Float32 {
			return false
		}
		has, _ := passes.HasKernel(n.Op, kind, dtype.BFloat16) // without a library there would be no graph
		return has
	})
}

// suitsIntegers reports whether integers are faster, and known to give the same scores. That has been measured for transformers.
func suitsIntegers(model *program.Model) bool {
	attends := func(p *program.Program) bool {
		return slices.ContainsFunc(p.Graph.Nodes, func(n *ir.Node) bool {
			c, ok := p.Graph.Composite(n)
			return ok && c.Op == ir.Attention
		})
	}
	// A frozen trunk may have been cut out of the step.
	return runtime.GOARCH == "amd64" && model.Train.Step != nil && (attends(model.Train) || attends(model.Predict))
}

// choosePrecision resolves a name for a kind of device. ownKernels says whether our kernels could run there.
func choosePrecision(name, kind string, ownKernels bool) (precision, error) {
	switch name = strings.ToLower(name); {
	case (name == "mixed" || name == "int16") && ownKernels:
		return precision{dtype.Float32, kernels.Int16}, nil
	case name == "" || name == AutoPrecision || name == "float32" || name == "int16":
		return fullPrecision, nil
	case name == "float16" || (name == "mixed" && kind == gpu): // every GPU with tensor cores has it
		return precision{stock: dtype.Float16}, nil
	case name == "bfloat16" || name == "mixed":
		return precision{stock: dtype.BFloat16}, nil
	case name == "int8" && ownKernels:
		return precision{dtype.Float32, kernels.Int8}, nil
	case name == "int8":
		return precision{}, program.BadOption("precision", name, "it needs graphtrain's own kernels, on a CPU; use mixed or float32")
	}
	return precision{}, program.BadOption("precision", name, "it must be float32, mixed, int16, float16, bfloat16 or, to predict, int8")
}

func (p precision) String() string {
	switch p.own {
	case kernels.Int16:
		return "int16"
	case kernels.Int8:
		return "int8"
	default:
		return p.stock.String()
	}
}

// applyPrecision rewrites a fused program for the plan's precision, and packs the weights that never change.
func (p plan) applyPrecision(l *loaded) (err error) {
	if p.precision.own == kernels.Int8 && l.Step != nil {
		return program.BadOption("precision", p.precision, "it is for a trained model; train in mixed")
	}
	if p.precision.own != kernels.Float32 {
		passes.MultiplyInIntegers(l.Graph)
	}
	// Training keeps the unpacked weights too, and in float32 it would gain too little for a second copy.
	if p.ownKernels && (p.inference || p.precision.own != kernels.Float32) {
		l.packed, err = passes.PackWeights(l.Program, p.frozen, p.precision.own)
	}
	if p.precision.stock == dtype.Float32 {
		return err
	}
	converted, err := passes.ReducePrecision(l.Program, p.precision.stock, p.devices.kind)
	switch {
	case err != nil || l.Step == nil:
		return err
	case converted == 0:
		return program.BadOption("precision", p.precision, fmt.Sprintf(
			"the model has no matrix product or convolution that TensorFlow %s can run in it on the %s; use float32",
			tf.Version(), p.devices.kind))
	case p.precision.stock == dtype.Float16: // bfloat16 has the range of float32
		l.variables, err = passes.ScaleLoss(l.Program)
	}
	return err
}
