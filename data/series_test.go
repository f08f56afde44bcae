package data_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
)

func openSeries(t *testing.T, text string, options data.Options) (*data.Set, error) {
	path := filepath.Join(t.TempDir(), "sales.csv")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	options.Label = "units"
	set, err := data.Open(t.Context(), path, options)
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	return set, err
}

func readWindow(t *testing.T, source data.Source, index int) data.Batch {
	into := data.Batch{}
	for _, f := range source.Schema().Fields {
		into[f.Name] = data.Zeros(f.DType, f.Shape...)
	}
	require.NoError(t, source.Read(index, into))
	return into
}

// nextWindows gives those that follow the set's series.
func nextWindows(t *testing.T, set *data.Set) data.Source {
	recent, _ := data.RecentOf(set.Train)
	next, err := data.OpenNext(t.Context(), nil, recent, set.Train.Schema(), data.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, next.Close()) })
	return next.Eval
}

func TestTheStepAndTheSeasonsOfASeriesAreWorkedOut(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	monday := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	hours := func(layout string, month time.Month) func(int) string {
		return func(i int) string {
			return time.Date(2024, month, 1, 0, 0, 0, 0, berlin).Add(time.Duration(i) * time.Hour).Format(layout)
		}
	}
	for name, c := range map[string]struct {
		count   int
		time    func(int) string
		seasons []int
		next    string
	}{
		"days":          {60, func(i int) string { return monday.AddDate(0, 0, i).Format("02.01.2006") }, []int{7}, "2024-03-01"},
		"business days": {60, func(i int) string { return monday.AddDate(0, 0, i/5*7+i%5).Format(time.DateOnly) }, []int{5}, "2024-03-25"},
		"opening hours": {200, func(i int) string {
			return monday.AddDate(0, 0, i/40*7+i/8%5).Add(time.Duration(9+i%8) * time.Hour).Format(time.DateTime)
		}, []int{8, 40}, "2024-02-05 09:00:00"},
		"weeks":         {104, func(i int) string { return monday.AddDate(0, 0, 7*i).Format(time.DateOnly) }, []int{52}, "2025-12-29"},
		"months":        {48, func(i int) string { return monday.AddDate(0, i, 0).Format("2006-01") }, []int{12}, "2028-01-01"},
		"yyyymm":        {48, func(i int) string { return monday.AddDate(0, i, 0).Format("200601") }, []int{12}, "2028-01-01"},
		"month ends":    {49, func(i int) string { return monday.AddDate(0, i+1, -1).Format(time.DateOnly) }, []int{12}, "2028-02-29"},
		"quarters":      {40, func(i int) string { return fmt.Sprintf("%d Q%d", 2000+i/4, 1+i%4) }, []int{4}, "2010-01-01"},
		"numbers":       {100, func(i int) string { return fmt.Sprint(10 * i) }, []int{6}, "1000"},
		"spring, zoned": {743, hours(time.RFC3339, 3), []int{24, 168}, "2024-04-01T00:00:00+02:00"},
		"autumn, zoned": {745, hours(time.RFC3339, 10), []int{24, 168}, "2024-11-01T00:00:00+01:00"},
		"spring":        {743, hours(time.DateTime, 3), []int{24, 168}, "2024-04-01 00:00:00"},
		"autumn":        {745, hours(time.DateTime, 10), []int{24, 168}, "2024-11-01 00:00:00"},
	} {
		text := "time,units\n"
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(c.count) {
			text += fmt.Sprintf("%s,%d\n", c.time(i), i%6)
		}
		set, err := openSeries(t, text, data.Options{Horizon: 2})
		require.NoError(t, err, name)
		assert.Equal(t, c.seasons, set.Train.Schema().Forecast.Seasons, name)
		assert.NotContains(t, strings.Join(set.Notes, "\n"), "no value for", name)
		window, _ := data.WindowAt(nextWindows(t, set), 0)
		assert.Equal(t, c.next, window.Time(0), name)
	}
}

