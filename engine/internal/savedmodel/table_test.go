package savedmodel

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// rawTable exports a model that gives back its features. It returns the schema, and a call of raw as exportRaw has it.
func rawTable(t *testing.T, columns ...tensor.Column) (tensor.Schema, func(cells ...[]string) ([]float32, error)) {
	width := 0
	for i := range columns {
		width += tensor.Width(&columns[i])
	}
	schema := tensor.Schema{Columns: columns, Version: tensor.RichTables,
		Fields: []tensor.Field{{Name: "features", DType: dtype.Float32, Shape: []int{width}}}}
	call := exportRaw(t, schema, func(x gb.Tensor) gb.Named { return gb.Named{"same": x} })
	return schema, func(cells ...[]string) ([]float32, error) {
		features, err := call("same", cells...)
		if err != nil {
			return nil, err
		}
		return tf.View[float32](features), nil
	}
}

// requireSameAsInGo checks that raw and the reader of files agree on each cell: in its features, or that it is refused.
func requireSameAsInGo(t *testing.T, columns []tensor.Column, good, bad []string) {
	t.Helper()
	schema, raw := rawTable(t, columns...)
	inGo := func(cell string) (data.Batch, error) {
		row := map[string]any{}
		for _, c := range columns {
			row[c.Name] = cell
		}
		return data.EncodeRows(schema, row)
	}
	got, err := raw(good)
	require.NoError(t, err)
	width := schema.Fields[0].Shape[0]
	require.Len(t, got, len(good)*width)
	for i, cell := range good {
		want, err := inGo(cell)
		require.NoError(t, err)
		require.InDeltaSlice(t, data.Values[float32](want["features"]), got[i*width:][:width], 1e-6, "%q", cell)
	}
	for _, cell := range bad {
		_, err := inGo(cell)
		require.Error(t, err, "%q", cell)
		_, err = raw([]string{good[0], cell})
		assert.ErrorContains(t, err, fmt.Sprintf("column %s: %s", columns[0].Name, cell))
	}
}

func TestRawTakesColumnsByName(t *testing.T) {
	_, raw := rawTable(t,
		tensor.Column{Name: "kind", Categories: []string{"", "2", "b"}},
		tensor.Column{Name: "net price", Fill: 7, MarkEmpty: true},
		tensor.Column{Name: "shop", Categories: []string{"1.5", "2"}, Indexed: true},
		tensor.Column{Name: "größe", Offset: 1, Fill: -3})
	got, err := raw([]string{"2.0", " ", "1.5"})
	require.NoError(t, err)
	assert.Equal(t, []float32{
		0, 1, 0, 2, 0, 2, 1,
		1, 0, 0, 7, 1, 0, -3,
		0, 0, 0, 1.5, 0, 1, 0.5,
	}, got)
}

func TestRawReadsNumbersAsFilesAreRead(t *testing.T) {
	gaps := []string{"", "NA", "#N/A", "NaN", "nan", "?", "-", `\N`, " \t"}
	requireSameAsInGo(t, []tensor.Column{{Name: "x", Fill: 3, MarkEmpty: true}}, append(gaps,
		"0", "-1.5", "+2", " 7 ", ".5", "5.", "1e-3", "-2.5E+4", "1.234", "$ -", "1,234,567.25", "12,34,567", "1\u00a0234", "1’234.5", "−4",
		"$1,250", "-$5", "$-5", "12 €", "($3.50)", "8-", "12.5%", "-3 %", `="007"`, "'007", "0.12345678901234567890123456789012345678"),
		[]string{"abc", "1.2.3", "inf", "1e39", "0x10", "1_000", "12 kg", "$", "--1", "e5"})
	requireSameAsInGo(t, []tensor.Column{{Name: "x", DecimalComma: true}}, []string{"1,5", "1,2340", "1.234,5 €", "-0,5%", "3"}, nil)
	requireSameAsInGo(t, []tensor.Column{{Name: "x", Offset: 1.7e9}}, []string{"1700000001", "1700000000.25"}, nil)
}

func TestRawRefusesANumberWhoseRowDoesNotShowItsDecimalMark(t *testing.T) {
	_, raw := rawTable(t, tensor.Column{Name: "amount", DecimalComma: true}, tensor.Column{Name: "rate", DecimalComma: true})
	for _, amount := range []string{"12.345", "12,345"} {
		_, err := raw([]string{amount, "1,5"}, []string{"7", "2,5"})
		assert.ErrorContains(t, err, "column amount: "+amount)
	}
	got, err := raw([]string{"12.345", "12,345", "12,345"}, []string{"2,5", "2,5", "2.5"})
	require.NoError(t, err)
	assert.Equal(t, []float32{12345, 2.5, 12.345, 2.5, 12345, 2.5}, got)
}

