package data

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/download"
	"github.com/graphtrain/graphtrain/internal/record"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
)

func TestABadExampleIsNamedOrSkippedAndCounted(t *testing.T) {
	tftest.Load(t)
	good := flatPNG(4, 4, 9)
	folders := func(name, contents string) files {
		return files{"train/a/1.png": good, "train/b/1.png": good, "train/b/2.png": good, "test/a/1.png": good, name: contents}
	}
	table := func(row string) files { return files{"t.csv": "x,label\n1,0\n2,1\n" + row + "\n3,0\n4,1\n"} }
	arrays := func(x float32, y int64) files {
		return files{"x.npy": npy(Of([]float32{1, 2, x, 3, 4}, 5, 1)), "y.npy": npy(Of([]int64{0, 1, y, 0, 1}))}
	}
	two := imageRecord(t, good, 0) + imageRecord(t, good, 1)
	records := func(rest string) files { return files{"r.tfrecord": two + rest} }
	for want, tree := range map[string]files{
		"b/3.png: the PNG image is cut short":                       folders("train/b/3.png", good[:20]),
		"b/4.png: the PNG image is damaged":                         folders("train/b/4.png", good[:45]+"xx"+good[47:]),
		"b/5.jpg: the JPEG image is cut short":                      folders("train/b/5.jpg", fixture(t, "images/colour.jpg")[:650]),
		"b/6.jpg: not a JPEG":                                       folders("train/b/6.jpg", "<html>"),
		`b/\x1b[2J.png": not a JPEG`:                                folders("train/b/\x1b[2J.png", ""),
		`c/1.png: class "c" is missing from the training set`:       folders("test/c/1.png", good),
		"t.csv:4: the row has 3 cells, but the table has 2 columns": table("1,5,0"),
		"t.csv:4: the row has 1 cells":                              table("7"),
		`t.csv:4: "inf" in column "x" is not a finite`:              table("inf,0"),
		`t.csv:4: "1e39" in column "x" is not a finite`:             table("1e39,0"),
		`t.csv:4: "abc" in column "x" is not a number`:              table("abc,0"),
		`t.csv:4: the label, "label", is empty`:                     table("5,"),
		`t.csv:4: label "inf" is not a finite number`:               table("5,inf"),
		"x.npy[2]: value 0 is +Inf":                                 arrays(float32(math.Inf(1)), 0),
		"y.npy, label -1 is out of range":                           arrays(0, -1),
		"do not match their checksum": records(strings.Replace(imageRecord(t, good, 0),
			"IDAT", "XDAT", 1) + two),
		"r.tfrecord: record 5: the file ends inside a record": records(two + two[:30]),
		"r.tfrecord: record 3: not a tf.Example":              records(string(record.Append(nil, []byte("hello"))) + two),
		"r.tfrecord: record 3: not a JPEG":                    records(imageRecord(t, "hello", 0) + two),
		"b.bin[2]: label 10 is out of range":                  {"b.bin": cifarBatch("\x00", "\x01", "\x0a", "\x00", "\x01")},
		"test-labels.idx, label 2 is out of range": {
			"train-images.idx": idx(make([]byte, 3), 3, 1, 1), "train-labels.idx": idx([]byte{0, 1, 1}, 3),
			"test-images.idx": idx(make([]byte, 2), 2, 1, 1), "test-labels.idx": idx([]byte{2, 0}, 2),
		},
	} {
		t.Run(want, func(t *testing.T) {
			dir := tree.write(t)
			_, err := Open(t.Context(), dir, Options{})
			require.ErrorContains(t, err, want)
			set := open(t, dir, Options{SkipBad: true})
			assert.Contains(t, notes(set), "skipped 1 bad example\n")
			assert.NotContains(t, notes(set), "\x1b")
			assert.Len(t, append(all(t, set.Train, "label"), all(t, set.Eval, "label")...), 4)
		})
	}
}

