package safetensors

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

func encode(header, contents string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+contents...)
}

func save(t *testing.T, contents []byte) string {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, os.WriteFile(path, contents, 0o600))
	return path
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	tensors := map[string]tensor.Tensor{
		"a byte": tensor.Of([]uint8{1, 2, 3}),
		"matrix": tensor.Of([]float32{1, -2, 3.5, 4, 5, 6}, 2, 3),
		"steps":  tensor.Scalar(int64(-7)),
		"empty":  tensor.Zeros(dtype.Float64, 0, 4),
		"é\"":    tensor.Of([]bool{true, false}),
	}
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, WriteFile(path, tensors))
	got, err := ReadFile(path)
	require.NoError(t, err)
	require.Len(t, got, len(tensors))
	for name, want := range tensors {
		assert.Equal(t, want.DType(), got[name].DType(), name)
		assert.Equal(t, append([]int{}, want.Shape()...), append([]int{}, got[name].Shape()...), name)
		assert.Equal(t, string(want.Bytes()), string(got[name].Bytes()), name)
	}
	r, err := Open(path)
	require.NoError(t, err)
	defer r.Close()
	for name, at := range r.tensors {
		assert.Zero(t, (at.start+at.Offsets[0])%int64(storedTypes[at.DType].size), "%s is not aligned", name)
	}
	_, err = Open(path, path)
	assert.ErrorContains(t, err, "is in both")
}

func TestEveryFloat16HasTheValueOfTheStandard(t *testing.T) {
	var contents []byte
	for i := range 1<<16 + 5 { // into a second chunk
		contents = binary.LittleEndian.AppendUint16(contents, uint16(i))
	}
	got, err := ReadFile(save(t, encode(`{"x":{"dtype":"F16","shape":[65541],"data_offsets":[0,131082]}}`, string(contents))))
	require.NoError(t, err)
	for i, value := range tensor.Values[float32](got["x"]) {
		exponent, fraction := i>>10&31, float64(i&1023)/1024
		want := math.Ldexp(1+fraction, exponent-15)
		switch {
		case exponent == 31 && fraction != 0:
			require.True(t, math.IsNaN(float64(value)))
			continue
		case exponent == 31:
			want = math.Inf(1)
		case exponent == 0:
			want = math.Ldexp(fraction, -14)
		}
		require.Equal(t, math.Float64bits(math.Copysign(want, 0.5-float64(i>>15&1))), math.Float64bits(float64(value)), "%#x", i)
	}
}

var narrowTypes = encode(`{"__metadata__":{"format":"pt"},
	"b":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}, "s":{"dtype":"I16","shape":[],"data_offsets":[4,6]},
	"c":{"dtype":"I8","shape":[1],"data_offsets":[6,7]}, "t":{"dtype":"BOOL","shape":[1],"data_offsets":[7,8]}}  `,
	"\x80\x3f\x20\xc0"+"\xfe\xff"+"\xfd"+"\x07")

func TestNarrowTypesAreWidened(t *testing.T) {
	got, err := ReadFile(save(t, narrowTypes))
	require.NoError(t, err)
	assert.Equal(t, []float32{1, -2.5}, tensor.Values[float32](got["b"]))
	assert.Equal(t, []int32{-2}, tensor.Values[int32](got["s"]))
	assert.Equal(t, []int32{-3}, tensor.Values[int32](got["c"]))
	assert.Equal(t, []byte{1}, got["t"].Bytes())
}

func floats(name, shape, offsets string) string {
	return `"` + name + `":{"dtype":"F32","shape":[` + shape + `],"data_offsets":[` + offsets + `]}`
}

var damaged = map[string][]byte{
	"it has only 3 bytes":             []byte("abc"),
	"Git LFS pointer":                 []byte("version https://git-lfs.github.com/spec/v1"),
	"it is a pickle":                  []byte("PK\x03\x04\x00\x00\x08\x08 archive/data.pkl"),
	"claims a header of 184467440737": bytes.Repeat([]byte{0xff}, 20),
	"claims a header of 2 bytes":      encode("{}", "")[:9],
	"not a JSON object":               encode("[]", ""),
	"text follows its end":            encode("{}{}", ""),
	`"a" appears twice`:               encode("{"+floats("a", "", "0,4")+","+floats("a", "", "0,4")+"}", "1234"),
	"take 4 bytes, but 3 follow":      encode("{"+floats("a", "", "0,4")+"}", "123"),
	"take 4 bytes, but 5 follow":      encode("{"+floats("a", "", "0,4")+"}", "12345"),
	"leave a gap at byte 2":           encode("{"+floats("a", "", "0,4")+","+floats("b", "", "2,6")+"}", "123456"),
	"takes 8 bytes, not 4":            encode("{"+floats("a", "2", "0,4")+"}", "1234"),
	"is too large":                    encode("{"+floats("a", "4294967296,4294967296", "0,0")+"}", ""),
	"negative":                        encode("{"+floats("a", "-1,-1", "0,4")+"}", "1234"),
	"are not a range":                 encode("{"+floats("a", "", "4,0")+"}", "1234"),
	"it has 17 axes":                  encode("{"+floats("a", strings.Repeat("1,", 16)+"1", "0,4")+"}", "1234"),
	`"F8_E4M3" is not supported`:      encode(`{"a":{"dtype":"F8_E4M3","shape":[],"data_offsets":[0,1]}}`, "1"),
}

func TestDamageIsNamed(t *testing.T) {
	for want, contents := range damaged {
		path := save(t, contents)
		_, err := Open(path)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
	}
	for size := range narrowTypes {
		_, _, err := readHeader(bytes.NewReader(narrowTypes[:size]), int64(size))
		assert.Error(t, err, "cut to %d bytes", size)
	}
}

func TestAHugeEntryIsRefusedWithoutBeingRead(t *testing.T) {
	header := strings.NewReader(`{"a":{"shape":[` + strings.Repeat("1,", 4*maxEntrySize))
	_, err := decodeEntries(header)
	require.Error(t, err)
	assert.Greater(t, header.Len(), 5*maxEntrySize)
}

func FuzzRead(f *testing.F) {
	f.Add(narrowTypes)
	for _, contents := range damaged {
		f.Add(contents)
	}
	f.Fuzz(func(t *testing.T, contents []byte) {
		file := bytes.NewReader(contents)
		entries, start, err := readHeader(file, file.Size())
		if err != nil {
			return
		}
		total := 0
		for _, e := range entries {
			value, err := e.read(io.NewSectionReader(file, start+e.Offsets[0], e.Offsets[1]-e.Offsets[0]))
			require.NoError(t, err)
			require.NoError(t, value.Err())
			total += len(value.Bytes())
		}
		require.LessOrEqual(t, total, 4*len(contents))
	})
}
