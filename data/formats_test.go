package data

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data/internal/format"
	"github.com/graphtrain/graphtrain/internal/download"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
)

var twelveLabels = slices.Repeat([]float32{0, 1, 2}, 4)

func TestEmbeddedSample(t *testing.T) {
	set := open(t, "", Options{})
	assert.Equal(t, []int{6000, 1000}, []int{set.Train.Len(), set.Eval.Len()})
	assert.Len(t, set.Notes, 1)
	schema := set.Train.Schema()
	assert.Equal(t, "Ankle boot", schema.Classes[int(all(t, set.Train, "label")[0])])
	assert.False(t, schema.NoFlip)
	image, _ := schema.Field("image")
	assert.Equal(t, []int{28, 28, 1}, image.Shape)
	// The whole set's well-known figures are 0.2860 and 0.3530.
	assert.InDelta(t, 0.2860, image.Mean[0]/255, 0.002)
	assert.InDelta(t, 0.3530, image.Std[0]/255, 0.002)
	// Runs store it, so it must never change.
	assert.Equal(t, "bae11208cdcef8c454dc6bb2ed135f5b", fingerprint(t, set.Train))
}

func TestFilesWrittenByNumPyAndTensorFlow(t *testing.T) {
	for name, classes := range map[string][]string{
		"arrays/unnamed.npz":        {"0", "1", "2"},
		"arrays/channels-first.npz": {"ant", "bee", "cat"},
		"tfrecord/raw.tfrecord.gz":  {"0", "1", "2"},
		"tfrecord/sharded":          {"0", "1", "2"},
		"tfrecord/sharded/train-*":  {"0", "1", "2"},
	} {
		t.Run(name, func(t *testing.T) {
			set := open(t, fixtures+name, Options{EvalData: fixtures + name})
			assert.Equal(t, classes, set.Train.Schema().Classes)
			assert.Equal(t, []int{6, 5, 3}, set.Train.Schema().Fields[0].Shape)
			assert.Equal(t, counting(12*90), all(t, set.Train, "image"))
			assert.Equal(t, twelveLabels, all(t, set.Train, "label"))
		})
	}
}

func TestKerasLayout(t *testing.T) {
	set := open(t, fixtures+"arrays/keras.npz", Options{})
	assert.Equal(t, counting(12*30), all(t, set.Train, "image"))
	assert.Contains(t, notes(set), "4 of the 4 test examples are in the training set too")
	assert.Equal(t, counting(4*30), all(t, openEval(t, fixtures+"arrays/keras.npz", set.Train.Schema()).Eval, "image"))
	flipped := LoaderConfig{BatchSize: 12, Augment: Augment{Flip: true}}
	assert.Equal(t, counting(12*30), collect(t, set.Train, "image", flipped, 1, 0), "they may be digits")

	named := open(t, fixtures+"arrays/keras.npz", Options{Classes: []string{"x", "y", "z"}})
	assert.NotEqual(t, counting(12*30), collect(t, named.Train, "image", flipped, 1, 0))
	assert.Equal(t, 4, openEval(t, fixtures+"arrays/keras.npz", named.Train.Schema()).Eval.Len())
}

func TestFloatImagesAndByteImagesMeetOnOneScale(t *testing.T) {
	floats := open(t, fixtures+"arrays/floats.npz", Options{}).Train.Schema()
	assert.Equal(t, []string{"ant", "bee", "été"}, floats.Classes)
	bytes := open(t, fixtures+"arrays/unnamed.npz", Options{}).Train.Schema()
	assert.Equal(t, counting(12*90), all(t, openInputs(t, bytes, fixtures+"arrays/floats.npz"), "image"))
	assert.Equal(t, slices.Repeat([]float32{0.2}, 90),
		all(t, openInputs(t, floats, writeFile(t, "a.png", flatPNG(9, 9, 51))), "image"))
	floats.White = 0
	_, err := OpenInputs(t.Context(), []string{fixtures + "images/grey.png"}, floats, Options{})
	assert.ErrorContains(t, err, "scale of their own")
}