func TestAStrayLabelIsOutOfRangeButSparseLabelsAreClasses(t *testing.T) {
	tree := func(labels string) string {
		return files{"images.idx": idx(make([]byte, len(labels)), len(labels), 1, 1),
			"labels.idx": idx([]byte(labels), len(labels))}.write(t)
	}
	_, err := Open(t.Context(), tree(strings.Repeat("\x00\x01\x02", 10)+"\xc8"), Options{})
	require.ErrorContains(t, err, "label 200 is out of range")
	assert.Equal(t, []string{"5", "90"}, open(t, tree(strings.Repeat("\x05\x5a", 10)), Options{}).Train.Schema().Classes)
	assert.Equal(t, []string{"0", "1", "2"}, open(t, tree(strings.Repeat("\x01\x02", 10)), Options{}).Train.Schema().Classes)
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	labels, images, archive := idx([]byte{0, 1}, 2), idx([]byte("abcdefgh"), 2, 2, 2), fixture(t, "arrays/keras.npz")
	for want, tree := range map[string]files{
		"no data found":                        {"README": "hello"},
		"images have no labels":                {"1.png": flatPNG(2, 2, 1)},
		"train: the images have no labels":     {"train/1.png": flatPNG(2, 2, 1), "test1/2.png": flatPNG(2, 2, 1)},
		"needs two classes":                    {"a/1.png": flatPNG(2, 2, 1)},
		"too few examples (2)":                 {"images.idx": images, "labels.idx": labels},
		"no labels beside images.idx":          {"images.idx": images},
		"has 2 examples, but":                  {"images.idx": images, "labels.idx": idx([]byte{0}, 1)},
		"the file holds 7":                     {"images.idx": images[:len(images)-1], "labels.idx": labels},
		"holds more than the 8 bytes":          {"images.idx.gz": gzipped(images + "x"), "labels.idx": labels},
		"compressed data ends early":           {"images.idx.gz": strings.TrimRight(gzipped(images), "\x00"), "labels.idx": labels},
		"not an IDX file":                      {"images.idx": "<html>", "labels.idx": labels},
		"the data set is empty":                {"images.idx": idx(nil, 0, 2, 2), "labels.idx": idx(nil, 0)},
		"pickled Python objects":               {"x.npy": fixture(t, "arrays/objects.npy"), "y.npy": ""},
		"structured arrays":                    {"x.npy": fixture(t, "arrays/structured.npy"), "y.npy": ""},
		"archive is cut short":                 {"a.npz": archive[:len(archive)/2]},
		"checksum error":                       {"a.npz": strings.Replace(archive, "ABCD", "abcd", 1)},
		"whole number of CIFAR-10":             {"data_batch_1.bin": cifarBatch("\x00")[1:]},
		"holds both":                           {"a.npz": archive, "b.bin": ""},
		"t.csv: the file is empty":             {"t.csv": "\n\n"},
		"which column to predict":              {"t.csv": "a,b\n1,2\n"},
		`both named "a"`:                       {"t.csv": "a,a,label\n1,2,3\n"},
		"line 3 opens a quote":                 {"t.csv": "a,label\n1,x\n2,\"y\n3,x\n4,y\n"},
		"more than 16 MiB":                     {"t.csv": "a,label\n1,x\n" + strings.Repeat("z", 17<<20)},
		"more than 200000 columns":             {"t.csv": strings.Repeat("1,", 200_001)},
		"line 2 holds a zero byte":             {"t.csv.gz": gzipped("a,label\n" + strings.Repeat("\x00", 1<<20))},
		"t.csv: the Parquet file is cut short": {"t.csv": "PAR1\x15\x04"},
		"no columns to learn from":             {"t.csv": "label\na\nb\n"},
		"but the training data has [2]": {"x_train.npy": npy(Zeros(Float32, 2, 2)), "x_test.npy": npy(Zeros(Float32, 2, 3)),
			"y_train.npy": npy(Of([]int64{0, 1})), "y_test.npy": npy(Of([]int64{0, 1}))},
	} {
		_, err := Open(t.Context(), tree.write(t), Options{})
		assert.ErrorContains(t, err, want)
	}
	_, err := Open(t.Context(), "cifar-10", Options{})
	assert.EqualError(t, err, "cifar-10: no such file or directory, and not one of cifar10, fashion-mnist, mnist")
}

