package data

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/image/tiff"
)

// deepImage is 2×3 pixels, whose values count up from first.
func deepImage(first uint16, colour bool) (img image.Image, values []float32) {
	grey, rgb := image.NewGray16(image.Rect(0, 0, 3, 2)), image.NewRGBA64(image.Rect(0, 0, 3, 2))
	for i := range 6 {
		v := first + uint16(3*i)
		grey.SetGray16(i%3, i/3, color.Gray16{Y: v})
		rgb.SetRGBA64(i%3, i/3, color.RGBA64{R: v, G: v + 1, B: v + 2, A: 0xffff})
		if values = append(values, float32(v)); colour {
			values = append(values, float32(v+1), float32(v+2))
		}
	}
	if colour {
		return rgb, values
	}
	return grey, values
}

func encodedPNG(t testing.TB, img image.Image) []byte {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, img))
	return file.Bytes()
}

func TestSixteenBitsAreKept(t *testing.T) {
	for _, colour := range []bool{false, true} {
		a, first := deepImage(30000, colour)
		b, second := deepImage(30100, colour)
		var asTIFF bytes.Buffer
		require.NoError(t, tiff.Encode(&asTIFF, b, nil))
		dir := classFolders(t, encodedPNG(t, a), asTIFF.Bytes())
		records := writeFile(t, "a.tfrecord", imageRecord(t, string(encodedPNG(t, a)), 0)+imageRecord(t, asTIFF.String(), 1))
		for _, source := range []string{dir, records} {
			set := open(t, source, Options{EvalSplit: -1})
			assert.Equal(t, slices.Concat(first, second), all(t, set.Train, "image"))
			assert.Contains(t, notes(set), "16 bits are kept")
		}

		source := open(t, dir, Options{EvalSplit: -1}).Train
		shifted := collect(t, Repeat(source, 20), "image", LoaderConfig{BatchSize: 4, Augment: Augment{Shift: 1}}, 1, 0)
		assert.GreaterOrEqual(t, slices.Min(shifted), float32(30000), "the gap is not black")
		shallow, err := DecodeImages(source.Schema(), []byte(flatPNG(5, 5, 255)))
		require.NoError(t, err)
		assert.Equal(t, slices.Repeat([]float32{65535}, len(first)), Values[float32](shallow["image"]))
	}
}

func TestDeepImagesAreResizedAndTurnedAsOthersAre(t *testing.T) {
	for _, name := range []string{"grey-16bit.png", "grey-big-endian-big.tiff", "grey-16bit-turned.png"} {
		like := Schema{Fields: []Field{{Name: "image", DType: Uint8, Shape: []int{7, 30, 3}}}}
		want := all(t, openInputs(t, like, fixtures+"images/"+name), "image")
		like.Fields[0].DType, like.White = Float32, 65535
		assert.InDeltaSlice(t, want, scaled(all(t, openInputs(t, like, fixtures+"images/"+name), "image"), 1.0/256), 1.4, name)
	}
}

func TestSixteenBitsAreDroppedWithANote(t *testing.T) {
	img, _ := deepImage(30000, false)
	deep, shallow := encodedPNG(t, img), []byte(flatPNG(2, 3, 117))
	set := open(t, classFolders(t, deep, shallow, shallow), Options{EvalSplit: -1})
	assert.Equal(t, slices.Repeat([]float32{117}, 18), all(t, set.Train, "image"))
	assert.Contains(t, notes(set), "the 16-bit values in 1 of 3 images are divided by 256")
	assert.Contains(t, notes(set), "in every pixel of the 3 training images measured, grey is 117")

	_, err := Open(t.Context(), classFolders(t, deep, deep), Options{EvalSplit: -1, Preprocessing: smallModel()})
	require.ErrorContains(t, err, "the 16-bit images run only from about 30000 to 30015")
	dark, _ := deepImage(0, false)
	set = open(t, classFolders(t, deep, encodedPNG(t, dark)), Options{EvalSplit: -1, Preprocessing: smallModel()})
	assert.Equal(t, slices.Concat(slices.Repeat([]float32{117}, 6*6*3), make([]float32, 6*6*3)), all(t, set.Train, "image"))
	assert.Contains(t, notes(set), "a pretrained model takes 8 bits")
}

