package data

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
)

// libraries is what testdata/generate.py got from timm, transformers and torchvision.
type libraries struct {
	Files    [][]byte
	Prepared []struct {
		Preprocessing Preprocessing
		Pixels        []byte
	}
	Pixels   []byte // 7×9×3
	Adjusted [][]float32
	Cropped  []float32
	Boxes    []struct {
		Height, Width int
		Share         float64
		Means         []float64
	}
}

func fromLibraries(t testing.TB) (l libraries) {
	t.Helper()
	text, err := os.ReadFile("testdata/libraries.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &l))
	return l
}

// classFolders puts the first half of the images in one class and the rest in another, in order.
func classFolders(t testing.TB, images ...[]byte) string {
	t.Helper()
	folders := files{}
	for i, image := range images {
		folders[fmt.Sprintf("%c/%02d.png", "ab"[2*i/len(images)], i)] = string(image)
	}
	return folders.write(t)
}

func floatsOf(pixels []byte) []float32 { return Values[float32](Of(pixels).Convert(Float32)) }

func smallModel() *Preprocessing {
	return &Preprocessing{Resize: 9, Filter: "bicubic", Size: 6, Mean: [3]float64{1, 2, 3}, Std: [3]float64{4, 5, 6}}
}

func TestPreprocessingGivesTheLibrariesPixels(t *testing.T) {
	tftest.Load(t)
	l := fromLibraries(t)
	dir, records := classFolders(t, l.Files...), ""
	for i, file := range l.Files {
		records += imageRecord(t, string(file), int64(i%2))
	}
	require.NotEmpty(t, l.Prepared)
	for _, c := range l.Prepared {
		options, want := Options{Preprocessing: &c.Preprocessing, EvalSplit: -1}, floatsOf(c.Pixels)
		set := open(t, dir, options)
		require.Equal(t, want, all(t, set.Train, "image"), "%+v", c.Preprocessing)
		assert.Equal(t, want, all(t, open(t, writeFile(t, "a.tfrecord", records), options).Train, "image"))

		var stored Schema
		text, err := json.Marshal(set.Train.Schema())
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &stored))
		assert.Equal(t, want, all(t, openEval(t, dir, stored).Eval, "image"))
		assert.Equal(t, want, all(t, openInputs(t, stored, dir), "image"))
		batch, err := DecodeImages(stored, l.Files...)
		require.NoError(t, err)
		assert.Equal(t, Of(c.Pixels, len(l.Files), 6, 6, 3), batch["image"])
	}
}

func TestArraysArePreprocessedAsImageFilesAre(t *testing.T) {
	options := Options{Preprocessing: smallModel(), EvalSplit: -1}
	file := []byte(fixture(t, "images/grey.png"))
	asFiles := open(t, classFolders(t, file, file), options).Train
	pixels := all(t, open(t, classFolders(t, file, file), Options{EvalSplit: -1}).Train, "image")
	inUnits := slices.Clone(pixels)
	for i := range inUnits {
		inUnits[i] /= 255
	}
	for _, x := range []Tensor{Of(pixels, 2, 16, 24).Convert(Uint8), Of(pixels, 2, 16, 24), Of(inUnits, 2, 1, 16, 24)} {
		set := open(t, files{"x.npy": npy(x), "y.npy": npy(Of([]int64{0, 1}))}.write(t), options)
		assert.Equal(t, all(t, asFiles, "image"), all(t, set.Train, "image"))
		want := Field{Name: "image", DType: Uint8, Shape: []int{6, 6, 3}, Mean: []float32{1, 2, 3}, Std: []float32{4, 5, 6}}
		assert.Equal(t, want, set.Train.Schema().Fields[0])
	}
	assert.Contains(t, open(t, "", options).Notes[0], "6×6×3 images")
}

