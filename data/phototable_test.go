package data

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withPhotos adds six photos of one pixel to each folder. Their shades count up, from 100 in the second folder.
func withPhotos(f files, folders ...string) files {
	for place, folder := range folders {
		for i := range 6 {
			f[fmt.Sprintf("%s/%d.png", folder, i)] = flatPNG(1, 1, uint8(100*place+i))
		}
	}
	return f
}

func listing(cell string) string {
	return "photo,who,label\n" + lines(6, func(i int) string { return fmt.Sprintf(cell+",p%d,%c", 5-i, i/2, "ab"[i%2]) })
}

func TestATableFindsItsPhotos(t *testing.T) {
	for _, cell := range []string{"%d", "%d.png", "train_images/%d.png", `C:\kaggle\train_images\%d.png`, "/elsewhere/%d.png"} {
		dir := withPhotos(files{"train.csv": listing(cell), "test.csv": "photo\n1\n2\n", "sample_submission.csv": "photo,label\n1,a\n"},
			"train_images", "test_images").write(t)
		for _, source := range []string{dir, filepath.Join(dir, "train.csv")} {
			set := open(t, source, everyRow)
			require.Equal(t, []float32{5, 4, 3, 2, 1, 0}, all(t, set.Train, "image"), cell)
			assert.Equal(t, []float32{0, 1, 0, 1, 0, 1}, all(t, set.Train, "label"))
			inputs := openInputs(t, set.Train.Schema(), filepath.Join(dir, "test.csv"))
			assert.Equal(t, []float32{101, 102}, all(t, inputs, "image"))
			ids, err := inputs.Column("photo")
			require.NoError(t, err)
			assert.Equal(t, []string{"1", "2"}, ids)
		}
	}
}

func TestPhotosAreHeldOutByAColumnOfTheirTable(t *testing.T) {
	set := open(t, withPhotos(files{"t.csv": listing("%d.png")}, "images").write(t), Options{SplitBy: "who", EvalSplit: 0.3})
	shades := all(t, set.Eval, "image")
	require.Len(t, shades, 2)
	assert.Equal(t, int(shades[0])/2, int(shades[1])/2)
}

func TestPhotosInsideParquet(t *testing.T) {
	type image struct {
		Bytes []byte `parquet:"bytes"`
		Path  string `parquet:"path"`
	}
	type row struct {
		Image  image    `parquet:"image"`
		Labels []string `parquet:"labels,list"`
	}
	var file bytes.Buffer
	require.NoError(t, parquet.Write(&file, []row{
		{image{[]byte(flatPNG(1, 1, 7)), "a.png"}, []string{"x", "y"}}, {image{[]byte(flatPNG(1, 1, 9)), "b.png"}, []string{"y"}},
	}))
	set := open(t, writeFile(t, "t.parquet", file.String()), everyRow)
	assert.Equal(t, []float32{7, 9}, all(t, set.Train, "image"))
	assert.Equal(t, []float32{1, 1, 0, 1}, all(t, set.Train, "label"))
}

func TestATableReachesNoPhotoOutsideItsFolder(t *testing.T) {
	outside := withPhotos(files{}, "private").write(t)
	for _, cell := range []string{"../private/%d.png", filepath.Join(outside, "private/%d.png")} {
		dir := withPhotos(files{"set/t.csv": listing(cell)}, "private").write(t)
		_, err := Open(t.Context(), filepath.Join(dir, "set/t.csv"), everyRow)
		assert.ErrorContains(t, err, "name their folder with --images")
		set := open(t, filepath.Join(dir, "set/t.csv"), Options{EvalSplit: -1, Images: filepath.Join(dir, "private")})
		assert.Equal(t, []float32{5, 4, 3, 2, 1, 0}, all(t, set.Train, "image"))
	}
}

func TestPhotosAreNeverDroppedOrMistaken(t *testing.T) {
	missing := withPhotos(files{"train.csv": listing("%d")}, "train", "test")
	delete(missing, "train/4.png")
	assert.Equal(t, []float32{5, 3, 2, 1, 0}, all(t, open(t, missing.write(t), Options{EvalSplit: -1, SkipBad: true}).Train, "image"))
	for want, f := range map[string]files{
		`train.csv:3: there is no photo "4"`: missing,
		"no column names the photos":         withPhotos(files{"t.csv": listing("row%d")}, "images"),
		"name the right folder":              withPhotos(files{"t.csv": listing("%d")}, "images_1", "images_2"),
		"give each photo one row":            withPhotos(files{"t.csv": listing("%d.png") + "5.png,p0,b\n"}, "images"),
		"holds masks":                        withPhotos(files{}, "images", "masks"),
		"holds YOLO boxes":                   withPhotos(files{"labels/train/0.txt": "0 0.5 0.5 0.1 0.2\n"}, "images/train"),
		"holds COCO annotations":             withPhotos(files{"train/a.json": `{"images": [{"id": 1, "file_name": "0.png"}]}`}, "train", "valid"),
		"holds Pascal VOC boxes":             withPhotos(files{"Annotations/0.xml": "<annotation><object><bndbox>"}, "JPEGImages"),
		"holds boxes":                        withPhotos(files{"t.csv": "filename,class,xmin\n0.png,a,1\n1.png,b,2\n"}, "images"),
		"for tagging each word":              {"t.jsonl": `{"text": "a b c", "tags": ["O", "O", "B-PER"]}`},
	} {
		_, err := Open(t.Context(), f.write(t), everyRow)
		assert.ErrorContains(t, err, want)
	}
}

func TestFoldersOfClassesNeedNoTable(t *testing.T) {
	set := open(t, withPhotos(files{"about.csv": "a,b\n1,2\n"}, "mask", "no_mask").write(t), everyRow)
	assert.Equal(t, []string{"mask", "no_mask"}, set.Train.Schema().Classes)
}
