// Package random draws the numbers that order, augment and split examples.
package random

import "math/bits"

// What a stream of random numbers is for. Runs resume exactly only while these, and the
// arithmetic in this file, stay as they are; that is why math/rand is not used.
const (
	ForOrder uint64 = iota + 1
	ForAugment
	ForHoldOut
	ForStatistics
	ForCrop
	ForJitter
)

// Stream is a SplitMix64 generator.
type Stream uint64

// New returns the stream that belongs to a list of keys.
func New(keys ...uint64) Stream {
	var s Stream
	for _, key := range keys {
		s = Stream(s.Next() ^ key)
	}
	return Stream(s.Next())
}

// Next returns 64 random bits.
func (s *Stream) Next() uint64 {
	*s += 0x9e3779b97f4a7c15
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Below returns a number from 0 to n-1.
func (s *Stream) Below(n int) int {
	high, _ := bits.Mul64(s.Next(), uint64(n))
	return int(high)
}

// Between returns a number from low up to high. The conversion forbids a fused multiply-add.
func (s *Stream) Between(low, high float64) float64 {
	return low + float64((high-low)*(float64(s.Next()>>11)/(1<<53)))
}

// Shuffle puts values in a random order.
func (s *Stream) Shuffle(values []int32) {
	for i := len(values) - 1; i > 0; i-- {
		j := s.Below(i + 1)
		values[i], values[j] = values[j], values[i]
	}
}

// Sequence returns 0 to n-1.
func Sequence(n int) []int32 {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(i)
	}
	return values
}
