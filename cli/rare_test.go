package cli

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBalanceFindsARareClassThatThePlainRunWarnsOf(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRows(t, "rare.csv", "x,label", 3000, func(i int, random *rand.Rand) string {
		if i%30 == 0 {
			return fmt.Sprint(random.Float64(), ",1") // a fifteenth of the rows above 0
		}
		return fmt.Sprint(2*random.Float64()-1, ",0")
	})
	plain, _ := trainPlainly(t, "--data rare.csv --epochs 2 --monitor macro_f1")
	assert.InDelta(t, 0.5, plain.Eval["balanced_accuracy"], 1e-9)
	assert.Contains(t, strings.Join(plain.Warnings, "\n"), "never predicts 1 class: 1. Try --balance")

	balanced, _ := trainPlainly(t, "--data rare.csv --epochs 2 --balance --logdir run")
	assert.InDelta(t, 0.75, balanced.Eval["balanced_accuracy"], 0.08)
	assert.Equal(t, map[string]float64{"balanced_accuracy": 0.5}, balanced.Baseline)
	assert.Empty(t, balanced.Warnings)
	again, _ := evalAsJSON(t, "run")
	assert.InDeltaMapValues(t, balanced.Eval, again.Scalars, 1e-6)
	longer, _ := trainPlainly(t, "--logdir run --epochs 3")
	assert.Contains(t, longer.Baseline, "balanced_accuracy", "a stored run goes on balancing")
}

func TestPredictCopiesTheIDColumnAndLeavesANegativeClassANumber(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRows(t, "signs.csv", "x,label", 200, func(i int, random *rand.Rand) string {
		sign := i%2*2 - 1
		return fmt.Sprint(float64(sign)*(1+random.Float64()), ",", sign)
	})
	trainPlainly(t, "--data signs.csv --task classification --epochs 3 --logdir run")
	require.NoError(t, os.WriteFile("new.csv", []byte("x,Key\n-2,007\n2,\"=a,b\"\n-2,12345678901234567890\n"), 0o666))

	var got [][]string
	for _, row := range predictAsCSV(t, "run", "new.csv", "--id", "Key", "--batch-size", "2") {
		got = append(got, row[:2])
	}
	assert.Equal(t, [][]string{{"Key", "label"}, {"007", "-1"}, {"'=a,b", "1"}, {"12345678901234567890", "-1"}}, got)

	stdout, _, err := useModel(t, newPredictCommand(), "run", "new.csv", "--id", "Key", "--format", "json", "--batch-size", "2")
	require.NoError(t, err)
	assert.Contains(t, stdout, `,{"input":"new.csv:4","id":"12345678901234567890","class":"-1",`)
	_, _, err = useModel(t, newPredictCommand(), "run", "new.csv", "--id", "Id")
	assert.ErrorContains(t, err, `new.csv has no column "Id"; its columns are x, Key`)
}
