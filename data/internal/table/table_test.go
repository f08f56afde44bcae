package table

import (
	"bytes"
	"encoding/csv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/download"
	"github.com/graphtrain/graphtrain/internal/store"
)

func read(t *testing.T, text string, reject func(error) error) (*Table, error) {
	t.Helper()
	pool := store.NewPool(4)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return ReadCSV(pool.Stream(t.Context(), "t.csv", strings.NewReader(text), int64(len(text))), Options{Reject: reject})
}

func strict(err error) error { return err }

func TestNumbers(t *testing.T) {
	for cell, want := range map[string]float64{
		"007": 7, "-1.5e2": -150, ".5": 0.5, "+2": 2, "−3": -3, "3-": -3, "(1,234.5)": -1234.5, "1'234": 1234, "1 234 567": 1234567,
		"12,34,567": 1234567, "12.5 %": 0.125, "-$4": -4, "4 €": 4, `="12"`: 12, "１．５": 1.5,
	} {
		got, ok := parseNumber(cell, point)
		assert.True(t, ok, cell)
		assert.InDelta(t, want, got, 0, cell)
	}
	for _, cell := range []string{"", "-", "0x10", "1_000", "1,5", "0,123", "1.2.3", "2024-01-02", "12 kg", "e5", "--1"} {
		_, ok := parseNumber(cell, point)
		assert.False(t, ok, cell)
	}
	for cell, want := range map[string]reading{
		"1.234": ambiguous, "0.234": pointOnly, "1234,567": commaOnly, "1.234,5": commaOnly, "1.25": pointOnly,
	} {
		assert.Equal(t, want, readingOf(cell), cell)
	}
}

func TestTheHeaderIsFoundAndNoRowIsLost(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n1,2\n3,4\n":                        "a b",
		"a,b\nx,y\nz,w\n":                        "a b",
		"a\n1\n2\n":                              "a",
		",a\n0,2\n1,4\n":                         "column1 a",
		"0,1,2\n5,6,7\n8,9,9\n":                  "0 1 2",
		"2019,2020,b\n1,2,3\n4,5,6\n":            "2019 2020 b",
		"1,2,x\n3,4,y\n":                         "column1 column2 column3",
		"?,2,x\n3,4,y\n":                         "column1 column2 column3",
		"1,,,\n3,4,5,6\n":                        "column1 column2 column3 column4",
		"# one\n# two\n# three\na,b\n1,2\n3,4\n": "a b",
		"A title,\na,b\n1,2\n3,4\n":              "a b",
		"Sales, 2024\na,b\n1,2\n3,4\n":           "a b",
		"Sales, by town\na;b\n1,5;2\n3,5;4\n":    "a b",
		"a,b,c\n1,2,\n3,,\n":                     "a b c",
		"a;b\nx, y;1\nz, w;2\n":                  "a b",
		"a,b\nx;y,1\nz;w,2\n":                    "a b",
	} {
		table, err := read(t, text, strict)
		if assert.NoError(t, err, text) {
			assert.Equal(t, want, strings.Join(table.Names(), " "), text)
			assert.Equal(t, 2, table.Len(), text)
		}
	}
}

func TestCellsMatchEncodingCSV(t *testing.T) {
	rows := [][]string{{"a", "b"}, {"x,y", `say "hi"`}, {"two\nlines", ""}, {"é", "1"}}
	var text bytes.Buffer
	require.NoError(t, csv.NewWriter(&text).WriteAll(rows))
	table, err := read(t, text.String()+"5\" disk,2\n", strict)
	require.NoError(t, err)
	for i, want := range append(rows[1:], []string{`5" disk`, "2"}) {
		got, err := table.Row(i, nil)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	assert.Equal(t, "t.csv:5", table.Place(2))
}

func FuzzRead(f *testing.F) {
	f.Setenv(download.CacheEnvVar, f.TempDir())
	for _, seed := range []string{
		"a,b\n1,\"x\ny\"\n", "T\n\na;b;\n1,5;(2)\r3;4;;\r", "\xff\xfea\x00\t\x00b\x00\n\x001\x00\t\x002\x00", "sep=|\n1|\xe9\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		table, err := read(t, text, func(error) error { return nil })
		for row := 0; err == nil && row < table.Len(); row++ {
			cells, err := table.Row(row, nil)
			require.NoError(t, err)
			require.Len(t, cells, len(table.Columns))
			if value, err := table.Columns[0].Number(cells[0]); err == nil {
				require.True(t, fitsFloat32(value))
			}
		}
	})
}
