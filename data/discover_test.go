package data

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSplitFoldersAsTheyAreDownloaded(t *testing.T) {
	for train, test := range map[string]string{
		"seg_train/seg_train": "seg_test/seg_test", "fruit_train": "fruit_test", "train2017": "val2017",
		"Training Pictures": "Test Pictures",
	} {
		dir := files{
			train + "/a/1.png": flatPNG(1, 1, 1), train + "/b/1.png": flatPNG(1, 1, 2), test + "/b/1.png": flatPNG(1, 1, 3),
		}.write(t)
		set := open(t, dir, Options{})
		assert.Equal(t, []string{"a", "b"}, set.Train.Schema().Classes, train)
		assert.Equal(t, []float32{1, 2}, all(t, set.Train, "image"), train)
		assert.Equal(t, []float32{3}, all(t, set.Eval, "image"), train)
	}
}

func TestUnusedImagesAndSplitsAreReported(t *testing.T) {
	image := flatPNG(1, 1, 1)
	_, err := Open(t.Context(), files{"images/1.png": image, "labels.csv": "age,label\n1,a\n2,b\n3,a\n"}.write(t), Options{})
	assert.ErrorContains(t, err, "no column names the photos")
	set := open(t, files{"a/train/1.png": image, "a/test/1.png": image, "b/train/1.png": image, "b/test/1.png": image}.write(t),
		Options{})
	assert.Contains(t, notes(set), "splits inside a class's folder are pooled")
}

func TestHeadlines(t *testing.T) {
	assert.Equal(t, []string{"Embedded sample of Fashion-MNIST: 6,000 training and 1,000 test images"}, open(t, "", Options{}).Notes)
	dir := files{"train.csv": "x,label\n1,a\n2,b\n3,a\n", "test.csv": "x,z\n1,2\n"}.write(t)
	set := openEval(t, dir, open(t, dir, Options{}).Train.Schema())
	assert.Contains(t, set.Notes[0], "3 examples (the training split)")
	assert.NotContains(t, notes(set), "its columns are")
}

func TestMistakesInNamingTheDataGetTheirOwnMessage(t *testing.T) {
	dir := files{"xy/X_train.csv": "x\n1\n2\n", "xy/y_train.csv": "label\na\nb\n", "t/t.csv": "x,label\n1,a\n2,b\n"}.write(t)
	for source, want := range map[string]string{
		"xy": "y_train.csv seems to hold the labels of", "*": "matches the folder", "t": `class "a" is not among --class-names`,
	} {
		_, err := Open(t.Context(), dir+"/"+source, Options{Classes: []string{"p", "q"}})
		assert.ErrorContains(t, err, want)
	}
}
