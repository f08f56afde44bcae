package summaries

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// Events are read field by field: proto.Unmarshal takes 1,300 ns for a point where this takes 160 (BenchmarkDecode).

const (
	wireVarint  = 0
	wireFixed64 = 1
	wireBytes   = 2
	wireFixed32 = 5
)

// The keys, field number and wire type, of the fields that we read. See internal/pb/event.proto and tensor.proto.
const (
	eventWallTime   = 1<<3 | wireFixed64
	eventStep       = 2<<3 | wireVarint
	eventSummary    = 5<<3 | wireBytes
	eventSessionLog = 7<<3 | wireBytes

	sessionLogStatus = 1<<3 | wireVarint
	summaryValue     = 1<<3 | wireBytes

	valueTag      = 1<<3 | wireBytes
	valueSimple   = 2<<3 | wireFixed32
	valueNodeName = 7<<3 | wireBytes
	valueTensor   = 8<<3 | wireBytes
	valueMetadata = 9<<3 | wireBytes

	metadataPluginData = 1<<3 | wireBytes
	pluginDataName     = 1<<3 | wireBytes

	tensorType    = 1<<3 | wireVarint
	tensorShape   = 2<<3 | wireBytes
	tensorContent = 4<<3 | wireBytes
)

var errMalformed = errors.New("the record's checksum is right, but it does not hold an event")

// fields steps through an encoded message.
type fields struct {
	message   []byte // what is left of it
	key       uint64
	number    uint64 // the bits of a field of fixed size, or a varint
	bytes     []byte // the body of a length-delimited field
	malformed bool
}

func (f *fields) next() bool {
	if len(f.message) == 0 || f.malformed {
		return false
	}
	var keySize int
	f.key, keySize = protowire.ConsumeVarint(f.message)
	value, size := f.message[max(keySize, 0):], -1
	switch f.key & 7 {
	case wireBytes:
		f.bytes, size = protowire.ConsumeBytes(value)
	case wireVarint:
		f.number, size = protowire.ConsumeVarint(value)
	case wireFixed64:
		f.number, size = protowire.ConsumeFixed64(value)
	case wireFixed32:
		var bits uint32
		bits, size = protowire.ConsumeFixed32(value)
		f.number = uint64(bits)
	}
	f.message, f.malformed = value[max(size, 0):], keySize < 0 || size < 0
	return !f.malformed
}

// findField returns the last field with a key, as the decoders of protocol buffers do, or an empty one.
func findField(message []byte, key uint64) (found fields) {
	for f := (fields{message: message}); f.next(); {
		if f.key == key {
			found = f
		}
	}
	return found
}
