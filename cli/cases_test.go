package cli

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/models"
)

// closingEvent is the JSON log's "result".
type closingEvent struct {
	Message        string
	Eval, Baseline map[string]float64
	Warnings       []string
}

// trainPlainly runs the command line in the current directory, and returns its result and its notes.
func trainPlainly(t *testing.T, format string, args ...any) (result closingEvent, notes string) {
	t.Helper()
	status, stdout, stderr := executeApp(t, models.All(), strings.Fields(fmt.Sprintf(format, args...)+" --log-format json")...)
	require.Zero(t, status, stderr)
	lines := strings.Split(strings.TrimSpace(stdout), "\n")
	require.NoError(t, json.Unmarshal([]byte(lines[len(lines)-1]), &result))
	return result, stderr
}

func writeRows(t *testing.T, name, header string, count int, row func(i int, random *rand.Rand) string) {
	lines, random := []string{header}, rand.New(rand.NewPCG(1, 2))
	for i := range count {
		lines = append(lines, row(i, random))
	}
	require.NoError(t, os.WriteFile(name, []byte(strings.Join(lines, "\n")), 0o666))
}

func TestAStraightLineIsLearntWithEverySeedAndClippingPreventsABlowUp(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRows(t, "line.csv", "x,y", 600, func(_ int, random *rand.Rand) string {
		x := random.NormFloat64()
		return fmt.Sprint(x, ",", 2*x+1)
	})
	for seed := range 4 {
		result, _ := trainPlainly(t, "--data line.csv --seed %d --model %s", seed, []string{"mlp", "mlp", "mlp", "tabular"}[seed])
		assert.Less(t, result.Eval["rmse"], 0.1)
		assert.InDelta(t, 2, result.Baseline["rmse"], 0.3)
		assert.Empty(t, result.Warnings)
	}
	trainPlainly(t, "--model mlp --data line.csv --epochs 2 --lr 3")
	status, _, stderr := executeApp(t, models.All(), strings.Fields("--model mlp --data line.csv --epochs 2 --lr 3 --clip-norm 0")...)
	assert.Equal(t, exitFailed, status)
	assert.Contains(t, stderr, "diverged")
}

func TestManyEpochsWithPatienceAreAsGoodAsTheDefault(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRows(t, "churn.csv", "plan,age,branch,label", 900, func(i int, random *rand.Rand) string {
		plan, risk := "basic", 0.15
		if i%3 == 0 {
			plan, risk = "plus", 0.8
		}
		return fmt.Sprintf("%s,%d,b%d,%v", plan, 18+random.IntN(50), random.IntN(120), random.Float64() < risk)
	})
	plain, _ := trainPlainly(t, "--data churn.csv")
	require.Greater(t, plain.Eval["accuracy"], plain.Baseline["accuracy"]+0.1)
	for _, control := range []string{"--epochs 100 --early-stop 3", "--epochs 30 --plateau 3"} {
		result, _ := trainPlainly(t, "--data churn.csv %s", control)
		assert.Greater(t, result.Eval["accuracy"], plain.Eval["accuracy"]-0.03, control)
	}
}

func TestInitFromMatchesColumnsCategoriesAndClassesByName(t *testing.T) {
	t.Chdir(t.TempDir())
	label := func(a int, colour string) string {
		return map[bool]string{true: "x", false: "y"}[a > 50 && colour == "red"]
	}
	writeRows(t, "first.csv", "a,b,colour,label", 600, func(i int, random *rand.Rand) string {
		a, colour := 100*(i%2), []string{"green", "red"}[i/2%2]
		return fmt.Sprintf("%d,%d,%s,%s", a, random.IntN(9), colour, label(a, colour))
	})
	// Another order and another mean, with a new column, a new category and a new class, which all sort first.
	writeRows(t, "second.csv", "extra,colour,b,a,label", 600, func(i int, random *rand.Rand) string {
		a, colour := 100*min(i%8, 1), []string{"green", "red"}[i/8%2]
		if i < 2 {
			return "5,blue,1,0,a"
		}
		return fmt.Sprintf("%d,%s,%d,%d,%s", random.IntN(99), colour, random.IntN(9), a, label(a, colour))
	})
	for _, model := range []string{"mlp", "tabular"} {
		trainPlainly(t, "--data first.csv --epochs 10 --logdir first --model %s", model)
		result, notes := trainPlainly(t, "--data second.csv --init-from first --lr 1e-20 --epochs 1 --logdir second")
		assert.Contains(t, notes, "Training "+model)
		assert.InDelta(t, 1, result.Eval["accuracy"], 0.02)
		assert.Contains(t, notes, "matched 4 of 6 features by name; new: extra, colour=blue")
		assert.Contains(t, notes, "matched 2 of 3 classes by name; new: a")

		require.NoError(t, os.RemoveAll("first"))
		resumed, _ := trainPlainly(t, "--logdir second --epochs 2")
		assert.InDelta(t, result.Eval["loss"], resumed.Eval["loss"], 1e-6, "the scaling stays the source's")
		require.NoError(t, os.RemoveAll("second"))
	}
}

