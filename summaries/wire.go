package summaries

import (
	"encoding/binary"
	"errors"
)

// Events are read field by field, because unmarshalling allocates several objects for each point and copies
// every image and histogram on the way.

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
	message   []byte
	position  int
	key       uint64
	number    uint64 // the field's bits, or its length
	malformed bool
}

func (f *fields) next() bool {
	if f.position >= len(f.message) || f.malformed {
		return false
	}
	f.key = f.varint()
	rest := f.message[f.position:]
	switch wire := f.key & 7; {
	case wire == wireBytes:
		if f.number = f.varint(); f.number > uint64(len(f.message)-f.position) {
			f.malformed = true
		}
		f.position += int(f.number)
	case wire == wireVarint:
		f.number = f.varint()
	case wire == wireFixed64 && len(rest) >= 8:
		f.number = binary.LittleEndian.Uint64(rest)
		f.position += 8
	case wire == wireFixed32 && len(rest) >= 4:
		f.number = uint64(binary.LittleEndian.Uint32(rest))
		f.position += 4
	default:
		f.malformed = true
	}
	return !f.malformed
}

// bytes returns the body of the current field, which must be length-delimited.
func (f *fields) bytes() []byte { return f.message[f.position-int(f.number) : f.position] }

func (f *fields) varint() (value uint64) {
	for shift := uint(0); shift < 64 && f.position < len(f.message); shift += 7 {
		b := f.message[f.position]
		f.position++
		value |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return value
		}
	}
	f.malformed = true
	return 0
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
