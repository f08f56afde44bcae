package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/models"
)

func writeConfig(t *testing.T, contents string) string {
	path := filepath.Join(t.TempDir(), "job.yaml")
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o666))
	return path
}

// settledFlags returns what a command would have started with.
func settledFlags(t *testing.T, args ...string) (values map[string]string, stderr string) {
	t.Helper()
	var log bytes.Buffer
	root := newApp("train", models.All(), &log, &log).newRootCommand()
	values = map[string]string{}
	for _, cmd := range append(root.Commands(), root) {
		cmd.RunE = func(cmd *cobra.Command, _ []string) error {
			for _, name := range flagNames(cmd) {
				if flag := cmd.Flag(name); flag.Changed && name != "config" {
					values[name] = flag.Value.String()
				}
			}
			return nil
		}
	}
	root.SetArgs(append([]string{}, args...))
	require.NoError(t, root.Execute())
	return values, log.String()
}

func TestFlagsWinOverVariablesAndTheyOverTheFile(t *testing.T) {
	t.Setenv("GRAPHTRAIN_CONFIG", writeConfig(t, "epochs: 1\nbatch_size: 1\nkeep: 1\nfreeze: [c]\nseed: 1\n"))
	t.Setenv("GRAPHTRAIN_EPOCHS", "2")
	t.Setenv("GRAPHTRAIN_BATCH_SIZE", "2")
	t.Setenv("GRAPHTRAIN_FREEZE", "a, b")
	t.Setenv("GRAPHTRAIN_SEED", "")
	t.Setenv("GRAPHTRAIN_VERSION", "1.2")
	values, stderr := settledFlags(t, "--epochs", "3")
	assert.Equal(t, map[string]string{"epochs": "3", "batch-size": "2", "keep": "1", "freeze": "[a,b]", "seed": "1"}, values)
	assert.Empty(t, stderr)

	t.Setenv("GRAPHTRAIN_FOLLOW", "yes")
	t.Setenv("GRAPHTRAIN_EPOCH", "5")
	values, stderr = settledFlags(t, "scalars", "runs")
	assert.Equal(t, map[string]string{"follow": "true"}, values)
	assert.Equal(t, "warning: GRAPHTRAIN_EPOCH has no effect; did you mean GRAPHTRAIN_EPOCHS?\n", stderr)
}

func TestConfigFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "data: café/😀\nhidden: 8,4\nflip: false\nlr: 1e-3\nclass-names: [\"a,b\", no]\n"
	utf16 := "\xff\xfe"
	for _, r := range strings.ReplaceAll(clean, "😀", "\x01\x02") {
		utf16 += strings.NewReplacer("\x01\x00", "\x3d\xd8", "\x02\x00", "\x00\xde").Replace(string([]byte{byte(r), 0}))
	}
	for name, contents := range map[string]string{
		"clean":     clean,
		"Notepad":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":    utf16,
		"pasted":    "```yaml\n" + strings.ReplaceAll(clean, ": ", ":\u00a0") + "```\n",
		"old Mac":   strings.ReplaceAll(clean, "\n", "\r"),
		"decorated": "# a job\n---\n\t\n" + clean + "---\n",
		"spelled":   "--data: 'café/😀'\nHidden: [8, 4]\nflip: No\nlr: \"1e-3\"\nclass_names:\n  - a,b\n  - no\n",
		"JSON":      "// a job\n{\n\t\"data\":\"caf\\u00e9\\/\\ud83d\\ude00\",\n\t\"hidden\": [8,4], \"flip\": false, \"lr\": 1e-3, \"class-names\": [\"a,b\", \"no\"]\n}",
	} {
		values, _ := settledFlags(t, "--config", writeConfig(t, contents))
		want := map[string]string{"data": "café/😀", "hidden": "8,4", "flip": "false", "lr": "1e-3", "class-names": `["a,b",no]`}
		assert.Equal(t, want, values, name)
	}
}

