package data

import (
	"archive/zip"
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// assertSameTable holds that a source gives what a CSV file does.
func assertSameTable(t *testing.T, csv, source string, options Options) {
	t.Helper()
	want, got := whole(t, writeFile(t, "t.csv", csv), Options{}).Train, whole(t, source, options).Train
	assert.Equal(t, want.Schema(), got.Schema())
	assert.Equal(t, all(t, want, "features"), all(t, got, "features"))
	assert.Equal(t, all(t, want, "label"), all(t, got, "label"))
}

func cellsOf(t *testing.T, like Schema, path, column string) []string {
	t.Helper()
	cells, err := openInputs(t, like, path).Column(column)
	require.NoError(t, err)
	return cells
}

// workbookAsCSV is the table of testdata/data/generate_workbooks.py.
const workbookAsCSV = `town,area,share,zip,listed,seen,opens,garden,double,label
Bern,1234.567,0.125,02134,2024-02-01,2024-01-31 17:30,09:15,true,2469.134,a
Bern,1.234,0.5,10001,2024-03-02,2024-02-01 08:00,23:59,false,2.468,b
Graz,,1,00501,1999-12-31,,12:00,true,0.625,a
`

func TestAWorkbookGivesWhatCSVGives(t *testing.T) {
	homes := fixture(t, "workbooks/homes.xlsx")
	assertSameTable(t, workbookAsCSV, writeFile(t, "no-extension", homes), Options{})
	assertSameTable(t, workbookAsCSV, files{"homes.xlsx": homes, "~$homes.xlsx": "lock"}.write(t), Options{})
	assertSameTable(t, "x,label\n1,a\n2,b\n", files{"about.xlsx": homes, "t.csv": "x,label\n1,a\n2,b\n"}.write(t), Options{})

	two := fixtures + "workbooks/two-sheets.xlsx"
	_, err := Open(t.Context(), two, Options{})
	require.ErrorContains(t, err, "say which sheet to read with --sheet; the sheets are Homes, Notes")
	assertSameTable(t, workbookAsCSV, two, Options{Sheet: "homes"})

	inputs := openInputs(t, whole(t, two, Options{Sheet: "Homes"}).Train.Schema(), fixtures+"workbooks/homes.xlsx")
	require.Equal(t, 4, inputs.Len(), "with the empty row")
	assert.Equal(t, "homes.xlsx:7", filepath.Base(inputs.Name(3)))
}

func TestBadWorkbooksNameTheCause(t *testing.T) {
	var bomb bytes.Buffer
	archive := zip.NewWriter(&bomb)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "xl/sharedStrings.xml", Method: zip.Deflate, UncompressedSize64: 900 << 20})
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	for contents, want := range map[string]string{
		bomb.String(): "t.xlsx: the workbook unpacks to 900 MiB; the limit is 64 MiB",
		fixture(t, "workbooks/homes.xlsx")[:2000]: "t.xlsx: the workbook is cut short",
	} {
		_, err := Open(t.Context(), writeFile(t, "t.xlsx", contents), Options{})
		assert.ErrorContains(t, err, want)
	}
}

func TestNamesLoseTheirOuterSpaces(t *testing.T) {
	path := writeFile(t, "t.jsonl", `{" a": 1, " b ": 5, " label": "x"}`+"\n"+`{" a": 2, " b ": 6, " label": "y"}`)
	assertSameTable(t, "a,b,label\n1,5,x\n2,6,y\n", path, Options{})
}

func TestJSONGivesWhatCSVGives(t *testing.T) {
	const csv = "b,label,size.area,size.rooms,tags\n1,NaN!,40.5,2,\"[\"\"}\\\"\"\"\",1]\"\n,y,,,[]\n3,y,,3,\n"
	objects := []string{
		`{"size": {"rooms": 2, "area": 40.5}, "b": 1, "label": "NaN!", "tags": [ "}\"", 1 ]}`,
		`{"size": null, "b": NaN, "label": " y", "tags": []}`,
		`{"size": {"rooms": 3}, "b": 3, "label": "y"}`,
	}
	array := "[" + strings.Join(objects, ",") + "]"
	spread := strings.NewReplacer("{", "{\r\n  ", ", ", ",\r\n  ")
	for _, text := range []string{strings.Join(objects, "\n"), array, "\ufeff" + spread.Replace(array), spread.Replace(strings.Join(objects, "\n"))} {
		assertSameTable(t, csv, writeFile(t, "t.json", text), Options{})
	}
	folder := files{"t.json": array, "about.json": `{"rows": 3}`}.write(t)
	assertSameTable(t, csv, folder, Options{})
	assert.Len(t, whole(t, folder, Options{Ignore: []string{"size", "tags"}}).Train.Schema().Columns, 1)

	for text, want := range map[string]string{
		array[:len(array)-1]:                     "t.json: the JSON ends too early",
		`[{"x": 1, "y": 1}, {"x" 2}]`:            "t.json:2: invalid character",
		`[{"x": 1, "y": 1}, 5]`:                  "the array must hold only objects",
		`{"x": {"0": 1}, "y": {"0": 2, "1": 3}}`: `orient="records"`,
	} {
		_, err := Open(t.Context(), writeFile(t, "t.json", text), Options{})
		assert.ErrorContains(t, err, want)
	}
}

