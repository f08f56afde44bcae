package machine

import (
	"fmt"
	"strings"

	"github.com/graphtrain/graphtrain/internal/graph/fuse"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/machine/tuning"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/internal/words"
)

// maxThreads stops a slip of the finger: TensorFlow aborts if it cannot start a thread.
const maxThreads = 1024

// CheckThreads refuses a wrong value of Setup.Threads.
func CheckThreads(threads int) error {
	if threads < 0 || threads > maxThreads {
		return program.BadOption("threads", threads, fmt.Sprint("it must be from 1 to ", maxThreads))
	}
	return nil
}

// plan is a Setup, checked and with every choice made.
type plan struct {
	devices                      devices
	threads, accumulate, workers int
	precision                    precision
	xla, ownKernels              bool
	// pads is true if batches are padded for XLA, toward batchSize and the longest of each ragged input.
	pads      bool
	batchSize int
	longest   map[string]int
	onNote    func(string)
	// forGPU is also true of simulated ones, and deterministic only if it is.
	forGPU, deterministic bool
	// tables holds the keys of the variables that get sparse updates.
	tables map[string]bool
	// inference says that there is no training step, and frozen holds the keys of the variables that no step changes.
	inference bool
	frozen    map[string]bool
}

func newPlan(setup Setup) (plan, error) {
	if setup.SimulatedGPUs == 0 {
		return planFor(setup, surveyGPUs)
	}
	p, err := planFor(setup, assumeGPUs(setup.SimulatedGPUs))
	if p.forGPU {
		p.devices = devices{cpu, p.devices.first + 1, p.devices.count}
	}
	return p, err
}

func assumeGPUs(count int) func(*pb.ConfigProto) (gpuSurvey, error) {
	return func(*pb.ConfigProto) (gpuSurvey, error) { return gpuSurvey{count: count}, nil }
}

func planFor(setup Setup, findGPUs func(*pb.ConfigProto) (gpuSurvey, error)) (p plan, err error) {
	if err := CheckThreads(setup.Threads); err != nil {
		return p, err
	}
	if setup.Accumulate < 0 {
		return p, program.BadOption("accumulate", setup.Accumulate, "it must be at least 1")
	}
	p = plan{threads: tuning.Threads(setup.Threads), accumulate: max(setup.Accumulate, 1), workers: setup.Group.Size(), xla: setup.XLA}
	// Our kernels are for a CPU, take float32 tensors, and cannot be compiled by XLA.
	p.ownKernels = !setup.StockKernels && !p.xla && kernels.Available()
	if p.precision, err = choosePrecision(setup.Precision, cpu, p.ownKernels); err != nil {
		return p, err
	}
	p.ownKernels = p.ownKernels && p.precision.stock == dtype.Float32
	survey := func() (gpuSurvey, error) { return findGPUs(tuning.SessionConfig(p.threads, p.ownKernels)) }
	if p.devices, err = chooseDevices(setup.Device, setup.Devices, survey); err != nil {
		return p, err
	}
	if p.devices.kind == gpu {
		p.ownKernels, p.forGPU, p.deterministic = false, true, setup.Deterministic || tf.DeterminismRequired()
		if p.precision, err = choosePrecision(setup.Precision, gpu, false); err != nil {
			return p, err
		}
	}
	if err := p.chooseXLA(setup); err != nil {
		return p, err
	}
	return p, p.learnShapes(setup)
}

// forEvaluation keeps the scores of a run in float32, so that they are what its exported model gives.
func (p plan) forEvaluation() plan {
	if !p.inference {
		p.precision = fullPrecision
	}
	return p
}

// splits reports whether a step's batch is computed in more than one share.
func (p plan) splits() bool { return p.devices.count > 1 || p.accumulate > 1 || p.workers > 1 }