func TestPipesAndLinkLoopsDoNotHang(t *testing.T) {
	dir := files{"a/1.png": flatPNG(2, 2, 1), "b/1.png": flatPNG(2, 2, 1)}.write(t)
	require.NoError(t, syscall.Mkfifo(dir+"/a/pipe.png", 0o644))
	_, err := Open(t.Context(), dir, Options{})
	require.ErrorContains(t, err, "pipe.png: not a regular file")
	require.NoError(t, os.Symlink("..", dir+"/b/up"))
	_, err = Open(t.Context(), dir, Options{})
	assert.ErrorContains(t, err, "b/up: this link leads back")
}

// boastfulFiles have headers that claim hundreds of megabytes, or far more, by the message that they should get.
func boastfulFiles(t *testing.T) map[string]files {
	patch := func(name string, at int, with string) files {
		file := []byte(fixture(t, "images/"+name))
		copy(file[at:], with)
		if strings.HasSuffix(name, ".png") {
			binary.BigEndian.PutUint32(file[29:], crc32.ChecksumIEEE(file[12:29]))
		}
		return files{"a/" + name: string(file), "b/" + name: string(file)}
	}
	frame := func(length uint64) string {
		header := binary.LittleEndian.AppendUint64(nil, length)
		return string(binary.LittleEndian.AppendUint32(header, record.Checksum(header))) + "abc"
	}
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range []string{"x.npy", "y.npy"} {
		member, err := w.Create(name)
		require.NoError(t, err)
		_, err = member.Write([]byte(npyHeader("<f4", "1000000,1000")))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	incompressible := fixture(t, "../../third_party/fashionmnist/train-images-idx3-ubyte.gz")
	const big, little = "\x00\x00\x3e\x80", "\x80\x3e\x00\x00" // 16,000
	tiff := fixture(t, "images/colour.tiff")
	tiff = strings.NewReplacer("\x01\x00\x00\x00\x18\x00\x00\x00", "\x01\x00\x00\x00"+little, "\x01\x00\x00\x00\x10\x00\x00\x00",
		"\x01\x00\x00\x00"+little).Replace(tiff)
	return map[string]files{
		"claims 1568000000000 bytes":   {"x.idx": idx(nil, 2e9, 28, 28), "y.idx": ""},
		"compressed bytes can hold":    {"x.idx.gz": gzipped(idx(nil, 1e6, 28, 28)), "y.idx": ""},
		"unpacks to more than":         {"x.idx.gz": gzipped(idx([]byte(incompressible), 2e6, 28, 28)), "y.idx": ""},
		"the limit is 256 MiB each":    {"x.npy": npyHeader("<f8", "2,4294967296,4294967296"), "y.npy": ""},
		"4294967295 bytes long":        {"x.npy": "\x93NUMPY\x02\x00\xff\xff\xff\xff", "y.npy": ""},
		"x: the header claims 4000000": {"a.npz": archive.String()},
		"the limit is 256 MiB;":        {"a.tfrecord": frame(1 << 40)},
		"a.tfrecord: record 1":         {"a.tfrecord": frame(255 << 20)},
		"a.tfrecord.gz: record 1":      {"a.tfrecord.gz": gzipped(frame(255 << 20))},
		"PNG header claims":            patch("colour.png", 16, big+big),
		"the limit is 268435456":       patch("grey.png", 16, "\x00\x01\x00\x00\x00\x01\x00\x00"),
		"BMP header claims":            patch("colour.bmp", 18, little+little),
		"GIF header claims":            patch("colour.gif", 6, little[:2]+little[:2]),
		"WebP header claims":           patch("lossless.webp", 21, "\xff\xff\xff\x0f"),
		"JPEG header claims": patch("colour.jpg",
			strings.Index(fixture(t, "images/colour.jpg"), "\xff\xc0")+5, big[2:]+big[2:]),
		"TIFF header claims": {"a/1.tiff": tiff, "b/1.tiff": tiff},
	}
}

func TestBoastfulHeadersAreRefusedUnderAMemoryCap(t *testing.T) {
	const marker = "GRAPHTRAIN_TEST_CAPPED"
	if os.Getenv(marker) == "" {
		self, err := os.Executable()
		require.NoError(t, err)
		// The race detector maps memory of its own, so it gets only the count of allocations below.
		limit := map[bool]string{false: "ulimit -d 200000 && ", true: ""}[raceDetector]
		child := exec.CommandContext(t.Context(), "sh", "-c", limit+`exec "$0" -test.v -test.run="^$1$"`, self, t.Name())
		child.Env = append(os.Environ(), marker+"=1", "GOMAXPROCS=2")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "--- PASS: "+t.Name())
		return
	}
	for want, tree := range boastfulFiles(t) {
		dir := tree.write(t)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Open(t.Context(), dir, Options{})
		runtime.ReadMemStats(&after)
		assert.ErrorContains(t, err, want)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8<<20), want)
	}
}