func TestALongJSONArrayIsReadAcrossBuffers(t *testing.T) {
	object := func(i int) string {
		return fmt.Sprintf(`{"note": "%s}", "x": %d, "y": %d},`, strings.Repeat(`\\\"`, i%9), i%101, i%2)
	}
	path := writeFile(t, "t.json", "["+strings.TrimSuffix(lines(3000, object), ",\n")+"]")
	assert.Equal(t, counting(3000), all(t, whole(t, path, Options{Ignore: []string{"note"}}).Train, "features"))
}

func TestPartitionsAreColumns(t *testing.T) {
	const csv = "area,town,label\n1,Bern,a\n2,St. Gallen/Ost,b\n3,,a\n"
	assertSameTable(t, csv, fixtures+"parquet/by-town", Options{})
	assertSameTable(t, csv, fixtures+"parquet/by-town/*/*", Options{})
	like := whole(t, fixtures+"parquet/by-town", Options{}).Train.Schema()
	assert.Equal(t, []string{"Bern"}, cellsOf(t, like, fixtures+"parquet/by-town/town=Bern", "town"))

	const plain = "x,label\n1,a\n2,b\n"
	assertSameTable(t, plain, filepath.Join(files{"lr=0.1/t.csv": plain}.write(t), "lr=0.1/t.csv"), Options{})
}

func TestParquetRecordsListsAndClassNames(t *testing.T) {
	path := fixtures + "parquet/nested.parquet"
	train := whole(t, path, Options{}).Train
	assert.Equal(t, []string{"sad", "glad"}, train.Schema().Classes)
	assert.Equal(t, []float32{1, 0, 1}, all(t, train, "label"))
	for column, want := range map[string][]string{
		"size.rooms": {"2", "", "3"},
		"size.area":  {"40.5", "", ""},
		"grid":       {"[[1,2],[],null]", "[]", ""},
		"turns":      {`[{"role":"user","text":"<\"é\">"},{"role":null,"text":""}]`, "", "[]"},
		"moods":      {`["glad","sad"]`, "[]", `["glad"]`},
	} {
		assert.Equal(t, want, cellsOf(t, train.Schema(), path, column), column)
	}
}

func TestParquetKeepsArrowsTimeZones(t *testing.T) {
	train := whole(t, fixtures+"parquet/arrow-zones.parquet", Options{}).Train
	assert.Equal(t, []string{"Europe/Berlin"}, train.Schema().Columns[0].Zones)
	assert.Equal(t, all(t, whole(t, fixtures+"parquet/zones.csv", Options{}).Train, "features"), all(t, train, "features"))
}

func TestQuotesInPlainTSVAreText(t *testing.T) {
	like := whole(t, writeFile(t, "t.tsv", "text\tlabel\nhi\ta\nho\tb\n"), Options{Text: []string{"text"}}).Train.Schema()
	for file, want := range map[string][]string{
		"n\ttext\n1\t\"open\n2\tshut\"\n3\t\"Hi\" she said\n4\t\"last": {`"open`, `shut"`, `"Hi" she said`, `"last`},
		"text\tn\n\"open\t1\n5\"\t2\n":                                 {`"open`, `5"`},
		"n\ttext\n1\t\"two\nlines\"\n2\t\"a\tb\"\n3\t\"\"\"q\"\"\"\n":  {"two\nlines", "a\tb", `"q"`},
	} {
		assert.Equal(t, want, cellsOf(t, like, writeFile(t, "t.tsv", file), "text"))
	}
}

func TestStrayQuotesThatFoldRowsAreRefused(t *testing.T) {
	_, err := Open(t.Context(), writeFile(t, "t.csv", "size,x,label\n"+lines(200, func(i int) string {
		return fmt.Sprintf("%s,%d,%d", map[int]string{10: `"big`, 100: `5"`}[i], i, i%2)
	})), Options{})
	assert.ErrorContains(t, err, "t.csv:12: quotes fold the 91 lines up to line 102 into one row")
}

func TestATableOfTextWithoutAHeader(t *testing.T) {
	rows := lines(30, func(i int) string {
		return fmt.Sprintf("%s\t%s\tr%d", []string{"ham", "spam"}[i%2], []string{"x", "y", "z"}[i%3], i%4)
	})
	train := whole(t, writeFile(t, "t.tsv", rows), Options{Label: "column1"}).Train
	assert.Equal(t, 30, train.Len())
	unlabelled := openInputs(t, train.Schema(), writeFile(t, "new.tsv", "x\tr0\ny\tr1\n"))
	assert.Equal(t, all(t, train, "features")[:14], all(t, unlabelled, "features"))

	assert.Equal(t, 31, whole(t, writeFile(t, "t.tsv", "eggs\tw\tr9\n"+rows), Options{Label: "column1", Header: new(false)}).Train.Len())
	assert.Equal(t, 2, whole(t, writeFile(t, "t.csv", "2023,2024\n1,2\n3,4\n"), Options{Label: "2024", Header: new(true)}).Train.Len())
}

