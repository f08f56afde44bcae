package savedmodel

import (
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

const (
	// variableAttr names, on a constant, the variable that it stands for. TensorFlow passes over it.
	variableAttr = "_variable"
	// mostFrozenBytes leaves room below the 2 GiB that a graph can have.
	mostFrozenBytes = 1 << 30
)

// freezeKernels turns the variables that make up convolutions' kernels into constants, and returns the other weights.
//
// oneDNN gets a constant in its own layout. With a variable, one image can take hundreds of times as long: see passes.PairSingleImages.
func freezeKernels(p *program.Program, weights map[string]tensor.Tensor) map[string]tensor.Tensor {
	inKernel, size := map[*ir.Node]bool{}, 0
	for _, n := range slices.Backward(p.Graph.Nodes) {
		if n.Op == "Conv2D" {
			inKernel[n.Inputs[1].Node] = true
		}
		if !inKernel[n] {
			continue
		}
		for _, in := range n.Inputs {
			inKernel[in.Node] = true
		}
		if n.Op != "ReadVariableOp" || n.Outputs[0].DType != dtype.Float32 {
			continue
		}
		key := string(n.Inputs[0].Node.Attrs["shared_name"].GetS())
		if size += len(weights[key].Bytes()); size <= mostFrozenBytes {
			n.Op, n.Inputs, n.Attrs = "Const", nil, ir.Const("", tensor.Values[float32](weights[key]), weights[key].Shape()...).Attrs
			n.Set(variableAttr, key)
		}
	}
	p.Graph.Prune(p.Keep())
	p.Variables = slices.DeleteFunc(p.Variables, func(v program.Binding) bool { return p.Graph.Node(v.Node) == nil })
	weights = maps.Clone(weights)
	maps.DeleteFunc(weights, func(key string, _ tensor.Tensor) bool {
		return !slices.ContainsFunc(p.Variables, func(v program.Binding) bool { return v.Key == key })
	})
	return weights
}

// thawKernels undoes freezeKernels, since a session would hold several copies of each constant. It returns their values.
func thawKernels(nodes []*pb.NodeDef) (thawed []*pb.NodeDef, values map[string]tensor.Tensor) {
	values = map[string]tensor.Tensor{}
	for _, n := range nodes {
		if key := n.GetAttr()[variableAttr]; key != nil {
			stored := n.GetAttr()["value"].GetTensor()
			value := tensor.Zeros(dtype.Float32, dimensionsOf(stored.GetTensorShape())...)
			copy(value.Bytes(), stored.GetTensorContent())
			values[string(key.GetS())] = value

			handle := &pb.NodeDef{Name: n.GetName() + "/variable", Op: "VarHandleOp", Attr: map[string]*pb.AttrValue{
				"dtype": n.GetAttr()["dtype"], "shared_name": key, "shape": {Value: &pb.AttrValue_Shape{Shape: stored.GetTensorShape()}},
			}}
			thawed = append(thawed, handle)
			n = &pb.NodeDef{Name: n.GetName(), Op: "ReadVariableOp", Input: []string{handle.GetName()},
				Attr: map[string]*pb.AttrValue{"dtype": n.GetAttr()["dtype"]}}
		}
		thawed = append(thawed, n)
	}
	return thawed, values
}
