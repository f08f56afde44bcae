package array

import (
	"encoding/binary"
	"errors"

	"github.com/graphtrain/graphtrain/internal/store"
)

var idxTypes = map[byte]Type{
	0x08: Uint8, 0x09: {Signed, 1, false}, 0x0b: {Signed, 2, true},
	0x0c: {Signed, 4, true}, 0x0d: {Float, 4, true}, 0x0e: {Float, 8, true},
}

// IsIDX reports whether a file starts as IDX, the format of MNIST, does.
func IsIDX(head []byte) bool {
	return len(head) >= 4 && head[0] == 0 && head[1] == 0 && idxTypes[head[2]].Size > 0 && head[3] > 0
}

// ReadIDX opens an IDX file.
func ReadIDX(s *store.Stream) (*Array, error) {
	a, err := readIDX(s)
	return named(s, a, err)
}

func readIDX(s *store.Stream) (*Array, error) {
	magic, err := readHeader(s, 4)
	if err != nil {
		return nil, err
	}
	if !IsIDX(magic) {
		return nil, errors.New("not an IDX file: its first four bytes are wrong")
	}
	t, dims := idxTypes[magic[2]], make([]int, magic[3])
	header, err := readHeader(s, 4*len(dims))
	if err != nil {
		return nil, err
	}
	for i := range dims {
		dims[i] = int(binary.BigEndian.Uint32(header[4*i:]))
	}
	return fromHeader(s, t, dims)
}
