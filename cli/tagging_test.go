package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATaggerIsCountedResumedAndExported(t *testing.T) {
	t.Chdir(t.TempDir())
	const sentences = "Ann B-PER\nLee I-PER\nsaw O\nRome B-LOC\n\n@tom B-PER\nleft O\n\n"
	require.NoError(t, os.WriteFile("a.conll", []byte(strings.Repeat(sentences, 32)), 0o666))
	report, err := runDataCommand(t, "a.conll", "--eval-split", "0")
	require.NoError(t, err)
	assert.Regexp(t, `LOC +32\n1 +PER +64\n`, report)

	run := resumesExactly(t, 7, "--data a.conll --eval-split 0 --epochs 3 --batch-size 8")
	_, _, err = useModel(t, newExportCommand(), run, "--out", "served")
	require.NoError(t, err)
	predict := newPredictCommand()
	predict.SetIn(strings.NewReader("\n Ann Lee saw Rome\n@tom left"))
	stdout, _, err := useModel(t, predict, "served", "--format", "csv")
	require.NoError(t, err)
	assert.Equal(t, "input,entities\nstdin:1,\nstdin:2,Ann Lee (PER 1-8); Rome (LOC 13-17)\nstdin:3,'@tom (PER 0-4)\n", strings.ReplaceAll(stdout, `"`, ""))
}
