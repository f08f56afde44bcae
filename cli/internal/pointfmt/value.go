package pointfmt

import (
	"encoding/binary"
	"math"
	"math/bits"
)

var powersOfFive = [...]uint64{1, 5, 25, 125, 625, 3125, 15625, 78125, 390625, 1953125, 9765625, 48828125, 244140625}

// appendValue writes the same text as appendNumber. For the sizes that most metrics have, 64-bit integers
// find the shortest decimal exactly. With strconv for values and times, `train scalars --format csv` takes 28% longer.
func appendValue(dst []byte, v float32) []byte {
	raw := math.Float32bits(v)
	fraction := uint64(raw & (1<<23 - 1))
	// A power of two is nearer to its lower neighbour than to its upper one.
	if size := math.Abs(float64(v)); !(size >= 1e-4 && size < 1e6) || fraction == 0 {
		return appendNumber(dst, float64(v), 32)
	}
	if v < 0 {
		dst = append(dst, '-')
	}
	// |v| is mantissa / 2^exponent. With this many decimals, 1 to 10 numbers read back as v.
	mantissa, exponent := 1<<23|fraction, 150-raw>>23&0xff
	decimals := exponent*1233>>12 + 1 // 1233/4096 is log10(2)
	scale, shift := powersOfFive[decimals], (exponent+1-decimals)&63
	exact := 2 * mantissa * scale
	digits := (exact + scale) >> shift / 10 * 10 // a shorter one, if it is among them
	nearest := (exact + 1<<shift>>1 - 1 + exact>>shift&1) >> shift
	if digits <= (exact-scale)>>shift {
		digits = nearest
	}

	low := eightDigits(digits % 1e8)
	var text [16]byte
	binary.LittleEndian.PutUint64(text[:], zeros|digits/1e8<<56)
	binary.LittleEndian.PutUint64(text[8:], zeros|low)
	point, start, end := len(text)-int(decimals), 7, len(text)-bits.LeadingZeros64(low)/8
	if digits < 1e8 {
		start = 8 + bits.TrailingZeros64(low)/8
	}
	if start >= point {
		dst = append(dst, '0')
	} else {
		dst = append(dst, text[start:point]...)
	}
	if end > point {
		dst = append(append(dst, '.'), text[point:end]...)
	}
	return dst
}

const zeros = 0x3030303030303030 // "00000000"

// eightDigits puts each decimal digit of n in a byte, the first digit in the lowest. It divides all parts at once:
// into two of four digits, four of two, and eight of one.
func eightDigits(n uint64) uint64 {
	n = n/1e4 | n%1e4<<32
	hundreds := n * 10486 >> 20 & 0x0000007f0000007f
	n = hundreds | (n-100*hundreds)<<16
	tens := n * 103 >> 10 & 0x000f000f000f000f
	return tens | (n-10*tens)<<8
}
