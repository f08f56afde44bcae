package data

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// timed has a row for every seventh hour from a day of 2024.
func timed(t *testing.T, firstDay, rows int, zone, layout string) string {
	location, err := time.LoadLocation(zone)
	require.NoError(t, err)
	return writeFile(t, "t.csv", "time,label\n"+lines(rows, func(i int) string {
		return fmt.Sprint(day(firstDay).Add(time.Duration(7*i)*time.Hour).In(location).Format(layout), ",", i%2)
	}))
}

func TestARunKeepsItsTimeZone(t *testing.T) {
	for _, c := range []struct {
		zone string
		rows int
		want []string
	}{
		{"Asia/Tokyo", 100, []string{"+09:00"}},
		{"UTC", 100, []string{"UTC"}},
		{"Europe/Paris", 100, []string{"+01:00", "Europe/Berlin"}},
		{"America/Toronto", 1000, []string{"America/New_York"}},
		{"America/Asuncion", 1000, []string{"America/Asuncion"}},
		{"Africa/Casablanca", 1000, []string{"Africa/Casablanca"}},
	} {
		train := whole(t, timed(t, 0, c.rows, c.zone, time.RFC3339), Options{}).Train
		assert.Equal(t, c.want, train.Schema().Columns[0].Zones)
		for _, other := range []string{timed(t, 0, c.rows, "UTC", time.RFC3339), timed(t, 0, c.rows, "Asia/Kolkata", time.RFC3339)} {
			assert.Equal(t, all(t, train, "features"), all(t, openInputs(t, train.Schema(), other), "features"), c.zone)
		}
		onItsClock := openInputs(t, train.Schema(), timed(t, 0, 100, c.zone, time.DateTime))
		assert.Equal(t, all(t, train, "features")[:len(all(t, onItsClock, "features"))], all(t, onItsClock, "features"), c.zone)
	}
}

func TestSummerTimeKeepsItsClockAfterAWinterOfTraining(t *testing.T) {
	like := whole(t, timed(t, 0, 100, "Europe/Paris", time.RFC3339), Options{}).Train.Schema()
	batch, err := EncodeRows(like, map[string]any{"time": "2024-07-01T09:00:00+02:00"}, map[string]any{"time": "2024-01-01T09:00:00+01:00"})
	require.NoError(t, err)
	summer, winter := Values[float32](batch["features"].Rows(0, 1)), Values[float32](batch["features"].Rows(1, 2))
	assert.Equal(t, winter[1:], summer[1:], "two Mondays at nine differ only in the trend")
}

func TestYesAndNoInAnySpelling(t *testing.T) {
	spellings := []string{"True False", "1 0", "t f", "yes no", "Y N"}
	for _, trained := range spellings {
		train := whole(t, cycling(t, "member,label", 20, strings.Fields(trained)...), Options{}).Train
		for _, given := range append(spellings, "1.0 0.0") {
			inputs := openInputs(t, train.Schema(), cycling(t, "member,label", 20, strings.Fields(given)...))
			assert.Equal(t, all(t, train, "features"), all(t, inputs, "features"), "%s for %s", given, trained)
		}
	}
	sex := whole(t, cycling(t, "sex,label", 20, "F", "M"), Options{}).Train.Schema()
	assert.Equal(t, []float32{0, 0}, all(t, openInputs(t, sex, cycling(t, "sex,label", 1, "no")), "features"))
}

func TestPersonalIdentifiersAreLeftOut(t *testing.T) {
	for column, isPersonal := range map[string]bool{
		"contact person%02d@example.com": true, "contact +41 44 668 18 %02d": true, "contact (202) 555-01%02d": true,
		"from 192.0.2.%d": true, "tax 078-05-11%02d": true, "to DE893704004405320130%02d": true, "home 1%d Elm Street": true,
		"Phone 41446681%03d": true, "last_name Meier%d": true, "billingAddress Hauptstrasse %d": true,
		"product_name lamp%d": false, "years_at_address %d": false, "email lunch at %d?": false, "phone Pixel %d": false, "version 1.2.%d": false,
	} {
		name, pattern, _ := strings.Cut(column, " ")
		path := writeFile(t, "t.csv", name+",x,label\n"+lines(120, func(i int) string { return fmt.Sprintf(pattern+",%d,%d", i%30, i, i%2) }))
		assert.Equal(t, isPersonal, whole(t, path, Options{}).Train.Schema().Columns[0].Name == "x", column)
		assert.Len(t, whole(t, path, Options{Categorical: []string{name}}).Train.Schema().Columns[0].Categories, 30, column)
	}
}

