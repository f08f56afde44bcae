package savedmodel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/color/palette"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
	"github.com/graphtrain/graphtrain/internal/tf"
)

type rawCall func(output string, values ...string) (*tf.Tensor, error)

// rawCaller exports a model that gives back its "pixels", and whose "logits" are its channels' means.
func rawCaller(t *testing.T, schema tensor.Schema) rawCall {
	call := exportRaw(t, schema, func(x gb.Tensor) gb.Named { return gb.Named{"pixels": x, "logits": x.Mean(1, 2)} })
	return func(output string, files ...string) (*tf.Tensor, error) { return call(output, files) }
}

// exportRaw returns a function that feeds the inputs of the signature raw, in the order of their names, and fetches one output.
// The last values also go to any further inputs.
func exportRaw(t *testing.T, schema tensor.Schema, outputs func(x gb.Tensor) gb.Named) func(string, ...[]string) (*tf.Tensor, error) {
	tftest.Load(t)
	built, err := gb.Model(func(g *gb.Graph) gb.Spec {
		field := schema.Fields[0]
		x := g.Input(field.Name, gb.Float32, append([]int{gb.Batch}, field.Shape...)...).Mul(g.Param("w", gb.Ones).Value())
		return gb.Spec{Loss: x.Mean(), Optimizer: opt.SGD{}, Outputs: outputs(x)}
	}).Compile(program.Setting{})
	require.NoError(t, err)
	dir, err := Write(t.TempDir(), built.Predict, tensor.Batch{"w": tensor.Scalar(float32(1))}, About{Schema: &schema})
	require.NoError(t, err)
	graph, session, serialized, err := tf.LoadSavedModel(dir, []string{serveTag}, nil)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, session.Close())
		graph.Close()
	})
	var meta pb.MetaGraphDef
	require.NoError(t, proto.Unmarshal(serialized, &meta))
	raw := meta.GetSignatureDef()["raw"]
	return func(output string, inputs ...[]string) (*tf.Tensor, error) {
		fetch, err := graph.Output(raw.GetOutputs()[output].GetName())
		require.NoError(t, err)
		call := tf.Call{Fetches: []tf.Output{fetch}}
		defer func() { tf.CloseAll(call.Values) }()
		for i, name := range slices.Sorted(maps.Keys(raw.GetInputs())) {
			values := inputs[min(i, len(inputs)-1)]
			value, err := tf.StringTensor(values, len(values))
			require.NoError(t, err)
			feed, err := graph.Output(raw.GetInputs()[name].GetName())
			require.NoError(t, err)
			call.Feeds, call.Values = append(call.Feeds, feed), append(call.Values, value)
		}
		fetched, err := session.Run(call)
		if err != nil {
			return nil, err
		}
		t.Cleanup(fetched[0].Close)
		return fetched[0], nil
	}
}

func imageSchema(dt dtype.DType, shape ...int) tensor.Schema {
	return tensor.Schema{Fields: []tensor.Field{{Name: "image", DType: dt, Shape: shape}}}
}

// paint fills an image with sharp edges and slopes that no turn or mirror leaves as they are.
func paint(img draw.Image, transparent bool) image.Image {
	size := img.Bounds().Size()
	for y := range size.Y {
		for x := range size.X {
			c := color.NRGBA64{uint16(x * 65535 / size.X), uint16(y * 65535 / size.Y), uint16((x*7/size.X + y*4/size.Y) % 2 * 65535), 65535}
			if transparent {
				c.A = uint16((x + y) * 65535 / (size.X + size.Y))
			}
			img.Set(x, y, c)
		}
	}
	return img
}

func encoded(t *testing.T, encode func(io.Writer, image.Image) error, img image.Image) string {
	var file bytes.Buffer
	require.NoError(t, encode(&file, img))
	return file.String()
}

