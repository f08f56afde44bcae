package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/models"
)

func executeApp(t *testing.T, definitions []gb.Definition, args ...string) (status int, stdout, stderr string) {
	var out, log bytes.Buffer
	status = newApp("train", definitions, &out, &log).execute(t.Context(), args)
	return status, out.String(), log.String()
}

func TestWrongUsageExitsWith2AndWritesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"--epochs 0":                     `--epochs cannot be "0": it must be a whole number from 1`,
		"--epochs 1.5":                   `--epochs cannot be "1.5"`,
		"--batch-size -1":                `--batch-size cannot be "-1"`,
		"--keep 0":                       "1 or more",
		"--eval-every 0":                 "1 or more",
		"--max-steps 0":                  "1 or more",
		"--seed -1":                      "0 or more",
		"--ema NaN":                      "from 0 to below 1",
		"--clip-norm inf":                "0 or more",
		"--plateau-factor 0":             "above 0 and below 1",
		"--checkpoint-every 5min":        "a duration such as",
		"--device gpu:-1":                "gpu:N",
		"--kernels fast":                 "auto or stock",
		"--model resnet20":               "resnet, cnn, mlp",
		"--model mlp --depth 8":          "it is an option of resnet, and the model is mlp",
		"--depth deep":                   "a whole number",
		"--lr 0,1":                       "a finite number",
		"--eval-split 2":                 "--eval-split",
		"--logdir=":                      "--logdir is empty",
		"--data=":                        "--data is empty",
		"--epoch 3":                      "did you mean --epochs?",
		"-epochs 3":                      "did you mean --epochs?",
		"--epochs":                       "needs an argument",
		"--flip false":                   "--flip=false",
		"--xla=maybe":                    "true or false",
		"--config missing.yaml":          "missing.yaml",
		"mlp":                            "did you mean --model mlp?",
		".":                              "to train on it, write --data .",
		"version":                        "did you mean --version?",
		"--target y":                     "did you mean --label?",
		"eval run --format json":         "did you mean --json?",
		"eval run new.csv":               "did you mean --data new.csv?",
		"predict run --data new.csv":     "name the files after the model",
		"predict run --out p.csv":        "--format csv > FILE",
		"export run --output dir":        "did you mean --out?",
		"graph --out dir":                "did you mean --logdir?",
		"--output dir":                   "did you mean --logdir?",
		"plot run":                       "plot needs --out",
		"scalar":                         "did you mean scalars?",
		"doctor now":                     "train doctor --help",
		"graph --format pb":              "needs --logdir",
		"graph --input-shape 28x28":      "like 32x32x3",
		"graph --input-shape 9999999999": "at most",
		"bench --seconds 0":              "above 0",
		"bench --classes 3 --data x":     "cannot go with --data",
		"bench --steps 10 --seconds 1":   "not both",
		"bench --eval --breakdown":       "cannot go with --eval",
		"--\x1b[2J":                      `--\x1b[2J`,
	} {
		status, stdout, stderr := executeApp(t, models.All(), strings.Fields(args)...)
		assert.Equal(t, exitUsage, status, args)
		assert.Contains(t, stderr, want, args)
		assert.Empty(t, stdout, args)
	}
	written, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, written)
}

func TestWrongUsageIsJSONWhereverTheFormatIsAskedFor(t *testing.T) {
	check := func(args ...string) {
		t.Helper()
		_, _, stderr := executeApp(t, models.All(), args...)
		var line struct {
			Event  string
			Status int
		}
		require.NoError(t, json.Unmarshal([]byte(stderr), &line), stderr)
		assert.Equal(t, "error", line.Event)
		assert.Equal(t, exitUsage, line.Status)
	}
	check("--epochs", "0", "--log-format", "json")
	check("--config", writeConfig(t, "epochs: 0\nlog-format: json\n"))
	t.Setenv("GRAPHTRAIN_LOG_FORMAT", "json")
	check("--nothing")
	t.Setenv("GRAPHTRAIN_EPOCHS", "0")
	check()
}

func TestMistakesInDefinitionsAreNamed(t *testing.T) {
	tiny := ownModels()[0]
	withOption := func(name string) []gb.Definition {
		model := tiny
		model.Options = []gb.Flag{gb.Option[int]{Name: name}}
		return []gb.Definition{model}
	}
	for want, definitions := range map[string][]gb.Definition{
		"at least one model":     nil,
		"needs a Name and a":     {{Name: "empty"}},
		`are named "tiny"`:       {tiny, tiny},
		"--epochs is one of":     withOption("epochs"),
		"--classes is one of":    withOption("classes"),
		"--tune is one of":       withOption("tune"),
		"--config is one of":     withOption("config"),
		`option named "the max"`: withOption("the max"),
	} {
		status, _, stderr := executeApp(t, definitions, "models")
		assert.Equal(t, exitFailed, status, want)
		assert.Contains(t, stderr, want)
	}
}