func TestAnAccountingDashIsZero(t *testing.T) {
	path := cycling(t, "cost,label", 4, " $1.50 ", " $-   ", " -   € ", " $(2.00)")
	assert.Equal(t, []float32{1.5, 0, 0, -2}, all(t, whole(t, path, Options{}).Train, "features"))
}

func TestALonePointIsAmbiguousToARunWithDecimalCommas(t *testing.T) {
	like := whole(t, writeFile(t, "t.csv", "amount;y\n1,5;0,5\n1.200,5;1,5\n"), Options{}).Train.Schema()
	_, err := OpenInputs(t.Context(), []string{writeFile(t, "t.csv", "amount\n12.345\n")}, like, Options{})
	require.ErrorContains(t, err, "is ambiguous")
	assert.Equal(t, []float32{12.5, 12.345}, all(t, openInputs(t, like, writeFile(t, "t.csv", "amount\n12.5\n12.345\n")), "features"))
}

func TestNaNAmongNumbersIsAGap(t *testing.T) {
	features := func(gap string) []float32 {
		return all(t, whole(t, cycling(t, "x,label", 6, "1.5", gap, "4"), Options{}).Train, "features")
	}
	assert.Equal(t, features(""), features("NaN"))
	assert.Equal(t, features(""), features("nan"))
}

// It could not resume with more rows than it began with.
func TestAnEarlierRunSkipsTheRowsThatItSkipped(t *testing.T) {
	const good = "x,y\n1,0.5\n0,1.5\n$1,2.5\nNA,3.5\n"
	stored := whole(t, writeFile(t, "t.csv", good), Options{}).Train.Schema()
	stored.Version = 2
	for _, file := range []files{
		{"t.csv": good + "NaN,1\n"}, {"t.csv": good + "$ -,1\n"}, {"t.csv": good + "$5M,1\n"}, {"t.csv": good + "yes,1\n"},
		{"t.csv": good + "1,$ -\n"}, {"t.jsonl": strings.Repeat(`{"x": 1, "y": 0.5}`+"\n", 4) + `{"x": NaN, "y": 0.5}`},
	} {
		assert.Equal(t, 4, whole(t, file.write(t), Options{Schema: &stored, SkipBad: true}).Train.Len(), file)
	}
}

func TestLargeAmountsWithCentsAreARegression(t *testing.T) {
	path := writeFile(t, "t.csv", "x,y\n"+lines(30, func(i int) string { return fmt.Sprintf("%d,%d.25", i, 20_000_000+1000*i) }))
	assert.Empty(t, whole(t, path, Options{}).Train.Schema().Classes)
}

func TestEncodeRowsTakesADatabasesValues(t *testing.T) {
	train := whole(t, writeFile(t, "t.csv", "n,town,date,label\n2,Bern,2024-01-01,a\n,Graz,,b\n"), Options{}).Train
	batch, err := EncodeRows(train.Schema(),
		map[string]any{"n": sql.NullInt64{Int64: 2, Valid: true}, "town": []byte("Bern"), "date": sql.NullTime{Time: day(0), Valid: true}},
		map[string]any{"n": sql.Null[float64]{}, "town": &sql.NullString{String: "Graz", Valid: true}, "date": sql.NullTime{}})
	require.NoError(t, err)
	assert.Equal(t, all(t, train, "features"), Values[float32](batch["features"]))
}

func TestAmountsInThousandsAndMillions(t *testing.T) {
	path := cycling(t, "gross,label", 4, "$56.7M", "$537K", "-€1.5bn", "£12")
	assert.Equal(t, []float32{56.7e6, 537e3, -1.5e9, 12}, all(t, whole(t, path, Options{}).Train, "features"))
	assert.Contains(t, whole(t, path, Options{Categorical: []string{"gross"}}).Train.Schema().Columns[0].Categories, "$537K")
}

func TestBandsOfMoneyKeepTheirNamesAsClasses(t *testing.T) {
	path := writeFile(t, "t.csv", "x,label\n1,$10K\n2,$50K\n")
	assert.Equal(t, []string{"$10K", "$50K"}, whole(t, path, Options{Task: "classification"}).Train.Schema().Classes)
}

func TestARunWithoutAZoneReadsClocksAsWritten(t *testing.T) {
	train := whole(t, timed(t, 0, 100, "Asia/Tokyo", time.DateTime), Options{}).Train
	inputs := openInputs(t, train.Schema(), timed(t, 0, 1, "Asia/Tokyo", time.RFC3339))
	row := all(t, inputs, "features")
	assert.Equal(t, all(t, train, "features")[1:len(row)], row[1:], "all but the trend")
	assert.Contains(t, strings.Join(inputs.Notes, "\n"), `the run has no time zone for column "time"`)
}