func TestInitFromNeverMatchesColumnsByPosition(t *testing.T) {
	t.Chdir(t.TempDir())
	row := func(i int, _ *rand.Rand) string { return fmt.Sprint(i%7, ",", i%5, ",", i%2) }
	writeRows(t, "first.csv", "a,b,label", 40, row)
	writeRows(t, "second.csv", "c,d,label", 40, row)
	trainPlainly(t, "--data first.csv --epochs 1 --logdir first --model mlp")
	status, _, stderr := executeApp(t, models.All(), strings.Fields("--data second.csv --init-from first --logdir second")...)
	assert.NotZero(t, status)
	assert.Regexp(t, `no column has the name of one in \S*first \(a, b\)`, stderr)
}

func TestInitFromKeepsALabelsScalingOnlyForTheSameQuantity(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, label := range map[string]func(x float64) any{
		"small": func(x float64) any { return x }, "shifted": func(x float64) any { return x },
		"large": func(x float64) any { return 5000 + 1000*x }, "classes": func(x float64) any { return x > 0 },
	} {
		writeRows(t, name+".csv", "x,label", 200, func(_ int, random *rand.Rand) string {
			x := random.NormFloat64()
			if name == "shifted" {
				x = 1 + x/3
			}
			return fmt.Sprint(x, ",", label(x))
		})
		trainPlainly(t, "--data %s.csv --logdir %[1]s --epochs 3", name)
	}
	kept, _ := trainPlainly(t, "--data shifted.csv --init-from small --lr 1e-20 --epochs 1")
	assert.Less(t, kept.Eval["rmse"], 0.15)
	for _, pair := range [][2]string{{"large", "small"}, {"small", "large"}, {"large", "classes"}, {"classes", "large"}} {
		result, _ := trainPlainly(t, "--data %s.csv --init-from %s --epochs 3", pair[0], pair[1])
		assert.Empty(t, result.Warnings, pair)
	}
}

func TestAPoorResultIsCalledPoor(t *testing.T) {
	t.Chdir(t.TempDir())
	table := func(name string, rows int, label func(i int, first float64, random *rand.Rand) any) {
		writeRows(t, name, "a,b,c,d,e,f,g,h,i,j,k,l,label", rows, func(i int, random *rand.Rand) string {
			first := random.NormFloat64()
			row := fmt.Sprint(first)
			for range 11 {
				row += fmt.Sprint(",", random.NormFloat64())
			}
			return fmt.Sprint(row, ",", label(i, first, random))
		})
	}
	table("rare.csv", 500, func(i int, _ float64, _ *rand.Rand) any { return i%25 == 0 })
	table("noise.csv", 400, func(_ int, _ float64, random *rand.Rand) any { return random.NormFloat64() })
	table("noisy.csv", 300, func(_ int, first float64, random *rand.Rand) any { return first+0.7*random.NormFloat64() > 0 })
	for args, want := range map[string]string{
		"rare.csv --epochs 3":                                `no better than the baseline.*of one class.*\n.*never predicts 1 class: true\.`,
		"noise.csv --epochs 3":                               `^the model is no better than the baseline[^\n]*$`,
		"noisy.csv --eval-split 0.5 --epochs 40 --model mlp": `^the model is much worse on held-out examples than in training.*more --dropout`,
	} {
		result, _ := trainPlainly(t, "--data %s", args)
		assert.Regexp(t, want, strings.Join(result.Warnings, "\n"), args)
		assert.Contains(t, result.Message, "\nwarning: "+result.Warnings[0])
		if strings.HasPrefix(args, "rare") {
			assert.InDelta(t, 0.96, result.Baseline["accuracy"], 1e-9)
		} else if strings.HasPrefix(args, "noisy") {
			assert.Contains(t, result.Message, "--checkpoint best")
		}
	}
}

// The fixtures were written by the first release. It had batches of 128, a rate of 0.05 and no clipping,
// and kept 8 bits of a 16-bit image.
func TestAReleasedRunGoesOnWithItsOwnHyperparameters(t *testing.T) {
	for args, fixture := range map[string]string{
		"--logdir run": "table-1",
		"--data line.csv --hidden 4 --epochs 3 --logdir run": "table-1",
		"--data images --logdir run":                         "sixteen-bits-1",
	} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS("../testdata/runs/"+fixture)))
		t.Run(args, func(t *testing.T) {
			t.Chdir(dir)
			text, err := os.ReadFile("result.json")
			require.NoError(t, err)
			var want closingEvent
			require.NoError(t, json.Unmarshal(text, &want))
			result, notes := trainPlainly(t, "%s", args)
			assert.Contains(t, notes, "Resuming after step 3")
			require.NotEmpty(t, want.Eval)
			for tag, value := range want.Eval { // later releases add scores
				require.Contains(t, result.Eval, tag)
				assert.InDelta(t, value, result.Eval[tag], 0.01+0.3*math.Abs(value), tag) // batches are drawn in another way
			}
		})
	}
}