// exif has the orientation as its second entry, in a directory that does not follow the header at once.
func exif(order binary.ByteOrder, orientation uint16) []byte {
	block := map[binary.ByteOrder][]byte{binary.LittleEndian: []byte("II"), binary.BigEndian: []byte("MM")}[order]
	for _, v := range []any{
		uint16(42), uint32(12), uint32(0), uint16(2),
		[]uint16{0x100, 3}, uint32(1), []uint16{7, 0}, []uint16{0x112, 3}, uint32(1), []uint16{orientation, 0}, uint32(0),
	} {
		block, _ = binary.Append(block, order, v)
	}
	return block
}

func imageFiles(t *testing.T) map[string]string {
	asJPEG := func(w io.Writer, img image.Image) error { return jpeg.Encode(w, img, nil) }
	asGIF := func(w io.Writer, img image.Image) error { return gif.Encode(w, img, nil) }
	small := image.Rect(0, 0, 37, 26)
	indexed := func(colours ...color.Color) string {
		return encoded(t, png.Encode, paint(image.NewPaletted(small, colours), colours[0] == color.Transparent))
	}
	files := map[string]string{
		"grey.jpg":             encoded(t, asJPEG, paint(image.NewGray(small), false)),
		"rgb.png":              encoded(t, png.Encode, paint(image.NewRGBA(small), false)),
		"tiny.png":             encoded(t, png.Encode, paint(image.NewRGBA(image.Rect(0, 0, 1, 3)), false)),
		"grey.png":             encoded(t, png.Encode, paint(image.NewGray(small), false)),
		"grey16.png":           encoded(t, png.Encode, paint(image.NewGray16(small), false)),
		"rgba.png":             encoded(t, png.Encode, paint(image.NewNRGBA(small), true)),
		"rgba16.png":           encoded(t, png.Encode, paint(image.NewNRGBA64(small), true)),
		"palette.png":          indexed(palette.Plan9...),
		"transparent.png":      indexed(append(color.Palette{color.Transparent}, palette.WebSafe...)...),
		"1bit.png":             indexed(color.Black, color.White),
		"4bit.png":             indexed(palette.WebSafe[:16]...),
		"2bit-transparent.png": indexed(color.Transparent, color.Black, color.Gray{99}),
		"palette.gif":          encoded(t, asGIF, paint(image.NewPaletted(small, palette.Plan9), false)),
		"palette.bmp":          encoded(t, bmp.Encode, paint(image.NewPaletted(small, palette.Plan9), false)),
		"rgb.bmp":              encoded(t, bmp.Encode, paint(image.NewRGBA(small), false)),
	}
	for _, size := range []image.Point{{9, 7}, {16, 12}, {35, 61}, {90, 67}, {203, 149}} {
		files[fmt.Sprint(size.X, ".jpg")] = encoded(t, asJPEG, paint(image.NewRGBA(image.Rectangle{Max: size}), false))
	}
	for orientation := range uint16(10) {
		block := exif([]binary.ByteOrder{binary.LittleEndian, binary.BigEndian}[orientation%2], orientation)
		segment := fmt.Sprintf("\xff\xe1\x00%cExif\x00\x00%s", len(block)+8, block)
		files[fmt.Sprint("turned", orientation, ".jpg")] = "\xff\xd8" + segment + files["203.jpg"][2:]
	}
	const afterHeader = 33
	chunk := append([]byte("eXIf"), exif(binary.BigEndian, 6)...)
	chunk = slices.Concat([]byte{0, 0, 0, byte(len(chunk) - 4)}, binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk)))
	files["turned.png"] = files["rgb.png"][:afterHeader] + string(chunk) + files["rgb.png"][afterHeader:]
	return files
}

// asPredictReads returns a file's pixels as train predict has them.
func asPredictReads(t *testing.T, schema tensor.Schema, name, file string) []float32 {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(file), 0o666))
	inputs, err := data.OpenInputs(t.Context(), []string{path}, schema, data.Options{})
	require.NoError(t, err)
	defer inputs.Close()
	pixels := data.Zeros(schema.Fields[0].DType, schema.Fields[0].Shape...)
	require.NoError(t, inputs.Read(0, data.Batch{"image": pixels}))
	return data.Values[float32](pixels.Convert(data.Float32))
}

