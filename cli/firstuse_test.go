package cli

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/models"
)

// shown returns all that a command prints, its notes first.
func shown(t *testing.T, wantStatus int, args string, more ...string) string {
	status, stdout, stderr := executeApp(t, models.All(), append(strings.Fields(args), more...)...)
	require.Equal(t, wantStatus, status, stderr)
	return stderr + stdout
}

func TestATablesResultsAreNamedForAPerson(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("bare.csv", []byte("1,2,3\n4,5,6\n"), 0o666))
	assert.Contains(t, shown(t, exitFailed, "--data bare.csv --label 3"), "column1 to column3, as it has no header")

	writeRows(t, "homes.csv", "area,rooms,price", 20, func(i int, random *rand.Rand) string {
		return fmt.Sprintf("%d.5,%d,%d.25", 40+7*i, 1+i%4, 200+random.IntN(100))
	})
	const train = "--data homes.csv --model mlp --folds 1 --epochs 1 --logdir run --label"
	assert.Contains(t, shown(t, 0, train, "price"), "To predict:\n  train predict run FILE\n")
	assert.Regexp(t, `directory:\n  label: price in the run, area now\n$`, shown(t, exitFailed, train, "area"))
	assert.Regexp(t, `(?m)^input +price$`, shown(t, 0, "predict run homes.csv"))
	assert.Regexp(t, `(?m)^input,values$`, shown(t, 0, "predict run homes.csv --format csv"))
	assert.Regexp(t, `how much worse the rmse gets.*\ncolumn +importance\n`, shown(t, 0, "explain run"))
	assert.Regexp(t, `(?s)^homes.csv \(table\).*\nhomes.csv:\d+ `, shown(t, 0, "eval run --mistakes 1"))

	require.NoError(t, os.Mkdir("elsewhere", 0o777))
	t.Chdir("elsewhere")
	assert.Regexp(t, `\n/.*/homes.csv:\d+ `, shown(t, 0, "eval ../run --mistakes 1"))
}

func TestMistakesShowTheirTextAndSeveralLabelsAreDrawn(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRows(t, "posts.csv", "text,tags", 12, func(i int, _ *rand.Rand) string {
		return fmt.Sprintf("where is my order of day %d,%s", i, []string{"parcel", "refund", "parcel;refund"}[i%3])
	})
	require.NoError(t, os.WriteFile("wrong.csv", []byte("text,tags\nthe same order,parcel\nthe same order,refund\n"), 0o666))
	assert.NotContains(t, shown(t, 0, "--data posts.csv --task multilabel --text text --folds 1 --epochs 1 --logdir run"), "cut 0")
	assert.Regexp(t, `(?m)^wrong.csv:\d .* the same order$`, shown(t, 0, "eval run --data wrong.csv --mistakes 2 --plot f1.svg"))
	assert.Contains(t, textOf(t, "f1.svg"), ">parcel<")
	assert.Contains(t, shown(t, exitUsage, "predict run", "where is it"), "if that is the text itself, give it on standard input")
	require.NoError(t, os.WriteFile("post 1.txt", []byte("where is it"), 0o666))
	assert.Contains(t, shown(t, 0, "predict run", "post ?.txt"), "post 1.txt")
}

func TestASeriesThatNeverChangedHasNoMASE(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRows(t, "sales.csv", "year,store,units", 16, func(i int, _ *rand.Rand) string {
		return fmt.Sprintf("%d,%s", 2010+i/2, []string{fmt.Sprint("Bern,", 10+i*i%7), "Graz,5"}[i%2])
	})
	shown(t, 0, "--data sales.csv --label units --horizon 1 --series store --epochs 1 --folds 1 --logdir run")
	assert.Regexp(t, `\nGraz +- +- +\d`, shown(t, 0, "eval run --plot series.svg"))
	assert.NotContains(t, textOf(t, "series.svg"), "NaN")
	assert.Contains(t, shown(t, exitFailed, "explain run"), "is a forecast")
}
