package summaries

import (
	"encoding/binary"
	"math"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// The numbers of pb.TensorProto's typed lists.
const (
	floatList  = 5
	doubleList = 6
	intList    = 7
	int64List  = 10
	boolList   = 11
	halfList   = 13
	uint32List = 16
	uint64List = 17
)

// scalarOf returns the number in an encoded tensor, if it holds exactly one.
func scalarOf(tensor []byte) (value float32, ok bool) {
	var dataType pb.DataType
	var bits uint64 // a tensor with no values at all holds zero
	f := fields{message: tensor}
	for f.next() {
		switch list := f.key >> 3; {
		case f.key == tensorType:
			dataType = pb.DataType(f.number)
		case f.key == tensorShape:
			if !holdsOneElement(f.bytes) {
				return 0, false
			}
		case f.key == tensorContent, f.key == floatList<<3|wireBytes, f.key == doubleList<<3|wireBytes:
			var padded [8]byte
			copy(padded[:], f.bytes)
			bits = binary.LittleEndian.Uint64(padded[:])
		case list >= floatList && list <= intList, list == int64List, list == boolList, list == halfList,
			list == uint32List, list == uint64List:
			if bits = f.number; f.key&7 == wireBytes { // packed
				bits, _ = binary.Uvarint(f.bytes)
			}
		}
	}
	value, ok = toFloat32(dataType, bits)
	return value, ok && !f.malformed
}

func holdsOneElement(shape []byte) bool {
	const shapeDim, dimSize = 2<<3 | wireBytes, 1<<3 | wireVarint
	for f := (fields{message: shape}); f.next(); {
		if f.key == shapeDim && findField(f.bytes, dimSize).number != 1 {
			return false
		}
	}
	return true
}

func toFloat32(dataType pb.DataType, bits uint64) (float32, bool) {
	switch dataType {
	case pb.DataType_DT_FLOAT:
		return math.Float32frombits(uint32(bits)), true
	case pb.DataType_DT_DOUBLE:
		return float32(math.Float64frombits(bits)), true
	case pb.DataType_DT_BFLOAT16:
		return math.Float32frombits(uint32(bits) << 16), true
	case pb.DataType_DT_HALF:
		return dtype.FromFloat16(uint16(bits)), true
	case pb.DataType_DT_INT8:
		return float32(int8(bits)), true
	case pb.DataType_DT_INT16:
		return float32(int16(bits)), true
	case pb.DataType_DT_INT32:
		return float32(int32(bits)), true
	case pb.DataType_DT_INT64:
		return float32(int64(bits)), true
	case pb.DataType_DT_BOOL, pb.DataType_DT_UINT8, pb.DataType_DT_UINT16, pb.DataType_DT_UINT32, pb.DataType_DT_UINT64:
		return float32(bits), true
	default:
		return 0, false
	}
}
