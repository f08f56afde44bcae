package data

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var everyRow = Options{EvalSplit: -1}

func labelsIn(cells ...string) string {
	return "x\tlabel\n" + lines(len(cells), func(i int) string { return fmt.Sprintf("%d\t%s", i*i%7, cells[i]) })
}

func TestEveryFormOfSeveralLabelsGivesTheSame(t *testing.T) {
	sets := [][]string{{"a"}, {"b", "a"}, {"b"}, {}, {"c"}, {"a", "c", "b"}}
	want := []float32{1, 0, 0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1}
	each := func(open, separator, end, none string) (cells []string) {
		for _, set := range sets {
			if cells = append(cells, open+strings.Join(set, separator)+end); len(set) == 0 {
				cells[len(cells)-1] = none
			}
		}
		return cells
	}
	flags := func(format string) string {
		return lines(len(sets), func(i int) string { return fmt.Sprintf(format, i*i%7, want[3*i], want[3*i+1], want[3*i+2]) })
	}
	for name, form := range map[string]struct{ contents, label string }{
		"semicolons.tsv": {contents: labelsIn(each("", ";", "", "")...)},
		"bars.tsv":       {contents: labelsIn(each("", " | ", "", "NaN")...)},
		"commas.tsv":     {contents: labelsIn(each("", ", ", "", "")...)},
		"pandas.tsv":     {contents: labelsIn(each("['", "', '", "']", "[]")...)},
		"lists.jsonl":    {contents: `{"x": 1, "tags": ` + strings.Join(each(`["`, `", "`, `"]`, "[]"), "}\n"+`{"x": 2, "tags": `) + "}"},
		"vectors.jsonl":  {contents: flags(`{"x": %d, "labels": [%v, %v, %v]}`)},
		"columns.csv":    {"x,a,b,c\n" + flags("%d,%v,%v,%v"), "a,b,c"},
		"fast.txt":       {contents: strings.Join(each("__label__", " __label__", " some words", "other words"), "\n")},
	} {
		set := open(t, writeFile(t, name, form.contents), Options{EvalSplit: -1, Label: form.label})
		assert.Equal(t, "multilabel", set.Train.Schema().Task, name)
		assert.Equal(t, want, all(t, set.Train, "label"), name)
	}
}

func TestSeparatorsAreToldFromNamesAndNumbers(t *testing.T) {
	for _, c := range []struct {
		want  string
		cells []string
	}{
		{"classification", []string{"Portland, OR", "Salem, OR", "Austin, TX", "Dallas, TX"}},
		{"classification", []string{"very good", "good", "bad", "very bad"}},
		{"classification", []string{"tench, Tinca tinca", "goldfish", "hen"}},
		{"regression", []string{"3,5", "4", "4,5", "5", "3", "2,5", "2", "1", "1,5"}},
		{"regression", []string{"[0.5, 2]", "[1, 3]"}},
		{"multilabel", []string{"3", "1,3", "1", "7", "1,3,7"}},
		{"ask", []string{"1", "2", "3", "4", "5", "1,2", "1,3", "2,4", "1,5"}},
		{"ask", []string{"red|small", "red|large", "blue|small", "blue|large"}},
		{"ask", []string{"rust", "scab", "rot", "rust scab", "scab rot", "rust rot"}},
		{"ask", []string{"[3, 7]", "[1, 4]"}},
	} {
		set, err := Open(t.Context(), writeFile(t, "t.tsv", labelsIn(c.cells...)), everyRow)
		if c.want == "ask" {
			assert.ErrorContains(t, err, "give --task multilabel", c.cells)
			set = open(t, writeFile(t, "t.tsv", labelsIn(c.cells...)), Options{EvalSplit: -1, Task: "multilabel"})
			assert.NotRegexp(t, `[,| \[]`, strings.Join(set.Train.Schema().Classes, ""))
		} else if assert.NoError(t, err, c.cells) {
			assert.Equal(t, c.want, set.Train.Schema().Task, c.cells)
			assert.NoError(t, set.Close())
		}
	}
}

func TestATestSetMayJoinItsLabelsInAnotherWay(t *testing.T) {
	schema := open(t, writeFile(t, "t.tsv", labelsIn("sci fi", "war", "war;sci fi", "sci fi;war")), everyRow).Train.Schema()
	set := openEval(t, writeFile(t, "e.tsv", labelsIn("war|sci fi", "sci fi", `["war"]`)), schema)
	assert.Equal(t, []float32{1, 1, 1, 0, 0, 1}, all(t, set.Eval, "label"))
	_, err := OpenEval(t.Context(), writeFile(t, "e.tsv", labelsIn("war", "war;film noir")), schema, Options{})
	assert.ErrorContains(t, err, `e.tsv:3: class "film noir" is missing from the training set`)
}

func TestARareSpellingOfATagIsASlip(t *testing.T) {
	cells := append(slices.Repeat([]string{"war", "love", "war;love", "love;war"}, 5), "War.;love")
	set := open(t, writeFile(t, "t.tsv", labelsIn(cells...)), everyRow)
	assert.Equal(t, []string{"love", "war"}, set.Train.Schema().Classes)
	assert.Equal(t, []float32{1, 1}, all(t, set.Train, "label")[40:])
}

func TestSeveralNumbersMayHaveCommasInTheirNames(t *testing.T) {
	path := writeFile(t, "t.csv", "x,\"width, cm\",height\n1,2.5,3\n2,4,7\n4,1,9\n")
	set := open(t, path, Options{EvalSplit: -1, Label: "height,width, cm"})
	require.Equal(t, []string{"height", "width, cm"}, set.Train.Schema().ValueNames)
	assert.Equal(t, []float32{3, 2.5, 7, 4, 9, 1}, all(t, set.Train, "label"))
	assert.Len(t, set.Train.Schema().Columns, 1, "a label is no input")
	assert.Equal(t, []float32{2.5, 4, 1}, all(t, open(t, path, Options{EvalSplit: -1, Label: "width, cm"}).Train, "label"))
	_, err := Open(t.Context(), path, Options{Label: "height,depth"})
	assert.ErrorContains(t, err, `no column "depth"`)
}

func TestAColumnIsCopiedWithItsSpaces(t *testing.T) {
	schema := open(t, writeFile(t, "t.tsv", labelsIn("a", "b", "a")), everyRow).Train.Schema()
	for name, contents := range map[string]string{
		"new.csv":   "id,x\n a ,1\n\"  007\",2\n",
		"new.jsonl": `{"id": " a ", "x": 1}` + "\n" + `{"id": "  007", "x": 2}`,
	} {
		ids, err := openInputs(t, schema, writeFile(t, name, contents)).Column("id")
		require.NoError(t, err)
		assert.Equal(t, []string{" a ", "  007"}, ids, name)
	}
}
