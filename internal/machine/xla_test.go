package machine_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/testkit/gpucheck"
	"github.com/graphtrain/graphtrain/models"
)

// withXLA returns the setup with XLA on, and the notes that it will give.
func withXLA(setup machine.Setup) (machine.Setup, *[]string) {
	var notes []string
	setup.XLA, setup.Note = true, func(note string) { notes = append(notes, note) }
	return setup, &notes
}

func longestIs(length int) func() (map[string]int, error) {
	return func() (map[string]int, error) { return map[string]int{"tokens": length, "next_tokens": length}, nil }
}

func tinyGPT(t *testing.T, context int) *program.Model {
	field := func(name string) program.Field {
		return program.Field{Name: name, DType: data.Int32, Shape: []int{data.Varying}}
	}
	model, err := models.GPT().Build.Compile(program.Setting{
		TotalSteps: 10, Vocabulary: 11, MaxLength: context, Fields: []program.Field{field("tokens"), field("next_tokens")},
		Options: map[string]string{"layers": "1", "heads": "2", "width": "8", "dropout": "0.2"},
	})
	require.NoError(t, err)
	return model
}

// texts makes a batch in which each text's first token is a prompt.
func texts(lengths ...int) data.Batch {
	random := rand.New(rand.NewPCG(5, uint64(lengths[0])))
	var tokens, next [][]int32
	for _, length := range lengths {
		ids := make([]int32, length+1)
		for i := range ids {
			ids[i] = random.Int32N(11)
		}
		tokens, next = append(tokens, ids[:length]), append(next, append([]int32{-1}, ids[2:]...))
	}
	return data.Batch{"tokens": data.Ragged(tokens), "next_tokens": data.Ragged(next)}
}

func TestXLARunsUnevenBatchesAsOneProgram(t *testing.T) {
	model := buildSharable(t, func(g *gb.Graph) gb.Spec {
		spec := sharable(g)
		pooled := nn.MaxPool{Size: 3, Stride: 2, Padding: nn.Centered}.Apply("padded", g.Data("image").Mul(g.Param("gain", gb.Ones).Value()))
		spec.Loss = spec.Loss.Add(pooled.Square().Mean())
		x := nn.BatchNorm{}.Apply("norm", nn.Dense{Units: 3, NoBias: true}.Apply("side", spec.Outputs["logits"])).Tanh()
		spec.Loss = spec.Loss.Add(x.Mul(g.Normal(x)).Mean()).Add(x.Mul(g.Uniform(x)).Sum().Scale(0.1))
		return spec
	})
	batches := sharableBatches(6, 5, 3, 6)
	setup, notes := withXLA(machine.Setup{BatchSize: 6})
	got := trial(t, model, setup, batches)
	assert.NoError(t, got.CheckAgreement(trial(t, model, machine.Setup{}, batches), 1e-4, "loss", "activity", "labels", "gradient_norm"))
	assert.Equal(t, []string{"compiling the training step for image[6,4,4,1] with XLA"}, *notes)
	launches := slices.DeleteFunc(slices.Clone(got.Ops["/device:CPU:0"]), func(op string) bool { return op != passes.LaunchOp })
	assert.Len(t, launches, 1)
	assert.NotRegexp(t, "MatMul|Conv2D|ResourceApply|Random", strings.Join(got.Ops["/device:CPU:0"], " "))
}

func TestXLASharesABatchAndScalesTheLoss(t *testing.T) {
	model, batches := buildSharable(t, sharable), sharableBatches(7, 3)
	setup := machine.Setup{SimulatedGPUs: 2, Devices: 2, Precision: "float16", BatchSize: 8}
	setup, notes := withXLA(setup)
	got, err := gpucheck.Train(model, setup, batches)
	require.NoError(t, err)
	assert.NoError(t, got.CheckAgreement(trial(t, model, machine.Setup{}, batches), 0.02, "loss", "activity", "labels"))
	assert.Len(t, *notes, 1)
	assert.Contains(t, got.Ops["/device:CPU:2"], passes.LaunchOp)
	assert.NotRegexp(t, "MatMul|Conv2D|ResourceApply", strings.Join(got.Ops["/device:CPU:1"], " "))
}

