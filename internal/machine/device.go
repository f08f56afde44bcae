package machine

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
)

const (
	cpu, gpu = "CPU", "GPU"
	// maxDevices is far beyond any one machine. Each device costs a copy of the graph.
	maxDevices = 64
)

// devices is a run of count devices of one kind, numbered from first.
type devices struct {
	kind         string
	first, count int
}

// names returns TensorFlow's names. The only CPU needs none.
func (d devices) names() []string {
	if d == (devices{cpu, 0, 1}) {
		return []string{""}
	}
	names := make([]string, d.count)
	for i := range names {
		names[i] = fmt.Sprintf("/device:%s:%d", d.kind, d.first+i)
	}
	return names
}

func (d devices) String() string {
	switch {
	case d.kind == cpu && d.count == 1:
		return cpu
	case d.kind == cpu:
		return fmt.Sprintf("%d virtual CPU devices", d.count)
	case d.count == 1:
		return fmt.Sprintf("GPU %d", d.first)
	}
	return fmt.Sprintf("GPUs %d to %d", d.first, d.first+d.count-1)
}

// gpuSurvey is the number of GPUs that TensorFlow can use, and why if it is none.
type gpuSurvey struct {
	count   int
	whyNone string
}

// chooseDevices resolves a setup's Device and Devices. It surveys the GPUs only if it must.
func chooseDevices(name string, count int, survey func() (gpuSurvey, error)) (devices, error) {
	if count < 0 || count > maxDevices {
		return devices{}, program.BadOption("devices", count, fmt.Sprintf("it must be from 1 to %d", maxDevices))
	}
	count = max(count, 1)
	kind, number, numbered := strings.Cut(strings.ToLower(name), ":")
	first, err := strconv.ParseUint(number, 10, 16)
	auto := kind == "" || kind == "auto"
	if (kind != "gpu" && (numbered || (kind != "cpu" && !auto))) || (numbered && err != nil) {
		return devices{}, program.BadOption("device", name, "it must be auto, cpu, gpu or gpu:N, with N from 0")
	}
	if kind == "cpu" {
		return devices{cpu, 0, count}, nil
	}
	found, err := survey()
	wanted := devices{gpu, int(first), count}
	switch {
	case err != nil:
		return devices{}, err
	case found.count == 0 && auto:
		return devices{cpu, 0, count}, nil
	case found.count == 0:
		return devices{}, fmt.Errorf("there is no GPU to use: %s", found.whyNone)
	case wanted.first+count > found.count:
		return devices{}, fmt.Errorf("cannot use %v: TensorFlow finds only %v", wanted, devices{gpu, 0, found.count})
	}
	return wanted, nil
}

// surveyGPUs asks TensorFlow. That may take a session, and the process's first session sizes
// the thread pool of all later ones, so it is opened with the config that a CPU would get.
func surveyGPUs(config *pb.ConfigProto) (gpuSurvey, error) {
	if built, err := passes.HasKernel("MatMul", gpu, dtype.Float32); err != nil || !built {
		return gpuSurvey{whyNone: tf.Path() + " is built for CPUs only; install the GPU build with `train setup --gpu`"}, err
	}
	if err := tf.CheckCards(); err != nil {
		return gpuSurvey{}, err
	}
	tf.KeepCompiledPrograms()
	config.GpuOptions, config.UsePerSessionThreads = &pb.GPUOptions{AllowGrowth: true}, true
	delete(config.DeviceCount, gpu)
	s, err := NewSession("", config)
	if err != nil {
		return gpuSurvey{}, fmt.Errorf("looking for GPUs: %w; the device \"cpu\" does without them", err)
	}
	listed, err := s.session.Devices()
	var found gpuSurvey
	for _, d := range listed {
		if d.Type == gpu {
			found.count++
		}
	}
	if found.count == 0 {
		found.whyNone = tf.WhyNoGPU()
	}
	return found, errors.Join(err, s.Close())
}
