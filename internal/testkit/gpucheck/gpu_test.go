//go:build gpu

package gpucheck_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/tf"
)

func TestGPU(t *testing.T) {
	listed, err := tf.Devices()
	require.NoError(t, err)
	var gpus []string
	for _, d := range listed {
		if d.Type == "GPU" {
			gpus = append(gpus, deviceName("GPU", len(gpus)))
		}
	}
	t.Logf("TensorFlow %s lists %d GPUs", tf.Version(), len(gpus))
	// Recent GPUs multiply float32 matrices with 10 bits of mantissa.
	checkAccelerators(t, machine.Setup{Device: "gpu"}, gpus, 0.05)

	t.Run("the defaults", func(t *testing.T) {
		model, setup := smallResNet(t), machine.Setup{Device: "gpu", Precision: machine.AutoPrecision, BatchSize: rows + 3}
		setup.Note = func(note string) { assert.Regexp(t, "^compiling ", note) }
		trial := train(t, model, setup)
		assert.Contains(t, trial.Ops[gpus[0]], passes.LaunchOp)
		assert.NoError(t, trial.CheckAgreement(train(t, model, machine.Setup{Device: "cpu"}), 0.2, "loss"))
	})
}
