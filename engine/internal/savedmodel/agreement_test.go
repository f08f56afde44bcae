package savedmodel

import (
	"bytes"
	"encoding/csv"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// predictsFrom gives the features that predict makes of a file with one row.
func predictsFrom(t *testing.T, path string, schema tensor.Schema, row []string) ([]float32, error) {
	var file bytes.Buffer
	require.NoError(t, csv.NewWriter(&file).WriteAll([][]string{
		append([]string{"id"}, tensor.ColumnNames(schema.Columns)...), append([]string{"first"}, row...),
	}))
	require.NoError(t, os.WriteFile(path, file.Bytes(), 0o666))
	inputs, err := data.OpenInputs(t.Context(), []string{path}, schema, data.Options{})
	if err != nil {
		return nil, err
	}
	defer func() { assert.NoError(t, inputs.Close()) }()
	example := data.Batch{"features": data.Zeros(data.Float32, schema.Fields[0].Shape...)}
	err = inputs.Read(0, example)
	return data.Values[float32](example["features"]), err
}

var slips = strings.Split("0|1|2|3|5|9|00|13|24|60|000|.|.|,|,|-|-|+|/|:| | |'|\"|=|%|$|€|(|)|[|e|E|T|t|Z|k|M|m1|W|D|q|Q1|am|PM|UTC|est|Jan|th|\u00a0|\u202f|\v|\n|−|’|年", "|")

// mistyped adds, replaces or drops up to three pieces of a cell.
func mistyped(random *rand.Rand, cell string) string {
	runes := []rune(cell)
	for range random.IntN(4) {
		at := random.IntN(len(runes) + 1)
		var piece []rune
		if random.IntN(4) > 0 {
			piece = []rune(slips[random.IntN(len(slips))])
		}
		runes = slices.Replace(runes, at, min(at+random.IntN(3), len(runes)), piece...)
	}
	return string(runes)
}

// mayBeRefused has a cell of each kind that the manual says raw does not read.
var mayBeRefused = []string{"$5.5M", "12.345", "2024-W05", "03/04/2024", "24/03/04", "3.4.24 1:05 PM", "2024-01-05 10:00"}

func TestRawRefusesWhatPredictRefusesAndOtherwiseGivesItsValues(t *testing.T) {
	numbers := []string{"", "NA", "0", "1", "7", "-1.5", "2,5", "12.345", "12,345", "0.125", "1,234.5", "1.234,5", "1 234", "1e-3", "1.234e5",
		"$1,250", "($3.50)", "12 €", "8-", "12.5%", `="007"`, "'007", "$ -", "$5.5M", "NaN", "yes", "F", "TRUE"}
	dates := []string{"", "NaT", "0000-00-00", "2024-03-31", "2024-03-31 02:30", "2023-10-29T02:30:00+01:00", "2024-07-01T23:59:59.5Z",
		"2024-07-01T12:00:00+02:00", "2200-07-01 10:00 +0530", "20240105T101500Z", "03/04/2024", "3.4.24 1:05 PM", "24/03/04", "2024-01", "01/2024",
		"Jan-24", "5 Jan 24", "January 5th, 2024 at 9:30 am", "Fri, 05 Jan 2024 10:00:00 EST", "Fri Jan 5 10:00:00 -0500 2024", "2024 Q3",
		"3. März 2024 10:00 Uhr", "Fri Jan 05 2024 10:00:00 GMT-0700 (MST)", "2024年1月5日", "2024-W05", "20240131", "45000.75", "1700000000"}
	zoned := func(order, unit string, zones ...string) []tensor.Column {
		columns := dateColumns(order, unit)
		for i := range columns {
			columns[i].Zones = zones
		}
		return columns
	}
	categories := []string{"", "0", "1", "12.345", "1250", "2.5", "7", "NA", "true"}
	for name, c := range map[string]struct {
		columns []tensor.Column
		cells   []string
	}{
		"numbers":     {[]tensor.Column{{Name: "a", MarkEmpty: true}, {Name: "b", Quantiles: []float32{0, 1}}}, numbers},
		"commas":      {[]tensor.Column{{Name: "a", DecimalComma: true}, {Name: "b", Categories: categories}}, numbers},
		"yes or no":   {[]tensor.Column{{Name: "a", Categories: []string{"", "No", "Yes"}}, {Name: "b", Categories: categories, Verbatim: true}}, numbers},
		"no zone":     {zoned("", tensor.ExcelDays), dates},
		"summer time": {zoned(tensor.DayFirst, "s", "Europe/Berlin"), dates},
		"one offset":  {zoned(tensor.MonthFirst, tensor.CompactDate, "+01:00", "Europe/Berlin"), dates},
		"year first":  {zoned(tensor.YearFirst, "", "America/New_York"), dates},
		"clocks":      {dateColumns("", "")[6:], []string{"", "9:05", "23:59:59.5", "12:30 AM", "10:00Z", "10:00+02:00", "2024-01-05 10:00"}},
	} {
		t.Run(name, func(t *testing.T) {
			schema, raw := rawTable(t, c.columns...)
			random, path := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "row.csv")
			accepted := 0
			for range *rowsToTry {
				var row []string
				var inputs [][]string
				for range tensor.ColumnNames(c.columns) {
					row = append(row, mistyped(random, c.cells[random.IntN(len(c.cells))]))
					inputs = append(inputs, row[len(row)-1:])
				}
				got, refusal := raw(inputs...)
				isRare := func(cell string) bool { return !slices.Contains(c.cells, cell) || slices.Contains(mayBeRefused, cell) }
				if refusal != nil {
					require.ErrorContains(t, refusal, "column ", "%q", row)
					if !slices.ContainsFunc(row, isRare) {
						_, err := predictsFrom(t, path, schema, row)
						assert.Error(t, err, "raw refuses %q", row)
					}
					continue
				}
				accepted++
				want, err := predictsFrom(t, path, schema, row)
				near := func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-6*(1+math.Abs(float64(a))) }
				if assert.NoError(t, err, "%q", row) && !slices.EqualFunc(want, got, near) {
					assert.Equal(t, want, got, "%q", row)
				}
			}
			assert.Greater(t, accepted, *rowsToTry/20)
		})
	}
}

var rowsToTry = flag.Int("rows", 100, "random rows for each kind of table")