func TestRawReadsCategoriesAsFilesAreRead(t *testing.T) {
	cells := []string{"", "NA", "new", "café", "cafe\u0301", " a b", "a\u00a0b", "TRUE", "False", "7", "007", "'007", `="007"`, "7.0", "7.50",
		"0.1", "0.10000000149", "-0", "16777217", "16777216", "1e1", "1,000"}
	categories := []string{"", "0", "0.1", "007", "10", "1000", "16777217", "7", "7.5", "NA", "a b", "café", "false", "true"}
	requireSameAsInGo(t, []tensor.Column{
		{Name: "plain", Categories: categories},
		{Name: "verbatim", Categories: categories, Verbatim: true},
		{Name: "indexed", Categories: categories, Indexed: true},
	}, cells, nil)
}

func dateColumns(order, unit string) (columns []tensor.Column) {
	for _, part := range []string{
		tensor.Trend, tensor.Weekday, tensor.Month, tensor.DayOfMonth, tensor.YearSine, tensor.YearCosine, tensor.Hour, tensor.Clock,
	} {
		c := tensor.Column{Name: "when", Part: part, DateOrder: order, DateUnit: unit, Fill: 0.5, MarkEmpty: part == tensor.Trend}
		switch part {
		case tensor.Trend:
			c.Offset = 1.7e9
		case tensor.Weekday, tensor.Month, tensor.Hour:
			c.Categories = []string{"0", "1", "12", "2", "23", "3", "7"}
		}
		columns = append(columns, c)
	}
	return columns
}

func TestRawReadsDatesAsFilesAreRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	spelt := func(layouts ...string) (cells []string) {
		for _, layout := range layouts {
			for range 25 {
				zone := time.FixedZone("CET", (random.IntN(40)-20)*1800)
				cells = append(cells, time.Unix(random.Int64N(3e9)-9e8, random.Int64N(1e9)).In(zone).Format(layout))
			}
		}
		return cells
	}
	anyOrder := append(spelt(time.DateOnly, time.DateTime, time.RFC3339Nano, time.RFC1123Z, time.RFC850, time.UnixDate, "2006/1/2 15:04",
		"20060102T150405Z", "January 2, 2006 3:04 PM", "2 Jan 2006", "Jan 2006", "Jan-06", "2006-01", "01/2006", "2006年1月2日",
		"2006-01-02 15:04:05.000 -0700 MST", "Mon Jan 02 2006 15:04:05 GMT-0700 (CET)"),
		"", "NaT", "0000-00-00 00:00:00", "2024-02-29", "2000-02-29", "1900-03-01", "2100-02-28", "2023-12-31 24:00", "2024-Q3", "Q1 2024",
		"3. März 2024", "1st of May 2021", "12 de agosto de 1999", "2024-01-05 12:30 a.m.", "2024-01-05T07:00:01,5Z")
	bad := []string{"soon", "2023-02-29", "2024-13-01", "2024-01-05 25:00", "2024-01-05 13:00 pm", "12345", "1200-01-01", "5 Foo 2024"}
	requireSameAsInGo(t, dateColumns("", ""), anyOrder, append(bad, "03/04/2024"))
	requireSameAsInGo(t, dateColumns(tensor.DayFirst, ""), spelt("02.01.2006", "2/1/06 15:04", time.DateOnly), nil)
	requireSameAsInGo(t, dateColumns(tensor.MonthFirst, ""), spelt("1/2/2006 3:04:05 PM", "01-02-06"), nil)
	requireSameAsInGo(t, dateColumns(tensor.YearFirst, ""), spelt("06/01/02"), nil)
	requireSameAsInGo(t, dateColumns("", tensor.CompactDate), append(spelt("20060102", time.DateOnly), "20240131.0"), []string{"20241301"})
	requireSameAsInGo(t, dateColumns("", tensor.ExcelDays), []string{"45000", "45000.75", "2024-01-31", ""}, nil)
	requireSameAsInGo(t, dateColumns("", "ms"), []string{"1700000000123", "-86400000", "NA"}, []string{"1700000000123456"})
	requireSameAsInGo(t, dateColumns("", "")[6:], append(spelt(time.TimeOnly, time.Kitchen), ""), []string{"noon", "2024-01-31"})
}
