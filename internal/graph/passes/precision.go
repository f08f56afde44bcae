package passes

import (
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// productOps are worth a cast: hardware multiplies matrices much faster in 16 bits.
var productOps = []string{
	"MatMul", "BatchMatMulV2", "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter",
	"DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter",
}

// IsProduct reports whether op is a matrix product or a convolution.
func IsProduct(op string) bool { return slices.Contains(productOps, op) }

// followerOps follow their inputs into reduced precision, which saves two casts. None of them makes a
// long sum in 16 bits: batch norm keeps its statistics in float32. Losses, softmax and reductions are absent.
var followerOps = []string{
	"Identity", "StopGradient", "Reshape", "Transpose", "Pad", "ConcatV2", "Shape", "Size", "AddV2", "AddN", "BiasAdd",
	"Relu", "ReluGrad", "LeakyRelu", "LeakyReluGrad", "MaxPool", "MaxPoolGrad", "FusedBatchNormV3", "FusedBatchNormGradV3",
}

// narrowAttr marks a follower that takes reduced precision whatever its inputs have.
const narrowAttr = "_narrow"

// ReducePrecision runs the compute stage's matrix products and convolutions in the type to, as far as
// deviceType has kernels for that, and returns their number. Variables and their updates stay float32.
func ReducePrecision(p *program.Program, to dtype.DType, deviceType string) (int, error) {
	c := converter{builder: builder{graph: p.Graph, stage: ir.Compute}, to: to,
		narrow: map[ir.Value]ir.Value{}, wide: map[ir.Value]ir.Value{}}
	keep, converted := Keep(p), 0
	for _, n := range slices.Clone(p.Graph.Nodes) {
		isProduct := IsProduct(n.Op)
		if n.Stage != ir.Compute || keep[n.Name] || dtype.DType(n.Attrs["T"].GetType()) != dtype.Float32 ||
			(!isProduct && !slices.Contains(followerOps, n.Op)) {
			continue
		}
		def, err := ir.OpDef(n.Op)
		if err != nil {
			return 0, err
		}
		// A list is always an op's first argument here, and only the batch norm ops have float32 arguments of another type.
		var inputs []int
		for i, in := range n.Inputs {
			hasTypeT := len(n.Inputs) != len(def.GetInputArg()) || def.GetInputArg()[i].GetTypeAttr() == "T"
			if in.Type().DType == dtype.Float32 && hasTypeT {
				inputs = append(inputs, i)
			}
		}
		if !isProduct && !c.follows(n, inputs) && n.Attrs[narrowAttr] == nil {
			continue
		}
		if ok, err := HasKernel(n.Op, deviceType, to); err != nil {
			return 0, err
		} else if !ok {
			continue
		}
		c.convert(n, inputs, def.GetOutputArg()[0].GetTypeAttr() == "T")
		if isProduct {
			converted++
		}
	}
	if c.err != nil {
		return 0, c.err
	}
	prune(p)
	return converted, nil
}

type converter struct {
	builder
	to dtype.DType
	// wide maps a result that is now in reduced precision to its cast back; narrow maps a float32 value to its reduced form.
	wide, narrow map[ir.Value]ir.Value
}

func (c *converter) follows(n *ir.Node, inputs []int) bool {
	return slices.ContainsFunc(inputs, func(i int) bool { return c.isWidened(n.Inputs[i]) })
}

func (c *converter) isWidened(v ir.Value) bool {
	narrow, ok := c.narrow[v]
	return ok && c.wide[narrow] == v
}

// convert changes n's type, and leaves all that read its result reading a float32 cast of it.
func (c *converter) convert(n *ir.Node, inputs []int, resultChanges bool) {
	for _, i := range inputs {
		in := n.Inputs[i]
		if _, ok := c.narrow[in]; !ok {
			c.narrow[in] = c.cast(in, c.to)
		}
		n.Inputs[i] = c.narrow[in]
	}
	n.Set("T", c.to)
	if !resultChanges {
		return
	}
	result := n.Out(0)
	n.Outputs[0].DType = c.to
	wide := c.cast(result, dtype.Float32)
	c.graph.Replace(map[ir.Value]ir.Value{result: wide})
	wide.Node.Inputs = []ir.Value{result}
	c.wide[result], c.narrow[wide] = wide, result
}

func (c *converter) cast(v ir.Value, to dtype.DType) ir.Value {
	n := c.node(v.Node.Name+"/"+to.String(), "Cast", ir.Attrs{"DstT": to}, v)
	n.Outputs[0] = v.Type()
	n.Outputs[0].DType = to
	return n.Out(0)
}
