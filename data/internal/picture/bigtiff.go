package picture

import (
	"errors"
	"io"
	"math"
	"slices"
)

const (
	bigHeaderSize = 16
	bigEntrySize  = 20
	bigValueAt    = 12 // in an entry
)

// IsBigTIFF reports whether a file starts as the variant of TIFF with offsets of 64 bits does.
func IsBigTIFF(head []byte) bool {
	return len(head) >= 4 && (string(head[:4]) == "II+\x00" || string(head[:4]) == "MM\x00+")
}

// classicTIFF returns a copy of a BigTIFF with its first directory in the classic form, which is all that the decoder
// knows, and any other file as it is. No offset of an image file needs 64 bits.
func classicTIFF(file []byte) ([]byte, error) {
	if !IsBigTIFF(file) {
		return file, nil
	}
	order := tiffOrder(file)
	holds := func(at, count, size uint64) bool {
		return at <= uint64(len(file)) && count <= (uint64(len(file))-at)/size
	}
	if len(file) < bigHeaderSize || !holds(order.Uint64(file[8:]), 1, 8) {
		return nil, io.ErrUnexpectedEOF
	}
	first := order.Uint64(file[8:]) + 8
	entries := order.Uint64(file[first-8:])
	if entries > math.MaxUint16 || !holds(first, entries, bigEntrySize) {
		return nil, io.ErrUnexpectedEOF
	}
	var directory, narrowed []byte
	for entry := first; entry < first+entries*bigEntrySize; entry += bigEntrySize {
		kind, count, at := order.Uint16(file[entry+2:]), order.Uint64(file[entry+4:]), entry+bigValueAt
		size := map[uint16]uint64{typeByte: 1, typeShort: 2, typeLong: 4, typeLong8: 8}[kind]
		if size == 0 {
			continue // the decoder reads only whole numbers
		}
		if count > 8/size {
			at = order.Uint64(file[at:])
		}
		if order.Uint16(file[entry:]) == tagStripOffsets && kind == typeLong && count == 1 && order.Uint32(file[at:]) == 0 {
			at += 4 // no strip starts at 0: in a big-endian file, Pillow writes this offset in the wrong half
		}
		if !holds(at, count, size) {
			return nil, io.ErrUnexpectedEOF
		}
		values := file[at : at+count*size]
		if kind == typeLong8 {
			start := len(narrowed)
			for value := range slices.Chunk(values, 8) {
				narrowed = order.AppendUint32(narrowed, uint32(min(order.Uint64(value), math.MaxUint32)))
			}
			if len(narrowed) > len(file) {
				return nil, errors.New("its tags overlap")
			}
			kind, at, values = typeLong, uint64(len(file)+start), narrowed[start:]
		}
		var inPlace [4]byte
		if copy(inPlace[:], values) < len(values) {
			order.PutUint32(inPlace[:], uint32(at))
		}
		directory = order.AppendUint32(order.AppendUint16(append(directory, file[entry:entry+2]...), kind), uint32(count))
		directory = append(directory, inPlace[:]...)
	}
	out := withDirectory(order, slices.Concat(file, narrowed), directory)
	const classicMagic = 42
	order.PutUint16(out[2:], classicMagic)
	return out, nil
}
