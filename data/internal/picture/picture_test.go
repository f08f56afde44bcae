package picture

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
	"github.com/graphtrain/graphtrain/internal/tf"
)

const fixtures = "../../../testdata/data"

func read(t testing.TB, path string) []byte {
	t.Helper()
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	return file
}

func imageFixtures(t testing.TB) []string {
	t.Helper()
	paths, err := filepath.Glob(fixtures + "/images/*.rgb")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for i := range paths {
		paths[i] = strings.TrimSuffix(paths[i], ".rgb")
	}
	return paths
}

func raster(height, width, channels int) Raster {
	return Raster{Pixels: make([]byte, height*width*channels), Height: height, Width: width, Channels: channels}
}

// difference returns the largest absolute difference.
func difference(t *testing.T, want, got []byte) (largest int) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		largest = max(largest, int(want[i])-int(got[i]), int(got[i])-int(want[i]))
	}
	return largest
}

func TestPixelsMatchPillow(t *testing.T) {
	tftest.Load(t)
	for _, path := range imageFixtures(t) {
		name := filepath.Base(path)
		t.Run(name, func(t *testing.T) {
			file := read(t, path)
			info, err := Probe(file, int64(len(file)))
			require.NoError(t, err)
			assert.Equal(t, !strings.HasPrefix(name, "grey"), info.Colour)
			got := raster(info.Height, info.Width, 3)
			require.NoError(t, Decode(file, got))
			assert.LessOrEqual(t, difference(t, read(t, path+".rgb"), got.Pixels), 1)
		})
	}
	assert.Zero(t, tf.LiveTensors())
}

func TestResizingMatchesPillow(t *testing.T) {
	tftest.Load(t)
	for name, tolerance := range map[string]int{"noise.png": 1, "photo.jpg": 4} { // the JPEG is scaled as it is decoded
		for _, got := range []Raster{raster(7, 12, 3), raster(30, 40, 3), raster(9, 9, 1)} {
			path := filepath.Join(fixtures, "resized", name)
			require.NoError(t, Decode(read(t, path), got))
			largest := difference(t, read(t, fmt.Sprintf("%s.%dx%dx%d", path, got.Height, got.Width, got.Channels)), got.Pixels)
			assert.LessOrEqual(t, largest, tolerance, "%s at %d×%d", name, got.Height, got.Width)
		}
	}
}

func TestAnImageCutShortIsAnError(t *testing.T) {
	tftest.Load(t)
	for _, path := range imageFixtures(t) {
		file := read(t, path)
		for _, keep := range []int{0, 10, len(file) / 3} {
			assert.Error(t, Decode(file[:keep], raster(8, 8, 3)), "%d bytes of %s", keep, path)
		}
	}
	file := read(t, fixtures+"/resized/photo.jpg")
	assert.EqualError(t, Decode(file[:len(file)-200], raster(8, 8, 3)), "the JPEG image is cut short")
}

func FuzzDecode(f *testing.F) {
	tftest.Load(f)
	for _, path := range imageFixtures(f) {
		f.Add(read(f, path))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		info, err := Probe(file, int64(len(file)))
		if err == nil && info.Height*info.Width < 1<<18 {
			err = errors.Join(Check(file), Decode(file, raster(5, 7, 3)))
		}
		assert.NotErrorIs(t, err, ErrDecoder)
		if err != nil {
			assert.NotContains(t, err.Error(), "runtime error")
		}
	})
}

func BenchmarkDecodeSmallJPEG(b *testing.B) {
	tftest.Load(b)
	file, dst := read(b, fixtures+"/images/colour.jpg"), raster(16, 24, 3)
	for b.Loop() {
		require.NoError(b, Decode(file, dst))
	}
}

func TestDamageInsideAJPEGIsFound(t *testing.T) {
	for _, path := range imageFixtures(t) {
		assert.NoError(t, Check(read(t, path)), path)
	}
	for _, name := range []string{"resized/photo.jpg", "images/progressive.jpg", "images/cmyk.jpg", "images/grey.jpg"} {
		file := read(t, fixtures+"/"+name)
		require.NoError(t, Check(append(slices.Clone(file), "a trailer \xff\xda"...)), name)
		end := len(file) - 2
		assert.ErrorIs(t, Check(slices.Concat(file[:end-8], file[end:])), errJPEGData, name)
		assert.ErrorIs(t, Check(slices.Concat(file[:end], slices.Repeat([]byte{7}, 40), file[end:])), errJPEGData, name)
		assert.NoError(t, Check(slices.Concat(file[:end], make([]byte, 40), []byte{7, 7}, file[end:])), name)
		assert.ErrorContains(t, Check(file[:end-8]), "cut short", name)
	}
}
