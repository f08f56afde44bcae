package cli

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/checkpoint"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained"
)

// inFolderWithModel goes to a new directory that has a tiny pretrained model in "model".
func inFolderWithModel(t *testing.T, name string) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "model"), os.DirFS("../pretrained/testdata/"+name)))
	t.Chdir(dir)
}

func lastWeights(t *testing.T, dir string) (*rundir.Dir, *rundir.Checkpoint) {
	run, err := rundir.Open(dir)
	require.NoError(t, err)
	saved, err := run.ReadCheckpoint("last", run.Manifest.Bindings())
	require.NoError(t, err)
	return run, saved
}

func TestFineTuningResumesExactlyWithoutThePretrainedFiles(t *testing.T) {
	folder := photos.RedAndBlue(t, 40)
	for model, flags := range map[string]string{"timm-resnet-basic": "--jitter 0.2", "dinov2": "--image-size 20"} {
		t.Run(model, func(t *testing.T) {
			inFolderWithModel(t, model)
			trunk, err := pretrained.Open(t.Context(), "model")
			require.NoError(t, err)
			original, err := trunk.Weights(t.Context())
			require.NoError(t, err)
			const command = "--data %s --pretrained model --epochs 4 --batch-size 8 --lr 0.01 --folds 1 %s --logdir %s"
			result, _ := trainPlainly(t, command, folder, flags, "whole")
			assert.InDelta(t, 1, result.Eval["accuracy"], 0)
			trainPlainly(t, command, folder, flags, "pieces --max-steps 7")
			require.NoError(t, os.RemoveAll("model"))
			trainPlainly(t, command, folder, flags, "pieces --max-steps 12")
			trainPlainly(t, "--logdir pieces")

			run, want := lastWeights(t, "whole")
			_, got := lastWeights(t, "pieces")
			assert.Equal(t, want.Tensors, got.Tensors)
			headOnly := model == "dinov2"
			first := slices.Min(slices.Collect(maps.Keys(original)))
			assert.Equal(t, headOnly, slices.Equal(original[first].Bytes(), got.Tensors[first].Bytes()))
			_, err = checkpoint.Read(filepath.Join("whole", "checkpoints", want.Name), run.Manifest.Bindings())
			assert.Equal(t, headOnly, err != nil, "frozen weights are in no checkpoint")

			status, stdout, stderr := executeApp(t, models.All(), "eval", "pieces", "--json")
			require.Zero(t, status, stderr)
			assert.Contains(t, stdout, `"accuracy"`)
			again, _ := trainPlainly(t, "--data %s --init-from whole --epochs 1 --lr 1e-20 --tune head", folder)
			assert.InDelta(t, result.Eval["loss"], again.Eval["loss"], 1e-4, "--init-from brings the run's pretrained model")
		})
	}
}

func TestMistakesWithPretrainedAreExplained(t *testing.T) {
	folder := photos.RedAndBlue(t, 6)
	inFolderWithModel(t, "vit")
	require.NoError(t, os.WriteFile("t.csv", twoClassTable(8), 0o666))
	for args, want := range map[string]string{
		"--tune head":                    "--tune needs --pretrained",
		"--pretrained model --tune some": "head, all or lora",
		"--pretrained model --image-size 64 --data " + folder: "error: this ViT takes only images of 16×16 pixels, " +
			"but these are 64×64; keep",
		"--pretrained=":                                                "--pretrained is empty",
		"--pretrained model --model cnn":                               "brings its own model",
		"--pretrained model --depth 8":                                 "it is an option of resnet",
		"--pretrained model --image-size 32x48":                        "square",
		"--pretrained model --data t.csv":                              "needs images",
		"--init-from model --data " + folder:                           "give it to --pretrained",
		"--init-from model/model.safetensors --model mlp --data t.csv": "or give a model of timm or transformers to --pretrained",
	} {
		status, _, stderr := executeApp(t, models.All(), strings.Fields(args)...)
		assert.NotZero(t, status, args)
		assert.Contains(t, stderr, want, args)
	}
	assert.NoDirExists(t, "runs")
	_, layers, _ := executeApp(t, models.All(), "graph", "--pretrained", "model")
	assert.Regexp(t, `\ntrunk +\[N, \d+\]`, layers)

	_, notes := trainPlainly(t, "--data %s --model mlp --epochs 1", folder)
	assert.Contains(t, notes, "add --pretrained timm/resnet18.a1_in1k")
}

func TestInitFromTakesSafetensors(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("t.csv", twoClassTable(8), 0o666))
	bias := data.Of([]float32{3, -4})
	require.NoError(t, safetensors.WriteFile("w.safetensors", map[string]data.Tensor{"logits/bias": bias}))
	trainPlainly(t, "--data t.csv --init-from w.safetensors --lr 0 --epochs 1 --logdir run")
	_, saved := lastWeights(t, "run")
	assert.Equal(t, bias, saved.Tensors["logits/bias"])
}

func TestAProgramPutsItsOwnHeadOnAPretrainedModel(t *testing.T) {
	folder := photos.RedAndBlue(t, 20)
	inFolderWithModel(t, "dinov2")
	units := gb.Option[int]{Name: "units", Default: 4}
	own := []gb.Definition{{Name: "mine", Options: []gb.Flag{units}, Head: func(features gb.Tensor) gb.Spec {
		return models.Head{}.Apply(nn.Dense{Units: units.Get(features.Graph())}.Apply("hidden", features))
	}}}
	for _, args := range []string{"--pretrained model --units 7 --image-size 20 --epochs 1 --data " + folder, "--epochs 2"} {
		status, _, stderr := executeApp(t, own, strings.Fields(args+" --logdir run")...)
		require.Zero(t, status, stderr)
	}
	run, saved := lastWeights(t, "run")
	assert.Equal(t, []int{7}, saved.Tensors["hidden/bias"].Shape())
	assert.Equal(t, []any{"mine", "adamw", 2}, []any{run.Manifest.Model, run.Manifest.Hyperparameters["optimizer"], saved.Loop.Epoch})

	status, _, stderr := executeApp(t, own, "--data", folder)
	assert.Equal(t, exitUsage, status)
	assert.Contains(t, stderr, "name one with --pretrained")
}

func TestFoldsShareAFrozenTrunkAndItsExportIsCalibrated(t *testing.T) {
	folder := photos.RedAndBlue(t, 30)
	inFolderWithModel(t, "dinov2")
	result, _ := trainPlainly(t, "--data %s --pretrained model --image-size 20 --epochs 2 --lr 0.01 --logdir run", folder)
	assert.Regexp(t, `^Test: accuracy .* on 30 examples in 5 folds\n`, result.Message)
	run, saved := lastWeights(t, "run")
	_, exported := exportedForTimm(t, "run")
	temperature := run.Manifest.Calibration.Temperature
	require.Less(t, temperature, 1.0, "the model is right, and not yet sure")
	assert.InEpsilon(t, float64(data.Values[float32](saved.Tensors["logits/bias"])[0])/temperature,
		data.Values[float32](exported["classifier.bias"])[0], 1e-5)
}