func TestRawPreparesFilesAsPredictDoes(t *testing.T) {
	files := imageFiles(t)
	names := slices.Sorted(maps.Keys(files))
	var batch []string
	for _, name := range names {
		batch = append(batch, files[name])
	}
	floats, deep := imageSchema(dtype.Float32, 12, 16, 3), imageSchema(dtype.Float32, 12, 16, 3)
	floats.White, deep.White = 1, 65535
	schemas := map[string]tensor.Schema{"bytes": imageSchema(dtype.Uint8, 16, 11, 1), "floats": floats, "16 bits": deep}
	for title, p := range map[string]tensor.Preprocessing{
		"bicubic":  {Resize: 19, Size: 16, Filter: "bicubic", RoundToEven: true},
		"bilinear": {Resize: 21, Size: 16, Filter: "bilinear"},
		"squashed": {Resize: 19, Size: 16, Filter: "bicubic", Squash: true},
	} {
		schema := imageSchema(dtype.Uint8, p.Size, p.Size, 3)
		p.Std, schema.Preprocessing = [3]float64{1, 1, 1}, &p
		schemas[title] = schema
	}
	for title, schema := range schemas {
		t.Run(title, func(t *testing.T) {
			pixels, err := rawCaller(t, schema)("pixels", batch...)
			require.NoError(t, err)
			require.Equal(t, append([]int{len(batch)}, schema.Fields[0].Shape...), pixels.Shape())
			level := 1.0
			if schema.White != 0 {
				level = float64(schema.White) / 255
			}
			for i, name := range names {
				want := asPredictReads(t, schema, name, files[name])
				got, most, mean := tf.View[float32](pixels)[i*len(want):], 0.0, 0.0
				for j := range want {
					miss := math.Abs(float64(got[j]-want[j])) / level
					most, mean = max(most, miss), mean+miss/float64(len(want))
				}
				assert.Less(t, most, 1.5, name)
				assert.Less(t, mean, 0.4, name)
			}
		})
	}
}

func TestRawKeeps16BitsForARunThatDoes(t *testing.T) {
	schema := imageSchema(dtype.Float32, 1, 2, 1)
	schema.White = 65535
	deep, shallow := image.NewGray16(image.Rect(0, 0, 2, 3)), image.NewGray(image.Rect(0, 0, 1, 1))
	for y := range 3 {
		deep.SetGray16(0, y, color.Gray16{Y: 30_000})
		deep.SetGray16(1, y, color.Gray16{Y: uint16(30_100 + 10*y)})
	}
	shallow.Pix[0] = 2
	pixels, err := rawCaller(t, schema)("pixels", encoded(t, png.Encode, deep), encoded(t, png.Encode, shallow))
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float32{30_000, 30_110, 514, 514}, tf.View[float32](pixels), 0.05)
}

func TestRawNamesTheClassesAndRefusesWhatItCannotDecode(t *testing.T) {
	schema := imageSchema(dtype.Uint8, 2, 2, 3)
	schema.Classes = []string{"red", "green", "青"}
	call := rawCaller(t, schema)
	plain := func(c color.RGBA) string {
		img := image.NewRGBA(image.Rect(0, 0, 1, 1))
		img.Set(0, 0, c)
		return encoded(t, png.Encode, img)
	}
	red := plain(color.RGBA{R: 200, A: 255})
	names, err := call("class_names", plain(color.RGBA{B: 200, A: 255}), red)
	require.NoError(t, err)
	assert.Equal(t, []string{"青", "red"}, names.Strings())
	names, err = call("class_names")
	require.NoError(t, err)
	assert.Empty(t, names.Strings())

	asTIFF := func(w io.Writer, img image.Image) error { return tiff.Encode(w, img, nil) }
	photo, scan := imageFiles(t)["203.jpg"], encoded(t, asTIFF, image.NewGray(image.Rect(0, 0, 2, 2)))
	for _, bad := range []string{"", "text", "\xff\xd8\xff", photo[:len(photo)/2], red[:40], scan} {
		_, err = call("class_names", red, bad)
		assert.Error(t, err, "%.20q", bad)
	}
}
