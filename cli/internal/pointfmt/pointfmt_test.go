package pointfmt

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/summaries"
)

func render(t *testing.T, format string, points ...summaries.Point) string {
	var out strings.Builder
	w, err := NewWriter(&out, format)
	require.NoError(t, err)
	for _, p := range points {
		require.NoError(t, w.Write(&p))
	}
	require.NoError(t, w.Close())
	return out.String()
}

func csvRows(t *testing.T, points ...summaries.Point) [][]string {
	rows, err := csv.NewReader(strings.NewReader(render(t, "csv", points...))).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"run", "tag", "step", "wall_time", "value"}, rows[0])
	return rows[1:]
}

func TestNumbersRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var points []summaries.Point
	for i := range 3 * batchSize {
		seconds := 5e9 * random.Float64()
		seconds = []float64{seconds, math.Round(seconds*1e6) / 1e6, math.Floor(seconds),
			math.Nextafter(math.Floor(seconds), 0)}[i%4]
		points = append(points, summaries.Point{Step: int64(i/2 - 5), WallTime: seconds,
			Value: math.Float32frombits(random.Uint32() &^ (1 << 23))})
	}
	rows := csvRows(t, points...)
	require.Len(t, rows, len(points))
	for i, p := range points {
		value, err := strconv.ParseFloat(rows[i][4], 32)
		require.NoError(t, err)
		require.Equal(t, math.Float32bits(p.Value), math.Float32bits(float32(value)))
		require.Equal(t, []string{strconv.FormatInt(p.Step, 10), strconv.FormatFloat(p.WallTime, 'f', -1, 64)}, rows[i][2:4])
	}
	assert.True(t, json.Valid([]byte(render(t, "json", points...))))
}

func TestNamesStayText(t *testing.T) {
	for name, want := range map[string]string{
		"-1": "-1", "+1": "+1", "-.5e-3": "-.5e-3", "-1+1": "'-1+1", "-inf": "'-inf", "-": "'-",
		"=1+1": "'=1+1", "+x": "'+x", "-x": "'-x", "@x": "'@x", " =x": "' =x", "＝x": "'＝x", "\t=x": `\t=x`,
		`a,"b"`: `a,"b"`, "a\r\n=b": `a\r\n=b`, "\x1b[2J\u009b\u202e": `\x1b[2J\u009b\u202e`, "top-1": "top-1", "": "",
	} {
		point := summaries.Point{Run: name, Tag: name}
		assert.Equal(t, []string{want, want}, csvRows(t, point)[0][:2])

		text := render(t, "json", point)
		var decoded []summaries.Point
		require.NoError(t, json.Unmarshal([]byte(text), &decoded))
		assert.Equal(t, []summaries.Point{point}, decoded)
		assert.NotRegexp(t, "[\x1b\r\t\u009b\u202e]", text+render(t, "table", point))
	}
}

func TestEachFormat(t *testing.T) {
	points := []summaries.Point{
		{Run: "train", Tag: "損失", Step: 100000, WallTime: 1700000000.25, Value: float32(math.NaN())},
		{Run: ".", Tag: "rate\xff", Step: 2, Value: float32(math.Inf(1))},
	}
	assert.Equal(t, `run    tag         step  wall_time             value
train  損失      100000  2023-11-14T22:13:20Z  NaN
.      rate\xff       2  1970-01-01T00:00:00Z  +Inf
`, render(t, "table", points...))
	assert.Equal(t, "run,tag,step,wall_time,value\ntrain,損失,100000,1700000000.25,NaN\n.,rate\\xff,2,0,+Inf\n",
		render(t, "csv", points...))
	assert.JSONEq(t, `[{"run":"train","tag":"損失","step":100000,"wall_time":1700000000.25,"value":"NaN"},
		{"run":".","tag":"rate\ufffd","step":2,"wall_time":0,"value":"+Inf"}]`, render(t, "json", points...))
	assert.Equal(t, "[]\n", render(t, "json"))
}

func TestTableWidensForALaterBatch(t *testing.T) {
	points := make([]summaries.Point, batchSize+2)
	for i := range points {
		points[i] = summaries.Point{Run: "a", Tag: "x"}
	}
	points[batchSize+1].Tag = "longer"
	assert.Equal(t, []string{
		"a    x       0  1970-01-01T00:00:00Z  0",
		"a    x          0  1970-01-01T00:00:00Z  0",
		"a    longer     0  1970-01-01T00:00:00Z  0",
		"",
	}, strings.Split(render(t, "table", points...), "\n")[batchSize:])
}

func TestAFailedWriteIsReported(t *testing.T) {
	reader, out := io.Pipe()
	require.NoError(t, reader.Close())
	w, err := NewWriter(out, "csv")
	for i := 0; i < 2*batchSize && err == nil; i++ {
		err = w.Write(&summaries.Point{})
	}
	assert.ErrorIs(t, err, io.ErrClosedPipe)
	assert.ErrorIs(t, w.Close(), io.ErrClosedPipe)
}
