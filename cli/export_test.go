package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/safetensors"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained"
)

func exportedForTimm(t *testing.T, args ...string) (dir string, weights map[string]data.Tensor) {
	dir = filepath.Join(t.TempDir(), "out")
	stdout, _, err := useModel(t, newExportCommand(), append(args, "--format", "huggingface", "--out", dir)...)
	require.NoError(t, err)
	assert.Equal(t, dir+"\n", stdout)
	weights, err = safetensors.ReadFile(filepath.Join(dir, "model.safetensors"))
	require.NoError(t, err)
	return dir, weights
}

func TestHuggingFaceExportHasWhatEvaluationUses(t *testing.T) {
	folder := photos.RedAndBlue(t, 12)
	inFolderWithModel(t, "timm-resnet-basic")
	trainPlainly(t, "--data %s --pretrained model --epochs 2 --batch-size 4 --ema 0.9 --eval-split 0 --image-size 24 --logdir run", folder)
	require.NoError(t, os.RemoveAll("model"))
	run, saved := lastWeights(t, "run")
	dir, weights := exportedForTimm(t, "run")
	assert.Equal(t, saved.Tensors["logits/bias/moving_average"], weights["fc.bias"])
	assert.NotEqual(t, saved.Tensors["logits/bias"], weights["fc.bias"])
	_, earlier := exportedForTimm(t, "run", "--checkpoint", "3")
	assert.NotEqual(t, weights["fc.bias"], earlier["fc.bias"])

	reopened, err := pretrained.Open(t.Context(), dir)
	require.NoError(t, err)
	assert.Equal(t, []int{24, run.Manifest.Data.Schema.Preprocessing.Resize},
		[]int{reopened.Preprocessing.Size, reopened.Preprocessing.Resize})
	assert.Regexp(t, `"label_names": \[\s+"blue",\s+"red"\s+\]`, string(reopened.Source.Config))
	_, _, err = useModel(t, newExportCommand(), "run", "--format", "huggingface", "--out", dir)
	assert.ErrorContains(t, err, "not an empty folder")
}

func TestExportExplainsWhatItDoesNotWrite(t *testing.T) {
	trainOnTable(t, models.MLP().Build, lowOrHigh)
	for out, want := range map[string]string{"m.onnx": "tf2onnx", "m.TFLite/": "TFLiteConverter"} {
		_, _, err := useModel(t, newExportCommand(), "run", "--out", out)
		assert.ErrorContains(t, err, want)
		assert.NoDirExists(t, out)
	}
	_, _, err := useModel(t, newExportCommand(), "run", "--out", "out", "--format", "huggingface")
	assert.ErrorContains(t, err, "not trained with --pretrained")
	assert.NoDirExists(t, "out")
}
