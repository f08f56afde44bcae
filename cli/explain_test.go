package cli

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func explained(t *testing.T, stdin string, args ...string) (records []map[string]any) {
	cmd := newExplainCommand()
	cmd.SetIn(strings.NewReader(stdin))
	stdout, _, err := useModel(t, cmd, append(args, "--format", "json")...)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(stdout), &records), stdout)
	return records
}

func TestExplainFindsTheColumnsOfAKnownFormula(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRows(t, "t.csv", "noise,weak,shop,strong,y", 400, func(i int, random *rand.Rand) string {
		weak, strong := random.NormFloat64(), random.NormFloat64()
		return fmt.Sprint(random.NormFloat64(), ",", weak, ",s", i%2, ",", strong, ",", weak+float64(i%2*4)+5*strong)
	})
	trainPlainly(t, "--data t.csv --epochs 8 --folds 2 --model mlp --logdir run")
	ranking := explained(t, "", "run", "--plot", "columns.svg")
	// Shuffling a term of deviation d adds an error of d times the root of 2.
	for i, want := range []struct {
		column    string
		deviation float64
	}{{"strong", 5}, {"shop", 2}, {"weak", 1}, {"noise", 0}} {
		assert.Equal(t, want.column, ranking[i]["column"])
		assert.InDelta(t, want.deviation*math.Sqrt2, ranking[i]["importance"], 0.8)
	}
	picture, err := os.ReadFile("columns.svg")
	require.NoError(t, err)
	assert.Contains(t, string(picture), ">strong<")

	require.NoError(t, os.WriteFile("new.csv", []byte("noise,weak,shop,strong\n2,-1,s1,1\n"), 0o666))
	effects := explained(t, "", "run", "new.csv")
	for i, want := range []struct {
		column, value string
		effect        float64
	}{{"strong", "1", 5}, {"shop", "s1", 2}, {"weak", "-1", -1}, {"noise", "2", 0}} {
		assert.Equal(t, []any{want.column, want.value}, []any{effects[i]["column"], effects[i]["value"]})
		assert.InDelta(t, want.effect, effects[i]["effect"], 0.2+0.25*math.Abs(want.effect))
	}

	_, _, err = useModel(t, newEvalCommand(), "run", "--plot", "fit.svg")
	require.NoError(t, err)
	picture, err = os.ReadFile("fit.svg")
	require.NoError(t, err)
	assert.Contains(t, string(picture), ">predicted<")
}

func TestExplainFindsTheWordThatDecides(t *testing.T) {
	t.Chdir(t.TempDir())
	fillers := strings.Fields("the a my your this that today again please thanks")
	writeRows(t, "t.csv", "text,label", 200, func(i int, random *rand.Rand) string {
		word := func() string { return fillers[random.IntN(len(fillers))] }
		return fmt.Sprintf("%s %s %s %s %s,%s", word(), word(), []string{"refund", "password"}[i%2], word(), word(), []string{"money", "login"}[i%2])
	})
	trainPlainly(t, "--data t.csv --epochs 4 --folds 1 --logdir run")
	effects := explained(t, "please my password again\n", "run", "-")
	require.Len(t, effects, 4)
	assert.Equal(t, []any{"stdin:1", "login", "password"}, []any{effects[0]["input"], effects[0]["prediction"], effects[0]["value"]})
	assert.Greater(t, effects[0]["effect"], 0.3)

	_, _, err := useModel(t, newExplainCommand(), "run")
	assert.ErrorContains(t, err, "give texts to explain")
	_, _, err = useModel(t, newEvalCommand(), "run", "--plot", "scores.svg")
	require.NoError(t, err)
	picture, err := os.ReadFile("scores.svg")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)confusion matrix.*ROC of money.*calibration`, string(picture))
}

func TestExplainTreatsEachOfSeveralNumbersAndLabels(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(rows int) {
		writeRows(t, "t.csv", "noise,a,b,metres,millimetres,tags", rows, func(_ int, random *rand.Rand) string {
			a, b := random.NormFloat64(), random.NormFloat64()
			tags := strings.Trim(map[bool]string{true: "wide"}[a > 0]+";"+map[bool]string{true: "tall"}[b > 0], ";")
			return fmt.Sprint(random.NormFloat64(), ",", a, ",", b, ",", a, ",", 1000*b, ",", tags)
		})
	}
	write(200)
	require.NoError(t, os.WriteFile("new.csv", []byte("noise,a,b\n1,2,2\n"), 0o666))
	mostBy := func(key, run string) map[any]any {
		most := map[any]any{}
		for _, effect := range explained(t, "", run, "new.csv", "--top", "1") {
			most[effect[key]] = effect["column"]
		}
		return most
	}
	trainPlainly(t, "--data t.csv --label tags --task multilabel --ignore metres,millimetres --epochs 8 --folds 1 --model mlp --logdir tags")
	assert.Equal(t, map[any]any{"wide": "a", "tall": "b"}, mostBy("prediction", "tags"))

	trainPlainly(t, "--data t.csv --label metres,millimetres --ignore tags --epochs 8 --folds 2 --model mlp --logdir run")
	assert.Equal(t, map[any]any{"metres": "a", "millimetres": "b"}, mostBy("label", "run"))
	// Shuffling its column takes the R² of one of the two numbers from 1 to -1.
	for _, column := range explained(t, "", "run") {
		assert.InDelta(t, map[any]float64{"a": 1, "b": 1}[column["column"]], column["importance"], 0.3)
	}
	_, _, err := useModel(t, newEvalCommand(), "run", "--plot", "fit.svg")
	require.NoError(t, err)
	picture, err := os.ReadFile("fit.svg")
	require.NoError(t, err)
	assert.Contains(t, string(picture), ">millimetres<")

	write(210)
	_, _, err = useModel(t, newExplainCommand(), "run")
	assert.ErrorContains(t, err, "has changed since it was trained")
}
