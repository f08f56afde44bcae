package picture

import "encoding/binary"

const quickBits = 10

// huffman is one of a JPEG's code tables.
type huffman struct {
	quick   [1 << quickBits]uint16 // the length and the symbol of the short code that these bits start with
	skips   [1 << quickBits]skip   // the same, for the codes of coefficients
	limit   [17]int                // by length: one past the last code
	offset  [17]int                // by length: from a code to its place in symbols
	symbols []byte
}

// skip is how far a code moves on: by its own bits and its value's, and by the coefficients that it covers.
type skip struct{ bits, coefficients uint8 }

func skipOf(length int, symbol byte) skip {
	run, size := symbol>>4, symbol&15
	if size == 0 && run < 15 { // the end of the block
		run = 63
	}
	return skip{uint8(length) + size, run + 1}
}

// newHuffman returns the table and how many of the symbols are its own, or nil if the counts are impossible.
func newHuffman(counts, symbols []byte) (*huffman, int) {
	h, code, used := &huffman{symbols: symbols}, 0, 0
	for length := 1; length <= 16; length++ {
		count := int(counts[length-1])
		if code+count > 1<<length || used+count > len(symbols) {
			return nil, 0
		}
		h.limit[length], h.offset[length] = code+count, used-code
		if spare := quickBits - length; spare >= 0 {
			for i := code << spare; i < (code+count)<<spare; i++ {
				symbol := symbols[i>>spare+used-code]
				h.quick[i], h.skips[i] = uint16(length)<<8|uint16(symbol), skipOf(length, symbol)
			}
		}
		code, used = (code+count)<<1, used+count
	}
	return h, used
}

// codeReader reads the bits of a JPEG's scan. Past the end of the scan it gives zeros, and has then failed.
type codeReader struct {
	file    []byte
	at      int
	bits    uint64 // from the top
	count   int    // below 0 once more were taken than the scan has
	badCode bool
}

func (r *codeReader) failed() bool { return r.badCode || r.count < 0 }

func (r *codeReader) fill() {
	for r.count >= 0 && r.count <= 56 && r.at < len(r.file) {
		b, next := r.file[r.at], r.at+1
		if b == 0xff {
			for next < len(r.file) && r.file[next] == 0xff {
				next++
			}
			if next == len(r.file) || r.file[next] != 0 {
				r.at = next - 1
				return // a marker
			}
			next++
		}
		r.bits, r.count, r.at = r.bits|uint64(b)<<(56-r.count), r.count+8, next
	}
}

// take returns the next n bits, at most 16.
func (r *codeReader) take(n int) int {
	if r.count < n {
		r.fill()
	}
	value := r.bits >> 48 >> (16 - uint(n))
	r.bits, r.count = r.bits<<(uint(n)&31), r.count-n
	return int(value)
}

func (r *codeReader) symbol(h *huffman) int {
	if r.count < 32 {
		r.fill()
	}
	if entry := h.quick[r.bits>>(64-quickBits)]; entry != 0 {
		r.bits, r.count = r.bits<<(entry>>8&31), r.count-int(entry>>8)
		return int(entry & 0xff)
	}
	for length := quickBits + 1; length <= 16; length++ {
		if int(r.bits>>(64-length)) < h.limit[length] {
			return int(h.symbols[r.take(length)+h.offset[length]])
		}
	}
	r.badCode = true
	return 0
}

// skipCoefficients passes the rest of a sequential block. Most of a file goes through here, so the bits stay in registers,
// and are topped up before every few codes, which costs less than a branch that cannot be predicted.
func (r *codeReader) skipCoefficients(h *huffman) {
	bits, count, at := r.bits, r.count, r.at
	for k := 1; k < 64; {
		if count >= 0 && count < 64 && at+8 <= len(r.file) {
			const ones, tops = 0x0101010101010101, 0x8080808080808080
			if word := binary.BigEndian.Uint64(r.file[at:]); (^word-ones)&word&tops == 0 { // none of its bytes is 0xff
				bits, at, count = bits|word>>count, at+(63-count)>>3, count|56
			}
		}
		for codes := 0; codes < 4 && k < 64; codes++ {
			s := h.skips[bits>>(64-quickBits)]
			if s.bits == 0 || count < int(s.bits) {
				r.bits, r.count, r.at = bits, count, at
				s = skipOf(0, byte(r.symbol(h)))
				r.take(int(s.bits))
				bits, count, at, s.bits = r.bits, r.count, r.at, 0
			}
			bits, count, k = bits<<(s.bits&63), count-int(s.bits), k+int(s.coefficients)
		}
	}
	r.bits, r.count, r.at = bits, count, at
}

// mostStrayBytes allows for the few bytes that some cameras leave after the last code. Zeros are padding.
const mostStrayBytes = 16

// skipToMarker fails if much data is left over, which shows that the codes went out of step.
func (r *codeReader) skipToMarker() {
	stray := 0
	for ; r.at+1 < len(r.file); r.at++ {
		b, next := r.file[r.at], r.file[r.at+1]
		if b == 0xff && next != 0 && next != 0xff {
			break
		}
		if b != 0 && b != 0xff {
			stray++
		}
	}
	r.badCode = r.badCode || stray > mostStrayBytes
}

// restart moves past the next marker, which must be the given one.
func (r *codeReader) restart(marker byte) {
	if r.skipToMarker(); r.at+1 >= len(r.file) || r.file[r.at+1] != marker {
		r.badCode = true
		return
	}
	r.at, r.bits, r.count = r.at+2, 0, 0
}
