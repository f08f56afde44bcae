package array

import (
	"fmt"
	"math"

	"github.com/graphtrain/graphtrain/internal/store"
)

const cifarPixels = 3 * 32 * 32

// CIFAR is one binary batch of CIFAR-10 or CIFAR-100.
type CIFAR struct {
	// Images has rows of shape [3, 32, 32].
	Images *Array
	// Labels holds the fine labels of CIFAR-100, and Coarse its coarse ones. Coarse is nil for CIFAR-10.
	Labels, Coarse *Array
}

// ReadCIFAR opens a batch. The format has no header, so the size of the file tells the two kinds apart.
func ReadCIFAR(s *store.Stream) (CIFAR, error) {
	blob, ok := s.InPlace()
	if !ok {
		var err error
		if blob, err = s.Unpack(math.MaxInt64); err != nil {
			return CIFAR{}, fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	column := func(labels, offset int64, shape ...int) *Array {
		stride := labels + cifarPixels
		return &Array{
			Name: s.Name, Type: Uint8, Count: int(blob.Size() / stride), Shape: shape, Blob: blob, Offset: offset, Stride: stride,
		}
	}
	ten, hundred := blob.Size()%(cifarPixels+1) == 0, blob.Size()%(cifarPixels+2) == 0
	switch {
	case ten && (!hundred || allBelow(column(1, 0), 10)):
		return CIFAR{Images: column(1, 1, 3, 32, 32), Labels: column(1, 0)}, nil
	case hundred:
		return CIFAR{Images: column(2, 2, 3, 32, 32), Labels: column(2, 1), Coarse: column(2, 0)}, nil
	}
	return CIFAR{}, fmt.Errorf("%s: %d bytes is not a whole number of CIFAR-10 records (3073 bytes) "+
		"or CIFAR-100 records (3074): "+
		"the file is cut short, or is not a CIFAR batch", s.Name, blob.Size())
}

func allBelow(labels *Array, limit byte) bool {
	below := true
	err := labels.Each(func(_ int, row []byte) error {
		below = below && row[0] < limit
		return nil
	})
	return below && err == nil
}