func TestPreprocessingRefusesWhatItCannotPrepare(t *testing.T) {
	arrays := func(x Tensor) string { return files{"x.npy": npy(x), "y.npy": npy(Of([]int64{0, 1}))}.write(t) }
	for _, c := range []struct {
		source  string
		options Options
		want    string
	}{
		{writeFile(t, "t.csv", "a,label\n1,x\n2,y\n"), Options{}, "a pretrained image model needs images"},
		{arrays(Zeros(Float32, 2, 5)), Options{}, "a pretrained image model needs images"},
		{arrays(Zeros(Uint8, 2, 8, 8, 4)), Options{}, "have 4 channels"},
		{arrays(Of([]float32{-1, 2}, 2, 1, 1)), Options{}, "run neither from 0 to 1 nor to 255"},
		{"", Options{Channels: 1}, "--channels 1 does not go"},
		{"", Options{ImageHeight: 8, ImageWidth: 8}, "the pretrained model takes 6x6"},
	} {
		c.options.Preprocessing = smallModel()
		_, err := Open(t.Context(), c.source, c.options)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := Open(t.Context(), "", Options{Preprocessing: &Preprocessing{Resize: 4, Size: 6}})
	assert.ErrorContains(t, err, "cannot be resized to 4 pixels and cropped to 6")
}

func TestDamageIsFoundOnOpeningUnderAPreprocessing(t *testing.T) {
	good := []byte(fixture(t, "images/grey.png"))
	dir := classFolders(t, good, good[:len(good)-30], good)
	set := open(t, dir, Options{Preprocessing: smallModel(), SkipBad: true, EvalSplit: -1})
	assert.Equal(t, 2, set.Train.Len())
	assert.Contains(t, notes(set), "01.png: the PNG image is")
}

func TestPreprocessingIsPartOfTheFingerprint(t *testing.T) {
	bilinear := smallModel()
	bilinear.Filter = "bilinear"
	seen := map[string]bool{}
	for _, p := range []*Preprocessing{nil, smallModel(), smallModel(), bilinear} {
		set := open(t, fixtures+"arrays/keras.npz", Options{ImageHeight: 6, ImageWidth: 6, Channels: 3, Preprocessing: p})
		fingerprint, err := Fingerprint(set.Train)
		require.NoError(t, err)
		seen[fingerprint] = true
	}
	assert.Len(t, seen, 3)
}

func TestDecodeImagesPreparesAsPredictDoes(t *testing.T) {
	tftest.Load(t)
	var paths []string
	var encoded [][]byte
	for _, name := range []string{"resized/photo.jpg", "images/alpha.png", "images/grey-16bit.tiff", "images/grey-group4.tiff"} {
		paths, encoded = append(paths, fixtures+name), append(encoded, []byte(fixture(t, name)))
	}
	image := func(dt DType, channels int) []Field {
		return []Field{{Name: "image", DType: dt, Shape: []int{5, 7, channels}}}
	}
	bytes := Schema{Fields: image(Uint8, 3), Version: 1}
	for _, like := range []Schema{
		bytes, {Fields: image(Uint8, 1)}, {Fields: image(Float32, 3), White: 1}, {Fields: image(Float32, 1), White: 65535},
	} {
		batch, err := DecodeImages(like, encoded...)
		require.NoError(t, err)
		assert.Equal(t, all(t, openInputs(t, like, paths...), "image"), Values[float32](batch["image"].Convert(Float32)))
	}
	jpeg := encoded[0]
	for want, file := range map[string][]byte{
		"image 2: not a JPEG":                  []byte("text"),
		"image 2: not a JPEG, PNG":             nil,
		"image 2: the JPEG image is cut short": jpeg[:len(jpeg)-200],
		"image 2: the JPEG image is damaged":   slices.Concat(jpeg[:len(jpeg)-40], jpeg[len(jpeg)-2:]),
	} {
		_, err := DecodeImages(bytes, jpeg, file)
		assert.ErrorContains(t, err, want)
	}
	_, err := DecodeImages(bytes)
	assert.EqualError(t, err, "there are no images")
	_, err = DecodeImages(Schema{Fields: []Field{{Name: "features", DType: Float32, Shape: []int{3}}}}, jpeg)
	assert.EqualError(t, err, `this run takes "features" of shape [3], not images`)
}

func TestLabelsAreReadWithoutTheInputs(t *testing.T) {
	file := []byte(flatPNG(4, 4, 9))
	dir := classFolders(t, file, file, file)
	folders := open(t, dir, Options{EvalSplit: -1, CacheMB: -1}).Train
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "a")))
	tensors, err := FromTensors(Batch{"x": Zeros(Float32, 2), "label": Of([]float32{1, 2, 3, 4}, 2, 2)})
	require.NoError(t, err)
	type own struct{ Source }
	for _, c := range []struct {
		source Source
		want   Tensor
	}{
		{folders, Of([]int32{0, 0, 1})},
		{Repeat(folders, 6), Of([]int32{0, 0, 1, 0, 0, 1})},
		{tensors, Of([]float32{1, 2, 3, 4}, 2, 2)},
		{own{Repeat(tensors, 70)}, Of(slices.Repeat([]float32{1, 2, 3, 4}, 35), 70, 2)},
	} {
		got, err := Labels(t.Context(), c.source)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
	_, err = Labels(t.Context(), openInputs(t, folders.Schema(), filepath.Join(dir, "b")))
	assert.ErrorContains(t, err, `no field "label"`)
}