func TestNamedInputsAndLabels(t *testing.T) {
	path := fixtures + "arrays/regression.npz"
	_, err := Open(t.Context(), path, Options{})
	require.ErrorContains(t, err, "rooms, price, age holds the inputs: name it with --input")
	set := open(t, path, Options{Input: "rooms", Label: "price", EvalData: path})
	label, _ := set.Train.Schema().Field("label")
	assert.Equal(t, []float32{8.25}, label.Mean)
	assert.InDelta(t, 5.17808, label.Std[0], 1e-4)
	assert.Equal(t, counting(48), all(t, openEval(t, path, set.Train.Schema()).Eval, "features"))

	path = fixtures + "tfrecord/vectors.tfrecord"
	_, err = Open(t.Context(), path, Options{})
	require.ErrorContains(t, err, "the features are id, kind, readings: name the label with --label")
	schema := open(t, path, Options{Input: "readings", Label: "kind"}).Train.Schema()
	assert.Equal(t, []string{"a", "b"}, schema.Classes)
	assert.Equal(t, counting(48), all(t, openEval(t, path, schema).Eval, "features"))
	assert.Equal(t, path+":3", openInputs(t, schema, path).Name(2))
}

func TestArrayFilesFindTheirLabels(t *testing.T) {
	pixels, labels := Of(counting(12*30), 12, 6, 5).Convert(Uint8), Of(twelveLabels).Convert(Uint8)
	images, classes := idx(pixels.Bytes(), 12, 6, 5), idx(labels.Bytes(), 12)
	for source, tree := range map[string]files{
		"": {"raw/train-images-idx3-ubyte": images, "raw/train-images-idx3-ubyte.gz": gzipped(images),
			"raw/train-labels-idx1-ubyte.gz": gzipped(classes)},
		".": {"pictures.idx": images, "answers.idx": classes, "README.txt": "hello"},
		"train-images.idx3-ubyte": {"train-images.idx3-ubyte": images, "train-labels.idx1-ubyte": classes,
			"t10k-labels.idx1-ubyte": ""},
		"X_train.npy": {"X_train.npy": npy(pixels), "ytrain.npy": npy(labels)},
		"*.npy": {
			"x-0.npy": npy(pixels.Rows(0, 5)), "y-0.npy": npy(labels.Rows(0, 5)),
			"x-1.npy": npy(pixels.Rows(5, 12)), "y-1.npy": npy(labels.Rows(5, 12)),
		},
	} {
		path := filepath.Join(tree.write(t), source)
		set := open(t, path, Options{EvalData: path})
		assert.Equal(t, counting(12*30), all(t, set.Train, "image"), source)
		assert.Equal(t, twelveLabels, all(t, set.Train, "label"), source)

		one := openInputs(t, set.Train.Schema(), writeFile(t, "one.npy", npy(Of(pixels.Bytes()[:30], 6, 5))))
		assert.Equal(t, counting(30), all(t, one, "image"))
	}
}

func cifar10Files() files {
	return files{
		"data_batch_1.bin": cifarBatch("\x00", "\x09"), "data_batch_2.bin": cifarBatch("\x03"), "test_batch.bin": cifarBatch("\x09"),
		"batches.meta.txt": "airplane\nautomobile\nbird\ncat\ndeer\ndog\nfrog\nhorse\nship\ntruck\n\n", "readme.html": "<html>",
	}
}

func TestCIFAR(t *testing.T) {
	set := open(t, cifar10Files().write(t), Options{})
	assert.Equal(t, []float32{0, 9, 3}, all(t, set.Train, "label"))
	assert.Equal(t, "truck", set.Train.Schema().Classes[9])
	assert.Equal(t, []float32{10, 20, 30, 99, 20, 30}, all(t, set.Eval, "image")[(32+1)*3:][:6])
	assert.False(t, set.Train.Schema().NoFlip)

	hundred := files{"train.bin": cifarBatch("\x13\x63", "\x01\x02"), "test.bin": cifarBatch("\x01\x02")}.write(t)
	assert.Equal(t, []float32{99, 2}, all(t, open(t, hundred, Options{}).Train, "label"))
	coarse := open(t, hundred, Options{Label: "coarse"}).Train
	assert.Equal(t, []float32{19, 1}, all(t, coarse, "label"))
	assert.Equal(t, []float32{1}, all(t, openEval(t, hundred, coarse.Schema()).Eval, "label"))
}

