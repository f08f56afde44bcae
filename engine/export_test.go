package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/pb"
)

func readSavedModel(t *testing.T, dir string) *pb.SavedModel {
	contents, err := os.ReadFile(filepath.Join(dir, "saved_model.pb"))
	require.NoError(t, err)
	model := &pb.SavedModel{}
	require.NoError(t, proto.Unmarshal(contents, model))
	return model
}

func TestAnExportHasStockOpsAndOnlyWhatPredictionNeeds(t *testing.T) {
	dir := exportTrained(t, briefStripesRun(t))
	var variables []string
	for _, node := range readSavedModel(t, dir).GetMetaGraphs()[0].GetGraphDef().GetNode() {
		assert.NotContains(t, node.GetOp(), "Graphtrain")
		assert.NotContains(t, node.GetOp(), "Summary")
		assert.Empty(t, node.GetDevice())
		assert.NotEqual(t, "NHWC", string(node.GetAttr()["data_format"].GetS()), "%s keeps a default", node.GetName())
		if node.GetOp() == "VarHandleOp" {
			variables = append(variables, node.GetName())
		}
	}
	assert.Len(t, variables, 6, "batch norm's four, and the dense layer's two")

	model := loadTrained(t, dir, "")
	info := model.Info()
	assert.Equal(t, []engine.Port{{Name: "image", DType: data.Float32, Shape: []int{-1, 6, 6, 1}}}, info.Inputs)
	assert.Equal(t, []engine.Port{
		{Name: "classes", DType: data.Int32, Shape: []int{-1}}, {Name: "probabilities", DType: data.Float32, Shape: []int{-1, 3}},
	}, info.Outputs)
	assert.Equal(t, []any{"stripes", 7, []string{"0", "1", "2"}}, []any{info.Name, info.Step, info.Schema.Classes})

	_, err := model.Evaluate(t.Context(), stripes(3, 3, 1))
	assert.ErrorContains(t, err, "give the run directory")
	_, err = engine.LoadWith(dir, engine.LoadConfig{Checkpoint: "best"})
	assert.ErrorContains(t, err, "one set of weights")
}

func TestAnExportedImageRunsFrom0To255(t *testing.T) {
	for name, c := range map[string]struct {
		field data.Field
		takes gb.DType
		white float32
		want  []float32
	}{
		"normalised": {data.Field{DType: data.Uint8, Mean: []float32{51}, Std: []float32{102}}, gb.Float32, 0, []float32{0, 2, 2.5}},
		"0 to 1": {data.Field{DType: data.Float32, Mean: []float32{0.2}, Std: []float32{0.4}}, gb.Float32,
			1, []float32{0, 2, 2.5}},
		"bytes": {data.Field{DType: data.Uint8}, gb.Uint8, 0, []float32{51, 255, 255}},
	} {
		echo := func(g *gb.Graph) gb.Spec {
			x := g.Input("image", c.takes, gb.Batch, 1, 1, 1).Cast(gb.Float32)
			return gb.Spec{Loss: x.Mul(g.Param("w", gb.Zeros).Value()).Mean(), Optimizer: opt.SGD{Rate: opt.Constant(1)},
				Outputs: gb.Named{"seen": x}}
		}
		c.field.Name, c.field.Shape = "image", []int{1, 1, 1}
		run := openRun(t, echo, engine.Config{Schema: &data.Schema{Fields: []data.Field{c.field}, White: c.white}})
		require.NoError(t, run.Checkpoint())
		model := loadTrained(t, exportTrained(t, run.Status().Dir), "")
		assert.InDeltaSlice(t, c.want, predictFloats(t, model,
			data.Batch{"image": data.Of([]float32{51, 255, 306}, 3, 1, 1, 1)}, "seen"), 1e-5, name)
		assert.Equal(t, 255*c.white, model.Info().Schema.White, name)
	}
}

func TestAModelThatDrawsRandomNumbersExports(t *testing.T) {
	noisy := func(g *gb.Graph) gb.Spec {
		spec := lineModel(g)
		spec.Outputs["guess"] = spec.Outputs["guess"].Add(g.Normal(spec.Outputs["guess"]))
		return spec
	}
	run := openRun(t, noisy, engine.Config{})
	stepOnce(t, run, lineBatch(1))
	require.NoError(t, run.Checkpoint())
	batch := data.Batch{"x": data.Of([]float32{0, 0})}
	seeded := engine.PredictConfig{Seed: new(uint64(7))}
	want, err := run.PredictWith(t.Context(), batch, seeded)
	require.NoError(t, err)
	outputs, err := loadTrained(t, exportTrained(t, run.Status().Dir), "").PredictWith(t.Context(), batch, seeded)
	require.NoError(t, err)
	got := data.Values[float32](outputs["guess"])
	assert.InDeltaSlice(t, data.Values[float32](want["guess"]), got, 1e-6)
	assert.NotEqual(t, got[0], got[1])
}

