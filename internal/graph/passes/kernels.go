package passes

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// Kernels lists those that libtensorflow has for op.
func Kernels(op string) ([]*pb.KernelDef, error) {
	serialized, err := tf.KernelsForOp(op)
	if err != nil {
		return nil, err
	}
	var list pb.KernelList
	err = proto.Unmarshal(serialized, &list)
	return list.GetKernel(), err
}

// HasKernel reports whether libtensorflow can run op on a type of device, "CPU" or "GPU", with dt as its attribute T.
func HasKernel(op, deviceType string, dt dtype.DType) (bool, error) {
	kernels, err := Kernels(op)
	excludesType := func(c *pb.KernelDef_AttrConstraint) bool {
		return c.GetName() == "T" && !slices.Contains(c.GetAllowedValues().GetList().GetType(), pb.DataType(dt))
	}
	return slices.ContainsFunc(kernels, func(k *pb.KernelDef) bool {
		onDevice := k.GetDeviceType() == deviceType || k.GetDeviceType() == "DEFAULT"
		return onDevice && k.GetLabel() == "" && !slices.ContainsFunc(k.GetConstraint(), excludesType)
	}), err
}
