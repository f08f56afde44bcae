package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

func TestChooseDevices(t *testing.T) {
	for _, c := range []struct {
		name        string
		count, gpus int
		want, fails string
	}{
		{name: "", want: "CPU"},
		{name: "auto", count: 3, want: "3 virtual CPU devices"},
		{name: "auto", gpus: 2, want: "GPU 0"},
		{name: "cpu", gpus: 2, want: "CPU"},
		{name: "GPU", count: 2, gpus: 2, want: "GPUs 0 to 1"},
		{name: "gpu:2", count: 2, gpus: 4, want: "GPUs 2 to 3"},
		{name: "gpu", fails: "there is no GPU to use: the reason"},
		{name: "gpu:2", gpus: 2, fails: "cannot use GPU 2: TensorFlow finds only GPUs 0 to 1"},
		{name: "auto", count: 2, gpus: 1, fails: "cannot use GPUs 0 to 1: TensorFlow finds only GPU 0"},
	} {
		got, err := chooseDevices(c.name, c.count, func() (gpuSurvey, error) { return gpuSurvey{c.gpus, "the reason"}, nil })
		if c.fails != "" {
			assert.EqualError(t, err, c.fails)
		} else if assert.NoError(t, err) {
			assert.Equal(t, c.want, got.String())
		}
	}
}

func TestWrongSetupsAreWrongUsage(t *testing.T) {
	for option, setups := range map[string][]Setup{
		"device": {{Device: "tpu"}, {Device: "gpu:"}, {Device: "gpu:-1"}, {Device: "gpu:x"}, {Device: "cpu:1"},
			{Device: "auto:0"}, {Device: ":0"}},
		"devices":    {{Devices: -1}, {Devices: maxDevices + 1}},
		"precision":  {{Precision: "half"}},
		"threads":    {{Threads: -1}, {Threads: maxThreads + 1}},
		"accumulate": {{Accumulate: -1}},
	} {
		for _, setup := range setups {
			_, err := newPlan(setup)
			var wrong *program.OptionError
			require.ErrorAs(t, err, &wrong, "%+v", setup)
			assert.Equal(t, option, wrong.Name)
		}
	}
}

func TestAMissingGPUIsNeverAQuietFallBack(t *testing.T) {
	_, err := newPlan(Setup{Device: "gpu:999"})
	require.Error(t, err)
	assert.Regexp(t, "built for CPUs only.*train setup --gpu|driver|CUDA_VISIBLE_DEVICES|finds only", err.Error())
}

func TestAGPUGetsStockOpsFloat16AndGrowingMemory(t *testing.T) {
	p, err := newPlan(Setup{Precision: "mixed", SimulatedGPUs: 1})
	require.NoError(t, err)
	assert.Equal(t, dtype.Float16, p.precision.stock)
	p, err = newPlan(Setup{SimulatedGPUs: 1})
	require.NoError(t, err)
	assert.False(t, p.ownKernels)

	p.devices = devices{gpu, 1, 2}
	assert.True(t, p.config().GetGpuOptions().GetAllowGrowth())
	assert.Equal(t, []string{"/device:GPU:1", "/device:GPU:2"}, p.devices.names())
	assert.Equal(t, "GPUs 1 to 2", p.String())
}
