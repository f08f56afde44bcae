package main

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/kernels"
)

// shapes are those of compare.py's batches.
var shapes = map[string][]int{
	"small-gpt": {32, 129}, "encoder": {16, 48}, "inverted": {32, 96, 96, 3}, "resnet50": {16, 224, 224, 3},
	"dinov2": {8, 224, 224, 3}, "resnet": {128, 28, 28, 1},
}

// forEachNetwork gives a function that takes a step.
func forEachNetwork(b *testing.B, threads int, measure func(b *testing.B, run *engine.Run, step func() engine.StepResult)) {
	for _, network := range networks {
		shape := shapes[network.Name]
		if shape == nil {
			continue
		}
		b.Run(network.Name, func(b *testing.B) {
			input, random := data.Zeros(data.Float32, shape...), rand.New(rand.NewPCG(1, 2))
			for i := range data.Values[float32](input) {
				data.Values[float32](input)[i] = float32(random.NormFloat64())
			}
			name := map[int]string{2: "features", 4: "image"}[len(shape)]
			batch := data.Batch{name: input, "label": data.Zeros(data.Int32, shape[0])}
			source, err := data.FromTensors(batch, "a", "b", "c", "d", "e", "f", "g", "h", "i", "j")
			require.NoError(b, err)
			config := engine.Config{Dir: b.TempDir(), Schema: new(source.Schema()), TotalSteps: 1e6, Threads: threads, Precision: "mixed"}
			if network.Name == "dinov2" {
				config.Freeze = []string{"trunk"}
			}
			run, err := engine.OpenWith(b.Context(), network.Build, config)
			require.NoError(b, err)
			defer run.Close()
			step := func() (result engine.StepResult) {
				result, err = run.Step(b.Context(), batch)
				require.NoError(b, err)
				return result
			}
			step()
			step()
			measure(b, run, step)
		})
	}
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkCores cuts each step's jobs for 64 threads, runs them on one, and estimates the speed-up on more cores.
// All that is no job of our kernels counts as serial, and each job costs a little to hand out. Memory is taken to keep up.
func BenchmarkCores(b *testing.B) {
	const threads, handOut = 64, 2 * time.Microsecond
	forEachNetwork(b, threads, func(b *testing.B, _ *engine.Run, step func() engine.StepResult) {
		var whole, inJobs, inWideJobs time.Duration
		onCores := map[int]time.Duration{8: 0, 16: 0, 64: 0}
		narrow := map[string]time.Duration{}
		for b.Loop() {
			before := processorTime(b)
			jobs, err := kernels.Census(func() { step() })
			whole += processorTime(b) - before
			require.NoError(b, err)
			for _, job := range jobs {
				if inJobs += job.Total; job.Tasks >= threads {
					inWideJobs += job.Total
				} else {
					narrow[fmt.Sprint(job.Kernel, " in ", job.Tasks)] += job.Total
				}
				for cores := range onCores {
					onCores[cores] += job.On(cores) + handOut
				}
			}
		}
		b.ReportMetric(100*float64(inWideJobs)/float64(whole), "%-in-64-tasks")
		b.ReportMetric(100*float64(whole-inJobs)/float64(whole), "%-serial")
		for cores, parallel := range onCores {
			b.ReportMetric(float64(whole)/float64(whole-inJobs+parallel), fmt.Sprintf("x-on-%02d", cores))
		}
		for job, took := range narrow {
			if took > whole/100 {
				b.Logf("%s tasks: %.1f%%", job, 100*float64(took)/float64(whole))
			}
		}
	})
}

// BenchmarkProfile says where each step's time goes.
func BenchmarkProfile(b *testing.B) {
	forEachNetwork(b, 0, func(b *testing.B, run *engine.Run, step func() engine.StepResult) {
		for b.Loop() {
			step()
		}
		run.Profile()
		if profile := step().Profile; profile != nil {
			var costs []string
			for _, op := range profile.Ops[:min(len(profile.Ops), 14)] {
				costs = append(costs, fmt.Sprintf("%s %.1f", op.Op, 1000*op.Time.Seconds()))
			}
			b.Log("ms:", costs)
		}
	})
}
