package engine_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/summaries"
)

// stripes returns noisy 6×6 images whose class is the row that is brightest.
func stripes(count, classes int, seed uint64) data.Source {
	random := rand.New(rand.NewPCG(seed, 1))
	pixels, labels := make([]uint8, count*36), make([]int32, count)
	for i := range labels {
		labels[i] = int32(i % classes)
		for p := range 36 {
			pixels[i*36+p] = uint8(random.Uint64() % 160)
			if p/6 == int(labels[i]) {
				pixels[i*36+p] += 60
			}
		}
	}
	source, err := data.FromTensors(data.Batch{"image": data.Of(pixels, count, 6, 6, 1), "label": data.Of(labels)})
	if err != nil {
		panic(err)
	}
	return source
}

// stripesModel has one of everything that a resumed run could get wrong: state, random draws, a metric, slots and a schedule.
func stripesModel(g *gb.Graph) gb.Spec {
	x, y := g.Data("image").Scale(1.0/255), g.Data("label")
	filters := gb.Option[int]{Name: "filters", Default: 4}.Get(g)
	x = nn.BatchNorm{}.Apply("norm", nn.Conv{Filters: filters, Size: 3, NoBias: true}.Apply("conv", x)).Relu()
	logits := nn.Dense{Units: g.Classes()}.Apply("logits", nn.Dropout{Rate: 0.2}.Apply("dropout", x.Flatten()))
	g.Scalar("accuracy", nn.Accuracy(logits, y))
	nn.RecordStreamingAccuracy("streaming", logits, y)
	return gb.Spec{
		Loss:      nn.CrossEntropy(logits, y),
		Optimizer: opt.Adam{Rate: opt.Cosine(0.02)},
		Outputs:   gb.Named{"classes": logits.ArgMax(-1), "probabilities": logits.Softmax()},
	}
}

// stripesConfig has 7 steps an epoch, the last of them short, and every control that keeps state.
func stripesConfig(dir string) engine.Config {
	return engine.Config{
		Dir: dir, Name: "stripes", Train: stripes(100, 3, 1), Eval: stripes(37, 3, 2),
		Epochs: 6, BatchSize: 8, Accumulate: 2, Seed: 7, Augment: data.Augment{Flip: true, Shift: 1},
		EMA: 0.9, ClipNorm: 1, Monitor: "loss", MinDelta: 0.15, Plateau: 1, PlateauFactor: 0.7, EarlyStop: 50,
	}
}

// lineModel learns w in y = w·x by plain gradient descent, so that tests can work out every number by hand.
func lineModel(g *gb.Graph) gb.Spec {
	x, y := g.Input("x", gb.Float32, gb.Batch), g.Input("y", gb.Float32, gb.Batch)
	guess := x.Mul(g.Param("w", gb.Zeros).Value())
	return gb.Spec{Loss: guess.Sub(y).Square().Mean(), Optimizer: opt.SGD{Rate: opt.Constant(0.1)}, Outputs: gb.Named{"guess": guess}}
}

// lineBatch has the gradient 2(w - y) for lineModel.
func lineBatch(y float32) data.Batch {
	return data.Batch{"x": data.Of([]float32{1}), "y": data.Of([]float32{y})}
}

func sourceOf(t *testing.T, batch data.Batch) data.Source {
	source, err := data.FromTensors(batch)
	require.NoError(t, err)
	return source
}

func openRun(t *testing.T, model gb.Model, config engine.Config) *engine.Run {
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	run, err := engine.OpenWith(t.Context(), model, config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, run.Close()) })
	return run
}

func stepOnce(t *testing.T, run *engine.Run, batch data.Batch) engine.StepResult {
	result, err := run.Step(t.Context(), batch)
	require.NoError(t, err)
	return result
}

func weightOf(t *testing.T, run *engine.Run, name string) []float32 {
	weights, err := run.Weights(name)
	require.NoError(t, err)
	return data.Values[float32](weights[name])
}

type curve struct {
	Steps  []int64
	Values []float32
}

// curvesIn returns what TensorBoard would show, by "<run>:<tag>".
func curvesIn(t *testing.T, dir string) map[string]curve {
	curves := map[string]curve{}
	for point, err := range summaries.Scalars(context.Background(), dir, summaries.Query{}) {
		require.NoError(t, err)
		c := curves[point.Run+":"+point.Tag]
		curves[point.Run+":"+point.Tag] = curve{append(c.Steps, point.Step), append(c.Values, point.Value)}
	}
	return curves
}

func countTo(n int64) (steps []int64) {
	for i := range n {
		steps = append(steps, i+1)
	}
	return steps
}

func checkpointIn(t *testing.T, dir, which string) *rundir.Checkpoint {
	d, err := rundir.Open(dir)
	require.NoError(t, err)
	saved, err := d.ReadCheckpoint(which, d.Manifest.Bindings())
	require.NoError(t, err)
	return saved
}

// requireSameRun compares two runs bit for bit: every variable, the loop's state and every curve.
func requireSameRun(t *testing.T, wantDir, gotDir string) {
	for _, which := range []string{"last", "best"} {
		want, got := checkpointIn(t, wantDir, which), checkpointIn(t, gotDir, which)
		require.Empty(t, got.Warnings)
		require.Len(t, got.Tensors, len(want.Tensors))
		for name, tensor := range want.Tensors {
			require.Equal(t, tensor.Bytes(), got.Tensors[name].Bytes(), "%s in the %s checkpoint", name, which)
		}
		want.Loop.Best.Checkpoint, got.Loop.Best.Checkpoint = "", "" // an interrupted run may have numbered it
		require.Equal(t, want.Loop, got.Loop)
	}
	require.Equal(t, curvesIn(t, wantDir), curvesIn(t, gotDir))
}

// filesIn describes every file, so that a test can tell that nothing was touched.
func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		contents, err := os.ReadFile(path)
		files[path] = fmt.Sprintf("%x %v", sha256.Sum256(contents), info.ModTime())
		return err
	}))
	return files
}

// finishedStripes holds the files of one whole run of stripesModel, which is trained only once.
var finishedStripes fstest.MapFS

// trainedStripes returns a copy of that run.
func trainedStripes(t *testing.T) string {
	dir := t.TempDir()
	if finishedStripes != nil {
		require.NoError(t, os.CopyFS(dir, finishedStripes))
		return dir
	}
	require.NoError(t, engine.Train(t.Context(), stripesModel, stripesConfig(dir)))
	files := fstest.MapFS{}
	for path := range filesIn(t, dir) {
		contents, err := os.ReadFile(path)
		require.NoError(t, err)
		files[path[len(dir)+1:]] = &fstest.MapFile{Data: contents}
	}
	finishedStripes = files
	return dir
}

var nan32 = float32(math.NaN())