func TestXLAPadsTextsToAFewLengths(t *testing.T) {
	model := tinyGPT(t, 100)
	batches := []data.Batch{texts(3, 9, 5), texts(64, 2), texts(17), texts(40, 41, 42)}
	setup, notes := withXLA(machine.Setup{BatchSize: 3, Longest: longestIs(100)})
	got := trial(t, model, setup, batches)
	assert.NoError(t, got.CheckAgreement(trial(t, model, machine.Setup{}, batches), 1e-3, "loss", "perplexity"))
	assert.Equal(t, []string{"compiling the training step for tokens[3,64] with XLA"}, *notes)
}

func TestLongTextsAttendInBlocks(t *testing.T) {
	model, batches := tinyGPT(t, 601), []data.Batch{texts(601, 30)}
	want := trial(t, model, machine.Setup{}, batches)
	for _, xla := range []bool{false, true} {
		got, err := gpucheck.Train(model, machine.Setup{SimulatedGPUs: 1, XLA: xla, Longest: longestIs(601)}, batches)
		require.NoError(t, err)
		assert.NoError(t, got.CheckAgreement(want, 1e-3, "loss", "gradient_norm"))
		assert.Equal(t, !xla, slices.Contains(got.Ops["/device:CPU:1"], "TensorScatterUpdate"))
	}
}

func TestXLAGeneratesWithOneShape(t *testing.T) {
	model := tinyGPT(t, 100)
	setup, notes := withXLA(machine.Setup{})
	var logits [2][]float32
	for i, m := range []*machine.Machine{started(t, model, machine.Setup{}), started(t, model, setup)} {
		sequence, err := m.Predict.Continue("logits", 6)
		require.NoError(t, err)
		for _, ids := range [][]int32{{1, 2, 3}, {4}, {5, 6}} {
			next, err := sequence.Next(data.Batch{"tokens": data.Of(ids, 1, len(ids))})
			require.NoError(t, err)
			logits[i] = append(logits[i], data.Values[float32](next)...)
		}
		sequence.Reset()
	}
	assert.InDeltaSlice(t, logits[0], logits[1], 1e-6)
	assert.Equal(t, []string{"compiling generation for tokens[1,1] with XLA"}, *notes)
}

func lineModel(t *testing.T, loss func(g *gb.Graph, x gb.Tensor) gb.Tensor) *program.Model {
	return buildSharable(t, func(g *gb.Graph) gb.Spec {
		x := nn.Dense{Units: 3}.Apply("dense", g.Input("image", gb.Float32, gb.Batch, 4, 4, 1).Flatten())
		return gb.Spec{Loss: loss(g, x), Optimizer: opt.SGD{}, Outputs: gb.Named{"x": x}}
	})
}

func TestACheckThatFailsUnderXLAChangesNothing(t *testing.T) {
	model := lineModel(t, func(g *gb.Graph, x gb.Tensor) gb.Tensor {
		return nn.CrossEntropy(x, g.Input("label", gb.Int32, gb.Batch))
	})
	m, batch := started(t, model, machine.Setup{XLA: true}), sharableBatches(3)[0]
	before := variablesOf(t, m)
	batch["label"] = data.Of([]int32{0, 7, 9})
	_, err := m.Step(wholeStep(1, batch))
	assert.Regexp(t, `xla_test.go:\d+: .*: label 7 is out of range: it must be at least 0 and below 3$`, err)
	assert.Equal(t, before, variablesOf(t, m))
}

func TestWhatXLACannotCompileStillTrains(t *testing.T) {
	for note, loss := range map[string]func(g *gb.Graph, x gb.Tensor) gb.Tensor{
		"up to its Where": func(g *gb.Graph, x gb.Tensor) gb.Tensor {
			return x.Gather(g.Op("Where", nil, x.Sum(1).Greater(g.Float(0)))[0].Reshape(gb.Batch).Cast(gb.Int32)).Square().Sum()
		},
		"warning: XLA cannot compile the training step": func(g *gb.Graph, x gb.Tensor) gb.Tensor {
			resized := g.Op("ResizeBicubic", nil, g.Data("image"), gb.Const(g, []int32{2, 2}))[0]
			return x.Mean().Mul(resized.Mean())
		},
		"image[5,4,4,1]": func(_ *gb.Graph, x gb.Tensor) gb.Tensor { return x.Max(0).Sum() }, // it can take no filler
	} {
		model, batches := lineModel(t, loss), sharableBatches(5, 5)
		setup, notes := withXLA(machine.Setup{BatchSize: 6})
		assert.NoError(t, trial(t, model, setup, batches).CheckAgreement(trial(t, model, machine.Setup{}, batches), 1e-5, "loss"))
		assert.Contains(t, strings.Join(*notes, "\n"), note)
	}
}