// FuzzOpen goes through everything above the parsers too: whatever opens must then read without an error.
func FuzzOpen(f *testing.F) {
	tftest.Load(f)
	f.Setenv(download.CacheEnvVar, f.TempDir())
	for _, name := range []string{"arrays/keras.npz", "arrays/floats.npz", "tfrecord/raw.tfrecord.gz",
		"tfrecord/sharded/train-00000-of-00002"} {
		f.Add([]byte(fixture(f, name)))
	}
	f.Add([]byte(strings.Replace(cleanTable, "kind", "label", 1)))
	f.Add([]byte("Title\nid;pixel0;pixel1;pixel2;pixel3;y\n1;2;3;4;5;1,5\n1;2;3;4;5;2\n"))
	f.Add([]byte("# a b\n1\tAnn\tB-PER\t-\n2\tleft\tO\t-\n\n1\tNo\tO\t-\n"))
	f.Add([]byte(`{"text": "Ann left", "spans": [[0, 3, "PER"]]}`))
	f.Add([]byte("a,b\n" + `"` + strings.Repeat("\n", 9) + strings.Repeat(",", 9) + `",1` + "\n"))
	f.Add([]byte(tarball(f, cifar10Files())))
	path := filepath.Join(f.TempDir(), "input")
	f.Fuzz(func(t *testing.T, contents []byte) {
		require.NoError(t, os.WriteFile(path, contents, 0o644))
		set, err := Open(t.Context(), path, Options{SkipBad: true, CacheMB: 4})
		if err != nil {
			return
		}
		defer set.Close()
		for _, source := range []Source{set.Train, set.Eval} {
			if source == nil { // the test set may have held only copies of training examples
				continue
			}
			if labels := all(t, source, "label"); source.Schema().Task != "tagging" { // which has a label for each token
				assert.Len(t, labels, source.Len())
			}
		}
	})
}

func TestDamageInsideAJPEGIsNamed(t *testing.T) {
	tftest.Load(t)
	good := fixture(t, "images/colour.jpg")
	dir := files{"a/1.jpg": good, "a/2.jpg": good, "b/1.jpg": good, "b/holed.jpg": good[:len(good)-40] + good[len(good)-2:]}.write(t)
	_, err := Open(t.Context(), dir, Options{})
	require.ErrorContains(t, err, "holed.jpg: the JPEG image is damaged")
	set := open(t, dir, Options{SkipBad: true})
	assert.Equal(t, 3, set.Train.Len()+set.Eval.Len())

	require.NoError(t, os.Truncate(filepath.Join(dir, "a", "1.jpg"), 65<<20)) // too much to check on opening
	later := openEval(t, dir, set.Train.Schema()).Eval
	image, _ := later.Schema().Field("image")
	into := Batch{"image": Zeros(image.DType, image.Shape...), "label": Zeros(Int32)}
	require.NoError(t, later.Read(2, into))
	for range 2 {
		require.ErrorContains(t, later.Read(3, into), "holed.jpg: the JPEG image is damaged")
	}
}

func TestSignsAreTwoClasses(t *testing.T) {
	dir := files{"x.npy": npy(Of([]float32{1, 2, 3}, 3, 1)), "y.npy": npy(Of([]int64{1, -1, 1}))}.write(t)
	train := open(t, dir, Options{EvalData: dir}).Train
	assert.Equal(t, []string{"-1", "1"}, train.Schema().Classes)
	assert.Equal(t, []float32{1, 0, 1}, all(t, train, "label"))
}