func TestNamedColumnsAreNeverMatchedByPosition(t *testing.T) {
	like := whole(t, cycling(t, "a,b,label", 20, "0,1", "1,0"), Options{}).Train.Schema()
	_, err := OpenInputs(t.Context(), []string{writeFile(t, "new.csv", "0,1\n")}, like, Options{})
	assert.ErrorContains(t, err, "start the file with a header")
}

func TestAnEmptyRowKeepsItsPlace(t *testing.T) {
	like := whole(t, cycling(t, "a,b,label", 20, "0,1", "1,0"), Options{}).Train.Schema()
	assert.Equal(t, []float32{0, 0, 0.5, 0.5, 1, 1}, all(t, openInputs(t, like, writeFile(t, "t.csv", "a,b\n0,0\n,\n\n1,1\n,\n")), "features"))
	like = whole(t, cycling(t, "a,label", 20, "0", "1"), Options{}).Train.Schema()
	assert.Equal(t, []float32{0, 0.5, 1}, all(t, openInputs(t, like, writeFile(t, "t.csv", "a\n0\n\n1\n")), "features"))
}

func TestNAIsNoLabelUnlessItIsNamedAsAClass(t *testing.T) {
	path := writeFile(t, "t.csv", "x,label\n"+lines(30, func(i int) string { return fmt.Sprint(i, ",", []string{"EU", "None", "NA"}[i%3]) }))
	_, err := Open(t.Context(), path, Options{})
	require.ErrorContains(t, err, `t.csv:4: the label, "label", is "NA", which stands for none`)
	assert.Equal(t, []string{"EU", "None"}, whole(t, path, Options{SkipBad: true}).Train.Schema().Classes)
	named := whole(t, path, Options{Classes: []string{"EU", "NA", "None"}}).Train
	assert.Equal(t, 30, openEval(t, path, named.Schema()).Eval.Len())
}

func TestMostlyDatesAreNotReadAsText(t *testing.T) {
	_, err := Open(t.Context(), cycling(t, "end,label", 30, "2024-01-01", "2024-02-01", "ongoing"), Options{})
	assert.ErrorContains(t, err, `t.csv:4: "ongoing" in column "end" is not a date`)
}

func TestAStaleTotalIsLeftOut(t *testing.T) {
	homes := "town,area,y\n" + lines(20, func(i int) string { return fmt.Sprintf("town %d,%d,%d", i%3, 30+i, 1000+i*i) })
	assert.Equal(t, 20, whole(t, writeFile(t, "t.csv", homes+"Total,900,25000\n"), Options{}).Train.Len())
}

func TestASurveysSecondHeaderIsNoRow(t *testing.T) {
	rows := lines(8, func(i int) string { return fmt.Sprintf("%d,%s,%d", i, []string{"tea,,milk", ",coffee,"}[i%2], i%2) })
	assertSameTable(t, "age,Drinks,Drinks: coffee,Drinks: milk,label\n"+rows,
		writeFile(t, "t.csv", "age,Drinks,,,label\n,tea,coffee,milk,Response\n"+rows), Options{})
}

func TestARareSpellingOfALabelIsASlip(t *testing.T) {
	path := writeFile(t, "t.csv", "x,label\n1,Yes.\n2,A\n"+lines(30, func(i int) string { return fmt.Sprint(i, ",", []string{"yes", "a"}[i%2]) }))
	assert.Equal(t, []string{"A", "a", "yes"}, whole(t, path, Options{}).Train.Schema().Classes)
	assert.Len(t, whole(t, path, Options{Classes: []string{"A", "a", "Yes.", "yes"}}).Train.Schema().Classes, 4)
}

func TestARunReadsItsOwnDataAgainAsItDid(t *testing.T) {
	slips := "x,label\n1,Yes\n" + lines(30, func(i int) string { return fmt.Sprint(i, ",", []string{"yes", "no"}[i%2]) })
	for _, source := range []string{
		filepath.Join(files{"lr=0.1/t.csv": slips}.write(t), "lr=0.1/t.csv"), fixtures + "parquet/by-town",
		fixtures + "parquet/nested.parquet", fixtures + "workbooks/homes.xlsx",
	} {
		first := whole(t, source, Options{}).Train
		want, err := Fingerprint(first)
		require.NoError(t, err)
		got, err := Fingerprint(whole(t, source, Options{Schema: new(first.Schema())}).Train)
		require.NoError(t, err)
		assert.Equal(t, want, got, source)
	}
}