func TestFloatPixelsAreBroughtToTheRunsScale(t *testing.T) {
	arrays := func(pixels ...float32) string {
		return files{"x.npy": npy(Of(pixels, 2, 1, 2)), "y.npy": npy(Of([]int64{0, 1}))}.write(t)
	}
	read := func(train, test string) []float32 {
		return all(t, openEval(t, test, open(t, train, Options{EvalSplit: -1}).Train.Schema()).Eval, "image")
	}
	small, large := arrays(0, 0.2, 0.4, 1), arrays(0, 51, 102, 255)
	assert.InDeltaSlice(t, []float32{0, 0.2, 0.4, 1}, read(small, large), 1e-4)
	assert.InDeltaSlice(t, []float32{0, 51, 102, 255}, read(large, small), 1e-4)
	assert.Equal(t, []float32{0, 0.2, 0.4, 1}, read(arrays(0, 0.1, 0.5, 1.5), small), "the same scale, with a few bright pixels")
}

func TestAConstantChannelIsNamed(t *testing.T) {
	for _, dt := range []DType{Uint8, Float32} {
		x := Of([]float32{1, 7, 3, 2, 7, 4}, 2, 1, 1, 3).Convert(dt)
		set := open(t, files{"x.npy": npy(x), "y.npy": npy(Of([]int64{0, 1}))}.write(t), Options{EvalSplit: -1})
		assert.Regexp(t, `(?m)^warning: a constant channel .* measured, green is 7$`, notes(set))
	}
	assert.NotContains(t, notes(open(t, "", Options{})), "constant")
}

// A schema of version 0 is one that the first release stored.
func TestAStoredRunReadsImagesAsItDid(t *testing.T) {
	fax := []byte(fixture(t, "images/grey-group4.tiff"))
	dir := classFolders(t, fax, fax)
	now := open(t, dir, Options{EvalSplit: -1, Channels: 3}).Train
	right := floatsOf(bytes.Repeat([]byte(fixture(t, "images/grey-group4.tiff.rgb")), 2))
	assert.Equal(t, right, all(t, now, "image"))
	assert.Equal(t, right, all(t, openEval(t, dir, now.Schema()).Eval, "image"))

	stored, negative := now.Schema(), slices.Clone(right)
	stored.Version = 0
	for i, v := range right {
		negative[i] = 255 - v
	}
	resuming := Options{EvalSplit: -1, Channels: 3, Schema: &stored}
	assert.Equal(t, negative, all(t, openEval(t, dir, stored).Eval, "image"))
	assert.Equal(t, negative, all(t, open(t, dir, resuming).Train, "image"))

	img, _ := deepImage(30000, false)
	resuming.SkipBad = true
	resumed := open(t, classFolders(t, encodedPNG(t, img), []byte(fixture(t, "images/big.tiff")), encodedPNG(t, img)), resuming).Train
	assert.Equal(t, slices.Repeat([]float32{117}, len(right)), all(t, resumed, "image"))
	assert.Zero(t, resumed.Schema().Version)
}

func TestLabelsWithoutTheirImagesAreNamed(t *testing.T) {
	images, labels := idx(make([]byte, 8), 2, 2, 2), idx([]byte{0, 1}, 2)
	for _, splits := range [][2]string{{"train", "t10k"}, {"t10k", "train"}} {
		lacking := splits[0] + "-labels-idx1-ubyte"
		dir := files{lacking: labels, splits[1] + "-images-idx3-ubyte": images, splits[1] + "-labels-idx1-ubyte": labels}.write(t)
		_, err := Open(t.Context(), dir, Options{})
		assert.ErrorContains(t, err, "the images or features that go with the labels in "+lacking+" are missing")
	}
	_, err := Open(t.Context(), fixtures+"arrays/keras.npz", Options{Input: "pixels"})
	assert.ErrorContains(t, err, `--input is "pixels", which is not among`)
}
