package data

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// cycling writes a table whose rows take the cells in turn, beside a label.
func cycling(t *testing.T, header string, rows int, cells ...string) string {
	return writeFile(t, "t.csv", header+"\n"+lines(rows, func(i int) string { return fmt.Sprintf("%s,%c", cells[i%len(cells)], "ab"[i%7%2]) }))
}

func whole(t *testing.T, path string, options Options) *Set {
	options.EvalSplit = -1
	return open(t, path, options)
}

func TestClassesKeepTheirSpelling(t *testing.T) {
	for cells, want := range map[string][]string{
		"1.1 1.10 1.2":                        {"1.1", "1.10", "1.2"},
		"01 1 002":                            {"01", "1", "002"},
		"1 1.0 2.0":                           {"1", "2"},
		"12345678901234567 12345678901234568": {"12345678901234567", "12345678901234568"},
	} {
		labels := strings.Fields(cells)
		path := writeFile(t, "t.csv", "x,label\n"+lines(30, func(i int) string { return fmt.Sprint(i, ",", labels[i%len(labels)]) }))
		assert.ElementsMatch(t, want, whole(t, path, Options{Task: "classification"}).Train.Schema().Classes, cells)
	}
}

func TestCodesAreNotNumbers(t *testing.T) {
	for _, c := range []struct {
		cells       string
		categorical []string
		want        []string
	}{
		{"01 1 A7 007 7 B2", []string{"code"}, []string{"007", "01", "1", "7", "A7", "B2"}},
		{"1 1.0 2", []string{"code"}, []string{"1", "2"}},
		{"1.1 1.10", []string{"code"}, []string{"1.1", "1.10"}},
		{"02134 10001 00501", nil, []string{"00501", "02134", "10001"}},
		{"'02134 10001", nil, []string{"02134", "10001"}},
		{"0.5 10 0", nil, nil},
	} {
		set := whole(t, cycling(t, "code,label", 60, strings.Fields(c.cells)...), Options{Categorical: c.categorical})
		assert.Equal(t, c.want, set.Train.Schema().Columns[0].Categories, c.cells)
	}
}

func TestPaddedAmountsStayNumbers(t *testing.T) {
	path := writeFile(t, "t.csv", "amount,label\n"+lines(100, func(i int) string { return fmt.Sprintf("%06d,%d", i, i%2) }))
	assert.Equal(t, counting(100), all(t, whole(t, path, Options{}).Train, "features"))
}

func TestLargeNumbersKeepTheirLastDigits(t *testing.T) {
	for _, name := range []string{"t", "reading"} {
		set := whole(t, cycling(t, name+",label", 3, "1700000001", "1700000002", "1700000004"), Options{})
		assert.Equal(t, []float32{0, 1, 3}, all(t, set.Train, "features"), name)
	}
}

func TestRowsOfTotalsAreNamedAndLeftOut(t *testing.T) {
	homes := "town,area,price\n" + lines(20, func(i int) string { return fmt.Sprintf("town %d,%d,%d", i%3, 30+i, 1000+i*i) })
	for _, last := range []string{"Total,790,22470", "Gesamt,790,22470", ",790,22470", "Average,39.5,1123.5", "Grand total,,22470"} {
		set := whole(t, writeFile(t, "t.csv", strings.TrimSpace(homes)+"\n"+last), Options{Label: "price"})
		assert.Equal(t, 20, set.Train.Len(), last)
		assert.Regexp(t, `left out 1 row of totals or means: .*t\.csv:22`, notes(set), last)
	}
	oilCompany := whole(t, writeFile(t, "t.csv", strings.TrimSpace(homes)+"\nTotal,44,1200"), Options{Label: "price"})
	assert.Equal(t, 21, oilCompany.Train.Len())
}

func day(i int) time.Time { return time.Date(2024, 1, 1+i, 0, 0, 0, 0, time.UTC) }

func dated(t *testing.T, days int, spell func(time.Time) string) string {
	return writeFile(t, "t.csv", "date,shop,label\n"+lines(2*days, func(i int) string {
		return fmt.Sprintf("%q,s%d,%d.5", spell(day(i/2)), i%5, i*i%17)
	}))
}

func in(layout string) func(time.Time) string {
	return func(d time.Time) string { return d.Format(layout) }
}

func TestDatesInAnySpellingGiveATrendAndAWeekday(t *testing.T) {
	var want []float32
	for i := range 80 {
		weekday := make([]float32, 7)
		weekday[i/2%7] = 1 // 2024 began on a Monday
		want = append(append(want, float32(i/2*86400)), weekday...)
	}
	spellings := []func(time.Time) string{
		func(d time.Time) string { return fmt.Sprint(d.Unix()) },
		func(d time.Time) string { return fmt.Sprint(d.UnixMilli()) },
		func(d time.Time) string { return fmt.Sprint(45291 + d.YearDay()) }, // a spreadsheet's
	}
	for _, layout := range []string{
		time.DateOnly, time.RFC3339, time.DateTime, time.RFC1123, "02.01.2006", "1/2/06", "2/1/2006 3:04 PM", "Jan 2, 2006", "02-Jan-06",
		"20060102", "2006年1月2日",
	} {
		spellings = append(spellings, in(layout))
	}
	for _, spell := range spellings {
		assert.Equal(t, want, all(t, whole(t, dated(t, 40, spell), Options{Ignore: []string{"shop"}}).Train, "features"), spell(day(0)))
	}
}

