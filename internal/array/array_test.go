package array

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/download"
	"github.com/graphtrain/graphtrain/internal/store"
)

func stream(t *testing.T, contents []byte) *store.Stream {
	t.Helper()
	pool := store.NewPool(4)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return pool.Stream(t.Context(), "input", bytes.NewReader(contents), int64(len(contents)))
}

func fixtures(t testing.TB, pattern string) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob("../../testdata/data/arrays/" + pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	contents := map[string][]byte{}
	for _, path := range paths {
		contents[filepath.Base(path)], err = os.ReadFile(path)
		require.NoError(t, err)
	}
	return contents
}

// numbers reads every element, and checks that there are as many as the array says.
func numbers(t *testing.T, a *Array) (values []float64) {
	t.Helper()
	require.NoError(t, a.Each(func(_ int, row []byte) error {
		for raw := range slices.Chunk(row, a.Type.Size) {
			if a.Type.IsText() {
				values = append(values, float64(len(a.Type.Text(raw))))
			} else {
				values = append(values, a.Type.Number(raw))
			}
		}
		return nil
	}))
	require.Len(t, values, a.Count*a.Elements())
	return values
}

func TestEveryTypeThatNumPyWrites(t *testing.T) {
	want := map[string][]float64{"negative.npy": {-1, -300}, "halves.npy": {-1.5, 0x1p-24, 65504, math.Inf(1)}}
	for name := range fixtures(t, "type-*") {
		for i := range 24 {
			want[name] = append(want[name], float64(i))
		}
	}
	files := fixtures(t, "*.npy")
	for name, values := range want {
		a, err := ReadNpy(stream(t, files[name]))
		require.NoError(t, err)
		assert.Equal(t, values, numbers(t, a), name)
	}
}

func TestIDXIsBigEndian(t *testing.T) {
	a, err := ReadIDX(stream(t, []byte("\x00\x00\x0b\x01\x00\x00\x00\x02\x01\x00\xff\xfe")))
	require.NoError(t, err)
	assert.Equal(t, []float64{256, -2}, numbers(t, a))
}

func fuzz(f *testing.F, seeds map[string][]byte, read func(*testing.T, []byte) []*Array) {
	f.Setenv(download.CacheEnvVar, f.TempDir())
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, contents []byte) {
		for _, a := range read(t, contents) {
			if a != nil && a.Count > 0 {
				numbers(t, a)
			}
		}
	})
}

func FuzzNpy(f *testing.F) {
	fuzz(f, fixtures(f, "*.npy"), func(t *testing.T, contents []byte) []*Array {
		a, _ := ReadNpy(stream(t, contents))
		return []*Array{a}
	})
}

func FuzzNpz(f *testing.F) {
	fuzz(f, fixtures(f, "*.npz"), func(t *testing.T, contents []byte) (arrays []*Array) {
		members, _ := ListNpz(t.Context(), stream(t, nil).Pool(), "input", bytes.NewReader(contents), int64(len(contents)))
		for _, m := range members {
			a, _ := m.Read()
			arrays = append(arrays, a)
		}
		return arrays
	})
}

func FuzzIDX(f *testing.F) {
	seeds := map[string][]byte{"two": []byte("\x00\x00\x08\x02\x00\x00\x00\x02\x00\x00\x00\x01ab")}
	fuzz(f, seeds, func(t *testing.T, contents []byte) []*Array {
		a, _ := ReadIDX(stream(t, contents))
		return []*Array{a}
	})
}

func FuzzCIFAR(f *testing.F) {
	seeds := map[string][]byte{"ten": make([]byte, 3073), "hundred": make([]byte, 3074)}
	fuzz(f, seeds, func(t *testing.T, contents []byte) []*Array {
		batch, _ := ReadCIFAR(stream(t, contents))
		return []*Array{batch.Images, batch.Labels, batch.Coarse}
	})
}
