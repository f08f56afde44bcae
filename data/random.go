package data

import "math/bits"

// What a stream of random numbers is for. Runs resume exactly only while these, and the
// arithmetic in this file, stay as they are; that is why math/rand is not used.
const (
	forOrder uint64 = iota + 1
	forAugment
	forHoldOut
	forStatistics
)

// stream is a SplitMix64 generator.
type stream uint64

// newStream returns the stream that belongs to a list of keys.
func newStream(keys ...uint64) stream {
	var s stream
	for _, key := range keys {
		s = stream(s.next() ^ key)
	}
	return stream(s.next())
}

func (s *stream) next() uint64 {
	*s += 0x9e3779b97f4a7c15
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// below returns a number from 0 to n-1.
func (s *stream) below(n int) int {
	high, _ := bits.Mul64(s.next(), uint64(n))
	return int(high)
}

func (s *stream) shuffle(values []int32) {
	for i := len(values) - 1; i > 0; i-- {
		j := s.below(i + 1)
		values[i], values[j] = values[j], values[i]
	}
}

// sequence returns 0 to n-1.
func sequence(n int) []int32 {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(i)
	}
	return values
}