// shops has gaps, a shop that opens late, one that closes early, a number and a category. From the day changed on, all is different.
func shops(changed int) string {
	var text strings.Builder
	text.WriteString("date,shop,units,price,weather\n")
	for shop, days := range [][2]int{{0, 90}, {55, 90}, {0, 72}, {88, 90}} {
		random := rand.New(rand.NewPCG(1, uint64(shop)))
		for day := days[0]; day < days[1]; day++ {
			units, price, weather := math.Pow(100, float64(shop))*float64(day%7+random.IntN(3)), 1+random.Float64(), []string{"sun", "rain"}[random.IntN(2)]
			if day >= changed {
				units, price, weather = -1e6*float64(day), 1000, "snow"
			}
			if day%10 != 9 || day == 89 {
				fmt.Fprintf(&text, "%s,%d,%.0f,%.2f,%s\n", time.Date(2024, 1, 1+day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly), shop, units, price, weather)
			}
		}
	}
	return text.String()
}

func TestNothingAfterABacktestsStartReachesItsWindows(t *testing.T) {
	options := data.Options{Horizon: 10, Series: []string{"shop"}}
	set, err := openSeries(t, shops(90), options)
	require.NoError(t, err)
	require.Len(t, set.Folds, 2)
	for number, start := range []int{70, 80} {
		changed, err := openSeries(t, shops(start), options)
		require.NoError(t, err)
		require.Equal(t, set.Folds, changed.Folds)
		assert.Equal(t, set.Train.Schema(), changed.Train.Schema())
		for _, index := range set.Folds[number].Train {
			require.Equal(t, readWindow(t, set.Train, index), readWindow(t, changed.Train, index), data.Name(set.Train, index))
		}
		for _, index := range set.Folds[number].Test {
			window, other := readWindow(t, set.Train, index), readWindow(t, changed.Train, index)
			require.NotEqual(t, window["label"], other["label"])
			window["label"] = other["label"]
			require.Equal(t, window, other, data.Name(set.Train, index))
		}
	}
}

func TestAWindowHasTheNaiveForecastAndTheScaleOfMASE(t *testing.T) {
	text := "quarter,units\n"
	for i, units := range []string{"1", "5", "3", "9", "2", "8", "3", "7", "4", "", "6", "7"} {
		text += fmt.Sprintf("%d Q%d,%s\n", 2000+i/4, 1+i%4, units)
	}
	set, err := openSeries(t, text, data.Options{Horizon: 5, EvalSplit: -1})
	require.NoError(t, err)
	window := readWindow(t, nextWindows(t, set), 0)
	assert.Equal(t, []float32{4, 8, 6, 7, 4}, data.Values[float32](window["naive"]))
	assert.InDelta(t, (1+3+0+2+2+3+0)/7.0, data.Values[float32](window["scale"])[1], 1e-6)
	assert.Contains(t, set.Notes, "no value for 1 step; a missing value counts as unknown, and not as 0")
}

func TestTheOrderOfRowsDoesNotChangeTheSeries(t *testing.T) {
	lines := strings.SplitAfter(shops(90), "\n")
	var fingerprints []string
	for range 2 {
		set, err := openSeries(t, strings.Join(lines, ""), data.Options{Horizon: 3, Series: []string{"shop"}})
		require.NoError(t, err)
		fingerprint, err := data.Fingerprint(set.Train)
		require.NoError(t, err)
		fingerprints = append(fingerprints, fingerprint)
		slices.Reverse(lines[1:])
	}
	assert.Equal(t, fingerprints[0], fingerprints[1])
}

func TestASlipInTheNameOfASeriesIsPointedOut(t *testing.T) {
	set, err := openSeries(t, "year,shop,units\n2020,Bern,1\n2021,Bern,2\n2022,bern,3\n", data.Options{Horizon: 1, Series: []string{"shop"}})
	require.NoError(t, err)
	assert.Contains(t, set.Notes, `"Bern" and "bern" look alike, but are two series`)
}