func tarball(t testing.TB, tree files) string {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for name, contents := range tree {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "cifar-10-batches-bin/" + name, Size: int64(len(contents))}))
		_, err := w.Write([]byte(contents))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.String()
}

func TestNamedSetsDownloadOnceAndAreChecked(t *testing.T) {
	served := files{"cifar-10-binary.tar.gz": gzipped(tarball(t, cifar10Files()))}
	for _, split := range []string{"train", "t10k"} {
		served[split+"-images-idx3-ubyte.gz"] = gzipped(idx(make([]byte, 12), 3, 2, 2))
		served[split+"-labels-idx1-ubyte.gz"] = gzipped(idx([]byte{0, 9, 3}, 3))
	}
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		_, _ = w.Write([]byte(served[filepath.Base(r.URL.Path)]))
	}))
	defer server.Close()
	t.Setenv(format.MirrorEnvVar, server.URL)
	t.Setenv(download.CacheEnvVar, t.TempDir())

	for name, last := range map[string]string{"mnist": "9", "cifar10": "truck", "fashion-mnist": "Ankle boot"} {
		published := format.NamedSets[name]
		t.Cleanup(func() { format.NamedSets[name] = published })
		set := published
		set.Installed, set.Files = "", slices.Clone(set.Files)
		format.NamedSets[name] = set
		_, err := Open(t.Context(), name, Options{})
		require.ErrorIs(t, err, download.ErrChecksum)

		for i, file := range set.Files {
			set.Files[i].SHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(served[file.Name])))
		}
		requests.Store(0)
		for range 2 {
			train := open(t, name, Options{}).Train
			assert.Equal(t, []float32{0, 9, 3}, all(t, train, "label"))
			assert.Equal(t, last, train.Schema().Classes[9])
			assert.Equal(t, name == "mnist", train.Schema().NoFlip)
		}
		assert.Len(t, set.Files, int(requests.Load()))
	}
}

func TestImageFolders(t *testing.T) {
	dir := files{
		"train/cat/1.png": flatPNG(4, 6, 10), "train/cat/more/misnamed.jpg": flatPNG(4, 6,
			20), "train/dog/no-extension": flatPNG(4, 6, 30),
		"train/eel/1.PNG": flatPNG(4, 6, 40), "train/eel/notes.txt": "hello", "train/eel/Thumbs.db": "x", "train/eel/._1.PNG": "x",
		"train/.DS_Store": "x", "train/.ipynb_checkpoints/a.png": "x", "valid/eel/1.png": flatPNG(4, 6,
			50), "test/dog/1.png": flatPNG(4, 6, 60),
	}.write(t)
	set := open(t, dir, Options{})
	schema := set.Train.Schema()
	assert.Equal(t, []string{"cat", "dog", "eel"}, schema.Classes)
	assert.Equal(t, Field{Name: "image", DType: Uint8, Shape: []int{4, 6, 1}, Mean: []float32{25}, Std: []float32{11.18034}},
		schema.Fields[0])
	assert.Equal(t, []float32{0, 0, 1, 2}, all(t, set.Train, "label"))
	assert.Equal(t, []float32{2}, all(t, set.Eval, "label"))
	assert.Contains(t, notes(set), "not images (1)")
	assert.Equal(t, []float32{1}, all(t, openEval(t, dir, schema).Eval, "label"))

	inputs := openInputs(t, schema, dir+"/valid/eel/1.png", dir+"/train/cat")
	assert.Equal(t, dir+"/train/cat/more/misnamed.jpg", inputs.Name(2))
	assert.Equal(t, []float32{50, 10, 20}, slices.Compact(all(t, inputs, "image")))
	assert.Len(t, inputs.Schema().Fields, 1)

	moved := filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.Rename(dir, moved))
	assert.Equal(t, fingerprint(t, set.Train), fingerprint(t, open(t, moved, Options{}).Train))
	require.NoError(t, os.WriteFile(moved+"/train/cat/1.png", []byte(flatPNG(4, 6, 11)), 0o644))
	assert.NotEqual(t, fingerprint(t, set.Train), fingerprint(t, open(t, moved, Options{}).Train))
}

