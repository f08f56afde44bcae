package gpucheck_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/testkit/gpucheck"
	"github.com/graphtrain/graphtrain/models"
)

const side, classes, rows = 8, 4, 16

func deviceName(kind string, number int) string { return fmt.Sprintf("/device:%s:%d", kind, number) }

func smallResNet(t *testing.T) *program.Model {
	return build(t, models.ResNet(), map[string]string{"depth": "8", "width": "8"})
}

func build(t *testing.T, definition gb.Definition, options map[string]string) *program.Model {
	model, err := definition.Build.Compile(program.Setting{
		Task: "classification", Classes: classes, TotalSteps: 400, Options: options,
		Fields: []program.Field{
			{Name: "image", DType: data.Uint8, Shape: []int{side, side, 1}, Mean: []float32{128}, Std: []float32{74}},
			{Name: "label", DType: data.Int32},
		},
	})
	require.NoError(t, err)
	return model
}

func train(t *testing.T, model *program.Model, setup machine.Setup) *gpucheck.Trial {
	random := rand.New(rand.NewPCG(1, 2))
	batches := make([]data.Batch, 3)
	for i := range batches {
		pixels, labels := make([]uint8, rows*side*side), make([]int32, rows)
		for j := range pixels {
			pixels[j], labels[j%rows] = uint8(random.Uint32()), random.Int32N(classes)
		}
		batches[i] = data.Batch{"image": data.Of(pixels, rows, side, side, 1), "label": data.Of(labels)}
	}
	trial, err := gpucheck.Train(model, setup, batches)
	require.NoError(t, err)
	return trial
}

// checkAccelerators is the whole check, for real devices and for simulated ones.
func checkAccelerators(t *testing.T, base machine.Setup, devices []string, tolerance float64) {
	model := smallResNet(t)
	base.NoXLA = true
	alone := train(t, model, base)
	onCPU := func(shares int) *gpucheck.Trial {
		return train(t, model, machine.Setup{Device: "cpu", StockKernels: true, Accumulate: shares})
	}
	reference := onCPU(1)
	t.Run("float32", func(t *testing.T) {
		assert.NoError(t, alone.CheckPlacement(devices[0]))
		assert.NoError(t, alone.CheckAgreement(reference, tolerance, "loss"))
	})
	t.Run("mixed", func(t *testing.T) {
		setup := base
		setup.Precision = "mixed"
		trial := train(t, model, setup)
		assert.NoError(t, trial.CheckPlacement(devices[0]))
		assert.NoError(t, trial.CheckAgreement(reference, 0.2, "loss"))
		assert.Contains(t, trial.Scalars[0], "loss_scale")
	})
	t.Run("xla, mixed", func(t *testing.T) {
		setup := base
		setup.XLA, setup.NoXLA, setup.BatchSize = true, false, rows+3 // with filler
		setup.Note = func(note string) { assert.Regexp(t, "^compiling ", note) }
		setup.Precision = "mixed"
		model := build(t, models.MLP(), map[string]string{"hidden": "16", "dropout": "0.5"}) // quick to compile
		trial := train(t, model, setup)
		assert.Contains(t, trial.Ops[devices[0]], passes.LaunchOp)
		assert.NoError(t, trial.CheckAgreement(train(t, model, machine.Setup{Device: "cpu"}), 0.05, "loss"))
	})
	t.Run("all devices, with accumulation", func(t *testing.T) {
		setup := base
		setup.Devices, setup.Accumulate = min(len(devices), 2), 2
		trial := train(t, model, setup)
		assert.NoError(t, trial.CheckPlacement(devices[:setup.Devices]...))
		// Batch norm sees each share alone, so the CPU gets the same shares.
		assert.NoError(t, trial.CheckAgreement(onCPU(2*setup.Devices), tolerance, "loss"))
	})
}

func TestSimulatedGPUsPassTheCheck(t *testing.T) {
	checkAccelerators(t, machine.Setup{Device: "gpu", SimulatedGPUs: 2}, []string{deviceName("CPU", 1), deviceName("CPU", 2)}, 1e-3)
}

func TestTheCheckFindsFaults(t *testing.T) {
	model := smallResNet(t)
	reference := train(t, model, machine.Setup{Device: "cpu", StockKernels: true})
	err := reference.CheckPlacement(deviceName("GPU", 0))
	assert.ErrorContains(t, err, "/device:CPU:0 ran matrix products")
	assert.ErrorContains(t, err, "/device:GPU:0 ran no weight updates")

	other := train(t, model, machine.Setup{Device: "cpu", Accumulate: 8}) // batch norm over 2 examples
	assert.ErrorContains(t, other.CheckAgreement(reference, 0.2, "loss"), "the change in the variables")
	require.NoError(t, other.CheckAgreement(other, 0, "loss"))
	other.Scalars[1]["loss"] = math.NaN()
	assert.ErrorContains(t, other.CheckAgreement(other, 1, "loss"), "the curve loss")
}
