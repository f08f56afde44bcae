package picture

const quickBits = 9

// huffman is one of a JPEG's code tables.
type huffman struct {
	quick   [1 << quickBits]uint16 // the length and the symbol of the short code that these bits start with
	limit   [17]int                // by length: one past the last code
	offset  [17]int                // by length: from a code to its place in symbols
	symbols []byte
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
				h.quick[i] = uint16(length)<<8 | uint16(symbols[i>>spare+used-code])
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
