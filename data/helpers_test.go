package data

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/record"
)

const fixtures = "../testdata/data/"

// files are contents by relative path.
type files map[string]string

func (f files) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, contents := range f {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(contents), 0o644))
	}
	return dir
}

func writeFile(t testing.TB, name, contents string) string {
	t.Helper()
	return filepath.Join(files{name: contents}.write(t), name)
}

func fixture(t testing.TB, name string) string {
	t.Helper()
	contents, err := os.ReadFile(fixtures + name)
	require.NoError(t, err)
	return string(contents)
}

func open(t testing.TB, source string, options Options) *Set {
	t.Helper()
	set, err := Open(t.Context(), source, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	return set
}

func openEval(t testing.TB, source string, like Schema) *Set {
	t.Helper()
	set, err := OpenEval(t.Context(), source, like, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	return set
}

func openInputs(t testing.TB, like Schema, paths ...string) *Inputs {
	t.Helper()
	inputs, err := OpenInputs(t.Context(), paths, like, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, inputs.Close()) })
	return inputs
}

func notes(set *Set) string { return strings.Join(set.Notes, "\n") }

// collect returns one field of an epoch's rows, from a batch on.
func collect(t testing.TB, source Source, field string, config LoaderConfig, epoch, firstBatch int) []float32 {
	t.Helper()
	loader, err := NewLoader(source, config)
	require.NoError(t, err)
	values := []float32{}
	for shard, err := range loader.Epoch(t.Context(), epoch, firstBatch) {
		require.NoError(t, err)
		values = append(values, Values[float32](shard.Batch[field].Rows(0, shard.Count).Convert(Float32))...)
	}
	return values
}

// all returns one field of every example, in order.
func all(t testing.TB, source Source, field string) []float32 {
	t.Helper()
	return collect(t, source, field, LoaderConfig{BatchSize: 5}, 1, 0)
}

// counting returns what the fixtures' arrays hold.
func counting(count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(i % 101)
	}
	return values
}

func gzipped(contents string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(contents))
	_ = w.Close()
	return out.String()
}

func idx(values []byte, dims ...int) string {
	file := []byte{0, 0, 8, byte(len(dims))}
	for _, dim := range dims {
		file = binary.BigEndian.AppendUint32(file, uint32(dim))
	}
	return string(append(file, values...))
}

func npy(t Tensor) string {
	descr := map[DType]string{Uint8: "|u1", Int64: "<i8", Float32: "<f4"}[t.DType()]
	return npyHeader(descr, strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Shape()), "[]"), " ", ",")+",") + string(t.Bytes())
}

func npyHeader(descr, shape string) string {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }\n", descr, shape)
	return string(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header)))) + header
}

// flatPNG is a grey image of one shade.
func flatPNG(height, width int, shade uint8) string {
	img := image.NewGray(image.Rect(0, 0, width, height))
	for i := range height * width {
		img.SetGray(i%width, i/width, color.Gray{Y: shade})
	}
	var out bytes.Buffer
	_ = png.Encode(&out, img)
	return out.String()
}

// cifarBatch has a record for each list of label bytes. Its planes hold 10, 20 and 30, but for one mark.
func cifarBatch(labels ...string) string {
	red := []byte(strings.Repeat("\x0a", 1024))
	red[32+2] = 99
	pixels := string(red) + strings.Repeat("\x14", 1024) + strings.Repeat("\x1e", 1024)
	return strings.Join(labels, pixels) + pixels
}

func imageRecord(t testing.TB, file string, label int64) string {
	t.Helper()
	payload, err := proto.Marshal(&pb.Example{Features: &pb.Features{Feature: map[string]*pb.Feature{
		"image": {Kind: &pb.Feature_BytesList{BytesList: &pb.BytesList{Value: [][]byte{[]byte(file)}}}},
		"label": {Kind: &pb.Feature_Int64List{Int64List: &pb.Int64List{Value: []int64{label}}}},
	}}})
	require.NoError(t, err)
	return string(record.Append(nil, payload))
}

// lines joins count results of line.
func lines(count int, line func(i int) string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}
