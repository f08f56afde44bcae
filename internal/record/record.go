// Package record reads and writes the framing that TFRecord data sets and event files share.
//
// A record is a little-endian 64-bit length, a checksum of that length, the payload, and a checksum of the
// payload. Checksums are masked CRC32C.
package record

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
)

const (
	// HeaderSize is the number of bytes before a record's payload.
	HeaderSize = 12
	// Overhead is the number of bytes that framing adds to a payload.
	Overhead = HeaderSize + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns TensorFlow's masked CRC32C of data.
func Checksum(data []byte) uint32 { return mask(crc32.Checksum(data, castagnoli)) }

func mask(crc uint32) uint32 { return bits.RotateLeft32(crc, -15) + 0xa282ead8 }

// Append appends payload to dst as one record.
func Append(dst, payload []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(len(payload)))
	dst = binary.LittleEndian.AppendUint32(dst, Checksum(dst[len(dst)-8:]))
	dst = append(dst, payload...)
	return binary.LittleEndian.AppendUint32(dst, Checksum(payload))
}
