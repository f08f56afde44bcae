package store

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"hash/crc32"
)

const digestBlock = 64 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Digest identifies a stream of bytes at the speed of memory: it is the SHA-256 of the CRC-32C of
// each block. The result does not depend on how the stream is cut into calls. The zero value is ready.
type Digest struct {
	blocks hash.Hash
	crc    uint32
	size   int64
}

// Add appends to the stream.
func (d *Digest) Add(chunks ...[]byte) {
	for _, p := range chunks {
		for len(p) > 0 {
			n := min(len(p), digestBlock-int(d.size%digestBlock))
			d.crc = crc32.Update(d.crc, castagnoli, p[:n])
			d.size, p = d.size+int64(n), p[n:]
			if d.size%digestBlock == 0 {
				if d.blocks == nil {
					d.blocks = sha256.New()
				}
				d.blocks.Write(binary.LittleEndian.AppendUint32(nil, d.crc))
				d.crc = 0
			}
		}
	}
}

// Sum returns the digest of the stream so far.
func (d *Digest) Sum() []byte {
	sum := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, uint64(d.size)), d.crc)
	if d.blocks != nil {
		sum = d.blocks.Sum(sum)
	}
	return sum
}

// Checksum returns the CRC-32C of data.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }
