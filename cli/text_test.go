package cli

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/resumecheck"
	"github.com/graphtrain/graphtrain/models"
)

var topics = []string{"card", "loan"}

// ticket has its topic among random words.
func ticket(i int, random *rand.Rand) string {
	words := strings.Fields("the a my is not here why when and so on today please")
	random.Shuffle(len(words), func(a, b int) { words[a], words[b] = words[b], words[a] })
	words = words[:5+random.IntN(5)]
	words[random.IntN(len(words))] = topics[i%2]
	return strings.Join(words, " ")
}

func writeTickets(t *testing.T) {
	writeRows(t, "tickets.csv", "message,topic", 200, func(i int, random *rand.Rand) string { return ticket(i, random) + "," + topics[i%2] })
}

func resumesExactly(t *testing.T, stop int, flags string) (dir string) {
	return resumecheck.Run(t, stop, func(dir string, maxSteps int) {
		if maxSteps > 0 {
			dir += fmt.Sprint(" --max-steps ", maxSteps)
		}
		trainPlainly(t, "%s --logdir %s", flags, dir)
	})
}

func TestTextIsClassifiedFromTablesJSONLinesAndFolders(t *testing.T) {
	t.Chdir(t.TempDir())
	writeTickets(t)
	writeRows(t, "tickets.jsonl", "", 200, func(i int, random *rand.Rand) string {
		text := ticket(i, random)
		require.NoError(t, os.MkdirAll("folders/"+topics[i%2], 0o777))
		require.NoError(t, os.WriteFile(fmt.Sprintf("folders/%s/%d.txt", topics[i%2], i), []byte(text), 0o666))
		return fmt.Sprintf(`{"message": %q, "topic": %q}`, text, topics[i%2])
	})
	for _, source := range []string{"tickets.jsonl --label topic", "folders"} {
		result, notes := trainPlainly(t, "--data %s --epochs 5", source)
		assert.InDelta(t, 1, result.Eval["accuracy"], 0, source)
		assert.Contains(t, notes, "the model is text")
	}
	_, notes := trainPlainly(t, "--data tickets.csv --label topic --max-length 8 --max-steps 1")
	assert.Regexp(t, `cut \d\d of the 200 training texts to 8 tokens`, notes)

	run := resumesExactly(t, 30, "--data tickets.csv --label topic --epochs 5")
	require.NoError(t, os.WriteFile("one.txt", []byte("why is my LOAN not here"), 0o666))
	assert.Equal(t, "loan", predictAsCSV(t, run, "one.txt")[1][1])
	export, _, err := useModel(t, newExportCommand(), run, "--out", "served")
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(strings.TrimSpace(export), "assets.extra/tokenizer.json"))
	for _, model := range []string{run, "served"} {
		predict := newPredictCommand()
		predict.SetIn(strings.NewReader("my card is not here\r\nplease, a loan today"))
		stdout, _, err := useModel(t, predict, model, "--format", "csv")
		require.NoError(t, err)
		assert.Regexp(t, "\nstdin:1,card,.*\nstdin:2,loan,", stdout)
	}
}

func TestTextAndOtherColumnsAreBothRead(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRows(t, "t.csv", "message,amount,label", 600, func(i int, random *rand.Rand) string {
		return fmt.Sprintf("%s,%.2f,%s %t", ticket(i, random), float64(i/2%2*100)+50*random.Float64(), topics[i%2], i/2%2 == 1)
	})
	result, _ := trainPlainly(t, "--data t.csv --epochs 5 --logdir run")
	assert.Greater(t, result.Eval["accuracy"], 0.95)

	model, err := engine.Load("run")
	require.NoError(t, err)
	defer model.Close()
	batch, err := data.EncodeRows(*model.Info().Schema, map[string]any{"message": "is my loan here", "amount": 130})
	require.NoError(t, err)
	outputs, err := model.Predict(t.Context(), batch)
	require.NoError(t, err)
	assert.Equal(t, "loan true", model.Info().Schema.Classes[data.Values[int32](outputs["classes"])[0]])

	_, notes := trainPlainly(t, "--data t.csv --hidden 4 --epochs 1")
	assert.Contains(t, notes, "the model is mlp")
}

func generated(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, err := useModel(t, newGenerateCommand(), args...)
	require.NoError(t, err, stderr)
	return stdout
}

func TestGPTLearnsATextAndWritesItAsText(t *testing.T) {
	t.Chdir(t.TempDir())
	const line, shown = "<b>état</b> \x1b[2J\n", `<b>état</b> \x1b[2J` + "\n"
	require.NoError(t, os.WriteFile("t.txt", []byte(strings.Repeat(line, 600)), 0o666))
	run := resumesExactly(t, 70, "--model gpt --data t.txt --layers 1 --width 32 --max-length 16 --dropout 0.1 --lr 0.01 --epochs 3")
	scores, _ := evalAsJSON(t, run)
	assert.Less(t, scores.Scalars["loss"], 0.2)
	assert.InEpsilon(t, math.Exp(scores.Scalars["loss"]), scores.Scalars["perplexity"], 1e-4)

	greedy := []string{"--prompt", "<b>", "--temperature", "0", "--tokens", "48"}
	assert.Equal(t, strings.Repeat(shown, 3)+"\n", generated(t, append(greedy, run)...), "it outgrows its context")
	_, _, err := useModel(t, newExportCommand(), run, "--out", "served")
	require.NoError(t, err)
	assert.Equal(t, generated(t, append(greedy, run)...), generated(t, append(greedy, "served")...), "an export has no cache")

	wild := func(seed, topP string) string {
		return generated(t, run, "--temperature", "5", "--seed", seed, "--top-p", topP)
	}
	assert.Equal(t, wild("1", "1"), wild("1", "1"))
	assert.NotEqual(t, wild("1", "1"), wild("2", "1"))
	assert.Equal(t, wild("1", "0.01"), wild("2", "0.01"))
	_, _, err = useModel(t, newGenerateCommand(), run, "--prompt", "Z")
	require.ErrorContains(t, err, "the prompt has 'Z', which the training text did not")

	var events []byte
	files, _ := filepath.Glob(filepath.Join(run, "epochs/train/events.*"))
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		events = append(events, content...)
	}
	assert.Equal(t, 3, bytes.Count(events, []byte("continuation")))
	assert.NotContains(t, string(events), "<b>")
}

func TestOnlyACompletionIsLearned(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRows(t, "t.jsonl", "", 400, func(i int, random *rand.Rand) string {
		return fmt.Sprintf(`{"prompt": "%05d%c", "completion": %q}`, random.IntN(1e5), "CL"[i%2], topics[i%2])
	})
	result, _ := trainPlainly(t, "--model gpt --data t.jsonl --layers 1 --width 32 --lr 0.01 --epochs 4 --logdir run")
	assert.Less(t, result.Eval["loss"], 0.1, "the random digits would cost 1")
	assert.Equal(t, "31415Lloan\n", generated(t, "run", "--prompt", "31415L", "--temperature", "0"))
}

func TestEachWayOfTuningTextResumesExactlyAndStoresFrozenWeightsOnce(t *testing.T) {
	for _, c := range []struct{ model, flags string }{
		{"bert", "--label topic"}, {"roberta", "--label topic --tune all"}, {"distilbert", "--label topic --tune lora"},
		{"gpt2", "--tune all"}, {"llama", "--lora-rank 2"},
	} {
		t.Run(c.model, func(t *testing.T) {
			inFolderWithModel(t, "text/"+c.model)
			writeTickets(t)
			run := resumesExactly(t, 9, "--data tickets.csv --pretrained model --epochs 2 --batch-size 30 "+c.flags)
			files, err := filepath.Glob(run + "/checkpoints/*.index")
			require.NoError(t, err)
			index, err := os.ReadFile(files[0])
			require.NoError(t, err)
			assert.Equal(t, strings.Contains(c.flags, "all"), bytes.Contains(index, []byte(models.TrunkScope+"/")))
		})
	}
}

func TestMistakesWithTextNameTheFix(t *testing.T) {
	inFolderWithModel(t, "text/bert")
	writeTickets(t)
	for name, text := range map[string]string{
		"plain.txt": strings.Repeat("Some prose, and more of it.\n\nIt goes on.\n", 50), "numbers.csv": string(twoClassTable(40)),
		"cut.jsonl":  `{"text": "a b"}` + "\n" + `{"text": "c`,
		"chat.jsonl": `{"text": [{"role": "user", "content": "Hi"}]}`,
	} {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o666))
	}
	for flags, want := range map[string]string{
		"--data plain.txt":                                                     "use --model gpt",
		"--data numbers.csv --pretrained model":                                "name its column with --text",
		"--data tickets.csv --label topic --text body":                         `has no column "body"`,
		"--data tickets.csv --label topic --pretrained model --max-length 500": "takes at most 96 tokens",
		"--data tickets.csv --label topic --model mlp":                         "use the model text",
		"--data cut.jsonl --model gpt":                                         "cut.jsonl:2: unexpected end of JSON input",
		"--data chat.jsonl --model gpt":                                        "the model has no chat template",
		"--data plain.txt --model gpt --heads 5":                               "it must divide the width",
	} {
		status, _, stderr := executeApp(t, models.All(), strings.Fields(flags)...)
		assert.NotZero(t, status, flags)
		assert.Contains(t, stderr, want, flags)
	}
}