func TestInitFromKeepsTheMeaningOfDatesAndOfManyCategories(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name string, firstDay, firstShop int) {
		writeRows(t, name, "date,shop,label", 8000, func(i int, random *rand.Rand) string {
			day, shop := firstDay+random.IntN(10), firstShop+i%1100
			return fmt.Sprintf("2024-01-%02d,s%04d,%d.5", day, shop, day+5*(shop%3))
		})
	}
	write("first.csv", 1, 0)
	write("second.csv", 4, 1)
	trainPlainly(t, "--data first.csv --epochs 6 --logdir first")
	result, _ := trainPlainly(t, "--data second.csv --init-from first --lr 1e-20 --epochs 1")
	assert.Less(t, result.Eval["mae"], 1.0, "three days would cost 3, and one shop 6")
}

func TestAForecastHoldsForTheNextMonth(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name string, firstDay, days int) {
		writeRows(t, name, "date,store,sales", 6*days, func(i int, random *rand.Rand) string {
			day := firstDay + i/6
			return fmt.Sprintf("%s,%c,%.1f", time.Date(2020, 1, 1+day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly), 'A'+i%6,
				100+float64(day)/2+float64(40*(day%7/5)+10*(i%6))+2*random.NormFloat64())
		})
	}
	write("sales.csv", 0, 200)
	write("future.csv", 200, 28)
	_, notes := trainPlainly(t, "--data sales.csv --label sales --logdir run")
	assert.Contains(t, notes, "so the model is tabular")
	future, _ := evalAsJSON(t, "run", "--data", "future.csv")
	assert.Less(t, future.Scalars["mae"], 10.0)
}

func TestARunRefusesToResumeWithItsColumnsSwapped(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, header := range []string{"a,b", "b,a"} {
		writeRows(t, header[:1]+"\xe9.csv", header+",label", 100, func(i int, _ *rand.Rand) string { return fmt.Sprintf("%d,%d,%c", i%2, i/2%2, "xy"[i%4/3]) })
	}
	trainPlainly(t, "--data a\xe9.csv --max-steps 3 --logdir run")
	evalAsJSON(t, "run") // it finds a file whose name is not UTF-8
	status, _, stderr := executeApp(t, models.All(), "--data", "b\xe9.csv", "--logdir", "run")
	assert.NotZero(t, status)
	assert.Regexp(t, `a, b.*b, a`, stderr)
}

func TestTheCommandAndTheLibraryGiveTheSameBits(t *testing.T) {
	type ticket struct {
		Text     string `json:"text"`
		Minutes  float64
		Customer *string
		Topic    string
	}
	t.Chdir(t.TempDir())
	var tickets []ticket
	writeRows(t, "tickets.csv", "text,Minutes,Customer,Topic", 60, func(i int, random *rand.Rand) string {
		topic := []string{"card", "loan"}[i%2]
		row := ticket{fmt.Sprint("what has happened to my ", topic, " of day ", i), random.Float64(), new([]string{"", "new", "old"}[i%3]), topic}
		tickets = append(tickets, row)
		return fmt.Sprint(row.Text, ",", row.Minutes, ",", *row.Customer, ",", row.Topic)
	})
	printed, _ := trainPlainly(t, "--data tickets.csv --label topic --logdir command")
	_, want := lastWeights(t, "command")
	for _, spec := range []job.Spec{{Data: "tickets.csv", Dir: "file"}, {Rows: tickets, Dir: "rows"}} {
		spec.Label = "topic"
		result, err := job.Train(t.Context(), spec)
		require.NoError(t, err)
		assert.Equal(t, printed.Eval, result.Scores)
		assert.Equal(t, printed.Baseline, map[string]float64{result.Baseline.Tag: result.Baseline.Value})
		assert.ElementsMatch(t, printed.Warnings, result.Warnings)
		_, got := lastWeights(t, result.Dir)
		assert.Equal(t, want.Tensors, got.Tensors)
	}

	stdout, _, err := useModel(t, newPredictCommand(), "command", "tickets.csv", "--format", "json")
	require.NoError(t, err)
	model, err := job.Load(t.Context(), "rows")
	require.NoError(t, err)
	defer model.Close()
	predictions, err := model.Predict(t.Context(), tickets)
	require.NoError(t, err)
	for i := range predictions {
		predictions[i].Input = fmt.Sprint("tickets.csv:", i+2)
	}
	text, err := json.Marshal(predictions)
	require.NoError(t, err)
	assert.JSONEq(t, stdout, string(text))
}