func TestATableThatIsNoSeriesIsRefusedWithTheFix(t *testing.T) {
	for text, want := range map[string]string{
		shops(90):                      "both have the time 2024-01-01; if the table holds several series, name the columns that tell them apart with --series",
		"shop,units\na,1\nb,2\n":       "it has no column of dates; name the column",
		"date,units\n2024-01-01,1\n,2": `sales.csv:3: the time in column "date" is empty`,
		"date,units\n2024-01-01,1\n":   "no series has two values",
		"date,units\n2024-01-01,\n":    "has no value to forecast from",
		"date,units\n2024-01-01,1\n2024-01-02,many\n2024-01-03,2\n":                     `sales.csv:3: "many" in column "units" is not a number`,
		"ordered,sent,units\n2024-01-01,2024-01-03,1\n":                                 "ordered or sent could be the time",
		"date,units\n2024-01-01 10:00,1\n2024-01-01 10:01,1\n2042-01-01 10:02,1\n":      "with hardly a row between",
		"date,units\n2024-01-01,1\n2024-01-02,1\n2024-01-03,1\n2024-01-03 04:00:00,1\n": "fall into the same step of 1 day",
	} {
		_, err := openSeries(t, text, data.Options{Horizon: 1})
		assert.ErrorContains(t, err, want)
	}
}

// dated writes a shop's rows, from that many days after the first of January 2024.
func dated(shop string, first, every, count int, units func(int) int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "%s,%s,%d\n", time.Date(2024, 1, 1+first+every*i, 0, 0, 0, 0, time.UTC).Format(time.DateOnly), shop, units(i))
	}
	return text.String()
}

const datedHeader = "date,shop,units\n"

var byShop = data.Options{Horizon: 3, Series: []string{"shop"}}

func sawtooth(i int) int { return i % 7 }

func TestSeriesThatWouldBeForecastWronglyAreRefused(t *testing.T) {
	mondays := datedHeader + dated("a", 0, 7, 30, sawtooth)
	_, err := openSeries(t, mondays+dated("b", 4, 7, 30, sawtooth), byShop)
	assert.ErrorContains(t, err, "is not on a step of 1 week (the nearest is 2024-01-08)")
	_, err = openSeries(t, mondays+dated("a", 30*7+1, 7, 1, sawtooth), byShop)
	assert.NoError(t, err, "a holiday moves one row")

	_, err = openSeries(t, datedHeader+dated("a", 0, 1, 60, func(i int) int { return 1e9 + 3*i }), byShop)
	assert.ErrorContains(t, err, "subtract a constant")
	_, err = openSeries(t, datedHeader+dated("a", 0, 1, 60, func(i int) int { return 1e9 + 3001*i }), byShop)
	assert.NoError(t, err)
}

func TestASeriesThatHasJustBegunLeavesTheBacktestsInPlace(t *testing.T) {
	set, err := openSeries(t, datedHeader+dated("old", 0, 1, 100, sawtooth)+dated("new", 99, 1, 3, sawtooth), byShop)
	require.NoError(t, err)
	assert.NotEmpty(t, set.Folds)
}

func TestNewerRowsGoOnFromTheHistoryOverAGap(t *testing.T) {
	set, err := openSeries(t, datedHeader+dated("a", 0, 1, 100, sawtooth), byShop)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "newer.csv")
	require.NoError(t, os.WriteFile(path, []byte(datedHeader+dated("a", 101, 1, 1, func(int) int { return 11 })), 0o600))
	recent, _ := data.RecentOf(set.Train)
	next, err := data.OpenNext(t.Context(), []string{path}, recent, set.Train.Schema(), data.Options{})
	require.NoError(t, err)
	defer next.Close()
	window, _ := data.WindowAt(next.Eval, 0)
	require.Greater(t, len(window.History), 3)
	end := window.History[len(window.History)-3:]
	assert.Equal(t, "[1 NaN 11]", fmt.Sprint(end))
}