func TestConcurrentExportsEachGetANewVersion(t *testing.T) {
	model, parent := loadTrained(t, briefStripesRun(t), ""), t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(parent, "007"), 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(parent, "9"), []byte("notes"), 0o666))
	var all sync.WaitGroup
	for range 3 {
		all.Go(func() {
			_, err := model.Export(parent)
			assert.NoError(t, err)
		})
	}
	all.Wait()
	entries, err := os.ReadDir(parent)
	require.NoError(t, err)
	assert.Equal(t, "[d 007/ d 10/ d 11/ d 8/ - 9]", fmt.Sprint(entries))
	assert.Equal(t, filepath.Join(parent, "11"), loadTrained(t, parent, "").Info().Dir)

	_, err = model.Export(filepath.Join(parent, "8"))
	assert.ErrorContains(t, err, "itself a SavedModel")
	_, err = model.Export(filepath.Join(parent, "9"))
	assert.ErrorContains(t, err, "not a directory")
}

func TestADamagedSavedModelIsRefused(t *testing.T) {
	original := exportTrained(t, briefStripesRun(t))
	damages := map[string]func([]byte) []byte{
		"missing":   nil,
		"empty":     func([]byte) []byte { return nil },
		"cut short": func(b []byte) []byte { return b[:len(b)/2] },
		"a pointer": func([]byte) []byte { return []byte("version https://git-lfs.github.com/spec/v1\nsize 12\n") },
		"a bad end": func(b []byte) []byte { copy(b[len(b)-48:], strings.Repeat("\xff\xff\xff\xff\xff\x7f", 4)); return b },
	}
	for _, file := range []string{"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"} {
		for name, damage := range damages {
			parent := t.TempDir()
			require.NoError(t, os.CopyFS(parent+"/1", os.DirFS(original)))
			path := filepath.Join(parent, "1", file)
			contents, err := os.ReadFile(path)
			require.NoError(t, err)
			if require.NoError(t, os.Remove(path)); damage != nil {
				require.NoError(t, os.WriteFile(path, damage(contents), 0o666))
			}
			for range 2 { // the second time as a model from elsewhere, which has no checksum
				_, err = engine.Load(parent)
				assert.ErrorContains(t, err, "the SavedModel "+parent, "%s is %s", file, name)
				require.NoError(t, os.RemoveAll(parent+"/1/assets.extra"))
			}
		}
	}
}

func TestASignatureThatGoCannotUseIsExplained(t *testing.T) {
	original := exportTrained(t, briefStripesRun(t))
	type signatures = map[string]*pb.SignatureDef
	for want, change := range map[string]func(signatures, *pb.SignatureDef){
		`its signatures are ["a" "b"]`: func(all signatures, s *pb.SignatureDef) { clear(all); all["a"], all["b"] = s, s },
		`"image" is of type string`:    func(_ signatures, s *pb.SignatureDef) { s.Inputs["image"].Dtype = pb.DataType_DT_STRING },
		`"image" is sparse or ragged`:  func(_ signatures, s *pb.SignatureDef) { s.Inputs["image"].Encoding = nil },
		"no output of numbers":         func(_ signatures, s *pb.SignatureDef) { s.Outputs = nil },
	} {
		model, dir := readSavedModel(t, original), t.TempDir()
		all := model.GetMetaGraphs()[0].GetSignatureDef()
		change(all, all["serving_default"])
		contents, err := proto.Marshal(model)
		require.NoError(t, err)
		require.NoError(t, os.CopyFS(dir, os.DirFS(original)))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "saved_model.pb"), contents, 0o666))
		_, err = engine.Load(dir)
		assert.ErrorContains(t, err, "has changed since it was exported")
		require.NoError(t, os.RemoveAll(filepath.Join(dir, "assets.extra")))
		_, err = engine.Load(dir)
		assert.ErrorContains(t, err, want)
	}
}