func TestConfigErrorsNameTheFileAndTheLine(t *testing.T) {
	for contents, want := range map[string]string{
		"seed: 1\nepoch: 3":          `job.yaml:2: "epoch" is not a flag of train; did you mean epochs?`,
		"seed: 1\nepochs: 0":         `job.yaml:2) cannot be "0"`,
		"model: mlp\ndepth: 8":       `job.yaml:2) cannot be "8": it is an option of resnet`,
		"{\n\"keep\": 1,\n\"x\": 1}": `job.yaml:3: "x" is not a flag`,
		"max_steps: 1\nmax-steps: 2": "job.yaml:2: max-steps is already set on line 1",
		"seed: 1\nlogdir:":           `job.yaml:2: "logdir" has no value`,
		"model:\n  depth: 8":         "job.yaml:1: \"model\" must be a value or a list",
		"seed: 1\nlogdir: [a, b]":    "job.yaml:2) takes one value",
		"epochs=3":                   "job.yaml:1: expected a flag and its value",
		"seed: 1\nkeep: 1\n  x: 2":   "job.yaml:3: not valid YAML or JSON",
		"seed: 1\ndata: caf\xe9":     "job.yaml:2: this is not UTF-8",
		"seed: 1\nlogdir: “run”":     "job.yaml:2: \"logdir\" has curly quotes",
		"seed: 1\n---\nkeep: 1":      "job.yaml:3: a second document",
		"config: other.yaml":         "job.yaml:1: a config file cannot name another",
		strings.Repeat("#", 1<<20+1): "job.yaml is over 1 MiB",
	} {
		status, _, stderr := executeApp(t, models.All(), "--config", writeConfig(t, contents))
		assert.Equal(t, exitUsage, status, want)
		assert.Contains(t, stderr, want)
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add([]byte("epochs: &a 3\nfreeze: [*a, b]\n---\n"))
	f.Add([]byte(`{"data": "a\/b"}`))
	f.Fuzz(func(t *testing.T, contents []byte) {
		if _, err := parseConfig(contents); err != nil {
			assert.Regexp(t, `^[1-9]\d*: `, err.Error())
		}
	})
}

func TestFlagsOverrideTheModelsRecipe(t *testing.T) {
	resolve := func(args string) engine.Config {
		flags := specFlags{spec: job.Spec{Rows: job.MadeUp{Examples: 8, Shape: []int{2}, Classes: 2}}}
		cmd := &cobra.Command{}
		cmd.SetContext(t.Context())
		flags.register(cmd, ownModels())
		require.NoError(t, cmd.ParseFlags(strings.Fields(args)))
		j, err := flags.open(cmd, nil)
		require.NoError(t, err)
		assert.Equal(t, 10, j.Config.Epochs)
		j.Config.Train, j.Config.OnNote, j.Config.Epochs = nil, nil, 0
		return j.Config
	}
	assert.Equal(t, engine.Config{
		Name: "tiny", Options: map[string]string{}, BatchSize: 2, MaxBatchSize: 128, Accumulate: 1, Devices: 1, Precision: "auto",
		Device: "auto", EvalEvery: 1, Keep: 3, PlateauFactor: 0.1,
		Augment: data.Augment{Flip: true, Shift: 1},
	}, resolve(""))
	assert.Equal(t, engine.Config{
		Name: "tiny", Options: map[string]string{"bias": "true", "lr": "0.5"}, Seed: 10, BatchSize: 10, MaxBatchSize: 128,
		Accumulate: 2, Devices: 3,
		EvalEvery: 1, Keep: 3, PlateauFactor: 0.1,
		Precision: "mixed", Device: "gpu:1", XLA: true, Threads: 4, StockKernels: true, ClipNorm: 5, EMA: 0.9,
		Freeze: []string{"a", "b"},
	}, resolve(`--bias --lr 0.5 --seed 010 --batch-size 010 --accumulate 2 --devices 3 --precision mixed --device gpu:1 --xla
		--threads 4 --kernels stock --clip-norm 5 --ema 0.9 --freeze a --freeze b --flip=false --shift 0`))
	assert.Equal(t, map[string]string{"units": "few"}, resolve("--units few --model stuck").Options)
}

func TestCheckpointEveryTakesStepsOrADuration(t *testing.T) {
	var c engine.Config
	flag := setting.StepsOrDuration(&c.CheckpointSteps, &c.CheckpointInterval)
	require.NoError(t, flag.Set("500"))
	assert.Equal(t, engine.Config{CheckpointSteps: 500}, c)
	require.NoError(t, flag.Set("10m"))
	assert.Equal(t, engine.Config{CheckpointInterval: 10 * time.Minute}, c)
}

func TestATildeInAPathIsTheHomeDirectory(t *testing.T) {
	home := filepath.Dir(writeConfig(t, "logdir: ~/runs\nlabel: ~/x\n"))
	t.Setenv("HOME", home)
	values, _ := settledFlags(t, "--config=~/job.yaml", "--data=~/shards/*", "--eval-data=~old")
	assert.Equal(t, map[string]string{"logdir": home + "/runs", "data": home + "/shards/*", "eval-data": "~old", "label": "~/x"},
		values)
}