func (p plan) config() *pb.ConfigProto {
	config := tuning.SessionConfig(p.threads, p.ownKernels)
	if p.devices.kind == gpu {
		// TensorFlow's own defaults suit a GPU: Grappler picks the layout, and copies overlap with kernels.
		config = &pb.ConfigProto{
			IntraOpParallelismThreads: int32(p.threads),
			GpuOptions:                &pb.GPUOptions{AllowGrowth: true},
			AllowSoftPlacement:        true, // for the nodes that TensorFlow adds, since ours are placed
		}
	} else {
		config.DeviceCount = map[string]int32{cpu: int32(p.devices.first + p.devices.count), gpu: 0}
		if p.devices.names()[0] != "" {
			// A negative number runs a step on the calling thread, which suits only a graph on one device.
			config.InterOpParallelismThreads = max(config.InterOpParallelismThreads, 1)
		}
	}
	if p.xla { // Grappler would fuse the function's ops into kernels that XLA does not know
		config.GraphOptions = &pb.GraphOptions{RewriteOptions: &pb.RewriterConfig{DisableMetaOptimizer: true}}
	} else if p.deterministic { // Grappler would join chains of additions into the AddN that they replace
		config.GraphOptions = &pb.GraphOptions{RewriteOptions: &pb.RewriterConfig{ArithmeticOptimization: pb.RewriterConfig_OFF}}
	}
	return config
}

// loaded is a program after the passes, with what they added.
type loaded struct {
	*program.Program
	parts   *passes.Parts
	buckets buckets
	// casts fills in the 16-bit copies of frozen weights, if there are any.
	casts     *ir.Graph
	variables []program.Variable
	// onHost lists the ops that a GPU was to run, and cannot.
	onHost  []string
	staging *passes.Staging
	packed  []passes.Packed
}

// rewrite runs the plan's passes over a copy of a program. Evaluation and prediction stay on the first device.
func (p plan) rewrite(original *program.Program) (l loaded, err error) {
	l.Program = passes.Clone(original)
	training, names := original.Step != nil, p.devices.names()
	if err := passes.CheckNarrowing(l.Program); err != nil {
		return l, err
	}
	if p.ownKernels {
		keep := l.Keep()
		if p.splits() {
			keep = passes.Keep(l.Program)
		}
		if err := fuse.Apply(l.Graph, keep, p.threads); err != nil {
			return l, err
		}
		if !training {
			if err := fuse.Simplify(l.Graph, keep); err != nil {
				return l, err
			}
		}
	}
	if p.devices.kind == cpu {
		if err := passes.SubsamplePointwiseGradients(l.Program); err != nil {
			return l, err
		}
	}
	if p.devices.kind == cpu && !p.forGPU && !p.xla && !training {
		if err := passes.PairSingleImages(l.Program); err != nil {
			return l, err
		}
	}
	if err := p.fixShapes(&l); err != nil {
		return l, err
	}
	if p.forGPU || p.xla { // XLA checks no index either
		if err := passes.SuitGPU(l.Program, p.deterministic); err != nil {
			return l, err
		}
	}
	if err := p.applyPrecision(&l); err != nil {
		return l, err
	}
	if training && (p.forGPU || p.xla) {
		if l.casts, err = passes.CastFrozenOnce(l.Program, p.frozen, names[0]); err != nil {
			return l, err
		}
	}
	passes.ReadRows(l.Program, p.tables)
	if training && p.splits() {
		sharing := passes.Sharing{Devices: names, Calls: p.accumulate > 1, Workers: p.workers > 1}
		if l.parts, err = passes.Split(l.Program, sharing); err != nil {
			return l, err
		}
	}
	if names[0] != "" {
		passes.Place(l.Graph, names[0])
	}
	if training && p.forGPU && p.accumulate == 1 { // whoever accumulates has no room for two whole batches
		if l.staging, err = passes.StageInputs(l.Graph, l.fedInputs()); err != nil {
			return l, err
		}
	}
	if p.devices.kind == gpu {
		l.onHost, err = passes.MoveToHost(l.Graph, p.deterministic)
	}
	return l, err
}

func (p plan) String() string {
	parts := []string{p.devices.String()}
	if p.devices.kind == cpu {
		parts = append(parts, words.Count(p.threads, "thread"))
		if !p.ownKernels {
			parts = append(parts, "stock kernels")
		}
	}
	if p.precision != fullPrecision {
		parts = append(parts, p.precision.String())
	}
	if p.xla {
		parts = append(parts, "XLA")
	}
	if p.deterministic {
		parts = append(parts, "deterministic")
	}
	if p.workers > 1 {
		parts = append(parts, words.Count(p.workers, "worker"))
	}
	return strings.Join(parts, ", ")
}
