// Package rawlabel holds labels as files store them, on their way from a format to a task.
package rawlabel

import (
	"golang.org/x/text/unicode/norm"

	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

const (
	// MaxClasses is the most classes that a data set may have.
	MaxClasses = 100_000
	// MostGuessedClasses is the most whole numbers that are not taken for a quantity, unless they are stored as labels.
	MostGuessedClasses = 20
)

// Column is the labels of one file: Texts or Numbers.
type Column struct {
	Texts   []string
	Numbers []float64
	// Names is set where each example has several numbers, which follow one another in Numbers.
	Names []string
	// Indices is set where a number is meant as the index of a class.
	Indices bool
	// Classes names the indices, if the files do.
	Classes []string
	// Origin is the file or array that holds the labels, if the inputs are elsewhere.
	Origin string
}

// Text spells a label.
func (c *Column) Text(row int) string {
	if c.Texts == nil {
		return tensor.FormatNumber(c.Numbers[row])
	}
	return norm.NFC.String(string(charset.Cell([]byte(c.Texts[row])))) // only UTF-8 survives being stored as JSON
}

// IsFinite is false for a number that is NaN or infinite.
func (c *Column) IsFinite(row int) bool {
	return c.Texts != nil || tensor.FirstNonFinite(c.Row(row)) < 0
}

// Row returns an example's numbers.
func (c *Column) Row(row int) []float64 {
	width := max(len(c.Names), 1)
	return c.Numbers[row*width:][:width]
}

// Set is the labels of a training set.
type Set struct {
	Len int
	At  func(example int) (*Column, int)
	// Classes are the names that the user gave.
	Classes []string
	// Notef tells the user of a choice.
	Notef func(format string, args ...any)

	counts map[string]int
}

// First returns the first file's labels, which stand for the form of all.
func (s *Set) First() *Column {
	c, _ := s.At(0)
	return c
}

// Counts returns how often each label occurs. It stops counting once there are more than MaxClasses.
func (s *Set) Counts() map[string]int {
	if s.counts == nil {
		s.counts = map[string]int{}
		for i := 0; i < s.Len && len(s.counts) <= MaxClasses; i++ {
			if c, row := s.At(i); c.IsFinite(row) { // the others are reported as they are encoded
				s.counts[c.Text(row)]++
			}
		}
	}
	return s.counts
}

// Encoder reads one example's label. The key sorts examples, so that a test set gets its share of each kind.
// values fills the field "label", and is nil where the key is the label itself.
type Encoder func(c *Column, row int) (key float32, values []float32, err error)
