// Package photos makes up folders of pictures for tests.
package photos

import (
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// RedAndBlue writes noisy pictures of several sizes into the class folders "red" and "blue", and returns their parent.
func RedAndBlue(t *testing.T, count int) string {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	for i := range count {
		class, tint := "red", [3]int{120, 0, 0}
		if i%2 == 1 {
			class, tint = "blue", [3]int{0, 0, 120}
		}
		level := func(channel int) uint8 { return uint8(tint[channel] + random.IntN(130)) }
		picture := image.NewNRGBA(image.Rect(0, 0, 40+i%7, 36+i%11))
		for y := range picture.Rect.Dy() {
			for x := range picture.Rect.Dx() {
				picture.SetNRGBA(x, y, color.NRGBA{level(0), level(1), level(2), 255})
			}
		}
		require.NoError(t, os.MkdirAll(filepath.Join(dir, class), 0o777))
		file, err := os.Create(filepath.Join(dir, class, fmt.Sprintf("%d.png", i)))
		require.NoError(t, err)
		require.NoError(t, png.Encode(file, picture))
		require.NoError(t, file.Close())
	}
	return dir
}
