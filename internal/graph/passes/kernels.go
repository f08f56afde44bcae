package passes

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// Field numbers of TensorFlow's KernelList, KernelDef and KernelDef.AttrConstraint.
const (
	listKernel                                  = 1
	kernelDevice, kernelConstraint, kernelLabel = 2, 3, 5
	constraintName, constraintAllowed           = 1, 2
)

// HasKernel reports whether libtensorflow can run op on a type of device, "CPU" or "GPU", with dt as its attribute T.
func HasKernel(op, deviceType string, dt dtype.DType) (bool, error) {
	list, err := tf.KernelsForOp(op)
	if err != nil {
		return false, err
	}
	for kernel := range fields(list, listKernel) {
		device := string(field(kernel, kernelDevice))
		fits := (device == deviceType || device == "DEFAULT") && len(field(kernel, kernelLabel)) == 0
		for constraint := range fields(kernel, kernelConstraint) {
			if string(field(constraint, constraintName)) != "T" {
				continue
			}
			var allowed pb.AttrValue
			if err := proto.Unmarshal(field(constraint, constraintAllowed), &allowed); err != nil {
				return false, err
			}
			fits = fits && slices.Contains(allowed.GetList().GetType(), pb.DataType(dt))
		}
		if fits {
			return true, nil
		}
	}
	return false, nil
}

// fields yields each value of a string or message field.
func fields(message []byte, number protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := message; len(rest) > 0; {
			found, kind, length := protowire.ConsumeField(rest)
			if length < 0 {
				return
			}
			if found == number && kind == protowire.BytesType {
				value, _ := protowire.ConsumeBytes(rest[protowire.SizeTag(found):])
				if !yield(value) {
					return
				}
			}
			rest = rest[length:]
		}
	}
}

func field(message []byte, number protowire.Number) []byte {
	for value := range fields(message, number) {
		return value
	}
	return nil
}
