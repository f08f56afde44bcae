package tensor

import (
	"fmt"
	"math"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

const maxImageSize = 1 << 14

// Preprocessing turns an RGB image into a model's input: resize it, cut out the centre, and normalise.
type Preprocessing struct {
	// Resize is the new length of the shorter side. The longer keeps its proportion, rounded down.
	Resize int `json:"resize"`
	// Squash gives both sides that length.
	Squash bool `json:"squash,omitempty"`
	// Filter is "bilinear" or "bicubic", antialiased as in Pillow.
	Filter string `json:"filter"`
	// Size is the height and width of the centre, at most Resize.
	Size int `json:"size"`
	// RoundToEven rounds an offset of half a pixel to the even number, as timm does. Without it, it is rounded down.
	RoundToEven bool `json:"round_to_even,omitempty"`
	// Each channel, from 0 to 255, becomes (value - Mean) / Std.
	Mean [3]float64 `json:"mean"`
	Std  [3]float64 `json:"std"`
}

// WithSize returns the preprocessing for another input size, which keeps the same share of each image.
func (p Preprocessing) WithSize(size int) Preprocessing {
	p.Resize, p.Size = p.Resize*size/p.Size, size
	return p
}

// CheckPreprocessing reports settings that no image could follow.
func CheckPreprocessing(p Preprocessing) error {
	if p.Size < 1 || p.Resize < p.Size || p.Resize > maxImageSize {
		return fmt.Errorf("images cannot be resized to %d pixels and cropped to %d", p.Resize, p.Size)
	}
	if p.Filter != "bilinear" && p.Filter != "bicubic" {
		return fmt.Errorf("the filter is %.40q, not bilinear or bicubic", p.Filter)
	}
	for c, std := range p.Std {
		if !(std > 0) || math.IsInf(std, 0) || math.IsInf(p.Mean[c], 0) || math.IsNaN(p.Mean[c]) {
			return fmt.Errorf("images cannot be normalised with the mean %v and the deviation %v", p.Mean, p.Std)
		}
	}
	return nil
}

// PreparedImage describes the field that a preprocessing fills.
func PreparedImage(p Preprocessing) Field {
	image := Field{Name: ImageField, DType: dtype.Uint8, Shape: []int{p.Size, p.Size, 3}}
	for c := range p.Mean {
		image.Mean, image.Std = append(image.Mean, float32(p.Mean[c])), append(image.Std, float32(p.Std[c]))
	}
	return image
}