func TestAnAmbiguousDayAndMonthAsks(t *testing.T) {
	path := dated(t, 12, in("02/01/2006"))
	_, err := Open(t.Context(), path, Options{})
	require.ErrorContains(t, err, `t.csv:4: "02/01/2024" in column "date" is ambiguous`)
	assert.ErrorContains(t, err, "--date-order dmy or --date-order mdy; if it is no date, name the column in --categorical")
	assert.Contains(t, notes(whole(t, path, Options{DateOrder: "dmy"})), "from 2024-01-01 to 2024-01-12")
	monthFirst := whole(t, path, Options{DateOrder: "mdy"})
	assert.Contains(t, notes(monthFirst), "from 2024-01-01 to 2024-12-01")
	assert.Equal(t, all(t, monthFirst.Train, "features"), all(t, openInputs(t, monthFirst.Train.Schema(), path), "features"),
		"a run remembers the answer")
}

func TestSplitByHoldsOutTheLatestRowsOrWholeGroups(t *testing.T) {
	path := dated(t, 50, in(time.DateOnly))
	rowsOf := func(source Source) (rows []int) {
		for i := range source.Len() {
			var line int
			_, err := fmt.Sscan(Name(source, i)[len(path)+1:], &line)
			require.NoError(t, err)
			rows = append(rows, line-2)
		}
		return rows
	}
	assert.Less(t, slices.Min(rowsOf(open(t, path, Options{SplitBy: "none"}).Eval)), 90)

	latest := open(t, path, Options{})
	assert.ElementsMatch(t, []int{90, 91, 92, 93, 94, 95, 96, 97, 98, 99}, rowsOf(latest.Eval))
	assert.NotContains(t, notes(latest), "warning")

	held := rowsOf(open(t, path, Options{SplitBy: "shop"}).Eval)
	require.Len(t, held, 20)
	for _, row := range held {
		assert.Equal(t, held[0]%5, row%5)
	}
}

func TestAColumnThatRestatesANumberIsLeftOut(t *testing.T) {
	path := writeFile(t, "t.csv", "noise,with_tax,label\n"+lines(300, func(i int) string {
		price := 100 + 50*math.Sin(float64(i))
		return fmt.Sprintf("%d,%.2f,%.2f", i*i%23, 1.19*price, price)
	}))
	assert.Contains(t, notes(open(t, path, Options{})), "only restate the label: with_tax;")
	assert.NotContains(t, notes(open(t, path, Options{Ignore: []string{"with_tax"}})), "warning")
}

func TestWhatMayBeMisreadGetsANote(t *testing.T) {
	folded := writeFile(t, "t.csv", "size,x,label\n"+lines(200, func(i int) string {
		return fmt.Sprintf("%s,%d,%d", map[int]string{10: `"big`, 11: `5"`}[i], i, i%2)
	}))
	assert.Contains(t, notes(open(t, folded, Options{})), "t.csv:12: quotes fold the 2 lines up to line 13 into one row")

	like := whole(t, cycling(t, "a,label", 20, "0.5", "1.5"), Options{}).Train.Schema()
	assert.Equal(t, []float32{0.5, 1.25}, all(t, openInputs(t, like, writeFile(t, "one.csv", "a\n0,5\n1,25\n")), "features"))
	_, err := Open(t.Context(), writeFile(t, "one.csv", "0,5\n1,25\n2,75\n"), Options{})
	assert.ErrorContains(t, err, "decimal comma")
}

func TestManyCategoriesAreOneIndex(t *testing.T) {
	set := whole(t, writeFile(t, "t.csv", "user,label\n"+lines(6000, func(i int) string { return fmt.Sprintf("u%04d,%d", i%2000, i%7) })), Options{})
	assert.Equal(t, []int{1}, set.Train.Schema().Fields[0].Shape)
	batch, err := EncodeRows(set.Train.Schema(), map[string]any{"user": "u0041"}, map[string]any{"user": "new"})
	require.NoError(t, err)
	assert.Equal(t, []float32{42, 0}, Values[float32](batch["features"]))
}

func TestEncodeRowsTakesGoValues(t *testing.T) {
	file := "n;code;ok;date;label\n1,5;1000000;true;2024-01-01;a\n;7;false;2024-01-03;b\n2,125;7;true;2024-01-02;a\n"
	train := whole(t, writeFile(t, "t.csv", file), Options{Categorical: []string{"code"}}).Train
	batch, err := EncodeRows(train.Schema(),
		map[string]any{"n": "1,500", "code": 1e6, "ok": true, "date": day(0), "other": "unused"},
		map[string]any{"n": nil, "code": int8(7), "ok": "FALSE", "date": "3 Jan 2024"},
		map[string]any{"n": new(2.125), "code": "7", "ok": new(true), "date": new(day(1))})
	require.NoError(t, err)
	assert.Equal(t, all(t, train, "features"), Values[float32](batch["features"]))

	_, err = EncodeRows(train.Schema(), map[string]any{"n": 1})
	require.ErrorContains(t, err, `row 1: it lacks the column "code"`)
	_, err = EncodeRows(train.Schema(), map[string]any{"n": math.Inf(1)})
	assert.ErrorContains(t, err, `row 1: "+Inf" in column "n" is not a finite float32`)
}
