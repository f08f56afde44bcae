package data

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// cornered makes black images with a white corner, and masks of the given side that have class 2 there.
func cornered(t *testing.T, side, maskSide int) Source {
	const count = 32
	corner := func(side int, value float32) (values []float32) {
		for i := range count * side * side {
			if values = append(values, 0); i%side < side/4 && i/side%side < side*3/4 {
				values[i] = value
			}
		}
		return values
	}
	source, err := FromTensors(Batch{
		"image": Of(corner(side, 255), count, side, side, 1).Convert(Uint8),
		"mask":  Of(corner(maskSide, 2), count, maskSide, maskSide).Convert(Int32),
	})
	require.NoError(t, err)
	return source
}

func TestAMaskMovesWithItsImage(t *testing.T) {
	source := cornered(t, 16, 16)
	for _, augment := range []Augment{{Flip: true}, {Shift: 3}, {Crop: 0.3}, {Flip: true, Shift: 2, Crop: 0.5}} {
		loader, err := NewLoader(source, LoaderConfig{BatchSize: source.Len(), Augment: augment})
		require.NoError(t, err)
		for shard, err := range loader.Epoch(t.Context(), 1, 0) {
			require.NoError(t, err)
			mask := Values[float32](shard.Batch["mask"].Convert(Float32))
			assert.NotEqual(t, all(t, source, "mask"), mask)
			for i, pixel := range Values[uint8](shard.Batch["image"]) {
				require.Contains(t, []float32{0, 2}, mask[i])
				if pixel == 0 || pixel == 255 { // a crop blurs the image's edges
					require.Equal(t, pixel == 255, mask[i] == 2, "%+v at %d", augment, i)
				}
			}
		}
	}
}

func TestAMaskAtAnotherScaleIsFlippedButNotShifted(t *testing.T) {
	source := cornered(t, 16, 8)
	_, err := NewLoader(source, LoaderConfig{BatchSize: 1, Augment: Augment{Shift: 1}})
	require.ErrorContains(t, err, `"mask" of shape [8,8] looks like a mask at another scale`)
	loader, err := NewLoader(source, LoaderConfig{BatchSize: 1, Augment: Augment{Flip: true}})
	require.NoError(t, err)
	for shard, err := range loader.Epoch(t.Context(), 1, 0) {
		require.NoError(t, err)
		assert.Equal(t, Values[uint8](shard.Batch["image"])[0] == 255, Values[int32](shard.Batch["mask"])[0] == 2)
	}
}
