package data

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const cleanTable = "size,town,weight,kind\n1.5,Köln,1200.25,été\n-2.5,Zürich,,hiver\n4,Köln,800.75,hiver\n1,Bern,1000.5,été\n"

func TestTablesAsPeopleSaveThem(t *testing.T) {
	encode := func(e encoding.Encoding, text string) string {
		out, err := e.NewEncoder().String(text)
		require.NoError(t, err)
		return out
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanTable) }
	for name, text := range map[string]string{
		"clean":              cleanTable,
		"gzip":               gzipped(cleanTable),
		"tabs":               replace(",", "\t"),
		"pipes":              replace(",", " | "),
		"semicolons":         replace(",", ";"),
		"decimal commas":     replace(",", ";", ".", ","),
		"grouped":            replace("1200.25", "1.200,25", "1000.5", "1\u00a0000,5", ",", ";", ".", ","),
		"quoted commas":      regexp.MustCompile(`(-?\d+)\.(\d+)`).ReplaceAllString(cleanTable, `"$1,$2"`),
		"formatted":          replace("1200.25", `"$1,200.25"`, "-2.5", "(2.5)", "1.5", "150%", "\n4,", "\n４,"),
		"all quoted":         regexp.MustCompile(`[^,\n]+`).ReplaceAllString(cleanTable, `"$0"`),
		"byte-order mark":    "\ufeff" + cleanTable,
		"UTF-16":             encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), replace(",", "\t", "\n", "\r\n")),
		"UTF-16BE":           encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), cleanTable),
		"Windows-1252":       encode(charmap.Windows1252, cleanTable),
		"decomposed":         replace("ö", "o\u0308", "é", "e\u0301"),
		"CR":                 replace("\n", "\r"),
		"no last newline":    strings.TrimSpace(cleanTable),
		"blank rows":         "\n" + replace("\n", "\n\n,,,\n"),
		"title":              "Survey of towns\n\n" + cleanTable,
		"padded title":       "Survey,2024,,\n,,,\n" + cleanTable,
		"title with commas":  "Towns, cities, and villages\n" + cleanTable,
		"sep line":           "sep=;\n" + replace(",", ";"),
		"trailing delimiter": replace("\n", ",\n"),
		"trailing in rows":   replace("kind\n", "kind\n", "\n", ",\n"),
		"repeated header":    replace("\n4,", "\nsize,town,weight,kind\n4,"),
		"NA":                 replace(",,", ",NA,"),
	} {
		t.Run(name, func(t *testing.T) {
			path := writeFile(t, "t.csv", text)
			train := open(t, path, Options{Label: "kind", EvalData: path}).Train
			assert.Equal(t, []string{"hiver", "été"}, train.Schema().Classes)
			assert.Equal(t, []float32{1, 0, 0, 1}, all(t, train, "label"))
			assert.Equal(t, []float32{
				1.5, 0, 1, 0, 1200.25, 0,
				-2.5, 0, 0, 1, 1000.5, 1,
				4, 0, 1, 0, 800.75, 0,
				1, 1, 0, 0, 1000.5, 0,
			}, all(t, train, "features"))
			assert.Equal(t, []float32{1, 0, 0, 0, 1000.5, 0}, train.Schema().Fields[0].Mean)
			assert.InDeltaSlice(t, []float32{2.318405, 1, 1, 1, 141.24458, 1}, train.Schema().Fields[0].Std, 1e-4)
		})
	}
}

func TestOnlyTheTrainingSplitIsFitted(t *testing.T) {
	dir := files{"train.csv": "x,c,label\n1,a,p\n3,b,q\n", "test.csv": "LABEL,c,x,extra\nq,z,1000,1\nq,b,,1\n"}.write(t)
	set := open(t, dir, Options{})
	assert.Equal(t, []float32{2, 0, 0}, set.Eval.Schema().Fields[0].Mean)
	assert.Equal(t, []float32{1000, 0, 0, 2, 0, 1}, all(t, set.Eval, "features"))
	assert.Equal(t, []float32{1, 1}, all(t, set.Eval, "label"))
	assert.Contains(t, notes(set), "did not see are ignored: c (1)")

	inputs := openInputs(t, set.Train.Schema(), writeFile(t, "new.csv", "c;x\n\na;2,5\n"), writeFile(t, "more.csv", "x,c\n7,b\n"))
	assert.Equal(t, []float32{2.5, 1, 0, 7, 0, 1}, all(t, inputs, "features"))
	assert.True(t, strings.HasSuffix(inputs.Name(0), "new.csv:3"))
	_, err := OpenInputs(t.Context(), []string{writeFile(t, "new.csv", "x,d\n1,a\n")}, set.Train.Schema(), Options{})
	assert.ErrorContains(t, err, "lacks columns of the training data: c")
}

func TestTaskIsGuessed(t *testing.T) {
	for _, c := range []struct {
		label   func(int) any
		task    string
		classes []string
	}{
		{func(i int) any { return []string{"10", "2.0", "-1"}[i%3] }, "", []string{"-1", "2", "10"}},
		{func(i int) any { return []string{"TRUE", "false"}[i%2] }, "", []string{"false", "true"}},
		{func(i int) any { return 1000 + 7*i }, "", nil},
		{func(i int) any { return float64(i%2) + 0.5 }, "", nil},
		{func(i int) any { return float64(i%2) + 0.5 }, "classification", []string{"0.5", "1.5"}},
		{func(i int) any { return i % 3 }, "regression", nil},
	} {
		text := "x,target\n" + lines(60, func(i int) string { return fmt.Sprint(i, ",", c.label(i)) })
		set := open(t, writeFile(t, "t.csv", text), Options{Task: c.task})
		assert.Equal(t, c.classes, set.Train.Schema().Classes)
		assert.Equal(t, c.task == "", strings.Contains(notes(set), "guessed"))
	}
}

