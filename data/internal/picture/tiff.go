package picture

import (
	"bytes"
	"encoding/binary"
	"image"
	"slices"
)

// TIFF's tags, which EXIF shares.
const (
	tagBitsPerSample = 258
	tagCompression   = 259
	tagPhotometric   = 262
	tagStripOffsets  = 273
	tagOrientation   = 274
	tagExtraSamples  = 338

	compressionGroup3 = 3
	compressionGroup4 = 4

	photometricWhiteIsZero = 0
	photometricRGB         = 2
	photometricCMYK        = 5
	unassociatedAlpha      = 2

	entrySize = 12
	typeByte  = 1
	typeShort = 3
	typeLong  = 4
	typeLong8 = 16
)

const exifPrefix = "Exif\x00\x00"

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

func tiffOrder(file []byte) byteOrder {
	if bytes.HasPrefix(file, []byte("M")) {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// tiffEntries returns the entries of the first directory, or as many as the file holds.
func tiffEntries(file []byte) (order byteOrder, entries [][]byte) {
	if order = tiffOrder(file); len(file) < 8 {
		return order, nil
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
	return withDirectory(order, file, slices.Concat(entries...))
}

// withDirectory returns a copy of a file whose only directory has these entries.
func withDirectory(order byteOrder, file, entries []byte) []byte {
	out := slices.Concat(file, order.AppendUint16(nil, uint16(len(entries)/entrySize)), entries, make([]byte, 4))
	order.PutUint32(out[4:], uint32(len(file)))
	return out
}

// isInvertedFax reports whether the decoder gets every bit of a file wrong. What a fax's code calls white is the bit 0,
// whatever colour the file gives that bit; the decoder makes it 1 unless the colour is white.
func isInvertedFax(file []byte) bool {
	compression := tiffValue(file, tagCompression)
	return (compression == compressionGroup3 || compression == compressionGroup4) &&
		tiffValue(file, tagPhotometric) != photometricWhiteIsZero
}

// invert swaps the two colours of an image of one bit.
func invert(img image.Image) {
	switch img := img.(type) {
	case *image.Gray:
		for i := range img.Pix {
			img.Pix[i] ^= 0xff
		}
	case *image.Paletted:
		for i := range img.Pix {
			img.Pix[i] ^= 1
		}
	}
}
