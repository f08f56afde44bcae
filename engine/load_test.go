package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/models"
)

func loadTrained(t testing.TB, path, checkpoint string) *engine.Trained {
	model, err := engine.LoadWith(path, engine.LoadConfig{Checkpoint: checkpoint})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

func exportTrained(t testing.TB, run string) string {
	dir, err := loadTrained(t, run, "").Export(t.TempDir())
	require.NoError(t, err)
	return dir
}

func wholeBatchOf(t testing.TB, source data.Source) data.Batch {
	loader, err := data.NewLoader(source, data.LoaderConfig{BatchSize: source.Len()})
	require.NoError(t, err)
	batch := data.Batch{}
	for shard, err := range loader.Epoch(t.Context(), 1, 0) {
		require.NoError(t, err)
		for name, tensor := range shard.Batch {
			batch[name] = data.Zeros(tensor.DType(), tensor.Shape()...)
			copy(batch[name].Bytes(), tensor.Bytes())
		}
	}
	return batch
}

func rowOfBatch(batch data.Batch, i int) data.Batch {
	row := data.Batch{}
	for name, tensor := range batch {
		row[name] = tensor.Rows(i, i+1)
	}
	return row
}

func predictFloats(t testing.TB, model *engine.Trained, batch data.Batch, output string) []float32 {
	outputs, err := model.Predict(t.Context(), batch)
	require.NoError(t, err)
	return data.Values[float32](outputs[output])
}

// briefStripesRun is one epoch of stripesModel.
func briefStripesRun(t testing.TB) string {
	config := stripesConfig(t.TempDir())
	config.Epochs = 1
	require.NoError(t, engine.Train(t.Context(), stripesModel, config))
	return config.Dir
}

func TestALoadedRunRepeatsWhatTrainingMeasured(t *testing.T) {
	definitions := []gb.Definition{{Name: "stripes", Build: stripesModel}, models.ResNet(), models.VGGCenter()}
	random := rand.New(rand.NewPCG(3, 4))
	pixels := make([]uint8, 11*12*12)
	for i := range pixels {
		pixels[i] = uint8(random.Uint32())
	}
	batch := data.Batch{"image": data.Of(pixels, 11, 12, 12, 1), "label": data.Of([]int32{0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1})}
	for _, definition := range definitions {
		t.Run(definition.Name, func(t *testing.T) {
			source := sourceOf(t, batch)
			run := openRun(t, definition.Build, engine.Config{Train: source, Eval: source, Epochs: 1, BatchSize: 8, EMA: 0.5})
			require.NoError(t, run.Train(t.Context()))
			want, err := run.Predict(t.Context(), batch)
			require.NoError(t, err)

			model := loadTrained(t, run.Status().Dir, "")
			got, err := model.Predict(t.Context(), batch)
			require.NoError(t, err)
			assert.Equal(t, want, got)

			result, err := model.Evaluate(t.Context(), source)
			require.NoError(t, err)
			assert.Equal(t, run.Status().Eval, result.Values)
			confusion := map[[2]int]int{}
			for i, class := range data.Values[int32](want["classes"]) {
				confusion[[2]int{i % 3, int(class)}]++
			}
			assert.Len(t, result.Outcomes, result.Examples)
			result.ByClass, result.Outcomes = nil, nil
			assert.Equal(t, &engine.Evaluation{Examples: 11, Values: result.Values, Classes: []string{"0", "1", "2"},
				Confusion: confusion}, result)

			exported := loadTrained(t, exportTrained(t, run.Status().Dir), "")
			assert.InDeltaSlice(t, data.Values[float32](want["probabilities"]),
				predictFloats(t, exported, batch, "probabilities"), 1e-4)
		})
	}
}

func TestLoadPicksTheCheckpointOfARunThatIsStillTraining(t *testing.T) {
	run := openRun(t, lineModel, engine.Config{Monitor: "loss"})
	dir := run.Status().Dir
	_, err := engine.Load(dir)
	assert.ErrorContains(t, err, "no checkpoint yet")
	for _, y := range []float32{5, 1, 11} { // w becomes 1, 1 and 3; the second step has no loss
		stepOnce(t, run, lineBatch(y))
		_, err := run.EndEpoch(t.Context())
		require.NoError(t, err)
	}
	before := filesIn(t, dir)
	for which, want := range map[string]struct {
		step int
		w    float32
	}{"": {3, 3}, "last": {3, 3}, "best": {2, 1}, "1": {1, 1}, "ckpt-3": {3, 3}} {
		model := loadTrained(t, dir, which)
		assert.Equal(t, want.step, model.Info().Step, which)
		assert.InDeltaSlice(t, []float32{2 * want.w},
			predictFloats(t, model, data.Batch{"x": data.Of([]int32{2})}, "guess"), 1e-5, which)
	}
	assert.Equal(t, before, filesIn(t, dir))
	_, err = engine.LoadWith(dir, engine.LoadConfig{Checkpoint: "9"})
	assert.ErrorContains(t, err, "one of ckpt-1, ckpt-2, ckpt-3")
}

func TestConcurrentLoadingWhileCheckpointsComeAndGo(t *testing.T) {
	run := openRun(t, lineModel, engine.Config{Keep: 1})
	dir := run.Status().Dir
	require.NoError(t, run.Checkpoint())
	var loading sync.WaitGroup
	ctx, done := context.WithCancel(t.Context())
	loading.Go(func() {
		defer done()
		for range 15 {
			if model, err := engine.Load(dir); assert.NoError(t, err) {
				assert.Empty(t, model.Info().Warnings)
				assert.NoError(t, model.Close())
			}
		}
	})
	for ctx.Err() == nil {
		stepOnce(t, run, lineBatch(1))
		require.NoError(t, run.Checkpoint())
	}
	loading.Wait()
}

func TestModelsLoadFromAnyPath(t *testing.T) {
	run, batch := briefStripesRun(t), wholeBatchOf(t, stripes(5, 3, 9))
	want := predictFloats(t, loadTrained(t, run, ""), batch, "probabilities")
	t.Chdir(t.TempDir())
	for _, name := range []string{"my run [v2]*?", `back\slash`, "gs://übung"} {
		require.NoError(t, os.CopyFS(name, os.DirFS(run)))
		model := loadTrained(t, name+"/", "")
		assert.Equal(t, want, predictFloats(t, model, batch, "probabilities"), name)
		dir, err := model.Export(name + " export")
		require.NoError(t, err)
		for _, path := range []string{name + " export", dir, dir + "/saved_model.pb"} {
			assert.InDeltaSlice(t, want, predictFloats(t, loadTrained(t, path, ""), batch, "probabilities"), 1e-5, path)
		}
	}
}

func TestLoadSaysWhatToGiveInstead(t *testing.T) {
	run := briefStripesRun(t)
	keras := filepath.Join(t.TempDir(), "model.keras")
	require.NoError(t, os.WriteFile(keras, []byte("PK"), 0o666))
	for path, want := range map[string]string{
		run + "/missing":                  "no such file",
		run + "/run.json":                 "give the run itself, " + run,
		run + "/checkpoints/ckpt-7.index": "give the run itself, " + run,
		filepath.Dir(run):                 "give one run, such as " + run,
		keras:                             "model.export(",
	} {
		_, err := engine.Load(path)
		assert.ErrorContains(t, err, want, path)
	}
}

// Each number and name in a stored graph's description is changed in turn.
func TestADamagedStoredGraphIsRefusedOrHarmless(t *testing.T) {
	source := stripes(5, 3, 9)
	small := func(g *gb.Graph) gb.Spec {
		logits, y := g.Data("image").Flatten().MatMul(g.Param("w", gb.Zeros, 36, 3).Value()), g.Data("label")
		nn.RecordStreamingAccuracy("streaming", logits, y)
		return gb.Spec{Loss: nn.CrossEntropy(logits, y), Optimizer: opt.SGD{Rate: opt.Constant(1e-4)},
			Outputs: gb.Named{"logits": logits}}
	}
	run := t.TempDir()
	require.NoError(t, engine.Train(t.Context(), small, engine.Config{Dir: run, Train: source, Epochs: 1}))
	want, err := loadTrained(t, run, "").Evaluate(t.Context(), source)
	require.NoError(t, err)
	require.NotEmpty(t, want.Confusion)
	for _, name := range []string{"eval.json", "predict.json"} {
		path := filepath.Join(run, "graphs", name)
		contents, err := os.ReadFile(path)
		require.NoError(t, err)
		text := string(contents)
		variants := []string{"", "{}", "null", text[:len(text)/2]}
		for _, at := range regexp.MustCompile(`-?\b\d+\b|"\w+":|float32`).FindAllStringIndex(text, -1) {
			others := map[byte][]string{'"': {`"other":`}, 'f': {"int32"}}[text[at[0]]]
			if others == nil {
				others = []string{"-7", "99999999999"}
			}
			for _, other := range others {
				variants = append(variants, text[:at[0]]+other+text[at[1]:])
			}
		}
		refused := 0
		for _, variant := range variants {
			require.NoError(t, os.WriteFile(path, []byte(variant), 0o666))
			model, err := engine.Load(run)
			if err != nil {
				refused++
				assert.ErrorContains(t, err, name)
				continue
			}
			got, err := model.Evaluate(t.Context(), source)
			if assert.NoError(t, err, variant) {
				assert.Equal(t, want.Values["loss"], got.Values["loss"], variant)
			}
			require.NoError(t, model.Close())
		}
		assert.Greater(t, refused, len(variants)*3/4)
		require.NoError(t, os.WriteFile(path, contents, 0o666))
	}
}

func TestTheConfusionMatrixComesFromWhateverTheModelOffers(t *testing.T) {
	source := sourceOf(t, data.Batch{"x": data.Of([]float32{1, 0, 1, 0, 0, 1}, 3, 2), "label": data.Of([]int32{0, 1, 1})})
	for _, offered := range []string{"logits", "probabilities", "classes", "matrix", "nothing"} {
		model := func(g *gb.Graph) gb.Spec {
			logits, y := g.Data("x").Add(g.Param("b", gb.Zeros, 2).Value()), g.Data("label")
			spec := gb.Spec{Loss: nn.CrossEntropy(logits, y), Optimizer: opt.SGD{Rate: opt.Constant(0.01)}}
			switch offered {
			case "logits", "probabilities":
				spec.Outputs = gb.Named{offered: logits}
			case "classes":
				spec.Outputs = gb.Named{offered: logits.ArgMax(-1)}
			case "matrix":
				nn.RecordConfusionMatrix("matrix", logits, y)
			}
			return spec
		}
		dir := t.TempDir()
		require.NoError(t, engine.Train(t.Context(), model, engine.Config{Dir: dir, Train: source, Epochs: 1, BatchSize: 2}))
		trained := loadTrained(t, dir, "")
		result, err := trained.Evaluate(t.Context(), source)
		require.NoError(t, err)
		if offered != "nothing" {
			assert.Equal(t, map[[2]int]int{{0, 0}: 1, {1, 0}: 1, {1, 1}: 1}, result.Confusion, offered)
			continue
		}
		assert.Nil(t, result.Confusion)
		_, err = trained.Export(t.TempDir())
		assert.ErrorContains(t, err, "no outputs")
	}
}

// forRunAndExport checks a run, and then its SavedModel.
func forRunAndExport(t *testing.T, check func(t *testing.T, model *engine.Trained)) {
	run := briefStripesRun(t)
	for name, path := range map[string]string{"run": run, "SavedModel": exportTrained(t, run)} {
		t.Run(name, func(t *testing.T) { check(t, loadTrained(t, path, "")) })
	}
}

func TestConcurrentPredictionsAndClose(t *testing.T) {
	const goroutines = 8
	source := stripes(goroutines, 3, 9)
	batch := wholeBatchOf(t, source)
	forRunAndExport(t, func(t *testing.T, model *engine.Trained) {
		want := predictFloats(t, model, batch, "probabilities")
		var warm, all sync.WaitGroup
		warm.Add(goroutines)
		for i := range goroutines {
			all.Go(func() {
				warmed := sync.OnceFunc(warm.Done)
				defer warmed()
				for call := 0; ; call++ {
					outputs, err := model.Predict(t.Context(), rowOfBatch(batch, i))
					if err == nil && i == 0 && model.Info().Checkpoint != "" {
						_, err = model.Evaluate(t.Context(), source)
					}
					if err != nil {
						assert.ErrorIs(t, err, engine.ErrClosed)
						assert.Greater(t, call, 50)
						return
					}
					assert.InDeltaSlice(t, want[3*i:3*i+3], data.Values[float32](outputs["probabilities"]), 1e-5)
					if call == 50 {
						warmed()
					}
				}
			})
		}
		warm.Wait()
		for range 2 {
			all.Go(func() { assert.NoError(t, model.Close()) })
		}
		all.Wait()
		_, err := model.Evaluate(t.Context(), source)
		assert.ErrorIs(t, err, engine.ErrClosed)
		_, err = model.Export(t.TempDir())
		assert.ErrorIs(t, err, engine.ErrClosed)
	})
}

func TestPredictRefusesBadBatchesAndLeaksNoTensor(t *testing.T) {
	good := wholeBatchOf(t, stripes(2, 3, 9))
	forRunAndExport(t, func(t *testing.T, model *engine.Trained) {
		before := tf.LiveTensors()
		predictFloats(t, model, good, "probabilities")
		for want, batch := range map[string]data.Batch{
			`needs the input "image"`: {"picture": good["image"]},
			"takes float32[?,6,6,1]":  {"image": data.Zeros(data.Float32, 2, 6, 6)},
			"has no examples":         {"image": data.Zeros(data.Float32, 0, 6, 6, 1)},
			`input "image":`:          {"image": data.Of([]float32{1}, 1, 6, 6, 1)},
		} {
			_, err := model.Predict(t.Context(), batch)
			assert.ErrorContains(t, err, want)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := model.Predict(ctx, good)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, before, tf.LiveTensors())
	})
}

// BenchmarkPredictMemory reports resident memory after 100,000 calls, over that after the first 10,000.
func BenchmarkPredictMemory(b *testing.B) {
	resident := func(b *testing.B) (pages float64) {
		text, err := os.ReadFile("/proc/self/statm")
		require.NoError(b, err, "this benchmark needs Linux")
		_, err = fmt.Sscan(strings.Fields(string(text))[1], &pages)
		require.NoError(b, err)
		return pages
	}
	run, batch := briefStripesRun(b), wholeBatchOf(b, stripes(1, 3, 9))
	for name, path := range map[string]string{"run": run, "SavedModel": exportTrained(b, run)} {
		b.Run(name, func(b *testing.B) {
			model := loadTrained(b, path, "")
			predict := func(calls int) {
				const goroutines = 8
				var all sync.WaitGroup
				for range goroutines {
					all.Go(func() {
						for range calls / goroutines {
							_, err := model.Predict(b.Context(), batch)
							assert.NoError(b, err)
						}
					})
				}
				all.Wait()
			}
			for b.Loop() {
				predict(10_000)
				early := resident(b)
				predict(90_000)
				b.ReportMetric(resident(b)/early, "late/early-RSS")
			}
			b.ReportMetric(100_000*float64(b.N)/b.Elapsed().Seconds(), "calls/s")
		})
	}
}