func TestImageShapeIsChosenFromAllFiles(t *testing.T) {
	tftest.Load(t)
	// Here train is a vehicle, not a split.
	dir := files{"car/a.png": flatPNG(100, 200, 1), "car/b.png": flatPNG(150, 300, 1),
		"train/c.jpg": fixture(t, "images/colour.jpg")}.write(t)
	set := open(t, dir, Options{})
	assert.Equal(t, []string{"car", "train"}, set.Train.Schema().Classes)
	assert.Equal(t, []int{32, 64, 3}, set.Train.Schema().Fields[0].Shape)
	assert.Contains(t, notes(set), "resized to 32×64")
	assert.Equal(t, []int{7, 9, 1}, open(t, dir, Options{ImageHeight: 7, ImageWidth: 9, Channels: 1}).Train.Schema().Fields[0].Shape)
}

func TestATestSetWithoutLabelsIsNotUsed(t *testing.T) {
	for _, tree := range []files{
		{"train/a/1.png": flatPNG(2, 2, 1), "train/a/2.png": flatPNG(2, 2, 2), "train/b/3.png": flatPNG(2, 2, 3),
			"test/4.png": flatPNG(2, 2, 4)},
		{"train.csv": "x,label\n1,a\n2,a\n3,b\n", "test.csv": "x\n4\n", "sample_submission.csv": "id,label\n1,a\n"},
	} {
		set := open(t, tree.write(t), Options{})
		assert.Contains(t, notes(set), "the test split has no labels")
		assert.Equal(t, 3, set.Train.Len()+set.Eval.Len())
	}
}

func TestANegativeEvalSplitHoldsOutNothing(t *testing.T) {
	rows := "x,kind,label\n" + lines(40, func(i int) string { return fmt.Sprintf("%d,k%d,c%d", i, i%3, i%2) })
	path := writeFile(t, "t.csv", rows)
	assert.Equal(t, 4, open(t, path, Options{}).Eval.Len())

	set := open(t, path, Options{EvalSplit: -1})
	assert.Equal(t, Source(nil), set.Eval)
	assert.Equal(t, 40, set.Train.Len())
	assert.InDelta(t, 19.5, set.Train.Schema().Fields[0].Mean[0], 0)

	set = open(t, files{"train.csv": rows, "val.csv": strings.ReplaceAll(rows, "\n", "\n1")[:len(rows)+40]}.write(t), Options{EvalSplit: -1})
	assert.Equal(t, 40, set.Eval.Len())
	assert.Equal(t, 1, strings.Count(notes(set), "validation"))
	assert.Contains(t, notes(set), "the validation split serves as the test set")
}

func TestHoldOutIsSeededAndStratified(t *testing.T) {
	// Sorted by class: 100 of a, 50 of b and one c.
	path := writeFile(t, "sorted.csv", "x,label\n"+lines(151, func(i int) string { return fmt.Sprintf("%d,%c", i, "aabc"[i/50]) }))
	set := open(t, path, Options{EvalSplit: 0.2, Seed: 3})
	assert.Equal(t, append(make([]float32, 20), slices.Repeat([]float32{1}, 10)...), all(t, set.Eval, "label"))
	held := all(t, set.Eval, "features")
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(append(all(t, set.Train, "features"), held...)))), 151)
	assert.NotEqual(t, held, all(t, open(t, path, Options{EvalSplit: 0.2, Seed: 4}).Eval, "features"))
	first := collect(t, set.Train, "label", LoaderConfig{BatchSize: 16, Shuffle: true}, 1, 0)[:16]
	assert.Subset(t, first, []float32{0, 1}, "the first batch mixes the classes")

	// A run stores its options and schema as JSON, and finds its test set again.
	var stored struct {
		Options Options
		Schema  Schema
	}
	text, err := json.Marshal(map[string]any{"Options": Options{EvalSplit: 0.2, Seed: 3}, "Schema": set.Train.Schema()})
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &stored))
	assert.Equal(t, set.Train.Schema(), stored.Schema)
	stored.Options.Schema = &stored.Schema
	assert.Equal(t, held, all(t, open(t, path, stored.Options).Eval, "features"))
}

