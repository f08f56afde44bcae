package passes

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// HasKernel reports whether libtensorflow can run op on a type of device, "CPU" or "GPU", with dt as its attribute T.
func HasKernel(op, deviceType string, dt dtype.DType) (bool, error) {
	serialized, err := tf.KernelsForOp(op)
	if err != nil {
		return false, err
	}
	var list pb.KernelList
	if err := proto.Unmarshal(serialized, &list); err != nil {
		return false, err
	}
	excludesType := func(c *pb.KernelDef_AttrConstraint) bool {
		return c.GetName() == "T" && !slices.Contains(c.GetAllowedValues().GetList().GetType(), pb.DataType(dt))
	}
	return slices.ContainsFunc(list.GetKernel(), func(k *pb.KernelDef) bool {
		onDevice := k.GetDeviceType() == deviceType || k.GetDeviceType() == "DEFAULT"
		return onDevice && k.GetLabel() == "" && !slices.ContainsFunc(k.GetConstraint(), excludesType)
	}), nil
}
