package picture

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// TIFF's tags, which EXIF shares.
const (
	tagBitsPerSample = 258
	tagPhotometric   = 262
	tagOrientation   = 274
	tagExtraSamples  = 338

	photometricRGB    = 2
	photometricCMYK   = 5
	unassociatedAlpha = 2

	entrySize = 12
	typeShort = 3
)

const exifPrefix = "Exif\x00\x00"

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// tiffEntries returns the entries of the first directory, or as many as the file holds.
func tiffEntries(file []byte) (order byteOrder, entries [][]byte) {
	order = binary.LittleEndian
	if len(file) < 8 {
		return order, nil
	}
	if file[0] == 'M' {
		order = binary.BigEndian
	}
	at := int(order.Uint32(file[4:]))
	if at+2 > len(file) {
		return order, nil
	}
	count := min(int(order.Uint16(file[at:])), (len(file)-at-2)/entrySize)
	return order, slices.Collect(slices.Chunk(file[at+2:][:count*entrySize], entrySize))
}

// tiffValue returns a tag that holds one number, or 0.
func tiffValue(file []byte, tag uint16) int {
	order, entries := tiffEntries(file)
	for _, entry := range entries {
		if order.Uint16(entry) != tag || order.Uint32(entry[4:]) != 1 {
			continue
		}
		if order.Uint16(entry[2:]) == typeShort {
			return int(order.Uint16(entry[8:]))
		}
		return int(order.Uint32(entry[8:]))
	}
	return 0
}

func exifOrientation(exif []byte) int {
	return tiffValue(bytes.TrimPrefix(exif, []byte(exifPrefix)), tagOrientation)
}

// cmykAsRGBA returns a copy of a CMYK file whose directory calls the four samples red, green, blue and alpha.
// The TIFF decoder does not know CMYK, but hands those through unchanged.
func cmykAsRGBA(file []byte) []byte {
	order, entries := tiffEntries(file)
	for _, change := range [][2]uint16{{tagPhotometric, photometricRGB}, {tagExtraSamples, unassociatedAlpha}} {
		entry := order.AppendUint32(order.AppendUint16(order.AppendUint16(nil, change[0]), typeShort), 1)
		entries = slices.DeleteFunc(entries, func(e []byte) bool { return order.Uint16(e) == change[0] })
		entries = append(entries, append(order.AppendUint16(entry, change[1]), 0, 0))
	}
	slices.SortFunc(entries, func(a, b []byte) int { return int(order.Uint16(a)) - int(order.Uint16(b)) })
	out := slices.Concat(file, order.AppendUint16(nil, uint16(len(entries))), slices.Concat(entries...), make([]byte, 4))
	order.PutUint32(out[4:], uint32(len(file)))
	return out
}