func TestIdentifiersAreLeftOutAndSaidSo(t *testing.T) {
	path := writeFile(t, "t.csv", ",PassengerId,name,zip,age,label\n"+
		lines(60, func(i int) string {
			return fmt.Sprintf("%d,%d,n%d,%d,%d,%s", i, 99-i, i, i%2, i, []string{"Cat", "cat."}[i/30])
		}))
	set := open(t, path, Options{Categorical: []string{"zip"}, Ignore: []string{"age"}})
	assert.Equal(t, []Column{{Name: "zip", Categories: []string{"0", "1"}}}, set.Train.Schema().Columns)
	assert.Contains(t, notes(set), "column1, PassengerId, name")
	assert.Contains(t, notes(set), `"Cat" and "cat." look alike`)
}

func TestAmbiguousNumbersNeedAnOption(t *testing.T) {
	path := writeFile(t, "t.csv", "x;label\n1,250;a\n3;b\n")
	_, err := Open(t.Context(), path, Options{})
	require.ErrorContains(t, err, `t.csv:2: "1,250" in column "x" is ambiguous`)
	for mark, want := range map[string]float32{",": 1.25, ".": 1250} {
		assert.Equal(t, []float32{want, 3}, all(t, open(t, path, Options{Decimal: mark, EvalData: path}).Train, "features"))
	}
}

func TestLabelPlusPixels(t *testing.T) {
	row := func(i int) string {
		return strings.ReplaceAll(strings.Trim(fmt.Sprint(counting(6 * 784)[i*784:][:784]), "[]"), " ", ",")
	}
	header := strings.ReplaceAll(strings.TrimSpace(lines(784, func(i int) string { return fmt.Sprint("pixel", i) })), "\n", ",") + "\n"
	rows := lines(6, func(i int) string { return fmt.Sprint(i%3, ",", row(i)) })
	for _, text := range []string{"label," + header + rows, rows} {
		path := writeFile(t, "t.csv", text)
		train := open(t, path, Options{EvalData: path}).Train
		assert.Equal(t, []int{28, 28, 1}, train.Schema().Fields[0].Shape)
		assert.True(t, train.Schema().NoFlip)
		assert.Equal(t, counting(6*784), all(t, train, "image"))
		assert.Equal(t, twelveLabels[:6], all(t, train, "label"))
		for _, unlabelled := range []string{header + lines(2, row), lines(2, row), text} {
			assert.Equal(t, counting(2*784),
				all(t, openInputs(t, train.Schema(), writeFile(t, "new.csv", unlabelled)), "image")[:2*784])
		}
	}
	_, err := Open(t.Context(), writeFile(t, "t.csv", "label,"+header+strings.Replace(rows, ",100,", ",256,", 1)), Options{})
	assert.ErrorContains(t, err, `t.csv:2: "256" in column "pixel100" is not a pixel`)
}

func TestMixedCodesAreTextButOneWordAmongNumbersIsAMistake(t *testing.T) {
	tickets := func(text func(i int) string) string {
		return writeFile(t, "t.csv", "ticket,age,label\n"+lines(60, func(i int) string {
			return fmt.Sprint([]any{text(i), 100 + i, 200 + i, 300 + i}[i%4], ",", i%9, ",", i%2)
		}))
	}
	set := open(t, tickets(func(i int) string { return fmt.Sprint("A/5 ", i) }), Options{})
	assert.Equal(t, 60, set.Train.Len()+set.Eval.Len())
	assert.Contains(t, notes(set), "free text (--categorical or --text keeps them): ticket")
	_, err := Open(t.Context(), tickets(func(int) string { return "unknown" }), Options{})
	assert.ErrorContains(t, err, `t.csv:2: "unknown" in column "ticket" is not a number`)
}

func TestRowNumbersAreNotFeatures(t *testing.T) {
	rows := lines(40, func(i int) string { return fmt.Sprint(i+1, ",", i%3, ",", i/20) })
	for name, columns := range map[string]int{
		"RowNumber": 1, "S.No": 1, "Sr. No.": 1, "Serial No.": 1, "No": 1, "#": 1, "Unnamed: 0.1": 1, "rownames": 1, "rowid": 1,
		"year": 2, "piano": 2,
	} {
		assert.Len(t, open(t, writeFile(t, "t.csv", name+",x,label\n"+rows), Options{}).Train.Schema().Columns, columns, name)
	}
}

func TestWholeDollarsAreNotAmbiguous(t *testing.T) {
	path := writeFile(t, "t.csv", "x,label\n\"$100,000\",a\n\"-£1,250\",b\n")
	assert.Equal(t, []float32{100000, -1250}, all(t, open(t, path, Options{EvalData: path}).Train, "features"))
	_, err := Open(t.Context(), writeFile(t, "t.csv", "x;label\n1,659 €;a\n2;b\n"), Options{})
	assert.ErrorContains(t, err, "is ambiguous")
}

func TestTableCategoriesIgnoreTheKindOfSpace(t *testing.T) {
	path := writeFile(t, "t.csv", "town,label\nNew York,a\nNew\u00a0York,b\n")
	assert.Equal(t, []string{"New York"}, open(t, path, Options{EvalData: path}).Train.Schema().Columns[0].Categories)
}

func TestTablesOfOtherShapesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"x\x00,\x00y\x00\n\x00":          "UTF-16 without a byte-order mark",
		"x label\n1 a\n2 b\n":            "has only one column",
		"x\tlabel\nr1\t1\ta\nr2\t2\tb\n": "as R writes them",
	} {
		_, err := Open(t.Context(), writeFile(t, "t.txt", text), Options{})
		assert.ErrorContains(t, err, want)
	}
}
