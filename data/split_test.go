package data

import (
	"fmt"
	"image"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

func TestCopiesAndGroupsStayOnOneSideOfEveryFold(t *testing.T) {
	path := writeFile(t, "t.csv", "id,a,b,shop,label\n"+lines(300, func(i int) string {
		return fmt.Sprintf("%d,%d.5,%d.25,s%d,%d", i, i%100, i%100*7%31, i%100/5, i%100%2)
	}))
	for splitBy, groupOf := range map[string]func(int) int{"": func(i int) int { return i % 100 }, "shop": func(i int) int { return i % 100 / 5 }} {
		set, tested := open(t, path, Options{Folds: 4, SplitBy: splitBy}), map[int]int{}
		require.Len(t, set.Folds, 4)
		for _, fold := range set.Folds {
			assert.Len(t, fold.Test, 75)
			assert.Len(t, fold.Train, 225)
			for _, example := range fold.Test {
				tested[example]++
				assert.False(t, slices.ContainsFunc(fold.Train, func(other int) bool { return groupOf(other) == groupOf(example) }))
			}
		}
		assert.Len(t, tested, 300)
	}
}

func TestRowsThatAreEqualByChanceAreNoCopies(t *testing.T) {
	path := writeFile(t, "t.csv", "a,b,label\n"+lines(1000, func(i int) string { return fmt.Sprintf("a%d,b%d,%d", i%7, i%11, i%7%2) }))
	set := open(t, path, Options{})
	assert.Nil(t, set.Groups)
	assert.Equal(t, 100, set.Eval.Len())
}

func TestATestSetLosesWhatTrainingHasToo(t *testing.T) {
	rows := func(from, count int) string {
		return "x,z,label\n" + lines(count, func(i int) string { return fmt.Sprintf("%d.5,%d.1,%d", from+i, (from+i)*3%17, (from+i)%2) })
	}
	set := open(t, writeFile(t, "a.csv", rows(0, 40)), Options{EvalData: writeFile(t, "b.csv", rows(37, 10))})
	assert.Equal(t, 7, set.Eval.Len())
	assert.Contains(t, notes(set), "warning: 3 of the 10 test examples are in the training set too")

	dir := t.TempDir()
	for i := range 30 {
		img := image.NewGray(image.Rect(0, 0, 2, 2))
		img.Pix[0] = uint8(min(i, 24) + max(i-24, 0)*3%23 - max(min(i-24, 1), 0)*24) // the last five repeat earlier ones
		name := filepath.Join(dir, []string{"train", "test"}[i/20], fmt.Sprint(img.Pix[0]%2), fmt.Sprint(i, ".png"))
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o777))
		require.NoError(t, os.WriteFile(name, encodedPNG(t, img), 0o666))
	}
	assert.Equal(t, 5, open(t, dir, Options{}).Eval.Len())
}

func TestFoldsByTimeTrainOnlyOnEarlierRows(t *testing.T) {
	path := writeFile(t, "t.csv", "born,day,y\n"+lines(100, func(i int) string {
		return fmt.Sprintf("%d-03-04,%s,%d.5", 1900+i, time.Date(2024, 1, 100-i, 0, 0, 0, 0, time.UTC).Format(time.DateOnly), i%7)
	}))
	set := open(t, path, Options{FoldsUpTo: 100})
	require.Len(t, set.Folds, 5)
	for _, fold := range set.Folds {
		assert.Len(t, fold.Test, 8)
		assert.Equal(t, slices.Max(fold.Test)+1, slices.Min(fold.Train), "the file has the latest row first")
	}
	assert.Len(t, open(t, path, Options{FoldsUpTo: 99}).Folds, 1)
	assert.Equal(t, "t.csv:11", filepath.Base(Name(open(t, path, Options{}).Eval, 9)))
}

func TestAColumnThatRestatesTheLabelIsLeftOutUnlessItIsKeptOrAlone(t *testing.T) {
	path := writeFile(t, "t.csv", "x,active,detail,label\n"+lines(200, func(i int) string {
		return fmt.Sprintf("%d,%s,d%d,%s", i*7%13, []string{"no", "yes"}[i%2], i%6, []string{"left", "stayed"}[i%2])
	}))
	names := func(options Options) []string {
		return tensor.ColumnNames(open(t, path, options).Train.Schema().Columns)
	}
	assert.Equal(t, []string{"x", "detail"}, names(Options{}))
	assert.Regexp(t, "only restate the label: active;.*\n.*nearly decides the label: detail;", notes(open(t, path, Options{})))
	assert.Equal(t, []string{"x", "active", "detail"}, names(Options{Include: []string{"active"}}))
	assert.Equal(t, []string{"active"}, names(Options{Ignore: []string{"x", "detail"}}))
}

func TestATextThatSeveralGroupsShareIsNotTested(t *testing.T) {
	// Each user has three texts of their own, and one that all have.
	text := func(i int) int { return i * min(i%4, 1) }
	path := writeFile(t, "t.csv", "user,text,label\n"+lines(80, func(i int) string {
		return fmt.Sprintf("u%d,this is the message with the number %d,%d", i/4, text(i), text(i)%2)
	}))
	options := Options{SplitBy: "user", Text: []string{"text"}, Folds: 4}
	set := open(t, path, options)
	require.Len(t, set.Folds, 4)
	for _, fold := range set.Folds {
		assert.Len(t, fold.Test, 15)
		assert.False(t, slices.ContainsFunc(fold.Test, func(i int) bool { return text(i) == 0 }))
	}
	assert.Contains(t, notes(set), "the score leaves out 20 held-out rows")
	options.Folds = 1
	set = open(t, path, options)
	assert.Equal(t, 6, set.Eval.Len())
	assert.Len(t, set.Groups, 6)
}
