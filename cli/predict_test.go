package cli

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/task"
)

func predictAsCSV(t *testing.T, args ...string) [][]string {
	stdout, _, err := useModel(t, newPredictCommand(), append(args, "--format", "csv")...)
	require.NoError(t, err)
	rows, err := csv.NewReader(strings.NewReader(stdout)).ReadAll()
	require.NoError(t, err)
	return rows
}

func TestPredictWithARunAndItsExport(t *testing.T) {
	trainOnTable(t, models.MLP().Build, lowOrHigh)
	require.NoError(t, os.WriteFile("new.csv", []byte("x\n1\n98\n3\n"), 0o666))
	for _, want := range []string{"out/1\n", "out/2\n"} {
		stdout, stderr, err := useModel(t, newExportCommand(), "run", "--out", "out")
		require.NoError(t, err)
		assert.Equal(t, []string{want, "exported net at step 18 (ckpt-18)\n" +
			"the export lists every value of these columns: y\n" +
			"the export holds the least, the greatest and some other values of these columns: x\n"}, []string{stdout, stderr})
	}
	for _, model := range []string{"run", "out"} {
		rows := predictAsCSV(t, model, "new.csv", "--batch-size", "2")
		require.Len(t, rows, 4)
		assert.Equal(t, []string{"input", "class", "probability", "p(=low())", "p(high, really)"}, rows[0])
		assert.Equal(t, []string{"new.csv:2", "'=low()", rows[1][3]}, rows[1][:3])
		assert.Equal(t, []string{"new.csv:3", "high, really", rows[2][4]}, rows[2][:3])
		assert.Equal(t, []string{"new.csv:4", "'=low()", rows[3][3]}, rows[3][:3])
	}
	_, _, err := useModel(t, newEvalCommand(), "out")
	assert.ErrorContains(t, err, "give the run directory")

	stdout, _, err := useModel(t, newPredictCommand(), "run", "missing.csv", "--format", "json")
	assert.ErrorContains(t, err, "missing.csv")
	assert.Empty(t, stdout)
	_, _, err = useModel(t, newPredictCommand(), "run")
	assert.ErrorAs(t, err, &setting.UsageError{})
	_, _, err = useModel(t, newExportCommand(), "run")
	assert.ErrorAs(t, err, &setting.UsageError{})
}

func TestPredictGivesValuesInTheLabelsUnits(t *testing.T) {
	withExtra := func(g *gb.Graph) gb.Spec {
		spec := models.MLP().Build(g)
		spec.Outputs["mean"] = spec.Outputs["values"].Mean()
		return spec
	}
	trainOnTable(t, withExtra, fallingPrice)
	rows := predictAsCSV(t, "run", "table.csv")
	require.Len(t, rows, 101)
	assert.Equal(t, []string{"input", "values"}, rows[0])
	value, err := strconv.ParseFloat(rows[21][1], 32)
	require.NoError(t, err, "a negative number must stay a number")
	assert.InDelta(t, -140.5, value, 25)
	_, stderr, err := useModel(t, newPredictCommand(), "run", "table.csv")
	require.NoError(t, err)
	assert.Contains(t, stderr, `the output "mean" is not one for each example`)
}

func TestPredictionFormats(t *testing.T) {
	nan := float32(math.NaN())
	outputs := data.Batch{
		"classes":       data.Of([]int32{2, 0}),
		"probabilities": data.Of([]float32{0.125, 0.25, 0.625, nan, nan, nan}, 2, 3),
		"input":         data.Of([]bool{true, false}),
		"box":           data.Of([]float64{1, -2, 3, math.Inf(1)}, 2, 1, 2),
	}
	for format, want := range map[string]string{
		"table": `input     class      probability  class_2    probability_2
a\nb.png  crane (2)  0.6250       crane (1)  0.2500
@c.png    -x"        NaN          crane (1)  NaN
`,
		"csv": `input,class,probability,class_2,probability_2,"p(-x"")",p(crane (1)),p(crane (2))
a\nb.png,crane (2),0.625,crane (1),0.25,0.125,0.25,0.625
'@c.png,"'-x""",NaN,crane (1),NaN,NaN,NaN,NaN
`,
		"json": `[{"input":"a\nb.png","class":"crane (2)","index":2,"probability":0.625,
			"top":[{"class":"crane (2)","index":2,"probability":0.625},{"class":"crane (1)","index":1,"probability":0.25}],
			"probabilities":{"-x\"":0.125,"crane (1)":0.25,"crane (2)":0.625},"box":[[1,-2]],"output:input":true},
			{"input":"@c.png","class":"-x\"","index":0,"probability":"NaN",
			"top":[{"class":"-x\"","index":0,"probability":"NaN"},{"class":"crane (1)","index":1,"probability":"NaN"}],
			"probabilities":{"-x\"":"NaN","crane (1)":"NaN","crane (2)":"NaN"},"box":[[3,"+Inf"]],"output:input":false}]`,
	} {
		var out strings.Builder
		printer := &recordWriter{out: bufio.NewWriter(&out), format: task.Format(format)}
		predictions := task.Classification.Decode(&data.Schema{Classes: []string{`-x"`, "crane", "crane"}}, outputs, 2)
		predictions[0].Input, predictions[1].Input = "a\nb.png", "@c.png"
		require.NoError(t, printer.write([]task.Record{predictions[0].Record(printer.format, 2), predictions[1].Record(printer.format, 2)}))
		assert.NotEmpty(t, out.String(), "a batch is printed at once")
		require.NoError(t, printer.close(false))
		if format == "json" {
			require.True(t, json.Valid([]byte(out.String())), out.String())
			assert.JSONEq(t, want, out.String())
		} else {
			assert.Equal(t, want, out.String())
		}
	}
}
