//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"image/jpeg"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/internal/testkit/trunkcheck"
)

// handedOver is an export, some files, and what its run makes of them.
type handedOver struct {
	Export string
	Files  []string
	Pixels []float32
	Shape  []int

	flags   string
	outputs data.Batch
	classes []string
}

// handOver trains and exports with the command line, once for each set of flags. It returns the cases, and a file that lists them.
func handOver(t *testing.T, train, format string, flags ...string) (cases []handedOver, list string) {
	folder := photos.RedAndBlue(t, 16)
	require.NoError(t, os.Rename(folder+"/red", folder+"/300")) // so that the labels can be numbers too
	require.NoError(t, os.Rename(folder+"/blue", folder+"/500"))
	files := []string{folder + "/300/0.png", folder + "/500/5.png", jpegOf(t, folder+"/300/6.png")}
	var contents [][]byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		contents = append(contents, content)
	}
	command := func(args ...string) string {
		var stderr strings.Builder
		cmd := exec.Command(train, args...)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		require.NoError(t, err, "%s", &stderr)
		return strings.TrimSpace(string(out))
	}
	for _, f := range flags {
		run := t.TempDir()
		command(append(strings.Fields(f+" --epochs 1 --batch-size 4 --lr 0.001"), "--data", folder, "--logdir", run)...)
		model := loadForServing(t, run)
		batch, err := data.DecodeImages(*model.Info().Schema, contents...)
		require.NoError(t, err)
		outputs, err := model.Predict(t.Context(), batch)
		require.NoError(t, err)
		cases = append(cases, handedOver{
			Export: command("export", run, "--format", format, "--out", t.TempDir()), Files: files,
			Pixels: servedFloats(batch["image"]), Shape: batch["image"].Shape(),
			flags: f, outputs: outputs, classes: model.Info().Schema.Classes,
		})
	}
	text, err := json.Marshal(cases)
	require.NoError(t, err)
	list = filepath.Join(t.TempDir(), "cases.json")
	require.NoError(t, os.WriteFile(list, text, 0o600))
	return cases, list
}

func jpegOf(t *testing.T, path string) string {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	img, err := png.Decode(file)
	require.NoError(t, err)
	var encoded bytes.Buffer
	require.NoError(t, jpeg.Encode(&encoded, img, nil))
	path = filepath.Join(t.TempDir(), "photo.jpg")
	require.NoError(t, os.WriteFile(path, encoded.Bytes(), 0o600))
	return path
}

func TestHandingAModelOver(t *testing.T) {
	const tiny = "--pretrained ../pretrained/testdata/"
	train := filepath.Join(t.TempDir(), "train")
	out, err := exec.Command("go", "build", "-o", train, "../cmd/train").CombinedOutput()
	require.NoError(t, err, "%s", out)

	t.Run("the signature raw, ONNX and LiteRT get our predictions", func(t *testing.T) {
		cases, list := handOver(t, train, "savedmodel", "--model resnet --depth 8 --image-size 16",
			tiny+"timm-resnet-basic", tiny+"dinov2")
		var python []struct {
			Raw, ONNX, LiteRT []float32
			Names             []string
		}
		runPythonJSON(t, &python, "handover.py", list)
		require.Len(t, python, len(cases))
		for i, c := range cases {
			want := c.outputs["probabilities"]
			miss := func(got []float32) float64 { return trunkcheck.Error(t, want, data.Of(got, want.Shape()...)) }
			t.Logf("%s: %v; error %.1e with raw, %.1e in ONNX, %.1e in LiteRT",
				c.flags, servedFloats(want), miss(python[i].Raw), miss(python[i].ONNX), miss(python[i].LiteRT))
			assert.Less(t, miss(python[i].Raw), 2e-3, c.flags) // a few pixels are rounded the other way
			assert.Less(t, miss(python[i].ONNX), trunkcheck.Tolerance, c.flags)
			assert.Less(t, miss(python[i].LiteRT), trunkcheck.Tolerance, c.flags)
			var names []string
			for _, class := range data.Values[int32](c.outputs["classes"]) {
				names = append(names, c.classes[class])
			}
			assert.Equal(t, names, python[i].Names, c.flags)
		}
	})
	t.Run("timm and transformers get our predictions", func(t *testing.T) {
		cases, list := handOver(t, train, "huggingface", tiny+"timm-resnet-basic --ema 0.9 --image-size 24", tiny+"dinov2",
			tiny+"resnet-basic --task regression", tiny+"timm-vit --task regression --tune all")
		var python []struct {
			Values []float32
			Names  []string
		}
		require.NoError(t, json.Unmarshal(runPyTorch(t, "huggingface.py", list), &python))
		require.Len(t, python, len(cases))
		for i, c := range cases {
			want, regression := c.outputs["values"]
			if !regression {
				want = c.outputs["probabilities"]
				assert.Equal(t, c.classes, python[i].Names, c.flags)
			}
			assert.Equal(t, strings.Contains(c.flags, "regression"), regression, c.flags)
			miss := trunkcheck.Error(t, want, data.Of(python[i].Values, want.Shape()...))
			t.Logf("%s: %v; error %.1e", c.flags, servedFloats(want), miss)
			assert.Less(t, miss, trunkcheck.Tolerance, c.flags)
		}
	})
}
