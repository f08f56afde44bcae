//go:build gpu

package gpucheck_test

import (
	"testing"

	"github.com/stretchr/testify/require"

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
}