func TestEveryFormatGivesTheSameBatchesWhateverTheCacheAndWorkers(t *testing.T) {
	tftest.Load(t)
	t.Setenv(download.CacheEnvVar, t.TempDir())
	photos := files{}
	for i, name := range []string{"colour.jpg", "turned-6.jpg", "cmyk.jpg", "alpha.png", "lossy.webp", "grey.bmp",
		"lzw.tiff", "colour.gif"} {
		photos[fmt.Sprintf("%c/%s", "ab"[i%2], name)] = fixture(t, "images/"+name)
	}
	for _, source := range []string{
		photos.write(t), cifar10Files().write(t), fixtures + "tfrecord/sharded", fixtures + "arrays/floats.npz",
		writeFile(t, "t.csv.gz", gzipped("x,label\n"+lines(30, func(i int) string { return fmt.Sprintf("%d,%d", i, i%2) }))),
	} {
		cached, streamed := open(t, source, Options{}), open(t, source, Options{CacheMB: -1})
		assert.Zero(t, streamed.pool.Held())
		assert.Equal(t, cached.Train.Schema(), streamed.Train.Schema())
		assert.Equal(t, fingerprint(t, cached.Train), fingerprint(t, streamed.Train))
		input := cached.Train.Schema().Fields[0]
		config := LoaderConfig{BatchSize: 2, Shuffle: true, Augment: Augment{Flip: true, Shift: 2}, Workers: 1}
		whole := collect(t, cached.Train, input.Name, config, 3, 0)
		config.Workers = 4
		assert.Equal(t, whole[2*tensor.Size(input)/input.DType.Size():], collect(t, streamed.Train, input.Name, config, 3, 1), source)
	}
	left, err := os.ReadDir(os.Getenv(download.CacheEnvVar))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestDataLargerThanTheCacheStreams(t *testing.T) {
	t.Setenv(download.CacheEnvVar, t.TempDir())
	const count = 900
	pixels, labels := Of(counting(count*2500)).Convert(Uint8).Bytes(), idx([]byte(strings.Repeat("\x00\x01", count/2)), count)
	for _, images := range []string{idx(pixels, count, 50, 50), gzipped(idx(pixels, count, 50, 50))} {
		dir := files{"images.idx": images, "labels.idx": labels}.write(t)
		set := open(t, dir, Options{CacheMB: 1, EvalData: dir})
		for range 2 {
			assert.True(t, slices.Equal(counting(count*2500), all(t, set.Train, "image")))
		}
		assert.InDelta(t, 1<<20-1250, set.pool.Held(), 1250)
	}
}

func TestClosedAndCancelled(t *testing.T) {
	set := open(t, fixtures+"arrays/keras.npz", Options{})
	into := Batch{"image": Zeros(Uint8, 6, 5, 1), "label": Scalar(int32(0))}
	require.NoError(t, set.Train.Read(1, into))
	assert.Equal(t, []int32{1}, Values[int32](into["label"]))
	require.ErrorContains(t, set.Train.Read(12, into), "no example 12")
	require.NoError(t, set.Close())
	require.ErrorIs(t, set.Train.Read(1, into), store.ErrClosed)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Open(ctx, "", Options{})
	assert.ErrorIs(t, err, context.Canceled)
}
