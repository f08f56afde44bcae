package tensor

import "math"

// Moments accumulates a mean and a deviation. Sums are taken about the first value, which keeps them precise.
type Moments struct {
	Count               int
	origin, sum, square float64
}

// Add counts a value.
func (m *Moments) Add(value float64) {
	if m.Count == 0 {
		m.origin = value
	}
	d := value - m.origin
	m.Count++
	m.sum += d
	m.square += float64(d * d) // the conversion forbids a fused multiply-add, which only some machines have
}

// Mean is 0 for no values.
func (m *Moments) Mean() float32 { return float32(m.origin + m.sum/float64(max(m.Count, 1))) }

// Std counts total values, of which those never added are at the mean. It is 1 for a constant.
func (m *Moments) Std(total int) float32 {
	std := float32(math.Sqrt((m.square - m.sum*m.sum/float64(m.Count)) / float64(total)))
	if !(std > 1e-30) {
		return 1
	}
	return std
}

// Constant reports whether all the values are the same.
func (m *Moments) Constant() bool { return m.square <= m.sum*(m.sum/float64(max(m.Count, 1))) }

// TooFineForFloat32 reports values so far from 0 that their deviation spans fewer than 256 steps of a float32.
func (m *Moments) TooFineForFloat32() bool {
	return !m.Constant() && float64(m.Std(m.Count)) < math.Abs(float64(m.Mean()))*256/(1<<23)
}

// AddPixels sums in integers, which is exact and several times faster.
func AddPixels(channels []Moments, pixels []byte) {
	for c := range channels {
		var sum, square int
		for i := c; i < len(pixels); i += len(channels) {
			sum, square = sum+int(pixels[i]), square+int(pixels[i])*int(pixels[i])
		}
		m := &channels[c]
		m.Count, m.sum, m.square = m.Count+len(pixels)/len(channels), m.sum+float64(sum), m.square+float64(square)
	}
}
